"""The sensor that shows on each consumer's assets how far it is behind its Copper table."""

import json
from collections.abc import Mapping, Sequence

import dagster as dg

from pla_dagster.contract.project import Project
from pla_dagster.contract.table import TableRef
from pla_dagster.orchestration.names import asset_key
from pla_dagster.orchestration.watching import default_status


def _tick(
    project: Project, assets: Mapping[str, Sequence[dg.AssetKey]], cursor: Mapping[str, object]
) -> dg.SensorResult:
    # The code server loads Delta only once the sensor is on.
    from pla_dagster.lake.failures import guarded
    from pla_dagster.lake.layout import open_lake
    from pla_dagster.zones.consumption import lags

    shown, observations = {}, []
    for lag in guarded(lambda: lags(open_lake(project.settings.lake), project.subscriptions)):
        name = f"{lag.subscription.consumer} {lag.subscription.consumes.table}"
        shown[name] = [lag.last_processed_seq, lag.last_passed_seq]
        if lag.last_passed_seq is not None and cursor.get(name) != shown[name]:
            facts: dict[str, str | int | dg.TimestampMetadataValue | None] = {
                "consumes": lag.subscription.consumes.table,
                "lag_runs": lag.runs,
                "behind_since": dg.MetadataValue.timestamp(lag.since) if lag.since else None,
                "last_processed_seq": lag.last_processed_seq,
                "last_passed_seq": lag.last_passed_seq,
            }
            observations += [
                dg.AssetObservation(key, metadata=facts) for key in assets.get(lag.subscription.consumer, ())
            ]
    reason = None if observations else "No consumer's lag has changed."
    return dg.SensorResult(asset_events=[*observations], skip_reason=reason, cursor=json.dumps(shown))


def lag_sensors(project: Project, models: Mapping[str, dg.AssetsDefinition]) -> list[dg.SensorDefinition]:
    """`models` are the assets of each dbt consumer. None for a project with no consumer."""
    assets = {name: sorted(own.keys) for name, own in models.items()}
    assets |= {name: [asset_key(TableRef("silver", name))] for name, table in project.tables.items() if table.consumes}

    @dg.sensor(
        minimum_interval_seconds=30,
        description="Notes on each consumer's assets how many PASSED runs it is behind. It launches nothing.",
        default_status=default_status(project),
    )
    def consumer_lag(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        return _tick(project, assets, json.loads(context.cursor or "{}"))

    return [consumer_lag] if assets else []
