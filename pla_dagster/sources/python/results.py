"""Takes whatever a function returns or yields apart into chunks of columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import pandas as pd  # type: ignore[import-untyped]
import pyarrow as pa

Values: TypeAlias = pa.Array | list[Any]
_FRAME_ROWS = 100_000
_DICT_ROWS = 20_000
_MUTABLE = (dict, list)


class Chunk(NamedTuple):
    headers: Sequence[str]
    columns: Sequence[Values]
    rows: int


class NoRows(NamedTuple):
    """Something that stands where rows should."""

    type_name: str


def _of_dicts(rows: list[dict[Any, Any]]) -> Iterator[Chunk]:
    if rows:
        keys = list({key: None for row in rows for key in row})
        chunk = Chunk([str(key) for key in keys], [[row.get(key) for row in rows] for key in keys], len(rows))
        rows.clear()
        yield chunk


def _of_series(series: Any) -> Values:
    if series.dtype != object:
        try:
            array = pa.array(series, from_pandas=True)
            return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        except (pa.ArrowException, TypeError):
            pass
    return list(series)


def _of_pandas(frame: Any) -> Iterator[Chunk]:
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    for start in range(0, len(frame), _FRAME_ROWS):
        part = frame.iloc[start : start + _FRAME_ROWS]
        yield Chunk([str(name) for name in part.columns], [_of_series(each) for _, each in part.items()], len(part))


def _of_arrow(stream: Any) -> Iterator[Chunk]:
    # Through Arrow's C interface, an exception of the generator behind a reader would lose its type.
    for batch in stream if isinstance(stream, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(stream):
        for start in range(0, batch.num_rows, _FRAME_ROWS):
            part = batch.slice(start, _FRAME_ROWS)
            yield Chunk(part.schema.names, part.columns, part.num_rows)


def _copied(value: Any) -> Any:
    """A generator may fill the same dicts and lists again for its next row."""
    if isinstance(value, dict):
        return {key: _copied(each) if isinstance(each, _MUTABLE) else each for key, each in value.items()}
    return [_copied(each) if isinstance(each, _MUTABLE) else each for each in value]


def _walk(result: Any, held: list[dict[Any, Any]], depth: int) -> Iterator[Chunk | NoRows]:
    # A dict by itself could be one row, columns, or the envelope of an API's answer.
    if depth and isinstance(result, Mapping):
        try:
            held.append(_copied(dict(result)))
        except RecursionError:
            # It holds itself, and will land unparsed.
            held.append(dict(result))
        if len(held) >= _DICT_ROWS:
            yield from _of_dicts(held)
    elif isinstance(result, pd.DataFrame) or hasattr(result, "__arrow_c_stream__"):
        yield from _of_dicts(held)
        yield from _of_pandas(result) if isinstance(result, pd.DataFrame) else _of_arrow(result)
    elif depth < 2 and isinstance(result, Iterable) and not isinstance(result, str | bytes | Mapping):
        for each in result:
            yield from _walk(each, held, depth + 1)
    else:
        yield NoRows(type(result).__name__)


def chunks_of(result: Any) -> Iterator[Chunk | NoRows]:
    """In the order in which the rows came. It runs the user's code, if that is a generator."""
    held: list[dict[Any, Any]] = []
    yield from _walk(result, held, 0)
    yield from _of_dicts(held)
