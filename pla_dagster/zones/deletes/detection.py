"""Enters new deletes in the trail: flagged rows, and keys that the source no longer has."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from pla_dagster.contract.columns import ARRIVAL
from pla_dagster.contract.scalars import allowed_rows
from pla_dagster.lake import quoting
from pla_dagster.lake.frames import joined
from pla_dagster.zones.batches import rows_of
from pla_dagster.zones.deletes import trail
from pla_dagster.zones.deletes.tombstones import (
    PLACE,
    covers,
    kept_columns,
    same_key,
    same_order,
    tombstones,
    uncovered,
)
from pla_dagster.zones.deletes.trail import IN_FORCE, STATUSES, TRAIL, WAITING
from pla_dagster.zones.projection import count_by
from pla_dagster.zones.replay import key_listing
from pla_dagster.zones.silver_inputs import SilverInputs
from pla_dagster.zones.silver_rows import key_columns, keys_only, newest, on_key

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_COLUMNS = {
    "_id": "bigint",
    "_status": "string",
    "_found_by": "string",
    "_detected_at": "timestamp",
    "_decided_at": "timestamp",
    "_decided_by": "string",
    "_removed_at": "timestamp",
    "_hard_deleted_at": "timestamp",
    # When the load that showed the delete was made.
    "_loaded_at": "timestamp",
    **dict(zip(ARRIVAL, ("bigint", "int", "bigint"), strict=True)),
    # The row that it takes out of Silver, and whether its key had been published.
    "_row_batch": "bigint",
    "_row_piece": "int",
    "_row_position": "bigint",
    "_published": "boolean",
    # How far it reaches: see tombstones.py.
    "_through": "bigint",
    "_by_order": "boolean",
}
_STANDING = [status for status in STATUSES if status != "withdrawn"]


@dataclass(frozen=True)
class SourceKeys:
    keys: "DataFrame"
    through: int
    """The last batch that they speak for."""
    at: datetime
    are_sure: bool = False
    """Whether they come from files in which every record has a key, so that an old file's return can be told."""


def source_keys(inputs: SilverInputs) -> SourceKeys | None:
    """None where the source has not listed its keys, or has listed none: that deletes nothing."""
    step, table = inputs.step, inputs.table
    if table.lists_keys:
        listing = key_listing(step, table)
        if listing is None or not (listing.rows or table.allow_empty):
            return None
        return SourceKeys(inputs.replay.listed_keys(listing), listing.number, listing.loaded_at)
    keys, through = keys_only(step.read("copper"), table), inputs.history.published_through
    are_sure = not table.reads_a_table
    quarantine = step.record.written("quarantine")
    if quarantine and quarantine.row_count:
        # A rejected row is still a row of the source.
        rejected = step.read("quarantine").where(rows_of(inputs.history.published_pieces))
        theirs = inputs.replay.keys(rejected).where(" AND ".join(f"{key} IS NOT NULL" for key in key_columns(table)))
        keys, are_sure = keys.unionByName(theirs), are_sure and theirs.count() == rejected.count()
    at = inputs.history.batches[through - 1].loaded_at
    return SourceKeys(keys.select(*key_columns(table)), through, at, are_sure)


def _entries(rows: "DataFrame", inputs: SilverInputs, values: dict[str, str]) -> "DataFrame":
    """Columns that are neither given nor among the rows' own are null."""
    own = {name: name for name in _COLUMNS if name in rows.columns}
    cast = [f"CAST({values.get(n) or own.get(n, 'NULL')} AS {datatype}) AS {n}" for n, datatype in _COLUMNS.items()]
    return rows.selectExpr(*(f"{name} AS {name}" for name in kept_columns(inputs.table)), *cast)


def prepare_trail(inputs: SilverInputs) -> None:
    """Makes the trail, or gives its keys the form that today's contract and hash key give Silver's."""
    step, written = inputs.step, inputs.step.record.written(TRAIL)
    if written and written.data_hash == inputs.basis:
        return
    if written:
        old = step.read(TRAIL).select(*_COLUMNS)
        again = inputs.replay.rows(old).select(*kept_columns(inputs.table), *ARRIVAL)
        rows = _entries(old.join(again, list(ARRIVAL), "left"), inputs, {})
        step.define(TRAIL, rows, inputs.classifications)
        step.overwrite(TRAIL, rows)
    else:
        step.define(TRAIL, _entries(inputs.arrivals, inputs, {}), inputs.classifications)
    trail.stage(step, basis=inputs.basis)
    step.commit()


