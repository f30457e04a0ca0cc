import threading
import time
from datetime import UTC, datetime

import dagster as dg
import pytest

from pla_dagster.errors import InfrastructureError, InvalidError
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.layout import open_lake
from pla_dagster.orchestration import watching
from pla_dagster.orchestration.stream_job import stream_config
from pla_dagster.zones.incidents import open_incidents
from tests.orchestration.helpers import QUIET, declare, key, load, names
from tests.support.streams import declare_stream, every, ids_in, send

STARTED = dg.DagsterRunStatus.STARTED


class Ticks:
    def __init__(self, folder, instance):
        self.definitions, self.instance, self.cursor, self.requests = load(folder), instance, None, []

    def __call__(self):
        """The streams that a run is requested for. One that lasts has a `+`."""
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.definitions)
        tick = self.definitions.resolve_sensor_def("streams_follow_arrivals").evaluate_tick(context)
        self.cursor, self.requests = tick.cursor, tick.run_requests
        drained = [each.path[1] for r in self.requests for each in r.asset_selection or () if each.path[0] == "bronze"]
        lasting = [r.run_config["ops"]["follow"]["config"]["contracts"] for r in self.requests if r.run_config]
        return sorted([*drained, *(f"{name}+" for (name,) in lasting)])

    def launch(self):
        (request,) = self.requests
        job = self.definitions.resolve_job_def(request.job_name)
        return job.execute_in_process(QUIET, self.instance, asset_selection=request.asset_selection).success


@pytest.fixture
def sources(monkeypatch):
    """Stands in for the look at a source: a token or an error, by contract."""
    answers = {}

    def waiting(_settings, table, _seconds):
        if isinstance(answer := answers.get(table.name), Exception):
            raise answer
        return answer

    monkeypatch.setattr("pla_dagster.zones.arrivals.waiting", waiting)
    return answers


def test_files_start_a_run_and_so_does_work_that_a_killed_run_left_in_the_lake(embedded, instance):
    declare_stream(embedded, "events")
    declare_stream(embedded, "paused", workflow={"paused": True})
    declare(embedded, "board", "silver.events")
    embedded.deliver("board", "id\n7\n")
    embedded.passes("board", through="silver")
    tick = Ticks(embedded, instance)
    assert tick() == []
    send(embedded, "events", 1)
    send(embedded, "paused", 1)
    assert (tick(), embedded.record("events").exists) == (["events"], False)
    assert "gold.board" in names(tick.requests[0].asset_selection)
    assert tick.launch()
    assert (ids_in(embedded, "gold.board"), tick()) == ([1, 7], [])
    send(embedded, "events", 2)
    embedded.step("events", "bronze")
    assert (tick(), tick()) == (["events"], [])
    send(embedded, "events", 3)
    assert tick() == ["events"]


def test_no_second_run_while_one_is_going_and_another_after_it_has_failed(folder, instance, sources, monkeypatch):
    declare_stream(folder, "events")
    sources["events"], tick, start = "lines", Ticks(folder, instance), time.time()
    run = instance.add_run(dg.DagsterRun("job", asset_selection={key("copper.events")}, status=STARTED))
    assert tick() == []
    instance.report_run_failed(run)
    requested = []
    for second in range(0, 240, 30):
        monkeypatch.setattr(time, "time", lambda second=second: int(start) + second)
        requested += [second] * len(tick())
    assert requested == [0, 30, 90, 210]


def test_a_subscription_that_may_not_be_looked_into_gets_one_run_for_each_poll(folder, instance, sources, monkeypatch):
    declare_stream(folder, "events")
    sources["events"], tick, later = "poll:1", Ticks(folder, instance), time.time() + 200
    assert tick() == ["events"]
    monkeypatch.setattr(time, "time", lambda: later)
    assert tick() == []
    sources["events"] = "poll:2"
    assert tick() == ["events"]


def test_a_source_that_fails_holds_up_no_other(folder, instance, sources):
    for name, answer in {"a": InfrastructureError("no answer"), "b": KeyError("x"), "c": "lines"}.items():
        declare_stream(folder, name)
        sources[name] = answer
    assert Ticks(folder, instance)() == ["c"]


def test_a_source_that_keeps_failing_is_an_incident_until_a_run_has_read_it(embedded, instance, sources):
    def incidents():
        found = open_incidents(embedded.load(), open_lake(embedded.settings.lake), {}, datetime.now(UTC), ())
        return [incident.text.partition(",")[0] for incident in found]

    declare_stream(embedded, "events")
    sources["events"], tick = InvalidError("there is no such subscription"), Ticks(embedded, instance)
    assert (tick(), incidents()) == ([], [])
    assert (tick(), incidents()) == ([], ["Failed: bronze.events"])
    sources["events"] = None
    assert (tick(), tick.launch()) == (["events"], True)
    assert (tick(), incidents()) == ([], [])


def test_a_look_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(watching, "_END_SECONDS", 1)
    released = threading.Event()
    answers = watching.survey(["hangs", "b"], lambda name: name == "b" or released.wait(), watching.Crew(2))
    released.set()
    assert (type(answers["hangs"]), answers["b"]) == (InfrastructureError, True)


def test_looks_that_wait_for_a_server_wait_together():
    crew, together = watching.Crew(1, standing_by=2), threading.Barrier(3, timeout=30)

    def look(_):
        with crew.standing_by():
            return together.wait()

    assert sorted(watching.survey("abc", look, crew).values()) == [0, 1, 2]


