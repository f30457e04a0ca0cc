import subprocess
import sys

import dagster as dg
import pytest

from pla_dagster.contract.table import TableRef
from pla_dagster.errors import InfrastructureError, InvalidError
from pla_dagster.orchestration.dead_runs import end_dead_runs, process_tag
from pla_dagster.zones.protocol import Report
from tests.orchestration.helpers import QUIET, declare, key, launch, load, materialized

AMOUNT = {"field": "amount", "type": "int", "min": 0}
CHAIN = ["bronze.orders", "copper.orders", "gold.orders", "silver.orders"]


def failed_checks(result):
    return {
        check.check_name: (check.severity.value, {name: entry.value for name, entry in check.metadata.items()})
        for check in result.get_asset_check_evaluations()
        if not check.passed
    }


def data_versions(result):
    events = result.get_asset_materialization_events()
    return {event.asset_key: event.materialization.tags["dagster/data_version"] for event in events}


def test_tolerated_rows_and_drift_warn_and_do_not_block(project, instance):
    project.declare("orders", "id int key", AMOUNT, tolerance="1")
    project.deliver("orders", "id,amount,extra\n1,5,a\n2,-1,b\n3,7,c\n")
    definitions = load(project)
    result = launch(definitions, instance)
    assert materialized(result) == CHAIN
    failed = failed_checks(result)
    assert failed.pop("values") == ("WARN", {"failing_rows": 1, "amount is below the minimum 0": 1})
    assert {name: severity for name, (severity, _) in failed.items()} == {"drift": "WARN"}
    metadata = result.asset_materializations_for_node("copper__orders")[0].metadata
    assert [metadata[name].value for name in ("dagster/row_count", "rows_read", "rows_quarantined")] == [2, 3, 1]
    assert instance.get_run_by_id(result.run_id).tags["workflow/orders"] == "orders"
    assert data_versions(launch(definitions, instance)) == data_versions(result)


def test_a_failed_check_stops_silver_which_alone_reads_the_last_pass(project, instance):
    project.declare("orders", "id int key", AMOUNT)
    project.deliver("orders", "id,amount\n1,5\n")
    project.passes("orders", through="copper")
    project.deliver("orders", "id,amount\n1,-5\n2,-6\n3,7\n")
    definitions = load(project)
    result = launch(definitions, instance)
    assert materialized(result) == ["bronze.orders"]
    assert failed_checks(result) == {"values": ("ERROR", {"failing_rows": 2, "amount is below the minimum 0": 2})}
    assert not any(event.is_step_up_for_retry for event in result.all_events)
    assert materialized(launch(definitions, instance, "silver.orders")) == ["silver.orders"]
    assert project.rows("silver.orders") == [(1, 5)]


def test_a_check_launched_alone_records_what_it_publishes(project, instance):
    project.declare("orders", "id int key", AMOUNT)
    project.deliver("orders", "id,amount\n1,5\n")
    project.passes("orders", through="bronze")
    selection = dg.AssetSelection.checks(dg.AssetCheckKey(key("copper.orders"), "values"))
    definitions = load(project)
    result = dg.materialize(definitions.assets, QUIET, instance, definitions.resources, selection=selection)
    assert [check.check_name for check in result.get_asset_check_evaluations()] == ["values"]
    assert materialized(result) == ["copper.orders"]


@pytest.mark.parametrize("tables", [(), ("copper.orders",)])
def test_a_skipped_step_yields_nothing_and_says_so(folder, instance, tables):
    declare(folder, "orders")
    folder.env = "stg"
    result = launch(load(folder), instance, *tables)
    assert (result.success, materialized(result), result.get_asset_check_evaluations()) == (True, [], [])
    assert any("no source in stg" in entry.user_message for entry in instance.all_logs(result.run_id))


@pytest.mark.parametrize(
    ("error", "failures", "attempts", "success"),
    [
        (InfrastructureError, 2, 3, True),
        (InfrastructureError, 9, 3, False),
        (InvalidError, 9, 1, False),
        (ZeroDivisionError, 9, 1, False),
    ],
)
def test_only_infrastructure_is_retried(folder, instance, error, failures, attempts, success):
    calls = []

    def step(project, table, zone, options):
        calls.append(zone)
        if len(calls) <= failures:
            raise error("it broke") from ValueError("hunter" + "2")
        return Report(TableRef(zone, table.name), "written", "done", version=0)

    declare(folder, "orders")
    result = launch(load(folder, step=step, retry_waits=(0, 0)), instance, "bronze.orders")
    assert (len(calls), result.success) == (attempts, success)
    assert ("hunter2" in repr(instance.all_logs(result.run_id))) == (error is ZeroDivisionError)


def test_a_run_whose_process_is_gone_is_ended(instance):
    with subprocess.Popen([sys.executable, "-c", ""]) as gone:
        pass
    [(tag, dead)] = process_tag("dead").items()
    dead = f"{dead.rpartition(':')[0]}:{gone.pid}"
    tags = {"dead": {tag: dead}, "alive": process_tag("alive"), "reexecution": {tag: dead}, "untagged": {}}
    for run_id in tags:
        instance.add_run(dg.DagsterRun("job", run_id, tags=tags[run_id], status=dg.DagsterRunStatus.STARTED))
    end_dead_runs(instance)
    assert [run.run_id for run in instance.get_runs() if run.is_finished] == ["dead"]
