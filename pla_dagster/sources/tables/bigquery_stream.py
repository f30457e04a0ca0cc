"""Reads one stream of a BigQuery read session, and turns its Arrow types into what Bronze stores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import repeat
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from google.api_core.exceptions import GoogleAPICallError
from google.cloud.bigquery_storage_v1.services.big_query_read import BigQueryReadClient

from pla_dagster.errors import InvalidError
from pla_dagster.sources.files.batches import from_arrays
from pla_dagster.sources.files.parquet_types import convert, stored_type
from pla_dagster.sources.piece import SourceColumn
from pla_dagster.sources.tables.google_calls import Endpoint, Patience


def stored_columns(schema: bytes, headers: Sequence[str]) -> tuple[SourceColumn, ...]:
    fields = pa.ipc.read_schema(pa.py_buffer(schema))
    return tuple(SourceColumn(header, _stored_type(header, fields.field(header).type)) for header in headers)


def _stored_type(header: str, source: pa.DataType) -> pa.DataType:
    if pa.types.is_interval(source):
        return pa.string()
    if _holds_interval(source):
        raise InvalidError(f"the column '{header}' holds an INTERVAL inside an ARRAY or STRUCT, which cannot be read")
    return stored_type(source, repeat(""))


def _holds_interval(datatype: pa.DataType) -> bool:
    inner = (datatype.field(index).type for index in range(datatype.num_fields))
    return pa.types.is_interval(datatype) or any(map(_holds_interval, inner))


def _stored(array: pa.Array, datatype: pa.DataType) -> pa.Array:
    if pa.types.is_interval(array.type):
        return pa.array([interval and _period(*interval) for interval in array.to_pylist()], datatype)
    if pa.types.is_decimal(array.type) and pa.types.is_string(datatype):
        # A BIGNUMERIC comes with 38 places, whatever was written.
        return pc.replace_substring_regex(convert(array, datatype), r"(\.\d*[1-9])0+$|\.0+$", r"\1")
    return convert(array, datatype)


def _period(months: int, days: int, nanoseconds: int) -> str:
    return f"P{months}M{days}DT{Decimal(nanoseconds).scaleb(-9).normalize():f}S"


@dataclass(frozen=True)
class Stream:
    endpoint: Endpoint
    name: str | None = field(repr=False)
    """None for a session without rows, which has no streams."""
    schema: bytes = field(repr=False)
    columns: tuple[SourceColumn, ...]

    def read(self) -> Iterator[pa.RecordBatch]:
        schema, position = pa.ipc.read_schema(pa.py_buffer(self.schema)), 1
        for message in self._messages() if self.name else ():
            batch = pa.ipc.read_record_batch(pa.py_buffer(message.arrow_record_batch.serialized_record_batch), schema)
            # By name, since they arrive in the table's order.
            arrays = [_stored(batch[column.header], column.type) for column in self.columns]
            yield from_arrays(arrays, pa.arange(position, position + batch.num_rows))
            position += batch.num_rows

    def _messages(self) -> Iterator[Any]:
        offset, patience = 0, Patience(self.endpoint.timeout)
        with self.endpoint.connected(BigQueryReadClient) as line:
            while True:
                try:
                    for message in line.stream(line.client.read_rows, {"read_stream": self.name, "offset": offset}):
                        if message.row_count:
                            offset, patience = offset + message.row_count, Patience(self.endpoint.timeout)
                            yield message
                    return
                except GoogleAPICallError as error:
                    if not patience.waits_out(error):
                        raise
