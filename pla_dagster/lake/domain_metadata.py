"""`<domain>._domain_metadata`: the public copy of how far each of a domain's consumers has come."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from pla_dagster.contract.names import column_name
from pla_dagster.lake import delta
from pla_dagster.lake.layout import DOMAIN_METADATA, Lake
from pla_dagster.lake.locks import locked
from pla_dagster.lake.schemas import from_arrow

Row = Mapping[str, Any]
SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("domain", "consumer", "source_table", "contract_name", "contract_version")),
        ("last_processed_seq", pa.int64()),
        ("processed_at", pa.timestamp("us", "UTC")),
    ]
)


def lock_name(domain: str) -> str:
    return f"{DOMAIN_METADATA}_{column_name(domain)}"


def read(lake: Lake, domain: str) -> list[Row]:
    table = delta.find_table(lake.domain_metadata(domain))
    return list(delta.query(table).to_pylist()) if table else []


def rows_of(lake: Lake, domain: str, consumer: str) -> list[Row]:
    return [row for row in read(lake, domain) if row["consumer"] == consumer]


def put(lake: Lake, domain: str, consumer: str, rows: Sequence[Row]) -> None:
    """Afterwards these are the consumer's only rows."""
    if rows_of(lake, domain, consumer) == list(rows):
        return
    with locked(lake, lock_name(domain)):
        location = lake.domain_metadata(domain)
        table = delta.find_table(location) or delta.create(location, from_arrow(SCHEMA))
        others = [row for row in delta.query(table).to_pylist() if row["consumer"] != consumer]
        delta.replace_rows(table, pa.Table.from_pylist([*others, *rows], SCHEMA))
