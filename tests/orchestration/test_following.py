"""Streams with `processing_time`. A test's script yields what it waits for, and the stream stops when it ends."""

import os
import signal
import subprocess
import sys
import time

import dagster as dg
import pytest

from pla_dagster.errors import InfrastructureError, InvalidError, ViolationError
from pla_dagster.lake.engine import Engine
from pla_dagster.orchestration import following
from pla_dagster.orchestration.instance import open_instance
from pla_dagster.orchestration.steps import run_zone
from pla_dagster.orchestration.stream_job import followed_by, lasting_runs, stream_config, stream_job
from pla_dagster.zones.protocol import Report
from tests.orchestration.helpers import QUIET, declare, key
from tests.support.connect import connect_server
from tests.support.invariants import check_invariants
from tests.support.streams import declare_stream, every, ids_in, send, until


@pytest.fixture(autouse=True)
def _no_dawdling(monkeypatch):
    monkeypatch.setattr(following, "_REST_SECONDS", 0.02)
    monkeypatch.setattr(following, "_FRESH_SECONDS", 0)
    # So that only a trigger moves rows.
    monkeypatch.setattr(following, "_UNPROMPTED_SECONDS", 3600)


def follow(folder, script, *names, step=run_zone):
    awaited, deadline = [lambda: True], time.monotonic() + 400

    def is_stopped():
        assert time.monotonic() < deadline, "it never came about"
        if awaited[0] and awaited[0]():
            awaited[0] = next(script, None)
        return awaited[0] is None

    follower = following.Follower(step, lambda _, report: folder.reports.append(report), is_stopped, (0, 0))
    return follower.follow(folder.load(), names or ["events"])


def flows_through_erasure_and_upkeep(folder):
    declare_stream(folder, "events", bronze=every("1s"), silver=every("1s"))

    def script():
        for ids in ([1], [1, 2]):
            send(folder, "events", ids[-1])
            yield lambda ids=ids: ids_in(folder, "gold.events") == ids
        if folder.engine != "embedded":
            assert len(Engine(folder.settings).spark.streams.active) == 2
        # On the stream's own thread: a lock that it held would never be given.
        folder.erase("events", "1")
        folder.maintain()
        send(folder, "events", 3)
        yield lambda: ids_in(folder, "gold.events") == [2, 3]

    assert follow(folder, script()) == {}
    assert [status for _, status in folder.ledger("status")] == ["PASSED"] * 3
    if folder.engine != "embedded":
        assert Engine(folder.settings).spark.streams.active == []


@pytest.mark.long
def test_messages_keep_flowing_through_erasure_and_upkeep(project):
    flows_through_erasure_and_upkeep(project)


@pytest.mark.long
@pytest.mark.spark
def test_messages_keep_flowing_over_spark_connect(folder, tmp_path):
    with connect_server(tmp_path) as folder.engine:
        flows_through_erasure_and_upkeep(folder)
        assert len(list(folder.lake.glob("_pla/checkpoints/dev/streaming_checkpoints/*/test/events/commits"))) == 2
        check_invariants(folder)


def test_a_consumer_follows_a_changed_contract_takes_over_and_a_pause_ends_the_stream(embedded):
    declare_stream(embedded, "events", silver=every("1s"))
    about = {"table_description": "A consumer", "table_datalake_owner": "finance"}
    embedded.write_contract("reader", {"metadata": about, "ingestion": {"consumes": {"table": "copper.events"}}})

    def script():
        send(embedded, "events", 1)
        yield lambda: ids_in(embedded, "gold.events") == [1]
        changed = {"silver": every("1s"), "gold": {"sql": "select id * 10 as id from silver.events"}}
        declare_stream(embedded, "events", **changed)
        send(embedded, "events", 2)
        yield lambda: ids_in(embedded, "gold.events") == [10, 20] and ids_in(embedded, "gold.reader") == [1, 2]
        declare_stream(embedded, "events", **changed, workflow={"paused": True})
        send(embedded, "events", 3)
        yield lambda: False

    assert follow(embedded, script()) == {}
    assert embedded.record("events").current("bronze").row_count == 2


class Steps:
    """Stands in for the zones: each step writes, unless it is given other outcomes."""

    def __init__(self, **outcomes):
        self.outcomes, self.ran = outcomes, []

    def __call__(self, _project, table, zone, _options):
        self.ran.append(name := f"{zone}_{table.name}")
        outcome = self.outcomes[name].pop(0) if self.outcomes.get(name) else "written"
        if isinstance(outcome, Exception):
            raise outcome
        return Report(following.TableRef(zone, table.name), outcome, "as it was told")

    def after(self, count, name):
        yield lambda: self.ran.count(name) >= count


def test_silver_keeps_its_own_pace(folder):
    declare_stream(folder, "events", bronze=every("1s"), silver=every("1h"))
    steps = Steps()
    follow(folder, steps.after(2, "copper_events"), step=steps)
    assert [steps.ran.count(f"{zone}_events") for zone in ("bronze", "copper", "silver", "gold")] == [2, 2, 1, 1]


def test_a_consumer_waits_for_the_silver_step_that_finds_the_deletes(folder):
    content = {"deletes": {"detect": "flag", "column": "op", "values": ["D"]}, "streaming": every("1h")}
    pull = {"destination": {"streaming": every("1s")}}
    folder.declare_stream("events", "id int key", "op string", silver=content, bronze=pull)
    folder.consume("reader", "events")
    steps = Steps()
    follow(folder, steps.after(3, "bronze_events"), step=steps)
    assert [steps.ran.count(name) for name in ("copper_events", "silver_events", "silver_reader")] == [2, 1, 1]


