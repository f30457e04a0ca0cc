"""Runs a query, or one partition of it, in a read-only transaction that any process can join."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from google.api_core.exceptions import GoogleAPICallError
from google.cloud.spanner_v1.services.spanner import SpannerClient
from google.cloud.spanner_v1.streamed import StreamedResultSet

from pla_dagster.sources.files.batches import from_arrays
from pla_dagster.sources.tables.google_calls import Endpoint, Line, Patience
from pla_dagster.sources.tables.spanner_types import SpannerType, convert

BATCH_BYTES = 4 << 20
_BATCH_CELLS = 200_000
# Past this much without a place to resume from, rows are handed on, and a broken stream fails the piece.
_HELD_BYTES = 32 << 20


def routing(session: str) -> list[tuple[str, str]]:
    return [("google-cloud-resource-prefix", session.partition("/sessions/")[0])]


@dataclass(frozen=True)
class Query:
    session: str = field(repr=False)
    transaction: bytes = field(repr=False)
    sql: str
    parameters: Mapping[str, tuple[str, str]] = field(default_factory=dict, repr=False)
    """By name: the type's name, and the value as text."""

    def request(self, **more: Any) -> dict[str, Any]:
        return {
            "session": self.session,
            "transaction": {"id": self.transaction},
            "sql": self.sql,
            "params": {name: value for name, (_, value) in self.parameters.items()},
            "param_types": {name: {"code": code} for name, (code, _) in self.parameters.items()},
            **more,
        }

    def results(self, line: Line, timeout: int, partition: bytes = b"") -> Any:
        """Rows of protobuf's `Value`s. The client joins the values that the server split."""
        return StreamedResultSet(self._parts(line, timeout, partition), lazy_decode=True)

    def _parts(self, line: Line, timeout: int, partition: bytes) -> Iterator[Any]:
        """A part is held back until a token follows it, since a resumed stream sends it again."""
        token, can_resume, patience = b"", True, Patience(timeout)
        while True:
            held, size = list[Any](), 0
            request = self.request(partition_token=partition, resume_token=token)
            try:
                for part in line.stream(line.client.execute_streaming_sql, request, metadata=routing(self.session)):
                    held.append(part)
                    size += type(part).pb(part).ByteSize()
                    if part.resume_token and part.resume_token != token:
                        token, can_resume, patience = part.resume_token, True, Patience(timeout)
                    elif size >= _HELD_BYTES:
                        can_resume = False
                    else:
                        continue
                    yield from held
                    held, size = [], 0
            except GoogleAPICallError as error:
                if not can_resume or not patience.waits_out(error):
                    raise
            else:
                yield from held
                return


@dataclass(frozen=True)
class Partition:
    endpoint: Endpoint
    query: Query
    token: bytes = field(repr=False)
    """Empty for the whole query."""
    types: tuple[SpannerType, ...]

    def read(self) -> Iterator[pa.RecordBatch]:
        position = 1
        for rows in self._chunks():
            arrays = [convert([row[n] for row in rows], datatype).values for n, datatype in enumerate(self.types)]
            yield from_arrays(arrays, pa.arange(position, position + len(rows)))
            position += len(rows)

    def _chunks(self) -> Iterator[list[Any]]:
        with self.endpoint.connected(SpannerClient) as line:
            rows, size = [], 0
            for row in self.query.results(line, self.endpoint.timeout, self.token):
                rows.append(row)
                size += sum(cell.ByteSize() for cell in row)
                if size >= BATCH_BYTES or len(rows) * len(row) >= _BATCH_CELLS:
                    yield rows
                    rows, size = [], 0
            if rows:
                yield rows
