"""Silver's check results: casts, the deletes that wait, and the source's keys that it lacks."""

from collections.abc import Mapping

from pla_dagster.contract.table import Table
from pla_dagster.lake.record import Record
from pla_dagster.wording import counted
from pla_dagster.zones.deletes import trail
from pla_dagster.zones.protocol import CheckResult, declared_checks

RECONCILED = "reconciled"
"""The commit record's note of the last comparison with the source's keys."""


def _pending_deletes(name: str, record: Record, table: Table) -> CheckResult:
    found = trail.summary(record)
    waiting, held = found.of(trail.WAITING), found.of(["held"])
    if not waiting:
        return CheckResult(name, True, "no delete waits")
    grace = table.deletes.grace_period if table.deletes else None
    rules = {"over max_share": held, f"within the grace period of {grace}" if grace else "not approved": waiting - held}
    message = f"{counted(waiting, 'delete')} waiting; see `pla deletes list {table.name}`"
    return CheckResult(name, False, message, bool(held), waiting, {rule: n for rule, n in rules.items() if n})


def _source_keys(name: str, record: Record, table: Table) -> CheckResult:
    noted = record.noted(RECONCILED)
    missing = noted.detail["missing"] if noted else None
    if missing is None:
        return CheckResult(name, False, "not evaluated, and nothing deleted, because the source has listed no key")
    if not missing:
        return CheckResult(name, True, "Silver has every key of the source")
    message = f"the source has {counted(missing, 'key')} that Silver lacks; see `pla deletes missing {table.name}`"
    return CheckResult(name, False, message, rows=missing)


def silver_checks(
    record: Record, table: Table, failed_cast: tuple[str, int, Mapping[str, int]] | None = None
) -> tuple[CheckResult, ...]:
    """`failed_cast` is the cause, the count of rows, and their count by rule."""

    def result(name: str) -> CheckResult:
        if name == "pending_deletes":
            return _pending_deletes(name, record, table)
        if name == "source_keys":
            return _source_keys(name, record, table)
        if failed_cast:
            return CheckResult(name, False, failed_cast[0], True, *failed_cast[1:])
        return CheckResult(name, True, "holds on every row")

    return tuple(result(spec.name) for spec in declared_checks(table, "silver"))
