"""Unfinished writes, second writers and outages."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from pla_dagster.errors import InfrastructureError, InvalidError
from pla_dagster.lake import delta, locks
from pla_dagster.lake.layout import Lake
from pla_dagster.lake.step import Step
from tests.support.kills import Killed, kill_after_write


def test_readers_do_not_see_a_write_that_was_never_recorded(project, monkeypatch):
    project.declare("t", "id int")
    project.deliver("t", "id\n1\n")
    project.passes("t")
    project.declare("t", "id int", gold={"sql": "select id + 1 as other from silver.t"})
    with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        kill_after_write(patch, 2)
        project.run("t")
    assert project.sql("select id from gold.t") == [(1,)]
    project.declare("t", "id int")
    assert project.passes("t")["gold"].outcome == "unchanged"
    assert delta.query(delta.open_table(str(project.lake / "gold/t"))).to_pylist() == [{"id": 1}]


def test_runs_started_at_once_leave_one_result(project):
    for name in ("t", "u"):
        project.declare(name, "id int", mode="incremental")
        project.deliver(name, "id\n1\n")
    project.sql("select 1")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(project.passes, ["t", "t", "u", "u"]))
    assert project.rows("gold.t") == project.rows("gold.u") == [(1,)]
    assert project.ledger("table_name") == [(1, "t"), (1, "u")]


def test_a_writer_that_waits_too_long_is_refused(folder, monkeypatch):
    folder.declare("t", "id int")
    monkeypatch.setattr(locks, "WAIT_SECONDS", 0)
    with locks.locked(Lake(str(folder.lake)), "t"), pytest.raises(InfrastructureError, match="another run"):
        folder.step("t", "bronze")


def test_an_outage_is_never_a_verdict(embedded, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    embedded.declare("t", "id int")
    embedded.deliver("t", "id\n1\n")
    embedded.passes("t", "bronze")
    with monkeypatch.context() as patch:
        patch.setattr(Step, "overwrite", full_disk)
        with pytest.raises(InfrastructureError, match="No space left") as raised:
            embedded.run("t")
    assert raised.value.__context__ is None
    embedded.passes("t")
    assert embedded.ledger("status") == [(1, "PASSED")]


def test_a_file_that_changes_while_it_is_read_is_not_half_loaded(project, monkeypatch):
    project.declare("t", "id int")
    project.deliver("t", "id\n1\n")
    append = Step.append

    def after_a_change(*arguments):
        project.deliver("t", "id\n1\n2\n")
        append(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Step, "append", after_a_change)
        with pytest.raises(InfrastructureError, match=r"^data/t/a\.csv.*changed"):
            project.run("t")
    project.passes("t")
    assert project.rows("bronze.t") == [("1",), ("2",)]


@pytest.mark.parametrize(
    ("lost", "error", "cause"),
    [("_pla/commits/t", InvalidError, "no commit record"), ("bronze/t", InfrastructureError, "restore it")],
)
def test_what_cannot_be_rebuilt_is_never_started_anew(folder, lost, error, cause):
    folder.declare("t", "id int")
    folder.deliver("t", "id\n1\n")
    folder.passes("t")
    shutil.rmtree(folder.lake / lost)
    with pytest.raises(error, match=cause):
        folder.run("t")
    assert delta.row_count(delta.open_table(str(folder.lake / "silver/t"))) == 1


def test_a_lake_from_a_later_release_is_left_alone(folder):
    folder.declare("t", "id int")
    folder.write(".lake/dev/_pla/format.json", json.dumps({"format_version": 99}))
    with pytest.raises(InvalidError, match=r"format 99.*upgrade"):
        folder.run("t")


@pytest.mark.parametrize("name", ["[new]", "a|b", "a\\b", "My%20Files"])
def test_a_lake_whose_path_delta_would_misread_is_refused_before_any_write(folder, tmp_path, name):
    folder.declare("t", "id int")
    folder.deliver("t", "id\n1\n")
    folder.lake = tmp_path / name / "lake"
    with pytest.raises(InvalidError, match="put the lake elsewhere with --lake"):
        folder.run("t")
    assert [path.name for path in tmp_path.iterdir()] == ["project"]
