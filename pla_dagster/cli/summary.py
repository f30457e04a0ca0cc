"""Folds the steps of a run into one line for each contract."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pla_dagster.contract.table import Table
from pla_dagster.errors import InfrastructureError, PlaError, ViolationError
from pla_dagster.zones.protocol import Accounting, Report

Steps = Mapping[str, Report | Exception]
"""By zone. A step that an earlier one stopped is absent."""
FAILURES = {1: "failed", 2: "invalid", 3: "error"}
"""A line's status, by exit status."""


class Line(NamedTuple):
    """read = published + quarantined + superseded + deleted + withheld, from Bronze to Silver, or else to Copper."""

    contract: str
    status: str
    read: int | None = None
    published: int | None = None
    quarantined: int | None = None
    superseded: int | None = None
    deleted: int | None = None
    withheld: int | None = None
    gold_rows: int | None = None
    seconds: float | None = None


def exit_status(outcome: Report | Exception) -> int:
    if isinstance(outcome, Report):
        return ViolationError.exit_status if outcome.outcome == "failed" else 0
    return outcome.exit_status if isinstance(outcome, PlaError) else InfrastructureError.exit_status


def _status(steps: Steps) -> str:
    if worst := max(map(exit_status, steps.values()), default=0):
        return FAILURES[worst]
    outcomes = {step.outcome for step in steps.values() if isinstance(step, Report)}
    if "skipped" in outcomes:
        return "skipped"
    if "gold" not in steps:
        return "blocked"
    return "published" if "written" in outcomes else "unchanged"


def _rows(reports: Mapping[str, Report], zones: Sequence[str]) -> Accounting:
    """Each zone hands rows to the next. What one takes beyond that was left for it by an earlier run."""
    read = quarantined = superseded = deleted = withheld = handed_on = 0
    for zone in zones:
        report = reports.get(zone)
        rows = report.accounting if report else Accounting()
        if report is None or (report.outcome != "written" and not rows.read):
            withheld, handed_on = withheld + handed_on, 0
            continue
        read += max(rows.read - handed_on, 0)
        quarantined += rows.quarantined
        superseded += rows.superseded + max(handed_on - rows.read, 0)
        deleted += rows.deleted
        withheld += rows.withheld
        handed_on = rows.published
    return Accounting(read, handed_on, quarantined, superseded, deleted, withheld)


def line(table: Table, steps: Steps, seconds: float) -> Line:
    reports = {zone: step for zone, step in steps.items() if isinstance(step, Report)}
    checked = [zone for zone in table.zones if zone not in table.derivations]
    rows = _rows(reports, checked)
    counts = (rows.read, rows.published, rows.quarantined, rows.superseded, rows.deleted, rows.withheld)
    gold_rows = reports["gold"].row_count if "gold" in reports else None
    line = Line(table.name, _status(steps), *counts) if checked else Line(table.name, _status(steps))
    return line._replace(gold_rows=gold_rows, seconds=round(seconds, 1))
