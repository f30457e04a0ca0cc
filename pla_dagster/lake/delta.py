"""All that goes through delta-rs: definitions, versions, small tables and taking a write back."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, QueryBuilder, Transaction, write_deltalake
from deltalake.exceptions import DeltaError, TableNotFoundError

from pla_dagster.lake.links import plain_path
from pla_dagster.lake.memo import Memo
from pla_dagster.lake.schemas import DeltaField, delta_schema
from pla_dagster.storage import gcs
from pla_dagster.storage.causes import explained
from pla_dagster.storage.locations import is_gcs, storage_options

# Delta keeps statistics for the first 32 columns only, and a wide table's `_batch` must still prune files.
_PROPERTIES = {"delta.dataSkippingNumIndexedCols": "-1"}
# Left to itself, any writer would drop the log of a version that is 30 days old, though the ledger still names it.
_KEEP_LOG = {"delta.enableExpiredLogCleanup": "false"}
# Spark logs a folder like `town=São Paulo` in one spelling, and the other writers remove it in another, which Spark
# then cannot match or parse. With this it keeps the values out of its paths.
_PLAIN_PATHS = {"delta.randomizeFilePrefixes": "true"}
# Enough for dozens of processes that append to the ledger at once.
_COMMIT_RETRIES = 200
_COMPACT_EVERY = 32


@dataclass(frozen=True)
class Outline:
    """A table's newest version and its definition."""

    version: int
    schema_json: str
    partitions: tuple[str, ...]

    @property
    def fields(self) -> list[DeltaField]:
        return list(json.loads(self.schema_json)["fields"])


_outlines = Memo[Outline](size=256)


def _outlined(location: str, table: DeltaTable) -> Outline:
    found = Outline(table.version(), table.schema().to_json(), tuple(table.metadata().partition_columns))
    _outlines.put(location, found.version, found)
    return found


def outline(location: str) -> Outline:
    return _outlines.get(location) or _outlined(location, open_table(location))


def find_outline(location: str) -> Outline | None:
    if known := _outlines.get(location):
        return known
    table = find_table(location)
    return _outlined(location, table) if table else None


def measure(location: str) -> tuple[int, int]:
    """The newest version, and its count of rows."""
    table = open_table(location)
    return _outlined(location, table).version, row_count(table)


def open_table(location: str, version: int | None = None) -> DeltaTable:
    with explained("read", location):
        return DeltaTable(plain_path(location), version=version, storage_options=storage_options(location))


def find_table(location: str) -> DeltaTable | None:
    if is_gcs(location):
        # Google's client is asked first: it tells a missing bucket or a refused login from a missing table.
        with suppress(TableNotFoundError):
            return open_table(location) if gcs.holds_objects(f"{location}/_delta_log") else None
        return None
    # delta-rs would create the folder just by looking.
    if not Path(location, "_delta_log").exists():
        return None
    with suppress(DeltaError):
        return open_table(location)
    # Asked only now, since it reads the log too. The table is damaged, or not there, or was made just now.
    return open_table(location) if DeltaTable.is_deltatable(plain_path(location)) else None


def fields_of(table: DeltaTable) -> list[DeltaField]:
    return list(json.loads(table.schema().to_json())["fields"])


def row_count(table: DeltaTable) -> int:
    """From the log's statistics where every file has them."""
    counts = pa.table(table.get_add_actions(flatten=True)).column("num_records")
    if counts.null_count:
        return int(query(table, "SELECT count(*) AS n FROM t")["n"][0].as_py())
    return sum(counts.to_pylist())


def file_sizes(table: DeltaTable) -> list[int]:
    return list(pa.table(table.get_add_actions(flatten=True)).column("size_bytes").to_pylist())


def query(table: DeltaTable, sql: str = "SELECT * FROM t") -> pa.Table:
    with explained("read", table.table_uri):
        # `pa.table` would import pandas, which a run with nothing new has no other use for.
        return pa.RecordBatchReader.from_stream(QueryBuilder().register("t", table).execute(sql).read_all()).read_all()


def _path_properties(fields: Sequence[DeltaField], partitions: Sequence[str]) -> dict[str, str]:
    return _PLAIN_PATHS if any(field["name"] in partitions and field["type"] == "string" for field in fields) else {}


def create(location: str, fields: Sequence[DeltaField], partitions: Sequence[str] = ()) -> DeltaTable:
    if not is_gcs(location):
        Path(location).mkdir(parents=True, exist_ok=True)
    with explained("write", location):
        table = DeltaTable.create(
            plain_path(location),
            delta_schema(fields),
            partition_by=list(partitions),
            configuration=_PROPERTIES | _KEEP_LOG | _path_properties(fields, partitions),
            storage_options=storage_options(location),
        )
    _outlined(location, table)
    return table


def define(location: str, fields: Sequence[DeltaField], partitions: Sequence[str] = ()) -> None:
    """Afterwards the table has this definition. If it had another, it is now empty."""
    found = find_outline(location)
    if found is None:
        create(location, fields, partitions)
    elif found.fields != list(fields) or found.partitions != tuple(partitions):
        table = open_table(location)
        empty = pa.schema(delta_schema(fields).to_arrow()).empty_table()
        with explained("write", location):
            write_deltalake(table, empty, mode="overwrite", schema_mode="overwrite", partition_by=list(partitions))
            if properties := _path_properties(fields, partitions):
                table.alter.set_table_properties(properties)


def add_columns(location: str, fields: Sequence[DeltaField]) -> None:
    with explained("write", location):
        open_table(location).alter.add_columns(list(delta_schema(fields).fields))


def replace_rows(table: DeltaTable, rows: pa.Table) -> None:
    with explained("write", table.table_uri):
        write_deltalake(table, rows, mode="overwrite")


def append_rows(table: DeltaTable, rows: pa.Table, marker: tuple[str, int] | None = None) -> None:
    """For metadata tables, which grow by a row or two at a time and so compact themselves."""
    markers = [Transaction(*marker)] if marker else None
    properties = CommitProperties(max_commit_retries=_COMMIT_RETRIES, app_transactions=markers)
    with explained("write", table.table_uri):
        write_deltalake(table, rows, mode="append", commit_properties=properties)
    if table.version() % _COMPACT_EVERY == 0:
        # The rows are committed; losing a race to compact them costs only speed.
        with suppress(DeltaError, OSError):
            table.optimize.compact()
            table.create_checkpoint()
