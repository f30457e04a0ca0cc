"""On Spark, a stream's steps into Copper and Silver are the micro-batches of a query over the zone before."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from pla_dagster.contract.settings import Settings
from pla_dagster.contract.table import Table, TableRef
from pla_dagster.contract.triggers import GOVERNED_BY, checkpoint_location
from pla_dagster.lake.checkpoints import Checkpoint
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.failures import guarded
from pla_dagster.lake.feed import Feed
from pla_dagster.lake.layout import open_lake
from pla_dagster.zones.protocol import Report, Request
from pla_dagster.zones.status import table_status

_READS = {"copper": "bronze", "silver": "copper"}
_POLL_SECONDS = 0.05


def is_streamed(table: Table, zone: str, engine: Engine) -> bool:
    return table.streaming and table.source is not None and zone in _READS and engine.has_streaming


@contextmanager
def open_feed(
    settings: Settings, table: Table, zone: str, engine: Engine, seconds: float | None
) -> Iterator[Feed | None]:
    """None while another run's query has the checkpoint."""
    lake, block = open_lake(settings.lake), GOVERNED_BY[zone]
    checkpoint = Checkpoint(lake, checkpoint_location(settings, table, block), settings.env, f"{block}.{table.name}")
    with checkpoint.held() as is_held:
        location = lake.table(TableRef(_READS[zone], table.name))
        with closing(Feed(engine, location, checkpoint, seconds)) as feed:
            yield feed if is_held else None


def _has_rows_waiting(request: Request, zone: str) -> bool:
    status = table_status(request.settings, request.table)
    return zone in status.behind and status.rows[_READS[zone]] is not None


def _drain(request: Request, zone: str, engine: Engine, step: Callable[[], Report]) -> Report:
    if not _has_rows_waiting(request, zone):
        return step()
    result = None
    with open_feed(request.settings, request.table, zone, engine, None) as feed:
        while feed and not feed.has_ended:
            if not feed.has_batch():
                time.sleep(_POLL_SECONDS)
                continue
            # The step takes all that the ledger lacks, and so leaves nothing for a second micro-batch.
            result = result or step()
            feed.done()
    # A checkpoint can be ahead of the ledger, and a rewritten table makes no micro-batch.
    return result or step()


def available_now(request: Request, zone: str, engine: Engine, step: Callable[[], Report]) -> Report:
    """Runs the step exactly once, whatever the checkpoint says."""
    if not is_streamed(request.table, zone, engine):
        return step()
    return guarded(lambda: _drain(request, zone, engine, step))
