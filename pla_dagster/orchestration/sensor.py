"""The sensor that lets a Gold follow the other contracts' tables that it reads, however those were launched."""

import json
import time
from typing import NamedTuple

import dagster as dg

from pla_dagster.contract.project import Project
from pla_dagster.contract.table import Table, TableRef
from pla_dagster.errors import PlaError
from pla_dagster.orchestration.dead_runs import UNFINISHED, end_dead_runs
from pla_dagster.orchestration.names import asset_key
from pla_dagster.orchestration.schedules import run_requests

_FIRST_WAIT = 120
_LONGEST_WAIT = 3600
_TICK_SECONDS = 40
"""Dagster ends a tick after 60."""


class _Attempt(NamedTuple):
    """Kept in the cursor. A run key would not do: it stays used when its run fails."""

    inputs: str
    wait: float
    at: float


def _next_attempt(last: _Attempt | None, inputs: str, now: float) -> _Attempt | None:
    """New inputs are tried at once, and the same ones again after a wait that doubles."""
    if last is None or last.inputs != inputs:
        return _Attempt(inputs, _FIRST_WAIT, now)
    return _Attempt(inputs, min(2 * last.wait, _LONGEST_WAIT), now) if now >= last.at + last.wait else None


def _joining_tables(project: Project) -> list[Table]:
    return [
        table
        for table in project.tables.values()
        if not table.paused
        and (read := {ref.stored.name for ref in table.gold_inputs} - {table.name})
        and read <= project.tables.keys()
    ]


def _keys_in_progress(instance: dg.DagsterInstance) -> set[dg.AssetKey]:
    return {key for run in instance.get_runs(UNFINISHED) for key in run.asset_selection or ()}


def _tick(context: dg.SensorEvaluationContext, project: Project, tables: list[Table]) -> dg.SensorResult:
    # The code server loads Delta only once the sensor is on.
    from pla_dagster.zones.in_force import request_for
    from pla_dagster.zones.status import unseen_inputs

    end_dead_runs(context.instance)
    cursor = json.loads(context.cursor or "{}")
    names = {table.name for table in tables}
    attempts = {name: _Attempt(*entry) for name, entry in cursor.get("attempts", {}).items() if name in names}
    start, busy = cursor.get("start", 0), _keys_in_progress(context.instance)
    deadline = time.monotonic() + _TICK_SECONDS
    due = []
    for table in tables[start:] + tables[:start]:
        if time.monotonic() > deadline:
            start = tables.index(table)
            break
        gold = TableRef("gold", table.name)
        if asset_key(gold) in busy:
            continue
        try:
            inputs = unseen_inputs(project.settings, request_for(project, table.name).table)
        except PlaError as error:
            context.log.warning(f"{gold}: {error}")
            continue
        if inputs is None:
            attempts.pop(table.name, None)
        elif attempt := _next_attempt(attempts.get(table.name), inputs, time.time()):
            attempts[table.name] = attempt
            due.append(gold)
    waiting = f"Still behind their inputs, and to be tried again: {', '.join(attempts)}."
    return dg.SensorResult(
        run_requests=list(run_requests(project, due, keyed=False)),
        skip_reason=None if due else waiting if attempts else "No Gold is waiting for a run.",
        cursor=json.dumps({"start": start, "attempts": attempts}),
    )


def gold_sensor(project: Project) -> dg.SensorDefinition:
    tables = _joining_tables(project)
    golds = [asset_key(TableRef("gold", table.name)) for table in tables]
    on = project.settings.env != "dev"

    @dg.sensor(
        asset_selection=dg.AssetSelection.assets(*golds) if golds else None,
        minimum_interval_seconds=30,
        description="Builds a Gold again when another contract's table that it reads has changed.",
        default_status=dg.DefaultSensorStatus.RUNNING if on else dg.DefaultSensorStatus.STOPPED,
    )
    def gold_follows_inputs(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        return _tick(context, project, tables)

    return gold_follows_inputs
