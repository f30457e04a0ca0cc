"""Weighs a verdict's rows against the contract. Nothing is written here."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pla_dagster.contract.scalars import allowed_rows
from pla_dagster.contract.table import Table
from pla_dagster.lake import quoting
from pla_dagster.lake.step import Step
from pla_dagster.wording import counted
from pla_dagster.zones import table_rules
from pla_dagster.zones.batches import NOT_ERASED, rows_of
from pla_dagster.zones.erasure.holds import INTENT
from pla_dagster.zones.interpretation import judged_rows, known_spellings, settle_readings
from pla_dagster.zones.judging import Rule, good_rows, is_rejected, row_rules
from pla_dagster.zones.matching import match_fields
from pla_dagster.zones.projection import count_by
from pla_dagster.zones.protection import HashKey
from pla_dagster.zones.protocol import Request
from pla_dagster.zones.replay import Replay, key_listing
from pla_dagster.zones.silver_rows import keys_only, on_key
from pla_dagster.zones.spellings import Spellings
from pla_dagster.zones.verdicts import Group, History, Work

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_FEWEST_GUARDED = 10
"""A table of a few rows halves in the ordinary course of things."""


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
    mended: int = 0
    """Of the rejected rows, those that no longer count against the tolerance."""
    erased: int = 0
    by_rule: dict[Rule, int] = field(default_factory=dict)
    by_check: dict[str, int] = field(default_factory=dict)
    groups: list[Group] = field(default_factory=list)
    over_tolerance: str | None = None
    count_errors: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not (self.schema_errors or self.over_tolerance or self.count_errors or self.by_check.get("unique"))


def _judge_all(step: Step, table: Table, history: History, work: Work, key: HashKey | None) -> Assessment:
    bronze, spellings = step.read("bronze"), known_spellings(table, history, work.judged)
    matching = match_fields(table.fields, history.batches, work.live, work.judged)
    readings = settle_readings(bronze, matching.layouts, work.live, spellings)
    errors = matching.errors + spellings.errors
    judged = judged_rows(bronze, table, {} if errors else readings, key)
    result = Assessment(judged, row_rules(table), spellings, errors, matching.drift)
    if step.record.of(INTENT):
        result.erased = bronze.where(rows_of(work.judged)).where(f"NOT ({NOT_ERASED})").count()
    return result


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
    first, result.groups, result.over_tolerance = 1, [], None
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


def _mended(result: Assessment, table: Table, work: Work, source_keys: "DataFrame | None") -> Counter[int]:
    """By batch, the rejected rows that the source has since changed or deleted. Only a file can be replaced."""
    keys = [quoting.name(key.name) for key in table.keys]
    has_key = " AND ".join(f"{key} IS NOT NULL" for key in keys)
    read_whole = max((batch.number for batch in work.batches if batch.whole), default=0)
    again = f"_batch < {read_whole} OR {has_key} AND max(_batch) OVER (PARTITION BY {', '.join(keys)}) > _batch"
    rejected = result.judged.selectExpr("*", f"{again} AS __again").where(is_rejected(result.rules))
    counts = count_by(rejected, ["_batch"], ["__again"])
    if source_keys is not None:
        others = keys_only(good_rows(rejected.where(f"{has_key} AND NOT __again"), table, []), table)
        counts += count_by(on_key(others, source_keys, table, "left_anti"), ["_batch"], ["true"])
    return sum((Counter({batch: count}) for batch, count in counts), Counter[int]())


def _check_size(result: Assessment, step: Step, request: Request, history: History) -> None:
    table, good = request.table, result.rows - result.rejected
    if table.incremental or table.allow_empty:
        return
    held = (written.row_count if (written := step.record.written("copper")) else 0) or 0
    if result.rows and not good:
        result.count_errors.append("every row of the full load is rejected, and `allow_empty` is not set")
    elif held and not good:
        result.count_errors.append("the full load has no rows; set `allow_empty: true` if the table may be empty")
    elif (
        history.pending
        and not request.options.allow_shrink
        and held >= _FEWEST_GUARDED
        and held - result.rows > allowed_rows(table.max_shrink, held)
    ):
        result.count_errors.append(
            f"the full load has {counted(result.rows, 'row')} and the table {held:,}, which is more of a fall than "
            f"`max_shrink: {table.max_shrink}` allows; if it is right, run `pla run {table.name} --allow-shrink`"
        )


def _check_table(
    result: Assessment, step: Step, table: Table, work: Work, source_keys: Callable[[], "DataFrame | None"]
) -> None:
    if not table.min_rows and not any(field.unique for field in table.fields):
        return
    candidate = good_rows(result.judged, table, result.rules)
    if not work.rebuild:
        candidate = step.read("copper").where(f"NOT {rows_of(work.withdrawn)}").unionByName(candidate)
    findings = table_rules.examine(candidate, table, source_keys())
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


def assess(step: Step, request: Request, history: History, work: Work, key: HashKey | None) -> Assessment:
    table = request.table
    result = _judge_all(step, table, history, work, key)
    if result.schema_errors:
        return result
    first, last = work.batches[0].number, work.batches[-1].number
    groups = [group for group in history.groups if group.last_batch >= first] if work.rebuild else []
    if not groups or groups[-1].last_batch < last:
        groups.append(Group(last_batch=last, rejected=0))

    def source_keys() -> "DataFrame | None":
        listing = key_listing(step, table)
        return Replay(step, table, history, key).listed_keys(listing) if listing and listing.rows else None

    by_batch = _count(result)
    _apply_tolerance(result, table, by_batch, groups)
    if result.over_tolerance and table.reads_a_table and table.incremental and table.keys:
        mended = _mended(result, table, work, source_keys())
        result.mended = mended.total()
        by_batch = {batch: (rows, rejected - mended[batch]) for batch, (rows, rejected) in by_batch.items()}
        _apply_tolerance(result, table, by_batch, groups)
    _check_size(result, step, request, history)
    _check_table(result, step, table, work, source_keys)
    return result
