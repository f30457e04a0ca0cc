"""`silver.<name>__history`: every version of each key, with the time for which it held (SCD type 2)."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from pla_dagster.contract.columns import ARRIVAL, VALIDITY_COLUMNS
from pla_dagster.contract.table import Table
from pla_dagster.lake import quoting
from pla_dagster.lake.frames import expression, joined
from pla_dagster.zones.deletes.tombstones import covers, tombstones
from pla_dagster.zones.deletes.trail import IN_FORCE
from pla_dagster.zones.projection import row_digest
from pla_dagster.zones.silver_inputs import SilverInputs
from pla_dagster.zones.silver_rows import column_types, key_columns, on_key, order_columns

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

HISTORY = "history"
_SO_FAR = "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
_VALIDITY = [column.name for column in VALIDITY_COLUMNS]


def _content(rows: "DataFrame", table: Table) -> str:
    """Without the load date, which makes no version of a row that is otherwise the same."""
    types = column_types(rows)
    names = [column.name for column in table.silver if column.source or column.expression]
    return row_digest([(quoting.name(name), types[name.lower()]) for name in names])


def _time(rows: "DataFrame", table: Table) -> str:
    if table.order_by and column_types(rows)[table.order_by[0].lower()] in ("date", "timestamp"):
        return f"coalesce(CAST({quoting.name(table.order_by[0])} AS timestamp), _loaded_at)"
    return "_loaded_at"


def _with_deletes(rows: "DataFrame", entries: "DataFrame | None", table: Table) -> "DataFrame":
    """Adds how many deletes came after each row, and the time of the first."""
    if entries is None:
        return rows.selectExpr("*", "0 AS __deletes", "CAST(NULL AS timestamp) AS __deleted_at")
    when = f"CASE WHEN _found_by = 'flag' THEN {_time(rows, table)} ELSE _loaded_at END AS __when"
    pairs = joined(rows, tombstones(entries, table, [when]), covers(table)).groupBy(*ARRIVAL)
    marks = pairs.agg(
        expression(rows, "count(*)").alias("__count"), expression(rows, "min(__when)").alias("__deleted_at")
    )
    return rows.join(marks, list(ARRIVAL), "left").selectExpr("*", "coalesce(__count, 0) AS __deletes")


def _from_change_log(rows: "DataFrame", entries: "DataFrame | None", table: Table) -> "DataFrame":
    """Follows from a key's rows and deletes alone, so a late row finds its place, and a rebuild gives the same."""
    keys, order = ", ".join(key_columns(table)), order_columns(table)
    forward = f"PARTITION BY {keys} ORDER BY __deletes DESC, {', '.join(f'{c} ASC NULLS FIRST' for c in order)}"
    backward = f"PARTITION BY {keys} ORDER BY __deletes ASC, {', '.join(f'{c} DESC NULLS LAST' for c in order)}"
    marked = _with_deletes(rows, entries, table)
    marked = marked.selectExpr("*", f"concat({_content(rows, table)}, CAST(__deletes AS string)) AS __content")
    changed = marked.selectExpr("*", f"lag(__content) OVER ({forward}) AS __before").where("NOT __content <=> __before")
    # A row that is put back may bear its old time, but it cannot have been there before it was missed.
    revived = f"CASE WHEN lag(__deletes) OVER ({forward}) > __deletes THEN lag(__deleted_at) OVER ({forward}) END"
    changed = changed.selectExpr("*", f"{revived} AS __revived").selectExpr(
        "*", f"max(__revived) OVER ({forward} {_SO_FAR}) AS __floor", f"{_time(rows, table)} AS __time"
    )
    own = "CASE WHEN __time < __floor THEN greatest(_loaded_at, __floor) ELSE __time END"
    # No version starts after a later one does, so the intervals never overlap.
    start = f"min({own}) OVER ({backward} {_SO_FAR})"
    timed = changed.selectExpr("*", f"{start} AS _valid_from").selectExpr(
        "*",
        f"lead(_valid_from) OVER ({forward}) AS __next",
        f"__deletes > coalesce(lead(__deletes) OVER ({forward}), 0) AS _deleted",
    )
    end = "greatest(_valid_from, least(__deleted_at, coalesce(__next, __deleted_at)))"
    return timed.selectExpr(
        *map(quoting.name, rows.columns),
        "_valid_from",
        f"CASE WHEN _deleted THEN {end} ELSE __next END AS _valid_to",
        "__next IS NULL AND NOT _deleted AS _is_current",
        "_deleted",
    )


