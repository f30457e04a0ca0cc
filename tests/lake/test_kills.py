"""A run is killed after each of its commits in turn, and the retry must end where an uninterrupted run does."""

import shutil
import signal
import subprocess
import sys
from contextlib import nullcontext
from itertools import count

import pytest

from tests.conftest import ROOT
from tests.support.connect import connect_server
from tests.support.invariants import check_invariants, files_holding
from tests.support.kills import Killed, kill_after_write


def state(project):
    tables = {zone: project.rows(f"{zone}.t") for zone in ("bronze", "copper", "quarantine", "silver", "gold")}
    trail = project.trail("t", "id", "_status") if project.record("t").current("deletes") else []
    history = project.rows("silver.t__history", "id", "v", "_is_current") if trail else []
    return tables, trail, history, project.ledger("status", "row_count", "violation_count")


def after_each_kill(project, tmp_path, work, dies_at):
    """Yields once for each kill, with the lake as the retry left it."""
    project.lake.mkdir(parents=True, exist_ok=True)
    before = shutil.copytree(project.lake, tmp_path / "before")
    work()
    expected = state(project)
    for number in count(1):
        # A lake of its own each time: Spark remembers the tables that it has seen at a path.
        project.lake = shutil.copytree(before, tmp_path / f"lake{number}")
        if not dies_at(number):
            break
        work()
        assert state(project) == expected, number
        yield
    assert number > 10


def in_process(monkeypatch, action):
    def dies_at(number):
        with monkeypatch.context() as patch:
            kill_after_write(patch, number)
            try:
                action()
            except Killed:
                return True
        return False

    return dies_at


def test_sigkill_during_a_load_with_deletes_and_history(folder, postgres, engine, tmp_path):
    postgres.execute("CREATE TABLE t (id int, v text, n int); INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2)")
    silver = {"deletes": {"detect": "reconcile"}, "history": True}
    folder.declare_postgres("t", "id int key", "v string required", "n int", cursor="n", tolerance=1, silver=silver)
    folder.passes("t")
    postgres.execute("DELETE FROM t WHERE id = 1; UPDATE t SET v = 'c', n = 3; INSERT INTO t VALUES (3, NULL, 4)")

    def dies_at(number):
        command = [sys.executable, "-m", "tests.support.kills", folder.root, folder.engine, folder.lake, str(number)]
        status = subprocess.run(command, cwd=ROOT).returncode
        assert status in (0, -signal.SIGKILL)
        return status != 0

    # Through a server, since each killed process would otherwise spend half a minute on starting a Spark of its own.
    with connect_server(tmp_path) if engine == "spark" else nullcontext(engine) as folder.engine:
        assert list(after_each_kill(folder, tmp_path, lambda: folder.passes("t"), dies_at))
    folder.engine = "embedded"
    assert (folder.rows("gold.t"), folder.trail("t", "id")) == ([(2, "c", 3)], [(1,)])
    check_invariants(folder)


def test_a_first_load_of_files(embedded, monkeypatch, tmp_path):
    embedded.declare("t", "id int key", "v string", mode="incremental", tolerance=1)
    embedded.deliver("t", "id,v\n1,a\n2,b\nx,c\n")

    def run():
        embedded.passes("t")

    assert list(after_each_kill(embedded, tmp_path, run, in_process(monkeypatch, run)))


@pytest.mark.parametrize("work", ["erasure", "upkeep"])
def test_an_erasure_is_finished_by_the_next_run_and_upkeep_loses_nothing(embedded, monkeypatch, tmp_path, work):
    embedded.declare("t", "id int key", "v string", mode="incremental")
    for file, rows in (("a.csv", "1,Zebedee"), ("b.csv", "2,b")):
        embedded.deliver("t", f"id,v\n{rows}\n", file)
        embedded.passes("t")
    action = embedded.maintain if work == "upkeep" else lambda: embedded.erase("t", "1")

    def retry():
        if work == "upkeep" or not embedded.record("t").of("erasure"):
            action()
        embedded.passes("t")

    for _ in after_each_kill(embedded, tmp_path, retry, in_process(monkeypatch, action)):
        assert bool(files_holding(embedded.lake, "Zebedee")) == (work == "upkeep")
