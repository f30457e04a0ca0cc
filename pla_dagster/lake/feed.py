"""A Structured Streaming query over one of the lake's tables. It says that there is work, and the ledger says which.

A micro-batch's own rows are never used: Delta's stream also delivers a write that was taken back.
"""

import logging
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from pla_dagster.errors import InfrastructureError
from pla_dagster.lake.checkpoints import Checkpoint
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.failures import classify

if TYPE_CHECKING:
    from pyspark.sql.streaming.query import StreamingQuery

_ALL_FILES = 2**31 - 1


class _Handover:
    """Holds a micro-batch open while the step runs on the caller's thread, which is the one that signals reach."""

    def __init__(self) -> None:
        self.waiting: threading.Event | None = None
        self._is_closed = False

    def __call__(self, *_: object) -> None:
        self.waiting = done = threading.Event()
        while not (self._is_closed or done.wait(0.1)):
            pass

    def release(self) -> None:
        if done := self.waiting:
            self.waiting = None
            done.set()

    def close(self) -> None:
        self._is_closed = True


class Feed:
    """Ask `has_batch`, run the step, then call `done`. The checkpoint must be held."""

    def __init__(self, engine: Engine, location: str, checkpoint: Checkpoint, seconds: float | None) -> None:
        """Without `seconds`, the query ends after what is available now."""
        self._engine, self._location, self._checkpoint, self._seconds = engine, location, checkpoint, seconds
        self._spark = engine.spark
        self._query: StreamingQuery | None = None
        self._handover = _Handover()
        self._seen = self._offered = ""
        self._was_reset = self.has_ended = False

    def _start(self) -> "StreamingQuery":
        engine = self._engine
        reader = self._spark.readStream.format("delta").options(skipChangeCommits=True, maxFilesPerTrigger=_ALL_FILES)
        # No file is opened, so one that a purge or a vacuum has removed stops nothing.
        writer = reader.load(engine.path(self._location)).where("false").writeStream
        writer = writer.option("checkpointLocation", engine.path(self._checkpoint.location))
        if self._seconds:
            writer = writer.trigger(processingTime=f"{self._seconds:.0f} seconds")
        else:
            writer = writer.trigger(availableNow=True)
        self._handover = _Handover()
        # A Connect server would run `foreachBatch` itself, with neither the project nor the hash key.
        return (writer.format("noop") if engine.is_remote else writer.foreachBatch(self._handover)).start()

    def _poll(self) -> bool:
        self._query = query = self._query or self._start()
        if self._handover.waiting:
            return True
        if not query.isActive:
            if error := query.exception():
                raise error
            if self._seconds:
                raise InfrastructureError("it was stopped from outside")
            self.has_ended = True
        if self._engine.is_remote and (progress := query.lastProgress):
            self._offered = str(progress.sources[0].endOffset)
        return self._offered != self._seen

    def has_batch(self) -> bool:
        try:
            return self._poll()
        except Exception as error:  # noqa: BLE001
            failure = classify(error)
        self.close()
        if self._was_reset:
            raise InfrastructureError(f"the streaming query of {self._checkpoint.table} failed: {failure}")
        # A damaged checkpoint, a table that was made anew, a new column and a vacuumed log all end here.
        logging.getLogger("pla").info(
            "%s: starting its checkpoint afresh; the ledger has its place", self._checkpoint.table
        )
        self._was_reset = True
        self._checkpoint.reset()
        return False

    def done(self) -> None:
        self._seen, self._was_reset = self._offered, False
        self._handover.release()

    def close(self) -> None:
        query, self._query = self._query, None
        self._handover.close()
        self._handover = _Handover()
        if query:
            # With the engine gone, so is the query.
            with suppress(Exception):
                query.stop()