def _from_snapshots(before: "DataFrame | None", current: "DataFrame", table: Table, at: datetime) -> "DataFrame":
    """Ends the versions that Silver no longer shows, and begins those that it now does."""
    columns, when = list(map(quoting.name, current.columns)), quoting.literal(at, "timestamp")
    content = f"{_content(current, table)} AS __content"
    begun = [
        f"{when} AS _valid_from",
        "CAST(NULL AS timestamp) AS _valid_to",
        "true AS _is_current",
        "false AS _deleted",
    ]
    if before is None:
        return current.selectExpr(*columns, *begun)
    shown, now = before.where("_is_current").selectExpr("*", content), current.selectExpr("*", content)
    ended = shown.join(now.select("__content"), "__content", "left_anti")
    end = ["_valid_from", f"greatest(_valid_from, {when}) AS _valid_to", "false AS _is_current"]
    history = before.where("NOT _is_current").select(*columns, *_VALIDITY)
    for part in (
        shown.join(now.select("__content"), "__content", "left_semi").select(*columns, *_VALIDITY),
        on_key(ended, current, table, "left_semi").selectExpr(*columns, *end, "false AS _deleted"),
        on_key(ended, current, table, "left_anti").selectExpr(*columns, *end, "true AS _deleted"),
        now.join(shown.select("__content"), "__content", "left_anti").selectExpr(*columns, *begun),
    ):
        history = history.unionByName(part)
    return history


def _snapshot_time(inputs: SilverInputs) -> datetime:
    written, through = inputs.step.record.written(HISTORY), inputs.history.published_through
    if written is None:
        return inputs.history.batches[through - 1].loaded_at
    at = inputs.history.batches[through - 1].loaded_at if through > inputs.seen_batch else datetime.now(UTC)
    return max(at, datetime.fromisoformat(written.detail["at"]))


def _stored(inputs: SilverInputs) -> "DataFrame | None":
    written = inputs.step.record.written(HISTORY)
    if written is None:
        return None
    rows = inputs.step.read(HISTORY)
    if written.data_hash == inputs.basis:
        return rows
    return inputs.replay.rows(rows).join(rows.select(*ARRIVAL, *_VALIDITY), list(ARRIVAL))


def refresh_retired_history(inputs: SilverInputs) -> None:
    """A history that is no longer kept up stays in the lake, so it must be protected as Silver is."""
    step, written = inputs.step, inputs.step.record.written(HISTORY)
    if written and written.data_hash != inputs.basis and (rows := _stored(inputs)) is not None:
        step.define(HISTORY, rows, inputs.classifications)
        step.overwrite(HISTORY, rows)
        detail = {**written.detail, "key": inputs.copper.detail["key"]}
        step.stage(HISTORY, "replace", data_hash=inputs.basis, detail=detail)


def write_history(inputs: SilverInputs, versions: "DataFrame", due: "DataFrame | None") -> None:
    """After Silver's write. `versions` are the rows that it chose from, and `due` the deletes that it carried out."""
    step, table, at = inputs.step, inputs.table, _snapshot_time(inputs)
    detail = {"at": at.isoformat(), "key": inputs.copper.detail["key"]}
    if any(batch.snapshot for batch in inputs.history.batches):
        rows = _from_snapshots(_stored(inputs), step.engine.read(step.location("silver")), table, at)
    elif inputs.previous is None:
        rows = _from_change_log(versions, inputs.entries(IN_FORCE), table)
    else:
        keys = key_columns(table)
        touched = inputs.arrivals.select(*keys)
        touched = (touched if due is None else touched.unionByName(due.select(*keys))).distinct()
        log = on_key(inputs.versions("true"), touched, table, "left_semi")
        step.merge_delete(HISTORY, touched)
        step.append(HISTORY, _from_change_log(log, inputs.entries(IN_FORCE), table))
        step.stage(HISTORY, "change", data_hash=inputs.basis, detail=detail)
        return
    step.define(HISTORY, rows, inputs.classifications)
    step.overwrite(HISTORY, rows)
    step.stage(HISTORY, "replace", data_hash=inputs.basis, detail=detail)