def test_a_reader_is_looked_at_while_the_stream_is_quiet(folder, monkeypatch):
    monkeypatch.setattr(following, "_UNPROMPTED_SECONDS", 0.05)
    declare_stream(folder, "events", bronze=every("1h"))
    declare(folder, "board", "silver.events")
    steps = Steps(**{f"{zone}_events": ["unchanged"] * 1000 for zone in ("bronze", "copper", "silver", "gold")})
    follow(folder, steps.after(2, "gold_board"), step=steps)
    assert steps.ran.count("bronze_events") == 1


def test_a_file_that_is_left_out_is_told_of_once(embedded, caplog):
    declare_stream(embedded, "events", bronze=every("1s"))
    embedded.deliver("events", '{"id": 1}\n'.encode("utf-16"), "wide.jsonl")
    waits = iter([lambda: sum(report.table.zone == "bronze" for report in embedded.reports) == 2])
    assert follow(embedded, waits) == {}
    assert sum("wide.jsonl" in message for message in caplog.messages) == 1


def test_outages_are_retried_and_only_its_own_failure_ends_a_stream(folder):
    for name in ("broken", "down", "events"):
        declare_stream(folder, name, bronze=every("1s"))
    declare(folder, "board", "silver.events")
    outage = InfrastructureError("no answer")
    steps = Steps(copper_broken=["failed"], bronze_down=[outage] * 3, copper_events=[outage] * 2, gold_board=["failed"])
    failures = follow(folder, steps.after(3, "gold_events"), "broken", "down", "events", step=steps)
    assert {name: type(error) for name, error in failures.items()} == {
        "broken": ViolationError,
        "down": InfrastructureError,
    }
    assert (steps.ran.count("gold_board"), "silver_broken" in steps.ran) == (1, False)


def test_a_run_lets_go_of_a_stream_that_has_ended(folder, instance):
    for name in ("broken", "events"):
        declare_stream(folder, name, bronze=every("1s"))
    steps, seen = Steps(bronze_broken=["failed"], bronze_events=["unchanged", "failed"]), []
    steps.outcomes |= {f"{zone}_events": ["unchanged"] for zone in ("copper", "silver", "gold")}

    def step(*arguments):
        seen.append(followed_by(*lasting_runs(instance)))
        return steps(*arguments)

    stream_job(folder.load(), step, ()).execute_in_process(
        QUIET | stream_config(["broken", "events"]), instance, raise_on_error=False
    )
    assert (seen[0], seen[-1]) == (["broken", "events"], ["events"])


@pytest.mark.parametrize(("tags", "last"), [({"dagster/sensor_name": "any"}, "copper_events"), ({}, "silver_events")])
def test_a_run_that_the_sensor_would_replace_ends_once_it_has_grown(folder, instance, monkeypatch, tags, last):
    declare_stream(folder, "events", bronze=every("1s"))
    steps = Steps(silver_events=["failed"])
    monkeypatch.setattr("pla_dagster.orchestration.stream_job._peak_memory", lambda: len(steps.ran) * 1500 * 1024**2)

    job = stream_job(folder.load(), steps, ())
    result = job.execute_in_process(QUIET | stream_config(["events"]), instance, raise_on_error=False, tags=tags)

    assert (result.success, steps.ran[-1]) == (bool(tags), last)


@pytest.mark.parametrize("text", ["metadata: [", None])
def test_no_step_runs_once_the_contract_is_invalid_or_gone(folder, text):
    file, steps = declare_stream(folder, "events", bronze=every("1s")), Steps()

    def script():
        yield from steps.after(1, "bronze_events")
        file.write_text(text) if text else file.unlink()
        yield lambda: False

    assert (type(follow(folder, script(), step=steps)["events"]), steps.ran) == (InvalidError, ["bronze_events"])


@pytest.mark.long
@pytest.mark.parametrize(
    ("way", "status", "ending"), [("SIGTERM", 0, "SUCCESS"), ("SIGINT", 0, "SUCCESS"), (None, 130, "CANCELED")]
)
def test_pla_run_does_the_others_first_then_follows_and_stops_cleanly(embedded, way, status, ending):
    declare_stream(embedded, "events", bronze=every("1s"))
    declare(embedded, "rates")
    embedded.deliver("rates", "id\n7\n")
    command = [sys.executable, "-m", "pla_dagster.cli", "--project", embedded.root, "run", "events", "rates"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        assert any(line.startswith("Following events") for line in process.stderr)
        assert ids_in(embedded, "gold.rates") == [7]
        send(embedded, "events", 1)
        assert any(line.startswith("gold.events") for line in process.stderr)
        with open_instance(embedded.root) as instance:
            (run,) = instance.get_runs(dg.RunsFilter(job_name="follow_streams"))
            os.killpg(process.pid, signal.Signals[way]) if way else instance.report_run_canceling(run)
            until(lambda: process.poll() is not None)
            assert (process.returncode, "Traceback" in process.stderr.read()) == (status, False)
            assert instance.get_run_by_id(run.run_id).status.value == ending
            assert instance.get_latest_materialization_event(key("gold.events")).run_id == run.run_id
    finally:
        process.kill()
        process.communicate()
    assert ids_in(embedded, "gold.events") == [1]
