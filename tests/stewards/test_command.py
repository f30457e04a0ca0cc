import json
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

from pla_dagster.cli.main import main


def catalog(project, *arguments):
    return CliRunner().invoke(main, ["catalog", "--project", str(project.root), *arguments], catch_exceptions=False)


def files(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_it_needs_no_lake_and_makes_none(folder):
    folder.declare("orders", "id int")
    folder.declare("broken", "id itn")
    result = catalog(folder)
    assert (result.exit_code, result.stdout) == (0, f"{folder.root / '.catalog/index.html'}\n")
    assert "broken.yaml is invalid" in result.stderr
    assert sorted(path.name for path in folder.root.iterdir()) == [".catalog", "contracts"]
    assert json.loads(catalog(folder, "--format", "json").stdout) == [
        {"index": result.stdout.strip(), "tables": 1, "invalid": 1}
    ]


def test_it_reads_a_lake_without_an_engine_or_dagster_or_a_write(company, tmp_path):
    before = files(company.lake)
    command = [sys.executable, "-X", "importtime", "-m", "pla_dagster.cli", "catalog", "--output", tmp_path]
    done = subprocess.run(command, cwd=company.root, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"deltalake", "dagster", "pyspark", "pysail"} == {"deltalake"}
    assert files(company.lake) == before


def test_a_removed_table_leaves_nothing_and_other_files_stay(company, folder):
    site = shutil.copytree(company.root / ".catalog", folder.root / ".catalog")
    theirs = {"notes.txt": b"mine", "data/copy.js": (site / "data/quality-orders.js").read_bytes()}
    for name, content in theirs.items():
        (site / name).write_bytes(content)
    assert catalog(folder).exit_code == 0
    left = files(site)
    assert {name: left.pop(name) for name in theirs} == theirs
    assert [name for name in left if name.startswith("data/")] == ["data/catalog.js"]
    assert b"orders" not in left["data/catalog.js"]


@pytest.mark.parametrize("name", ["index.html", "assets/app.js", "data", "index.html/inner"])
def test_nothing_is_written_if_another_file_is_in_the_way(folder, name):
    folder.write(f"site/{name}", "mine")
    result = catalog(folder, "--output", str(folder.root / "site"))
    assert result.exit_code == 2
    assert "did not write" in result.stderr
    assert files(folder.root / "site") == {name: b"mine"}
