"""The consumers' lag, as `pla status` shows it."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pla_dagster.contract.project import Project

LAG = ("consumer", "kind", "consumes", "last_processed_seq", "last_passed_seq", "lag_runs", "behind_since", "stalled")


def lag_rows(project: "Project", names: Collection[str]) -> list[dict[str, object]]:
    """Of the named consumers and the consumers of the named contracts, or of all."""
    from pla_dagster.lake.failures import guarded
    from pla_dagster.lake.layout import open_lake
    from pla_dagster.zones.consumption import lags

    shown = [each for each in project.subscriptions if not names or {each.consumer, each.consumes.source} & {*names}]
    rows = []
    for lag in guarded(lambda: lags(open_lake(project.settings.lake), shown)):
        own, seen = lag.subscription, (lag.last_processed_seq, lag.last_passed_seq, lag.runs, lag.since)
        values = (own.consumer, own.kind, own.consumes.table, *seen, lag.is_stalled(datetime.now(UTC)))
        rows.append(dict[str, object](zip(LAG, values, strict=True)))
    return rows
