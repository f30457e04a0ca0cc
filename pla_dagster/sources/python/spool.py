"""Keeps a function's cells in files, so that it runs once however often they are read, and wherever."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pla_dagster.errors import InfrastructureError
from pla_dagster.sources.piece import SourceColumn
from pla_dagster.sources.python.cells import TYPED, UNFIT
from pla_dagster.sources.python.cursors import DeclaredCursor, is_inside
from pla_dagster.sources.tables.protocol import Window
from pla_dagster.sources.tables.unfit import Converted, record_batch, where, without
from pla_dagster.storage import gcs
from pla_dagster.storage.locations import is_gcs

_FILE_BYTES = 32 << 20
_BATCH_ROWS = 65_536
_NO_TEXT = "a value that is not text, a number, a date, or a list or dict of those"
_NO_CURSOR = "a cursor that is neither a number nor a time in ISO 8601"


@dataclass(frozen=True)
class Part:
    """One file. It has two columns for each of the source's: the cells, then what they were."""

    location: str
    first_position: int = 1

    def table(self) -> pa.Table:
        if not is_gcs(self.location):
            return pa.ipc.open_stream(Path(self.location).read_bytes()).read_all()
        found = gcs.find(self.location)
        if (content := found and gcs.read(self.location, found.generation)) is None:
            raise InfrastructureError(f"{self.location} was removed during the load; run again")
        return pa.ipc.open_stream(content).read_all()


class Spool:
    def __init__(self, folder: str) -> None:
        self._folder, self._held, self._bytes = folder, list[pa.RecordBatch](), 0
        self.parts: list[Part] = []
        self.rows = 0

    def add(self, arrays: Sequence[pa.Array]) -> None:
        self._held.append(pa.record_batch(list(arrays), names=[f"c{n}" for n in range(len(arrays))]))
        self._bytes += self._held[-1].nbytes
        if self._bytes >= _FILE_BYTES:
            self.flush()

    def flush(self) -> None:
        if not self._held:
            return
        table, sink = pa.Table.from_batches(self._held).combine_chunks(), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
            writer.write_table(table, _BATCH_ROWS)
        part = Part(f"{self._folder}/{len(self.parts)}.arrows", self.rows + 1)
        if is_gcs(part.location):
            gcs.put(part.location, sink.getvalue().to_pybytes())
        else:
            Path(self._folder).mkdir(parents=True, exist_ok=True)
            Path(part.location).write_bytes(sink.getvalue())
        self.parts.append(part)
        self._held, self._bytes, self.rows = [], 0, self.rows + table.num_rows


@dataclass(frozen=True)
class Scan:
    """Runs on the engine's workers."""

    headers: tuple[str, ...]
    """All that the files hold."""
    columns: tuple[SourceColumn, ...]
    cursor: DeclaredCursor | None
    window: Window | None

    def read(self, part: Part | None) -> Iterator[pa.RecordBatch]:
        position = part.first_position if part else 1
        for stored in part.table().to_batches() if part else ():
            yield self._records(stored, range(position, position + stored.num_rows))
            position += stored.num_rows

    def _records(self, stored: pa.RecordBatch, positions: range) -> pa.RecordBatch:
        places = [2 * self.headers.index(column.header) for column in self.columns]
        cells, kinds = [stored.column(n) for n in places], [stored.column(n + 1) for n in places]
        cursors = stored.column(2 * self.headers.index(self.cursor.header)).to_pylist() if self.cursor else []
        readings = [self.cursor.read(cell) for cell in cursors] if self.cursor else []
        converted = []
        for column, own, kind in zip(self.columns, cells, kinds, strict=True):
            unfit = where(pc.equal(kind, UNFIT), _NO_TEXT)
            if self.cursor and column.header == self.cursor.header:
                unfit |= {n: _NO_CURSOR for n, cell in enumerate(cursors) if cell and readings[n] is None}
                own = without(own, pc.equal(own, b""))
            converted.append(Converted(own.cast(column.type), unfit))

        def raw(row: int) -> list[str | None]:
            return [((cell := own[row].as_py()) and cell.decode(errors="backslashreplace")) or None for own in cells]

        batch = record_batch(self.columns, converted, positions, raw)
        by_row = list(zip(*(kind.to_pylist() for kind in kinds), strict=True))
        typed = {row: [n for n, kind in enumerate(row) if kind == TYPED] for row in set(by_row)}
        index = batch.schema.get_field_index("_typed")
        batch = batch.set_column(index, "_typed", pa.array([typed[row] for row in by_row], pa.list_(pa.int32())))
        if (window := self.window) is None:
            return batch
        return batch.filter(pa.array([is_inside(each[1], window) if each else window.nulls for each in readings]))
