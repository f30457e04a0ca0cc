"""The sensor that lets a Gold follow the other contracts' tables that it reads, however those were launched."""

import dagster as dg

from pla_dagster.contract.project import Project
from pla_dagster.contract.table import Table, TableRef
from pla_dagster.orchestration.names import asset_key
from pla_dagster.orchestration.schedules import run_requests
from pla_dagster.orchestration.watching import default_status, record_marks, watch


def _joining_tables(project: Project) -> list[Table]:
    return [
        table
        for table in project.tables.values()
        if not table.paused
        and (read := {ref.stored.name for ref in table.gold_inputs} - {table.name})
        and read <= project.tables.keys()
    ]


def _tick(context: dg.SensorEvaluationContext, project: Project, tables: list[Table]) -> dg.SensorResult:
    # The code server loads Delta only once the sensor is on.
    from pla_dagster.zones.in_force import is_coming, request_for
    from pla_dagster.zones.status import unseen_inputs

    marks = record_marks(project)

    def mark(name: str) -> object:
        table = project.tables[name]
        # Until its date, a recorded version runs, and that may read other tables.
        if is_coming(table):
            return None
        return [table.data_hash("gold"), marks([name, *table.needs])]

    def work(name: str) -> str | None:
        return unseen_inputs(project.settings, request_for(project, name).table)

    watched = watch(context, {table.name: [asset_key(TableRef("gold", table.name))] for table in tables}, work, mark)
    golds = [TableRef("gold", name) for name in watched.due]
    return watched.result(run_requests(project, golds, keyed=False), "No Gold is waiting for a run.")


def gold_sensor(project: Project) -> dg.SensorDefinition:
    tables = _joining_tables(project)
    golds = [asset_key(TableRef("gold", table.name)) for table in tables]

    @dg.sensor(
        asset_selection=dg.AssetSelection.assets(*golds) if golds else None,
        minimum_interval_seconds=30,
        description="Builds a Gold again when another contract's table that it reads has changed.",
        default_status=default_status(project),
    )
    def gold_follows_inputs(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        return _tick(context, project, tables)

    return gold_follows_inputs
