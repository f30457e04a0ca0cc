"""`copper._contract_metadata`: the public copy of every verdict in the commit records."""

from datetime import datetime

import pyarrow as pa
from deltalake import DeltaTable

from pla_dagster.lake import delta
from pla_dagster.lake.layout import LEDGER, Lake
from pla_dagster.lake.locks import locked
from pla_dagster.lake.record import Record
from pla_dagster.lake.schemas import from_arrow

VERDICT = "verdict"
"""The target of the commit record's notes whose `ledger` detail is a row of this table."""
SCHEMA = pa.schema(
    [
        ("run_seq", pa.int64()),
        *((name, pa.string()) for name in ("contract_name", "contract_version", "table_name", "status")),
        ("enforced_at", pa.timestamp("us", "UTC")),
        *(
            (f"{name}_count", pa.int64())
            for name in ("row", "violation", "published", "superseded", "deleted", "withheld")
        ),
        *((name, pa.int64()) for name in ("first_batch", "last_batch")),
        *((f"{name}_version", pa.int64()) for name in ("bronze", "copper", "quarantine")),
        ("data_hash", pa.string()),
    ]
)


def _open(lake: Lake) -> DeltaTable:
    location = lake.table(LEDGER)
    if table := delta.find_table(location):
        return table
    with locked(lake, LEDGER.name):
        return delta.find_table(location) or delta.create(location, from_arrow(SCHEMA))


def catch_up(lake: Lake, name: str, record: Record) -> int:
    """Copies the verdicts that the ledger lacks, and returns the last `run_seq`. Needs the contract's lock."""
    ledger = _open(lake)
    last = ledger.transaction_version(name) or 0
    missing: list[dict[str, object]] = []
    for commit in reversed(record.of(VERDICT)):
        row = commit.detail["ledger"]
        if row["run_seq"] <= last:
            break
        missing.insert(0, {**row, "enforced_at": datetime.fromisoformat(row["enforced_at"])})
    if missing:
        last = record.of(VERDICT)[-1].detail["ledger"]["run_seq"]
        delta.append_rows(ledger, pa.Table.from_pylist(missing, SCHEMA), marker=(name, last))
    return last
