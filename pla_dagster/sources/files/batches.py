"""Arrow batches in the shape that a piece promises."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from pla_dagster.sources.piece import RECORD_FIELDS, SourceColumn

_BATCH_CELLS = 500_000
_BATCH_CHARACTERS = 16 << 20


class Record(NamedTuple):
    position: int
    cells: Sequence[str | None] = ()
    typed: Sequence[int] | None = None
    raw: str | None = None
    error: str | None = None


def text_columns(headers: Iterable[str]) -> tuple[SourceColumn, ...]:
    return tuple(SourceColumn(header, pa.string()) for header in headers)


def from_arrays(arrays: Sequence[pa.Array], positions: pa.Array) -> pa.RecordBatch:
    """A batch in which every record was parsed."""
    return _batch(arrays, [positions, *(pa.nulls(len(positions), field.type) for field in RECORD_FIELDS[1:])])


def from_records(records: Iterable[Record], width: int) -> Iterator[pa.RecordBatch]:
    held: list[Record] = []
    characters = 0
    for record in records:
        held.append(record)
        characters += len(record.raw) if record.raw else sum(map(len, filter(None, record.cells)))
        if len(held) * (width + 4) >= _BATCH_CELLS or characters >= _BATCH_CHARACTERS:
            yield _text_batch(held, width)
            held, characters = [], 0
    if held:
        yield _text_batch(held, width)


def _text_batch(records: list[Record], width: int) -> pa.RecordBatch:
    positions, rows, typed, raws, errors = zip(*records, strict=True)
    nulls = [None] * width
    columns = zip(*(row or nulls for row in rows), strict=True)
    technical = zip((positions, raws, errors, typed), RECORD_FIELDS, strict=True)
    return _batch(
        [pa.array(column, pa.string()) for column in columns],
        [pa.array(values, field.type) for values, field in technical],
    )


def _batch(arrays: Sequence[pa.Array], technical: Sequence[pa.Array]) -> pa.RecordBatch:
    fields = [pa.field(f"c{index}", array.type) for index, array in enumerate(arrays)]
    return pa.RecordBatch.from_arrays([*arrays, *technical], schema=pa.schema([*fields, *RECORD_FIELDS]))
