"""The rows that one step of Silver works from: Copper's new ones, its own, and those that only the trail remembers."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from pla_dagster.contract.columns import ARRIVAL, silver_columns
from pla_dagster.contract.scalars import Classification
from pla_dagster.errors import InvalidError
from pla_dagster.lake import quoting
from pla_dagster.lake.record import Commit
from pla_dagster.lake.schemas import columns_of
from pla_dagster.lake.step import Step
from pla_dagster.zones.batches import rows_of
from pla_dagster.zones.deletes import trail
from pla_dagster.zones.deletes.tombstones import basis_of, kept_columns, uncovered
from pla_dagster.zones.deletes.trail import IN_FORCE, TRAIL, WAITING
from pla_dagster.zones.protection import HashKey, hash_key
from pla_dagster.zones.protocol import Request
from pla_dagster.zones.replay import Replay
from pla_dagster.zones.shared_keys import SharedKeys, shared_keys
from pla_dagster.zones.silver_rows import Shaped, on_key, selected, shape
from pla_dagster.zones.verdicts import History

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class SilverInputs:
    def __init__(self, step: Step, request: Request, previous: Commit | None) -> None:
        """`previous` is Silver's last write if this step goes on from it, and None if it starts afresh."""
        copper, silver = step.record.written("copper"), step.record.written("silver")
        assert copper is not None
        silver = None if silver and silver.is_derived else silver
        self.step, self.table, self.previous, self.copper = step, request.table, previous, copper
        self._settings, self._silver = request.settings, silver
        self.basis = basis_of(copper, self.table)
        self.seen_batch: int = silver.detail["last_batch"] if silver else 0
        self.has_new_key = silver is not None and silver.detail["key_fields"] != self.table.key_names
        self.published_count = (silver.row_count if silver else 0) or 0
        self.new_count: int = (copper.row_count or 0) - (previous.detail["copper_rows"] if previous else 0)
        self._stored = {column.name.lower(): column for column in columns_of(step.fields("copper"))}
        reads = {name for column in self.table.silver for name in column.reads}
        flag = {self.table.deletes.column} if self.table.deletes and self.table.deletes.column else set()
        if lacking := sorted(name for name in reads | flag if name.lower() not in self._stored):
            raise InvalidError(
                f"the last Copper version that passed has no '{lacking[0]}'; run copper.{step.name} first"
            )
        columns = silver_columns(self.table, {name: self._stored[name.lower()].classification for name in reads})
        self.classifications: dict[str, Classification] = {column.name: column.classification for column in columns}

    @cached_property
    def history(self) -> History:
        return History.of(self.step.record)

    def _copper_key(self) -> HashKey | None:
        key = hash_key(self._settings, self.step.lake, self.table)
        now = (self.table.data_hash("copper"), key.fingerprint if key else None)
        if now != (self.copper.data_hash, self.copper.detail["key"]):
            raise InvalidError(
                "the contract or the hash key has changed since Copper last passed, "
                f"so hashes and keys cannot be compared; run copper.{self.step.name} first"
            )
        return key

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.step, self.table, self.history, self._copper_key())

    def shaped(self, condition: str) -> Shaped:
        types = {name: column.type or "" for name, column in self._stored.items()}
        return shape(self.step.read("copper").where(condition), self.table, types, self._copper_key)

    def versions(self, condition: str) -> "DataFrame":
        """Copper's rows as Silver would hold them, without those that are deletes."""
        return selected(self.shaped(condition).rows.where("NOT __flagged"), self.table)

    @property
    def is_new(self) -> str:
        return f"_run_seq > {self.previous.detail['run_seq']}" if self.previous else "true"

    @cached_property
    def new(self) -> Shaped:
        return self.shaped(self.is_new)

    @property
    def arrivals(self) -> "DataFrame":
        return selected(self.new.rows.where("NOT __flagged"), self.table)

    def shared_keys(self, versions: "DataFrame", size: int) -> SharedKeys:
        """Its suspects have the columns that decide between a key's rows."""
        deciding = dict.fromkeys([*kept_columns(self.table), *map(quoting.name, ARRIVAL)])
        # Spark would else never compute a row that loses, and so pass a fault in it that fails a smaller table.
        computed = [] if self.step.engine.is_embedded else [c.name for c in self.table.silver if c.expression]
        forced = (f"length(CAST({quoting.name(name)} AS string)) AS __forced{n}" for n, name in enumerate(computed))
        return shared_keys(self.step, versions.selectExpr(*deciding, *forced), self.table.silver_key, size)

    @cached_property
    def shared_arrivals(self) -> SharedKeys:
        return self.shared_keys(self.arrivals, self.new_count)

    @property
    def flagged(self) -> "DataFrame":
        return selected(self.new.rows.where("__flagged"), self.table)

    @property
    def published(self) -> "DataFrame":
        return self.step.read("silver")

    def entries(self, statuses: Sequence[str]) -> "DataFrame | None":
        if not self.table.keys or not trail.summary(self.step.record).of(statuses):
            return None
        return self.step.read(TRAIL).where(trail.has_status(statuses))

    @property
    def _is_superseded(self) -> str | None:
        """Holds for the rows that a later snapshot or file has taken out of Copper. None if there are none."""
        live, batches = self.history.published_pieces, self.history.batches[: self.history.published_through]
        return f"NOT {rows_of(live)}" if len(live) < sum(len(batch.pieces) for batch in batches) else None

    def departed(self) -> "DataFrame | None":
        """Silver's rows whose key has left Copper with the snapshot or the file that held it."""
        if self._silver is None or (is_superseded := self._is_superseded) is None:
            return None
        rows = self.published.where(is_superseded)
        rows = rows if self._silver.detail["basis"] == self.basis else self.replay.rows(rows)
        return on_key(rows, self.arrivals, self.table, "left_anti")

    def spared(self) -> "DataFrame | None":
        """The rows that have left Copper, but stay in Silver because their delete waits or was rejected."""
        entries = self.entries((*WAITING, "rejected"))
        if entries is None or (is_superseded := self._is_superseded) is None:
            return None
        pointers = entries.selectExpr(*(f"_row{name} AS {name}" for name in ARRIVAL))
        rows = self.replay.rows(pointers.where("_batch IS NOT NULL").where(is_superseded))
        return on_key(rows, uncovered(self.arrivals, self.entries(IN_FORCE), self.table), self.table, "left_anti")
