import json
import os
import subprocess
import sys

import pytest


def test_validate_prints_every_problem_and_exits_2(folder, pla):
    folder.declare("fine", "id int")
    folder.declare("one", "id itn")
    folder.declare("two", "id int", tolerence="1")
    result = pla("validate")
    assert result.exit_code == 2
    assert [line.partition(".yaml:")[0] for line in result.stdout.splitlines()] == [
        "contracts/tables/test/one",
        "contracts/tables/test/two",
        "3 contracts: 2 errors, 0 warnings",
    ]
    problems = json.loads(pla("validate", "--format", "json").stdout)
    assert [list(problem) for problem in problems] == [["file", "line", "severity", "message"]] * 2


def test_a_warning_exits_0(folder, pla):
    folder.declare("orders", "price float")
    result = pla("validate")
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "1 contract: 0 errors, 1 warning")


def test_options_go_before_or_after_the_command_and_the_later_wins(pla):
    assert pla("--format", "json", "validate").stdout == "[]\n"
    assert pla("--env", "nowhere", "validate", "--env", "prd").exit_code == 0
    assert pla("--env", "prd", "validate", "--env", "nowhere").exit_code == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "order"), "did you mean 'orders'?"),
        (("status", "order"), "did you mean 'orders'?"),
        (("run", "--engine", "sparc"), "did you mean 'spark'?"),
        (("validate", "--project", "nowhere"), "has no contracts/ folder"),
        (("validate", "--format", "xml"), "'xml' is not one of"),
        (("sql", "drop table silver.orders"), "expected a SELECT query"),
        (("sql", "select * from silver.orders"), "pla run orders"),
    ],
)
def test_wrong_usage_exits_2(folder, pla, arguments, message):
    folder.declare("orders", "id int")
    result = pla(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt(), 130), (KeyError("hunter2"), 3)])
def test_an_interrupt_or_a_bug_gives_one_line(pla, monkeypatch, error, status):
    def fail(*_):
        raise error

    monkeypatch.setattr("pla_dagster.contract.project.load_project", fail)
    result = pla("validate")
    assert (result.exit_code, len(result.stderr.splitlines())) == (status, 1)
    assert "hunter2" not in result.stderr


def test_validate_imports_no_dagster_or_engine_and_survives_a_closed_pipe(folder):
    folder.declare("orders", "id int")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-X", "importtime", "-m", "pla_dagster.cli", "validate"]
    done = subprocess.run(command, cwd=folder.root, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert done.returncode == 0
    assert all(line.startswith("import time:") for line in done.stderr.splitlines())
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"click", "dagster", "pyspark", "pysail", "deltalake", "pyarrow"} == {"click"}