@pytest.mark.long
def test_a_subscription_is_looked_into_and_keeps_its_message(embedded, instance, pubsub):
    topic = pubsub.topic()
    embedded.declare_stream("events", "id int key", fmt="pubsub", source=topic.config)
    embedded.declare_stream("gone", "id int key", fmt="pubsub", source=topic.config | {"subscription_id": "gone"})
    tick = Ticks(embedded, instance)
    topic.publish({"id": 1})
    assert (tick(), tick.launch()) == (["events"], True)
    assert (ids_in(embedded, "gold.events"), tick()) == ([1], [])


def test_a_tick_that_runs_out_of_time_is_continued_by_the_next(folder, instance, sources, monkeypatch):
    monkeypatch.setattr(watching, "_BEGIN_SECONDS", -1)
    monkeypatch.setattr(watching, "_LEAST_LOOKS", 2)
    for name in "abcde":
        declare_stream(folder, name)
        sources[name] = "lines"
    tick = Ticks(folder, instance)
    assert [tick(), tick(), tick()] == [["a", "b"], ["c", "d"], ["e"]]


def test_lasting_runs_leave_half_of_the_queue_to_others(folder, sources, tmp_path):
    for name in "abc":
        declare_stream(folder, name, silver=every("5s"))
        sources[name] = "lines"
    settings = {"concurrency": {"runs": {"max_concurrent_runs": 4}}, "telemetry": {"enabled": False}}
    with dg.DagsterInstance.local_temp(str(tmp_path), overrides=settings) as instance:
        instance.add_run(dg.DagsterRun("follow_streams", run_config=stream_config(["a"]), status=STARTED))
        assert Ticks(folder, instance)() == ["b+", "c"]


@pytest.mark.parametrize("change", [{"workflow": {"paused": True}}, {"tolerance": "5"}, {}])
def test_a_lasting_run_of_an_earlier_deployment_is_ended(folder, instance, sources, change):
    declare_stream(folder, "events", bronze=every("5s"))
    sources["events"], tick = "lines", Ticks(folder, instance)
    assert tick() == ["events+"]
    (request,) = tick.requests
    run = dg.DagsterRun(request.job_name, run_config=request.run_config, tags=request.tags, status=STARTED)
    instance.add_run(run)
    declare_stream(folder, "events", bronze=every("5s"), **change)
    assert Ticks(folder, instance)() == []
    assert instance.get_run_by_id(run.run_id).status.value == ("CANCELING" if change else "STARTED")


def test_a_lasting_run_is_ended_when_only_a_reader_has_changed(folder, instance, sources):
    declare_stream(folder, "events", bronze=every("5s"))
    folder.consume("reader", "events")
    sources["events"], tick = "lines", Ticks(folder, instance)
    tick()
    (request,) = tick.requests
    run = dg.DagsterRun(request.job_name, run_config=request.run_config, tags=request.tags, status=STARTED)
    instance.add_run(run)
    folder.consume("reader", "events", gold={"sql": "select id * 10 as id from silver.reader"})
    Ticks(folder, instance)()
    assert instance.get_run_by_id(run.run_id).status.value == "CANCELING"


def test_a_lasting_run_s_readers_get_no_second_run(folder, instance, monkeypatch):
    declare_stream(folder, "events", bronze=every("5s"))
    folder.consume("reader", "events")
    monkeypatch.setattr("pla_dagster.zones.status.unseen_inputs", lambda *_: "a step behind")
    definitions = load(folder)

    def requests():
        context = dg.build_sensor_context(instance, definitions=definitions)
        sensors = (definitions.resolve_sensor_def(f"{zone}_follows_inputs") for zone in ("silver", "gold"))
        return [len(sensor.evaluate_tick(context).run_requests) for sensor in sensors]

    run = instance.add_run(dg.DagsterRun("follow_streams", run_config=stream_config(["events"]), status=STARTED))
    assert requests() == [0, 0]
    instance.report_run_failed(run)
    assert requests() == [1, 1]


def test_no_sensor_starts_an_engine_and_an_idle_tick_opens_no_record(embedded, instance, monkeypatch):
    declare(embedded, "rates")
    declare_stream(embedded, "events", gold={"sql": "select id from silver.events join silver.rates using (id)"})
    embedded.deliver("rates", "id\n1\n")
    send(embedded, "events", 1)
    embedded.run_all()
    definitions, used, cursors = load(embedded), [], {}
    monkeypatch.setattr(Engine, "spark", property(lambda _: used.append("engine")))

    def tick(sensor):
        context = dg.build_sensor_context(instance, cursors.get(sensor.name), definitions=definitions)
        result = sensor.evaluate_tick(context)
        cursors[sensor.name] = result.cursor
        return len(result.run_requests)

    assert [tick(sensor) for sensor in definitions.sensors] == [0] * len(definitions.sensors)
    streams, golds = map(definitions.resolve_sensor_def, ("streams_follow_arrivals", "gold_follows_inputs"))
    with monkeypatch.context() as patch:
        patch.setattr("pla_dagster.lake.record.Record.__init__", lambda *_: used.append("record"))
        assert (tick(streams), tick(golds)) == (0, 0)
    send(embedded, "events", 2)
    assert (tick(streams), used) == (1, [])
    monkeypatch.undo()
