"""Silver: one current row per key, from the last Copper version that passed."""

from typing import TYPE_CHECKING

from pla_dagster.contract.columns import silver_columns
from pla_dagster.contract.table import Table
from pla_dagster.errors import InvalidError, ViolationError
from pla_dagster.lake import ledger, quoting
from pla_dagster.lake.failures import evaluated
from pla_dagster.lake.record import Commit, Record
from pla_dagster.lake.schemas import columns_of
from pla_dagster.lake.step import Step
from pla_dagster.wording import counted
from pla_dagster.zones.cells import TECHNICAL
from pla_dagster.zones.projection import count_by
from pla_dagster.zones.protocol import Accounting, CheckResult, Report, Request, declared_checks
from pla_dagster.zones.reports import report
from pla_dagster.zones.silver_rows import Shaped, is_newer, key_columns, newest, order_columns, shape

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def is_behind(record: Record, table: Table) -> bool:
    copper, silver = record.written("copper"), record.written("silver")
    if copper is None or silver is None:
        return copper is not None
    return (silver.data_hash, silver.inputs[f"copper.{table.name}"]) != (table.data_hash("silver"), copper.pin)


def _continues_from(record: Record, table: Table) -> Commit | None:
    """Silver's last write, if all that has happened since is that Copper has grown."""
    silver = record.written("silver")
    if silver is None or silver.data_hash != table.data_hash("silver"):
        return None
    return silver if record.only_appended("copper", since=silver.inputs[f"copper.{table.name}"]) else None


def _failed_casts(shaped: Shaped) -> tuple[int, dict[str, int]]:
    if not shaped.failures:
        return 0, {}
    flags = list(shaped.failures.values())
    rows, *counts = count_by(shaped.rows, [], [quoting.any_of(flags), *flags])[0]
    return rows, {reason: count for reason, count in zip(shaped.failures, counts, strict=True) if count}


def _selected(shaped: "DataFrame", table: Table) -> "DataFrame":
    names = [quoting.name(column.name) for column in table.silver]
    return newest(shaped.selectExpr(*(f"{name} AS {name}" for name in names), *TECHNICAL), table)


def _add(step: Step, table: Table, rows: "DataFrame") -> None:
    if not (keys := key_columns(table)):
        return step.append("silver", rows)
    same_key = " AND ".join(f"t.{key} = s.{key}" for key in keys)
    newer = is_newer(order_columns(table), "s", "t")
    return step.merge(
        "silver", rows, f"ON {same_key} WHEN MATCHED AND {newer} THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )


def _failure(step: Step, table: Table, cause: str, rows: int = 0, rules: dict[str, int] | None = None) -> Report:
    step.take_back()
    lines = [cause, *(f"  {reason}: {counted(count, 'row')}" for reason, count in (rules or {}).items())]
    lines.append(
        f"Silver is unchanged. Mend it in {table.file}, or give the field that type in Copper to quarantine such rows."
    )
    checks = tuple(
        CheckResult(spec.name, False, cause, True, rows, rules or {}) for spec in declared_checks(table, "silver")
    )
    return report(step, "silver", "failed", "\n".join(lines), checks=checks)


def run_silver(step: Step, request: Request) -> Report:
    table, copper = request.table, step.record.written("copper")
    if copper is None:
        return report(step, "silver", "skipped", "no Copper run has passed yet")
    passed = tuple(CheckResult(spec.name, True, "holds on every row") for spec in declared_checks(table, "silver"))
    if not is_behind(step.record, table):
        return report(step, "silver", "unchanged", "Copper has not changed", checks=passed)
    ledger.catch_up(step.lake, step.name, step.record)
    stored = {column.name.lower(): column for column in columns_of(step.fields("copper"))}
    reads = {name for column in table.silver for name in column.reads}
    if lacking := sorted(name for name in reads if name.lower() not in stored):
        raise InvalidError(f"the last Copper version that passed has no '{lacking[0]}'; run copper.{table.name} first")

    previous, source = _continues_from(step.record, table), step.read("copper")
    if previous:
        source = source.where(f"_run_seq > {previous.detail['run_seq']}")
    shaped = shape(source, table, {name: column.type or "" for name, column in stored.items()})
    rows = _selected(shaped.rows, table)
    failed_rows, rules = _failed_casts(shaped)
    if failed_rows:
        return _failure(
            step, table, f"{counted(failed_rows, 'row')} cannot be cast to Silver's types", failed_rows, rules
        )
    if not previous:
        columns = silver_columns(table, {name: stored[name.lower()].classification for name in reads})
        step.define("silver", rows, {column.name: column.classification for column in columns}, table.partitions)
    try:
        evaluated("a computed column", lambda: _add(step, table, rows) if previous else step.overwrite("silver", rows))
    except ViolationError as error:
        return _failure(step, table, str(error))
    written = step.stage(
        "silver",
        "replace" if not previous else "change" if table.keys else "append",
        data_hash=table.data_hash("silver"),
        inputs={f"copper.{table.name}": copper.pin},
        detail={"run_seq": copper.detail["run_seq"], "copper_rows": copper.row_count},
    )
    step.commit()
    read = (copper.row_count or 0) - (previous.detail["copper_rows"] if previous else 0)
    added = (written.row_count or 0) - ((previous.row_count or 0) if previous else 0)
    accounting = Accounting(read=read, published=added, superseded=read - added)
    message = f"{counted(written.row_count or 0, 'current row')}"
    facts = {"run_seq": copper.detail["run_seq"]}
    return report(step, "silver", "written", message, accounting=accounting, checks=passed, facts=facts)
