"""Leaves out the rows that a lookback or a backfill reads again unchanged."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import reduce
from typing import TYPE_CHECKING

from pla_dagster.contract.columns import ARRIVAL
from pla_dagster.lake import quoting
from pla_dagster.lake.step import Step
from pla_dagster.sources.tables.protocol import Window
from pla_dagster.zones.batches import Batch, LandedColumn, LandedPiece, PieceId, rows_of
from pla_dagster.zones.projection import row_digest

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def _find(wanted: LandedColumn, columns: Sequence[LandedColumn]) -> LandedColumn | None:
    return next((c for c in columns if c.header == wanted.header or set(c.fields) & set(wanted.fields)), None)


def _near(window: Window | None, column: LandedColumn | None) -> str:
    """Holds at least for the rows that the window can hold, and lets the engine skip the files of all others."""
    if window is None or window.low is None or column is None:
        return "true"
    low, name = window.low, quoting.name(column.column)
    if isinstance(low, Decimal) and column.type not in ("string", "date", "timestamp"):
        bound = f"{int(low) - 1}"
    elif isinstance(low, datetime) and low.tzinfo and column.type == "timestamp":
        bound = quoting.literal(low, "timestamp")
    elif isinstance(low, date) and low.year > 1 and column.type in ("string", "date"):
        day = (low.date() if isinstance(low, datetime) else low) - timedelta(days=1)
        bound = quoting.literal(day.isoformat() if column.type == "string" else day, "date")
    else:
        return "true"
    return f"{name} >= {bound} OR {name} IS NULL"


def _digests(columns: Sequence[LandedColumn], keys: Sequence[str], own: Sequence[LandedColumn]) -> list[str]:
    """`own` are those same columns as one piece holds them."""
    typed = {column.header: (quoting.name(each.column), each.type) for column, each in zip(columns, own, strict=True)}
    raw = [("_raw", "string"), ("_error", "string")]
    whole = row_digest([*typed.values(), *raw])
    return [f"{whole} AS __row", f"{row_digest([*(typed[key] for key in keys), *raw]) if keys else whole} AS __key"]


def _without_deleted(step: Step, rows: "DataFrame") -> "DataFrame":
    """A deleted row that the source holds again has been made anew, though every value is the same."""
    if step.record.current("deletes") is None:
        return rows
    found = step.read("deletes").where("_found_by = 'reconcile' AND _status NOT IN ('withdrawn', 'rejected')")
    return rows.join(found.select(*ARRIVAL), list(ARRIVAL), "left_anti")


def without_repeats(
    step: Step,
    rows: "DataFrame",
    piece: LandedPiece,
    earlier: Sequence[Batch],
    keys: Sequence[str],
    window: Window | None,
) -> "DataFrame":
    """With a key, a row repeats its key's last arrival. Without one, each earlier row accounts for one equal row."""
    layouts: dict[tuple[LandedColumn, ...], list[PieceId]] = defaultdict(list)
    for batch in earlier:
        for index, each in enumerate(batch.pieces):
            layouts[each.columns].append(PieceId(batch.number, index))
    common = [column for column in piece.columns if all(_find(column, layout) for layout in layouts)]
    cursor = next((column for column in piece.columns if window and column.header == window.column), None)
    bronze, parts = step.read("bronze"), []
    for layout, pieces in layouts.items():
        own = [found for column in common if (found := _find(column, layout))]
        near = bronze.where(rows_of(pieces)).where(_near(window, cursor and _find(cursor, layout)))
        parts.append(near.selectExpr(*ARRIVAL, *_digests(common, keys, own)))
    known = reduce(lambda left, right: left.unionByName(right), parts)
    numbered = f"row_number() OVER (PARTITION BY __key ORDER BY {', '.join(f'{c} DESC' for c in ARRIVAL)}) AS __nth"
    known, read = known.selectExpr("*", numbered), rows.selectExpr("*", *_digests(common, keys, common))
    if keys:
        last = _without_deleted(step, known.where("__nth = 1")).select("__row")
        return read.join(last, "__row", "left_anti")
    return read.selectExpr("*", numbered).join(known.select("__row", "__nth"), ["__row", "__nth"], "left_anti")
