"""A run is killed after each of its commits in turn, and the retry must end where an uninterrupted run does."""

import copy
import shutil
import uuid
from contextlib import nullcontext

import pytest

from pla_dagster.contract.table import ZONES
from tests.support.connect import connect_server
from tests.support.invariants import check_invariants, files_holding
from tests.support.kills import after_each_write, dies_by_sigkill


def state(project):
    tables = {zone: project.rows(f"{zone}.t") for zone in ("bronze", "copper", "quarantine", "silver", "gold")}
    trail = project.trail("t", "id", "_status") if project.record("t").current("deletes") else []
    history = project.rows("silver.t__history", "id", "v", "_is_current") if trail else []
    return tables, trail, history, project.ledger("status", "row_count", "violation_count")


def copy_of(lake, tmp_path):
    """A new path each time: Spark remembers the tables that it has seen at one."""
    return shutil.copytree(lake, tmp_path / uuid.uuid4().hex)


def one_of_each_kind(commits):
    """Of the engine's commits, each zone's last of a kind, which leaves the most to take back. Of delta-rs's, which are
    the same under any engine, the run's first of a kind."""
    engines = {(zone, kind): (zone, number, kind) for zone, number, kind in commits if kind[0] == "engine"}
    others = {kind: (zone, number, kind) for zone, number, kind in reversed(commits) if kind[0] != "engine"}
    return [*others.values(), *engines.values()]


@pytest.mark.long
def test_sigkill_during_a_load_with_deletes_and_history(folder, postgres, engine, monkeypatch, tmp_path):
    postgres.execute("CREATE TABLE t (id int, v text, n int); INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2)")
    silver = {"deletes": {"detect": "reconcile"}, "history": True}
    folder.declare_postgres("t", "id int key", "v string required", "n int", cursor="n", tolerance=1, silver=silver)
    folder.passes("t")
    postgres.execute("DELETE FROM t WHERE id = 1; UPDATE t SET v = 'c', n = 3; INSERT INTO t VALUES (3, NULL, 4)")
    before, commits = {}, []
    # Through a server, since each killed process would otherwise spend half a minute on starting a Spark of its own.
    with connect_server(tmp_path) if engine == "spark" else nullcontext(engine) as folder.engine:
        for zone in ZONES:
            before[zone] = copy_of(folder.lake, tmp_path)
            with monkeypatch.context() as patch:
                kinds = after_each_write(patch, lambda _: None)
                folder.step("t", zone)
            commits += [(zone, number, kind) for number, kind in enumerate(kinds, 1)]
        expected = state(folder)
        for zone, number, _ in commits if engine == "embedded" else one_of_each_kind(commits):
            folder.lake = copy_of(before[zone], tmp_path)
            assert dies_by_sigkill(folder, zone, number)
            folder.passes("t", through=zone)
            # The zones after it were not cut short, and Spark would spend minutes on them.
            rest = copy.copy(folder)
            rest.engine = "embedded"
            rest.passes("t")
            assert state(folder) == expected, (zone, number)
    folder.engine = "embedded"
    assert (folder.rows("gold.t"), folder.trail("t", "id"), len(commits) > 15) == ([(2, "c", 3)], [(1,)], True)
    check_invariants(folder)


def lakes_after_each_write(project, monkeypatch, tmp_path, action):
    """What a kill would leave at each point, copied while one run goes through."""
    lakes = []
    with monkeypatch.context() as patch:
        after_each_write(patch, lambda _: lakes.append(copy_of(project.lake, tmp_path)))
        action()
    assert len(lakes) > 10
    return lakes


def test_a_first_load_of_files(embedded, monkeypatch, tmp_path):
    embedded.declare("t", "id int key", "v string", mode="incremental", tolerance=1)
    embedded.deliver("t", "id,v\n1,a\n2,b\nx,c\n")
    lakes = lakes_after_each_write(embedded, monkeypatch, tmp_path, lambda: embedded.passes("t"))
    expected = state(embedded)
    for number, embedded.lake in enumerate(lakes):
        embedded.passes("t")
        assert state(embedded) == expected, number


@pytest.mark.parametrize("work", ["erasure", "upkeep"])
def test_the_next_run_finishes_an_erasure_and_survives_upkeep(embedded, monkeypatch, tmp_path, work):
    embedded.declare("t", "id int key", "v string", mode="incremental")
    for file, rows in (("a.csv", "1,Zebedee"), ("b.csv", "2,b")):
        embedded.deliver("t", f"id,v\n{rows}\n", file)
        embedded.passes("t")
    action = embedded.maintain if work == "upkeep" else lambda: embedded.erase("t", "1")
    lakes = lakes_after_each_write(embedded, monkeypatch, tmp_path, action)
    expected = state(embedded)
    # An erasure counts from its second write, the intent. Its later writes repeat table by table, in fours.
    for number, embedded.lake in enumerate(lakes if work == "upkeep" else lakes[1:12] + lakes[12::3]):
        embedded.passes("t")
        assert state(embedded) == expected, number
        assert bool(files_holding(embedded.lake, "Zebedee")) == (work == "upkeep"), number
