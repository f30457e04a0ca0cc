"""`copper._contract_metadata`: the public copy of every verdict in the commit records."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import CommitFailedError

from pla_dagster.lake import delta, quoting
from pla_dagster.lake.layout import LEDGER, Lake
from pla_dagster.lake.locks import locked
from pla_dagster.lake.record import Commit, Record
from pla_dagster.lake.schemas import DeltaField, from_arrow

VERDICT = "verdict"
"""The target of the commit record's notes whose `ledger` detail is a row of this table."""
_PINNED = ("bronze", "copper", "quarantine")
_ATTEMPTS = 20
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
        *((f"{name}_version", pa.int64()) for name in _PINNED),
        *((name, pa.string()) for name in ("data_hash", "list_versions", "decision", "decided_by", "decision_reason")),
    ]
)


def _lacking(table: DeltaTable) -> list[DeltaField]:
    present = {field["name"] for field in delta.fields_of(table)}
    return from_arrow(lacking) if (lacking := [field for field in SCHEMA if field.name not in present]) else []


def _open(lake: Lake) -> DeltaTable:
    location = lake.table(LEDGER)
    if (table := delta.find_table(location)) and not _lacking(table):
        return table
    with locked(lake, LEDGER.name):
        table = delta.find_table(location) or delta.create(location, from_arrow(SCHEMA))
        # An earlier release made it.
        if lacking := _lacking(table):
            delta.add_columns(location, lacking)
        return delta.open_table(location) if lacking else table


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


def passes_after(lake: Lake, asked: Sequence[tuple[str, int]]) -> list[dict[str, Any]]:
    """For each contract and `run_seq`: its `last` PASSED one, how many `runs` passed after it, and `since` when.

    Empty for one that has never passed. Counted by delta-rs, since a year's rows take Python seconds.
    """
    if not asked or (table := delta.find_table(lake.table(LEDGER))) is None:
        return [{} for _ in asked]
    values = ", ".join(f"({n}, {quoting.text(name)}, {run_seq})" for n, (name, run_seq) in enumerate(asked))
    sql = f"""
        SELECT n, max(run_seq) AS last, count(CASE WHEN run_seq > seen THEN 1 END) AS runs,
            min(CASE WHEN run_seq > seen THEN enforced_at END) AS since
        FROM (VALUES {values}) AS asked (n, name, seen) JOIN t ON table_name = name WHERE status = 'PASSED' GROUP BY n
    """
    found = {row["n"]: row for row in delta.query(table, sql).to_pylist()}
    return [found.get(n, {}) for n in range(len(asked))]


def last_pass(record: Record) -> Commit | None:
    return next((c for c in reversed(record.of(VERDICT)) if c.detail["ledger"]["status"] == "PASSED"), None)


def pinned_versions(record: Record) -> dict[str, int]:
    """By zone, what the last PASSED row names: the version of its verdict, or the one that a purge left instead."""
    passed = last_pass(record)
    if passed is None:
        return {}
    pinned = {}
    for zone in _PINNED:
        later = [c for c in record.of(zone) if c.seq > passed.seq and c.action in ("purge", "drop")]
        version = later[-1].version if later else passed.detail["ledger"][f"{zone}_version"]
        if version is not None:
            pinned[zone] = version
    return pinned


def repin(lake: Lake, name: str, record: Record) -> None:
    """Points the last PASSED row at versions that can still be opened. Needs the contract's lock."""
    passed, versions = last_pass(record), pinned_versions(record)
    if passed is None or not versions:
        return
    catch_up(lake, name, record)
    row = f"table_name = {quoting.text(name)} AND run_seq = {passed.detail['ledger']['run_seq']}"
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            _open(lake).update({f"{zone}_version": str(version) for zone, version in versions.items()}, predicate=row)
            return
        except CommitFailedError:
            # Another contract's verdict came first.
            if attempt == _ATTEMPTS:
                raise
