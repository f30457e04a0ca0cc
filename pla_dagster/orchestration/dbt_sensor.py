"""The one sensor that lets every dbt consumer follow the ledger."""

from collections.abc import Mapping

import dagster as dg

from pla_dagster.contract.dbt_files import files_digest
from pla_dagster.contract.project import Project
from pla_dagster.contract.table import TableRef
from pla_dagster.orchestration.names import asset_key
from pla_dagster.orchestration.watching import default_status, record_marks, watch


def _tick(
    context: dg.SensorEvaluationContext, project: Project, models: Mapping[str, list[dg.AssetKey]]
) -> dg.SensorResult:
    # The code server loads Delta only once the sensor is on.
    from pla_dagster.zones.dbt.state import waiting_work

    marks, consumers = record_marks(project), project.dbt_consumers
    read = {name: [project.tables[s] for s in consumers[name].sources if s in project.tables] for name in models}

    def mark(name: str) -> object:
        consumer = consumers[name]
        terms = [[each.version for each in consumer.consumes], [table.data_hash("silver") for table in read[name]]]
        return [marks([name, *consumer.sources]), files_digest(consumer.directory), terms]

    def holding_back(name: str) -> list[dg.AssetKey]:
        """A source's Silver step finds its deletes. A stream's may never be idle, so it is not waited for."""
        deleting = (table for table in read[name] if table.deletes and not table.streaming)
        return [*models[name], *(asset_key(TableRef("silver", table.name)) for table in deleting)]

    assets = {name: holding_back(name) for name in models}
    watched = watch(context, assets, lambda name: waiting_work(project, consumers[name]), mark)
    requests = (dg.RunRequest(asset_selection=models[name]) for name in watched.due)
    return watched.result(requests, "No dbt consumer is waiting for a build.")


def dbt_sensors(project: Project, assets: Mapping[str, dg.AssetsDefinition]) -> list[dg.SensorDefinition]:
    """None for a project that has nothing for it to launch."""
    models = {name: sorted(own.keys) for name, own in assets.items() if not project.dbt_consumers[name].paused}
    if not models:
        return []

    @dg.sensor(
        asset_selection=dg.AssetSelection.assets(*(key for keys in models.values() for key in keys)),
        minimum_interval_seconds=30,
        description="Builds a dbt consumer when a Copper that it reads has passed anew, or its project has changed.",
        default_status=default_status(project),
    )
    def dbt_follows_ledger(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        return _tick(context, project, models)

    return [dbt_follows_ledger]