def _open_rows(inputs: SilverInputs, flagged: "DataFrame | None" = None) -> "DataFrame":
    """Each key's current row, unless the trail already has an entry over it."""
    table, held = inputs.table, inputs.published if inputs.previous else inputs.departed()
    rows = inputs.arrivals if held is None else inputs.arrivals.unionByName(held)
    rows = rows if flagged is None else on_key(rows, flagged, table, "left_semi")
    known = f"min(_batch) OVER (PARTITION BY {', '.join(key_columns(table))}) <= {inputs.seen_batch} AS _published"
    return newest(uncovered(rows, inputs.entries(_STANDING), table).selectExpr("*", known), table)


def _missed(inputs: SilverInputs, source: SourceKeys) -> "DataFrame":
    rows = on_key(_open_rows(inputs), source.keys, inputs.table, "left_anti").where(f"_batch <= {source.through}")
    return rows.drop("_loaded_at").selectExpr(
        "*",
        *(f"{name} AS _row{name}" for name in ARRIVAL),
        f"{quoting.literal(source.at, 'timestamp')} AS _loaded_at",
        f"{source.through} AS _through",
        f"{str(source.are_sure).lower()} AS _by_order",
    )


def _flagged(inputs: SilverInputs) -> "DataFrame":
    table = inputs.table
    flagged = inputs.flagged.selectExpr("*", "CAST(NULL AS bigint) AS _through", "true AS _by_order")
    targets = joined(_open_rows(inputs, flagged), tombstones(flagged, table), covers(table))
    pointers = [f"{theirs} AS {name}" for name, theirs in zip(ARRIVAL, PLACE, strict=True)]
    targets = targets.selectExpr(*pointers, *(f"{name} AS _row{name}" for name in ARRIVAL), "_published")
    rows = flagged.join(targets, list(ARRIVAL), "left")
    if (known := inputs.entries(_STANDING)) is None:
        return rows
    # Every snapshot repeats a soft delete. It is a new one only if the key has been back in between.
    same = " AND ".join(f"{name} = {theirs}" for name, theirs in zip(ARRIVAL, PLACE, strict=True))
    same = same_order(table) if table.order_by or not table.incremental else same
    return joined(rows, tombstones(known, table), (f"{same_key(table)} AND {same} AND _row_batch IS NULL"), "left_anti")


def _withdraw_returned(inputs: SilverInputs, source: SourceKeys) -> None:
    # Under another key, what was deleted may share its key with a row that never was. A table is read again instead.
    is_regrouped = inputs.has_new_key and not inputs.table.reads_a_table
    step, waiting = inputs.step, inputs.entries((*WAITING, *IN_FORCE) if is_regrouped else (*WAITING, "approved"))
    if waiting is None:
        return
    returned = on_key(waiting.where("_found_by = 'reconcile'"), source.keys, inputs.table, "left_semi")
    if count_by(returned, [], ["true"])[0][0]:
        now = quoting.literal(datetime.now(UTC), "timestamp")
        change = f"_status = 'withdrawn', _decided_at = {now}, _decided_by = 'source'"
        step.merge(TRAIL, returned, f"ON t._id = s._id WHEN MATCHED THEN UPDATE SET {change}")
        trail.stage(step)
        step.commit()


def _enter(inputs: SilverInputs, found: "DataFrame") -> None:
    step, deletes = inputs.step, inputs.table.deletes
    assert deletes is not None
    last = trail.summary(step.record).last_id
    values = {
        "_id": f"{last} + row_number() OVER (ORDER BY {', '.join(ARRIVAL)})",
        "_status": "'detected'",
        "_found_by": quoting.text(deletes.detect),
        "_detected_at": quoting.literal(datetime.now(UTC), "timestamp"),
    }
    step.append(TRAIL, _entries(found, inputs, values))
    new = f"FROM t WHERE _id > {last}"
    if not trail.ask(step, f"SELECT count(*) AS n {new}")[0]["n"]:
        step.stage_if_moved(TRAIL)
        return step.commit()
    taken = f"SELECT DISTINCT _row_batch, _row_piece, _row_position {new} AND _published"
    limit = deletes.max_share and allowed_rows(deletes.max_share, inputs.published_count)
    if isinstance(limit, int) and trail.ask(step, f"SELECT count(*) AS n FROM ({taken})")[0]["n"] > limit:
        trail.move(step, f"_id > {last}", "held", None)
    trail.stage(step)
    return step.commit()


def detect(inputs: SilverInputs, source: SourceKeys | None, *, has_flagged: bool) -> None:
    """Commits on its own, so that the trail shows what waits even when Silver does not go on."""
    if source:
        _withdraw_returned(inputs, source)
        # Files that were only added cannot have lost a key.
        if inputs.table.lists_keys or not inputs.previous:
            _enter(inputs, _missed(inputs, source))
    elif has_flagged:
        _enter(inputs, _flagged(inputs))
