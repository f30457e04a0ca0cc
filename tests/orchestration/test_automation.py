import time

import dagster as dg
import pytest

from tests.orchestration.helpers import QUIET, declare, key, launch, load, names

DAILY = {"schedule": "0 5 * * *", "timezone": "UTC"}


def chain(name):
    return [f"{zone}.{name}" for zone in ("bronze", "copper", "silver", "gold")]


def test_one_schedule_for_each_cron_and_time_zone(folder):
    declare(folder, "a", schedule_america_sp="25 03 * * *")
    declare(folder, "b", schedule="25 3 * * *", timezone="America/Sao_Paulo")
    declare(folder, "c", schedule="25 3 * * *", timezone="Etc/GMT+3")
    declare(folder, "d", schedule="25 3 * * *", timezone="Etc/GMT-3")
    declare(folder, "e", schedule="*/15 8-18 * * MON,fri", timezone="UTC")
    declare(folder, "paused", paused=True, **DAILY)
    declare(folder, "by_hand")
    assert [schedule.name for schedule in load(folder).schedules] == [
        "daily_0325_America_Sao_Paulo",
        "daily_0325_Etc_GMTplus3",
        "daily_0325_Etc_GMT_3",
        "cron_xby15_8to18_x_x_monandfri_UTC",
        "upkeep",
    ]


def test_a_tick_makes_one_run_for_each_connected_group(folder, instance):
    declare(folder, "alone", **DAILY, name="Alone, daily")
    declare(folder, "rates", **DAILY)
    declare(folder, "units", **DAILY)
    declare(folder, "sales", "silver.rates", "copper.units__current")
    declare(folder, "board", "gold.sales")
    declare(folder, "paused", "silver.alone", paused=True, **DAILY)
    definitions = load(folder)
    context = dg.build_schedule_context(instance, repository_def=definitions.get_repository_def())
    alone, joined = definitions.resolve_schedule_def("daily_0500_UTC").evaluate_tick(context).run_requests
    assert names(alone.asset_selection) == sorted(chain("alone"))
    assert alone.tags["workflow/alone"] == "Alone, daily"
    assert names(joined.asset_selection) == sorted([*chain("rates"), *chain("units"), "gold.sales", "gold.board"])
    job = definitions.resolve_job_def("daily_0500_UTC").get_subset(asset_selection=set(alone.asset_selection))
    assert {check.asset_key for check in job.asset_layer.asset_graph.asset_check_keys} == {key("copper.alone")}


def test_a_cron_that_dagster_refuses_is_loud_and_the_chain_stays(folder):
    declare(folder, "orders", schedule="0 0 * * 5L", timezone="UTC")
    definitions = load(folder)
    specs = {".".join(spec.key.path): spec for spec in definitions.resolve_all_asset_specs()}
    assert ([each.name for each in definitions.schedules], sorted(specs)) == (
        ["upkeep"],
        sorted([*chain("orders"), "schedule.orders"]),
    )
    assert "Dagster cannot run the schedule" in specs["schedule.orders"].description


@pytest.mark.parametrize(("env", "status"), [("dev", "STOPPED"), ("prd", "RUNNING")])
def test_automation_starts_on_outside_dev(folder, env, status):
    declare(folder, "orders", **DAILY)
    folder.env = env
    definitions = load(folder)
    assert [each.default_status.value for each in (*definitions.schedules, *definitions.sensors)] == [status] * 4


class Ticks:
    def __init__(self, folder, instance):
        self.definitions, self.instance, self.cursor = load(folder), instance, None

    def __call__(self):
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.definitions)
        tick = self.definitions.resolve_sensor_def("gold_follows_inputs").evaluate_tick(context)
        self.cursor = tick.cursor
        return [names(request.asset_selection) for request in tick.run_requests]


def test_a_joining_gold_follows_a_table_that_was_materialized_alone(embedded, instance):
    declare(embedded, "rates")
    declare(embedded, "sales", "silver.rates")
    tick = Ticks(embedded, instance)
    assert tick() == []
    embedded.deliver("rates", "id\n1\n")
    embedded.deliver("sales", "id\n2\n")
    embedded.run_all()
    assert tick() == []
    embedded.deliver("rates", "id\n30\n")
    embedded.passes("rates")
    assert tick() == [["gold.sales"]]
    assert launch(tick.definitions, instance, "gold.sales").success
    assert embedded.rows("gold.sales") == [(2,), (30,)]
    assert tick() == []


def test_a_gold_that_stays_behind_is_tried_again_ever_more_slowly(folder, instance, monkeypatch):
    declare(folder, "rates")
    declare(folder, "sales", "silver.rates")
    declare(folder, "paused", "silver.rates", paused=True)
    tick, start, inputs = Ticks(folder, instance), int(time.time()), "first"
    monkeypatch.setattr("pla_dagster.zones.status.unseen_inputs", lambda *_: inputs)
    requested = []
    for minute in range(16):
        monkeypatch.setattr(time, "time", lambda minute=minute: start + 60.0 * minute)
        requested += [(minute, *tables) for tables in tick()]
    assert requested == [(minute, "gold.sales") for minute in (0, 2, 6, 14)]
    inputs = "second"
    assert tick() == [["gold.sales"]]
    inputs = "third"
    instance.add_run(dg.DagsterRun("job", asset_selection={key("gold.sales")}, status=dg.DagsterRunStatus.STARTED))
    assert tick() == []


def test_the_upkeep_job_follows_the_platforms_schedule_and_retention(folder, instance):
    folder.write("contracts/platform.yaml", "upkeep: {retention: 0s, schedule: '0 4 * * 0'}")
    declare(folder, "orders")
    for rows in ("1", "2"):
        folder.deliver("orders", f"id\n{rows}\n")
        folder.passes("orders")
    definitions = load(folder)
    assert definitions.resolve_schedule_def("upkeep").cron_schedule == "0 4 * * 0"
    assert definitions.resolve_job_def("upkeep").execute_in_process(QUIET, instance).success
    assert (len(list(folder.lake.glob("gold/orders/*.parquet"))), folder.rows("gold.orders")) == (1, [(2,)])
