"""Values that their column's type cannot hold. Their records land unparsed, so the load goes on and nothing changes."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pla_dagster.sources.files.batches import from_arrays
from pla_dagster.sources.piece import SourceColumn

NOT_A_NUMBER = "a number that is not finite"
OUTSIDE_CALENDAR = "a date outside the years 1 to 9999"


class Converted(NamedTuple):
    values: pa.Array
    unfit: Mapping[int, str] = {}
    """What the value is, by its row. It must not be quoted."""


def where(mask: pa.Array, reason: str) -> dict[int, str]:
    return dict.fromkeys(pc.indices_nonzero(mask).to_pylist(), reason)


def without(array: pa.Array, mask: pa.Array) -> pa.Array:
    return pc.if_else(mask.fill_null(False), pa.scalar(None, array.type), array)


def record_batch(
    columns: Sequence[SourceColumn],
    converted: Sequence[Converted],
    positions: range,
    raw_cells: Callable[[int], Sequence[Any]],
) -> pa.RecordBatch:
    """`raw_cells` gives a row of this batch as the source sent it, in values that JSON can hold."""
    arrays, numbers = [each.values for each in converted], pa.arange(positions.start, positions.stop)
    errors: dict[int, str] = {}
    for column, each in zip(columns, converted, strict=True):
        for row, reason in each.unfit.items():
            errors.setdefault(row, f"the column '{column.header}' holds {reason}")
    if not errors:
        return from_arrays(arrays, numbers)
    rows, headers = range(len(positions)), [column.header for column in columns]
    kept = pa.array([None if row in errors else row for row in rows], pa.int64())
    raws = {row: json.dumps(dict(zip(headers, raw_cells(row), strict=True)), ensure_ascii=False) for row in errors}
    batch = from_arrays([array.take(kept) for array in arrays], numbers)
    for name, texts in (("_raw", raws), ("_error", errors)):
        index = batch.schema.get_field_index(name)
        batch = batch.set_column(index, name, pa.array([texts.get(row) for row in rows], pa.string()))
    return batch


def as_lists(cells: Sequence[Sequence[Any] | None], convert: Callable[[list[Any]], Converted]) -> Converted:
    """Converts the elements of all rows at once. An unfit element makes its row unfit."""
    offsets, elements = [0], list[Any]()
    for cell in cells:
        elements += cell or ()
        offsets.append(len(elements))
    inner = convert(elements)
    nulls = pa.array([cell is None for cell in cells], pa.bool_())
    lists = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), inner.values, mask=nulls)
    rows = pc.list_parent_indices(lists).to_pylist() if inner.unfit else []
    return Converted(lists, {rows[element]: reason for element, reason in inner.unfit.items()})
