import pickle
import subprocess
import sys

import pytest

from pla_dagster.contract.changes.git import base_commit, copy_contracts
from pla_dagster.contract.user_code import code_digest, function_problem
from pla_dagster.errors import InfrastructureError, InvalidError, ViolationError
from pla_dagster.functions.calling import load_function

FILES = {
    "finance/rates.py": "import shared.units\nfrom . import tax\ndef rate():\n    return tax.VAT * shared.units.ONE\n",
    "finance/tax.py": "from calendar import BASE\nVAT = BASE + 1\n",
    "shared/__init__.py": "",
    "shared/units.py": "ONE = 1\n",
    "calendar.py": "BASE = 20\n",
    "unrelated.py": "X = 1\n",
}
NAME = "finance.rates:rate"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("edit", "changes"),
    [
        ({"calendar.py": '"""Docs."""\n# why\nBASE = (\n  20\n)\n'}, False),
        ({"unrelated.py": "X = 2\n"}, False),
        ({"calendar.py": "BASE = 21\n"}, True),
        ({"calendar.py": "BASE = 20.0\n"}, True),
        ({"shared/__init__.py": "import os\n"}, True),
        ({"shared/units.py": "ONE = (\n"}, True),
    ],
)
def test_the_digest_follows_what_the_code_does(tmp_path, edit, changes):
    before = code_digest(write(tmp_path / "a", FILES), NAME)
    assert (code_digest(write(tmp_path / "b", FILES | edit), NAME) != before) == changes


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("m:rows", "raise SystemExit\ntry:\n    from x import y as rows\nfinally:\n    pass\n", None),
        ("json.decoder:JSONDecoder", "", None),
        ("m:row", "def rows(): ...\n", "m.py has no function 'row'; did you mean 'rows'?"),
        ("m:inner", "def f():\n    def inner(): ...\n", "m.py has no function 'inner'"),
        ("m:rows", "\ndef rows(:\n", "m.py:2 is not valid Python"),
        ("m:rows", "async def rows(): ...\n", "'rows' in m.py is async"),
        ("json.absent:rows", "", "no module 'json.absent': the project has no json/absent.py"),
    ],
)
def test_a_name_is_checked_without_running_anything(tmp_path, name, text, problem):
    found = function_problem(write(tmp_path, {"m.py": text}), name)
    assert found.startswith(problem) if problem else found is None


def test_projects_and_edits_are_kept_apart(tmp_path):
    one, other = write(tmp_path / "a", FILES), write(tmp_path / "b", FILES | {"calendar.py": "BASE = 30\n"})
    first = load_function(one, NAME)
    write(one, {"calendar.py": "BASE = 40\n"})
    assert [first(), load_function(other, NAME)(), load_function(one, NAME)()] == [21, 31, 41]
    assert not hasattr(sys.modules["calendar"], "BASE")
    assert load_function(one, "json:loads")("[1]") == [1]


def test_a_function_reaches_a_worker_that_cannot_import_it(tmp_path):
    from pyspark import cloudpickle

    sent = cloudpickle.dumps(load_function(write(tmp_path, FILES), NAME).unguarded)
    for name in [name for name in sys.modules if name.startswith("_pla_project_")]:
        del sys.modules[name]
    assert pickle.loads(sent)() == 21
    assert not any(name.startswith("_pla_project_") for name in sys.modules)


@pytest.mark.parametrize(
    ("statement", "kind", "words"),
    [
        ("int(value)", InvalidError, "ValueError at m.py:3 (its message is withheld, as it may quote data)"),
        ("{}[value]", InvalidError, "KeyError at m.py:3 (its message is withheld, as it may quote data)"),
        ("{}['amount']", InvalidError, "KeyError at m.py:3: amount"),
        ("import absent", InvalidError, "ModuleNotFoundError at m.py:3: importing from 'absent'"),
        ("raise SystemExit", InvalidError, "SystemExit at m.py:3"),
        ("raise ViolationError('no rates')", ViolationError, "ViolationError at m.py:3: no rates"),
        ("raise OSError from TimeoutError(value)", InfrastructureError, "OSError at m.py:3"),
    ],
)
def test_an_exception_names_its_place_and_no_value(tmp_path, statement, kind, words):
    write(tmp_path, {"m.py": f"from pla_dagster.errors import ViolationError\ndef f(value):\n    {statement}\n"})
    with pytest.raises(kind) as raised:
        load_function(tmp_path, "m:f")("ann@example.com")
    assert (str(raised.value), raised.value.__context__) == (f"m:f raised {words}", None)


def test_a_commit_is_copied_with_its_code(tmp_path):
    project = write(tmp_path / "repo/sub", FILES | {"contracts/tables/a.yaml": f"transform: {NAME}\n"})
    for command in ("init -q", "add .", "-c user.name=a -c user.email=a@example.com commit -qm first"):
        subprocess.run(["git", *command.split()], cwd=project.parent, check=True)
    before = code_digest(project, NAME)
    write(project, {"calendar.py": "BASE = 0\n"})
    copy = copy_contracts(project, base_commit(project, "HEAD"), tmp_path / "copy")
    assert code_digest(copy, NAME) == before != code_digest(project, NAME)
