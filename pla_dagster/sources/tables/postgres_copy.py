"""Reads one piece of a PostgreSQL table: COPY as CSV, which Arrow parses a few megabytes at a time."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import psycopg
import pyarrow as pa
from pyarrow import csv

from pla_dagster.sources.piece import SourceColumn
from pla_dagster.sources.tables.postgres_connection import Server, transaction
from pla_dagster.sources.tables.postgres_types import PostgresType, convert
from pla_dagster.sources.tables.unfit import record_batch

BATCH_BYTES = 4 << 20


@dataclass(frozen=True)
class Copy:
    server: Server
    snapshot: str
    query: str
    """Selects a constant first: Arrow would skip a row of one null, and a byte order mark that starts a value."""
    columns: tuple[SourceColumn, ...]
    types: tuple[PostgresType, ...]

    def read(self) -> Iterator[pa.RecordBatch]:
        position = 1
        for lines in self._chunks():
            rows, texts = _parse(lines, len(self.columns))
            converted = [convert(column, datatype) for column, datatype in zip(texts, self.types, strict=True)]
            yield record_batch(self.columns, converted, range(position, position + rows), partial(_cells, texts))
            position += rows

    def _chunks(self) -> Iterator[bytearray]:
        with transaction(self.server) as reading:
            reading.rows(f"SET TRANSACTION SNAPSHOT {reading.literal(self.snapshot)}")
            copying = reading.connection.cursor().copy(f"COPY ({self.query}) TO STDOUT (FORMAT csv)".encode())
            with reading.answering():
                rows = iter(copying.__enter__())
            try:
                while True:
                    lines = bytearray()
                    with reading.answering():
                        # The server sends one row a message, so a chunk ends where a row does.
                        for row in rows:
                            lines += row
                            if len(lines) >= BATCH_BYTES:
                                break
                    if not lines:
                        return
                    yield lines
            finally:
                # Closed first, or psycopg would wait for the rest of a copy that was abandoned.
                reading.connection.close()
                with suppress(psycopg.Error):
                    copying.__exit__(None, None, None)


def _parse(lines: bytearray, width: int) -> tuple[int, list[pa.Array]]:
    names = [str(number) for number in range(width + 1)]
    table = csv.read_csv(
        pa.BufferReader(lines),
        csv.ReadOptions(column_names=names, block_size=len(lines) + 1, use_threads=False),
        csv.ParseOptions(newlines_in_values=True),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return table.num_rows, [column.combine_chunks() for column in table.columns[1:]]


def _cells(texts: list[pa.Array], row: int) -> list[str | None]:
    return [column[row].as_py() for column in texts]
