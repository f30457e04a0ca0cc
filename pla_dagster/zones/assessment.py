"""Weighs a verdict's rows against the contract. Nothing is written here."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING

from pla_dagster.contract.scalars import allowed_rows
from pla_dagster.contract.table import Table
from pla_dagster.lake.step import Step
from pla_dagster.wording import counted
from pla_dagster.zones import table_rules
from pla_dagster.zones.batches import PieceId, rows_of
from pla_dagster.zones.casts.convert import Style
from pla_dagster.zones.cells import read_cells
from pla_dagster.zones.judging import Rule, good_rows, is_rejected, judge, row_rules
from pla_dagster.zones.matching import Layout, match_fields
from pla_dagster.zones.projection import count_by
from pla_dagster.zones.protection import HashKey
from pla_dagster.zones.spellings import Spellings, Survey, survey
from pla_dagster.zones.verdicts import Group, History, Work

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass
class Assessment:
    judged: "DataFrame"
    rules: list[Rule]
    spellings: Spellings
    schema_errors: list[str]
    """With any of these, no row could be judged."""
    drift: list[str]
    rows: int = 0
    rejected: int = 0
    by_rule: dict[Rule, int] = field(default_factory=dict)
    by_check: dict[str, int] = field(default_factory=dict)
    groups: list[Group] = field(default_factory=list)
    over_tolerance: str | None = None
    count_errors: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not (self.schema_errors or self.over_tolerance or self.count_errors or self.by_check.get("unique"))


def _judge_all(step: Step, table: Table, history: History, work: Work, key: HashKey | None) -> Assessment:
    bronze = step.read("bronze")
    matching = match_fields(table.fields, history.batches, work.live, work.judged)
    inherited = {at: dict(taken) for verdict in history.passed for at, taken in verdict.inherited.items()}
    spellings = Spellings(
        table,
        settled=dict(history.published.settled) if history.published else {},
        inherited={str(at): inherited[str(at)] for at in work.judged if str(at) in inherited},
    )
    by_layout: dict[Layout, list[PieceId]] = defaultdict(list)
    for at, layout in matching.layouts.items():
        by_layout[layout].append(at)
    found: Survey = {}
    for layout, pieces in by_layout.items():
        found |= survey(*read_cells(bronze.where(rows_of(pieces)), table, layout), table)
    readings: dict[tuple[Layout, tuple[Style, ...]], list[PieceId]] = defaultdict(list)
    for at, styles in spellings.settle({at: work.live[at].name for at in work.judged}, found).items():
        readings[matching.layouts[at], styles].append(at)
    errors = matching.errors + spellings.errors
    if errors or not readings:
        # No rows, but the columns that Copper and quarantine are defined by.
        readings = {(Layout("", (None,) * len(table.fields)), (Style(),) * len(table.fields)): []}
    parts = [
        judge(*read_cells(bronze.where(rows_of(pieces)), table, layout), styles, table, key)
        for (layout, styles), pieces in readings.items()
    ]
    judged = reduce(lambda left, right: left.unionByName(right), parts)
    return Assessment(judged, row_rules(table), spellings, errors, matching.drift)


def _count(result: Assessment) -> dict[int, tuple[int, int]]:
    """Returns each batch's rows and rejected rows."""
    checks = list(dict.fromkeys(rule.check for rule in result.rules))
    families = [is_rejected([rule for rule in result.rules if rule.check == check]) for check in checks]
    conditions = ["true", is_rejected(result.rules), *families, *(rule.flag for rule in result.rules)]
    counts = count_by(result.judged, ["_batch"], conditions)
    result.rows, result.rejected, *totals = (sum(row[n + 1] for row in counts) for n in range(len(conditions)))
    result.by_check = dict(zip(checks, totals, strict=False))
    result.by_rule = dict(zip(result.rules, totals[len(checks) :], strict=True))
    return {row[0]: (row[1], row[2]) for row in counts}


def _apply_tolerance(
    result: Assessment, table: Table, by_batch: dict[int, tuple[int, int]], groups: Sequence[Group]
) -> None:
    first = 1
    for group in groups:
        members = [by_batch[n] for n in range(first, group.last_batch + 1) if n in by_batch]
        rows, rejected = sum(each[0] for each in members), sum(each[1] for each in members)
        # What was accepted once stays accepted, though the file that made it a small share has been replaced.
        allowed = max(allowed_rows(table.tolerance, rows), group.rejected)
        if rejected > allowed and not result.over_tolerance:
            where = f" of the batches up to {group.last_batch}" if len(groups) > 1 else ""
            result.over_tolerance = (
                f"{rejected:,} of {counted(rows, 'row')}{where} broke the contract, "
                f"and `tolerance: {table.tolerance}` allows {allowed:,}"
            )
        result.groups.append(Group(last_batch=group.last_batch, rejected=rejected))
        first = group.last_batch + 1


def _check_emptiness(result: Assessment, step: Step, table: Table) -> None:
    if table.incremental or table.allow_empty or result.rows > result.rejected:
        return
    held = (written.row_count if (written := step.record.written("copper")) else 0) or 0
    if result.rows:
        result.count_errors.append("every row of the full load is rejected, and `allow_empty` is not set")
    elif held:
        result.count_errors.append("the full load has no rows; set `allow_empty: true` if the table may be empty")


def _check_table(result: Assessment, step: Step, table: Table, work: Work) -> None:
    if not table.min_rows and not any(field.unique for field in table.fields):
        return
    candidate = good_rows(result.judged, table, result.rules, 0)
    if not work.rebuild:
        candidate = step.read("copper").where(f"NOT {rows_of(work.withdrawn)}").unionByName(candidate)
    findings = table_rules.examine(candidate, table)
    if findings.rows < table.min_rows:
        result.count_errors.append(
            f"the table would have {counted(findings.rows, 'row')}, and `min_rows` is {table.min_rows}"
        )
    result.by_check["unique"] = findings.repeating_rows
    result.by_rule |= findings.repeats
    if findings.repeating_rows:
        result.judged = table_rules.with_repeats(result.judged, findings)
        result.rules += findings.repeats
        result.rejected = count_by(result.judged, [], [is_rejected(result.rules)])[0][0]


def assess(step: Step, table: Table, history: History, work: Work, key: HashKey | None) -> Assessment:
    result = _judge_all(step, table, history, work, key)
    if result.schema_errors:
        return result
    first, last = work.batches[0].number, work.batches[-1].number
    groups = [group for group in history.groups if group.last_batch >= first] if work.rebuild else []
    if not groups or groups[-1].last_batch < last:
        groups.append(Group(last_batch=last, rejected=0))
    _apply_tolerance(result, table, _count(result), groups)
    _check_emptiness(result, step, table)
    _check_table(result, step, table, work)
    return result
