"""Leaves out every delivery of a message but its first."""

from typing import TYPE_CHECKING

from pla_dagster.contract.columns import ARRIVAL
from pla_dagster.lake.step import Step
from pla_dagster.zones.batches import rows_of
from pla_dagster.zones.streams.landing import DELIVERY
from pla_dagster.zones.verdicts import Work

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_MOST_COLLECTED = 100_000
"""Up to this many are fetched once, so that Bronze is not searched again for each use of the rows."""


def first_deliveries(step: Step, work: Work) -> "DataFrame":
    """Bronze, without those of the judged rows that repeat an earlier one. Discarded batches do not count."""
    bronze, is_judged = step.read("bronze"), rows_of(work.judged)
    deliveries = bronze.where(rows_of(work.live)).where(f"{DELIVERY} IS NOT NULL").select(*ARRIVAL, DELIVERY)
    if not work.rebuild:
        deliveries = deliveries.join(deliveries.where(is_judged).select(DELIVERY), DELIVERY, "left_semi")
    nth = f"row_number() OVER (PARTITION BY {DELIVERY} ORDER BY {', '.join(ARRIVAL)}) AS __nth"
    repeats = deliveries.selectExpr(*ARRIVAL, nth).where(f"__nth > 1 AND {is_judged}").select(*ARRIVAL)
    fetched = repeats.limit(_MOST_COLLECTED + 1).toArrow()
    if not fetched.num_rows:
        return bronze
    if fetched.num_rows <= _MOST_COLLECTED:
        repeats = step.engine.spark.createDataFrame(fetched)
    return bronze.join(repeats, list(ARRIVAL), "left_anti")
