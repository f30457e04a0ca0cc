"""Writes Silver's rows: all of them anew, or only what has changed."""

from typing import TYPE_CHECKING

from pla_dagster.contract.columns import ARRIVAL
from pla_dagster.lake import quoting
from pla_dagster.lake.frames import joined
from pla_dagster.lake.record import Commit
from pla_dagster.lake.upserts import upsert
from pla_dagster.zones.deletes import trail
from pla_dagster.zones.deletes.tombstones import covered, uncovered
from pla_dagster.zones.deletes.trail import IN_FORCE
from pla_dagster.zones.history import refresh_retired_history, write_history
from pla_dagster.zones.key_ranges import in_key_ranges
from pla_dagster.zones.protocol import Accounting
from pla_dagster.zones.shared_keys import SharedKeys
from pla_dagster.zones.silver_inputs import SilverInputs
from pla_dagster.zones.silver_rows import newest, on_key, ranked

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

MOST_MERGED = 1_000_000
"""The embedded engine holds a merge's new rows in memory several times over, so for more it writes the table anew."""


def _winners(inputs: SilverInputs, versions: "DataFrame", shared: SharedKeys) -> "DataFrame":
    """Each key's newest row that no delete covers. After a search, only the suspects are ranked."""
    step, table, in_force = inputs.step, inputs.table, inputs.entries(IN_FORCE)
    rows = uncovered(versions, in_force, table)
    if not shared.is_searched:
        return newest(rows, table)
    same_place = " AND ".join(f"{name} = __lost{name}" for name in ARRIVAL)
    kept = []
    for part in shared.parts:
        lost = ranked(uncovered(part.suspects, in_force, table), table).where("__rank > 1")
        places = lost.selectExpr(*(f"{name} AS __lost{name}" for name in ARRIVAL))
        # With an anti join, the embedded engine may hold the whole table in memory.
        marked = joined(places, rows.where(part.holds), same_place, "right").where("__lost_batch IS NULL")
        kept.append(marked.select(*map(quoting.name, rows.columns)))
    if len(kept) > 1:
        # One at a time, and Silver still changes in a single commit.
        return step.set_aside([step.fitted("silver", each) for each in kept])
    return kept[0] if kept else rows


def _overwrite(inputs: SilverInputs, versions: "DataFrame", shared: SharedKeys, size: int) -> None:
    step, table = inputs.step, inputs.table
    step.define("silver", versions, inputs.classifications, table.partitions)
    rows, first = _winners(inputs, versions, shared), next((c for c in table.silver if c.primary_key), None)
    # A full load is never merged into, and a computed key need not be the same in each read.
    if shared.is_searched and table.incremental and first and first.source:
        rows = in_key_ranges(step.engine, rows, versions, first.name, size)
    step.overwrite("silver", rows)


def _overwrite_with(inputs: SilverInputs, others: "DataFrame", size: int) -> "DataFrame":
    versions = inputs.arrivals.unionByName(others)
    _overwrite(inputs, versions, inputs.shared_keys(versions, size), size)
    return versions


def _merge(inputs: SilverInputs, due: "DataFrame | None") -> int:
    """Returns how many rows the deletes took out."""
    step, table, rows, removed, size = inputs.step, inputs.table, inputs.arrivals, 0, inputs.new_count
    if due is not None:
        removed = step.merge_delete("silver", covered(inputs.published, due, table).select(*ARRIVAL))
        # A key that was made anew while its delete waited may have lost to the row that is now gone.
        first = "SELECT min(coalesce(_through, _batch)) AS batch FROM t WHERE _status = 'approved'"
        since = inputs.versions(f"_batch >= {trail.ask(step, first)[0]['batch']}")
        rows = rows.unionByName(on_key(since, due, table, "left_semi"))
        size += trail.summary(step.record).of(["approved"])
    rows = newest(uncovered(rows, inputs.entries(IN_FORCE), table), table)
    if keys := table.silver_key:
        upsert(step, "silver", rows, keys, [*table.order_by, *ARRIVAL], size)
    else:
        step.append("silver", rows)
    return removed


def write_silver(inputs: SilverInputs, flagged: int) -> tuple[Commit, Accounting, int]:
    step, table, previous, copper = inputs.step, inputs.table, inputs.previous, inputs.copper
    in_force, due, versions, removed = inputs.entries(IN_FORCE), inputs.entries(["approved"]), inputs.arrivals, 0
    read = inputs.new_count
    if previous and step.engine.is_embedded and table.keys and due is None and read > MOST_MERGED:
        _overwrite_with(inputs, inputs.published, read + inputs.published_count)
    elif previous:
        removed = _merge(inputs, due)
    elif (spared := inputs.spared()) is not None:
        versions = _overwrite_with(inputs, spared, read)
    else:
        _overwrite(inputs, versions, inputs.shared_arrivals, read)
    if table.history:
        write_history(inputs, versions, due)
    else:
        refresh_retired_history(inputs)
    carried_out = 0
    if due is not None:
        carried_out = trail.move(step, "_status = 'approved'", "removed", "_removed_at")
        trail.stage(step)
    detail = {
        **{name: copper.detail[name] for name in ("run_seq", "key")},
        "copper_rows": copper.row_count,
        "last_batch": inputs.history.published_through,
        "basis": inputs.basis,
        "key_fields": table.key_names,
        "restorations": trail.summary(step.record).restorations,
    }
    written = step.stage(
        "silver",
        "replace" if not previous else "change" if table.keys else "append",
        data_hash=table.data_hash("silver"),
        inputs={f"copper.{table.name}": copper.pin},
        detail=detail,
    )
    deleted = flagged + (covered(inputs.arrivals, in_force, table).count() if in_force is not None and read else 0)
    added = min((written.row_count or 0) - (inputs.published_count - removed if previous else 0), read - deleted)
    return written, Accounting(read, added, superseded=read - added - deleted, deleted=deleted), carried_out
