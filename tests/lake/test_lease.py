"""One writer per contract, on a server that honours generation preconditions."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pla_dagster.errors import InfrastructureError
from pla_dagster.lake import lease, locks
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.exports import replace_export
from pla_dagster.lake.layout import Lake
from pla_dagster.lake.lease import Lease
from pla_dagster.lake.step import open_step
from pla_dagster.storage import gcs

TERM = 1.0
HOLDER = f"""
import sys
from pla_dagster.lake import lease
lease.TERM_SECONDS = {TERM}
held = lease.Lease(sys.argv[1])
held.acquire(0)
print("held", flush=True)
sys.stdin.read()
try:
    held.confirm()
except Exception as error:
    print(error)
held.release()
"""


@pytest.fixture
def location(bucket):
    return f"{bucket.url}/_pla/locks/t.lock"


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(lease, "TERM_SECONDS", TERM)


@pytest.fixture
def holder(location):
    """Another process, which holds the lease until its input ends."""
    command = [sys.executable, "-c", HOLDER, location]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "held\n"
        yield process
        process.kill()


def is_taken(contender, timeout=0):
    try:
        contender.acquire(timeout)
    except TimeoutError:
        return False
    return True


@pytest.mark.parametrize("abandoned", [False, True])
def test_of_writers_that_all_find_it_free_one_gets_it(location, monkeypatch, abandoned):
    if abandoned:
        gcs.put(location, b"", metadata={"holder": "dead", "term_seconds": "0"})
    contenders, all_have_looked, put = [Lease(location) for _ in range(6)], threading.Barrier(6, timeout=30), gcs.put

    def put_together(*arguments, **options):
        all_have_looked.wait()
        return put(*arguments, **options)

    with monkeypatch.context() as patch, ThreadPoolExecutor(6) as pool:
        patch.setattr(gcs, "put", put_together)
        taken = list(pool.map(is_taken, contenders))
    assert taken.count(True) == 1
    contenders[taken.index(True)].release()
    assert gcs.find(location) is None


def test_it_is_renewed_while_its_holder_lives_and_expires_after_a_kill(location, brief, holder):
    assert not is_taken(Lease(location), timeout=2 * TERM)
    holder.kill()
    holder.wait()
    successor, started = Lease(location), time.monotonic()
    assert is_taken(successor, timeout=10 * TERM)
    assert time.monotonic() - started >= TERM
    successor.release()


def test_a_lock_that_is_kept_for_life_is_not_waited_for_and_passes_on_after_a_kill(bucket, brief, holder):
    with locks.locked_if_free(Lake(bucket.url), "t") as is_held:
        assert not is_held
    holder.kill()
    holder.wait()
    with locks.locked_if_free(Lake(bucket.url), "t") as is_held:
        assert is_held


def test_a_holder_that_was_suspended_learns_of_its_loss_and_leaves_the_lease_alone(location, brief, holder):
    holder.send_signal(signal.SIGSTOP)
    successor = Lease(location)
    assert is_taken(successor, timeout=10 * TERM)
    holder.send_signal(signal.SIGCONT)
    assert "has lost its lease" in holder.communicate()[0]
    successor.confirm()
    successor.release()


def test_a_write_whose_answer_is_lost_does_not_lock_its_own_writer_out(location, bucket, brief):
    held = Lease(location)
    bucket.fail("^POST", 503, times=1, after_effect=True)
    assert is_taken(held)
    generation = gcs.find(location).generation
    # The last renewal is the one without an answer.
    bucket.fail("^POST", 403, after_effect=True)
    while gcs.find(location).generation == generation:
        time.sleep(0.02)
    held.release()
    assert gcs.find(location) is None


def test_a_holder_that_cannot_renew_stops_before_its_term_ends(location, bucket, brief):
    held = Lease(location)
    held.acquire(0)
    bucket.fail("^POST", 403)
    time.sleep(0.6 * TERM)
    with pytest.raises(InfrastructureError, match="access was denied"):
        held.confirm()
    bucket.mend()
    held.confirm()
    held.release()


def test_a_second_writer_waits_and_then_gives_up(bucket, brief, monkeypatch):
    monkeypatch.setattr(locks, "WAIT_SECONDS", 0)
    lake = Lake(bucket.url)
    with locks.locked(lake, "t"), locks.locked(lake, "other"):
        with pytest.raises(InfrastructureError, match="another run has been writing t"), locks.locked(lake, "t"):
            pass
        assert bucket.names("_pla/locks/") == ["other.lock", "t.lock"]
    assert bucket.names() == []


def test_two_runs_at_once_land_a_file_once(folder, bucket, monkeypatch):
    monkeypatch.setattr(lease, "TERM_SECONDS", 6.0)
    folder.lake = bucket.url
    folder.declare("t", "id int", mode="incremental")
    folder.deliver("t", "id\n1\n2\n")
    assert Engine(folder.settings).spark
    with ThreadPoolExecutor(2) as pool:
        outcomes = [report.outcome for report in pool.map(folder.step, ["t"] * 2, ["bronze"] * 2)]
    assert sorted(outcomes) == ["unchanged", "written"]
    assert [(commit.seq, commit.row_count) for commit in folder.record("t").commits] == [(1, 2)]


def test_a_step_that_lost_its_lease_writes_nothing_more(folder, bucket, location):
    folder.lake = bucket.url
    folder.declare("t", "id int")
    folder.deliver("t", "id\n1\n")
    folder.passes("t", "bronze")
    with open_step(Lake(bucket.url), "t", Engine(folder.settings)) as step:
        rows = step.read("bronze")
        step.stage("bronze", "upkeep")
        gcs.put(location, b"", metadata={"holder": "another"})
        before = bucket.generations()
        for write in (
            lambda: step.append("bronze", rows),
            lambda: step.overwrite("bronze", rows),
            lambda: step.merge("bronze", rows, "ON false WHEN NOT MATCHED THEN INSERT *"),
            lambda: replace_export(step, "bronze", rows, 1),
            step.commit,
        ):
            with pytest.raises(InfrastructureError, match="has lost its lease"):
                write()
    assert bucket.generations() == before
