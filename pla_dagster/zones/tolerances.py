"""Holds a verdict's rejected rows to the contract's tolerance, and to those of the rules that have their own."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pla_dagster.contract.columns import ARRIVAL
from pla_dagster.contract.scalars import allowed_rows
from pla_dagster.contract.table import Table
from pla_dagster.lake import quoting
from pla_dagster.lake.step import Step
from pla_dagster.wording import counted
from pla_dagster.zones.judging import Rule, good_rows, is_rejected
from pla_dagster.zones.projection import count_by
from pla_dagster.zones.silver_rows import keys_only, on_key
from pla_dagster.zones.verdicts import Group, Work

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

ByBatch = Counter[int]


@dataclass(frozen=True)
class Budget:
    """The rules whose rows count against one tolerance."""

    limit: str
    rules: tuple[Rule, ...]
    own: Rule | None = None

    @property
    def condition(self) -> str:
        return is_rejected(self.rules)


def budgets_of(table: Table, rules: Sequence[Rule]) -> list[Budget]:
    shared = tuple(rule for rule in rules if rule.tolerance is None)
    return [
        Budget(table.tolerance, shared),
        *(Budget(rule.tolerance, (rule,), rule) for rule in rules if rule.tolerance),
    ]


@dataclass
class Tally:
    rows: ByBatch = field(default_factory=Counter)
    rejected: ByBatch = field(default_factory=Counter)
    spent: dict[Budget, ByBatch] = field(default_factory=dict)


def _members(groups: Sequence[Group]) -> Iterator[tuple[Group, range]]:
    firsts = [1, *(group.last_batch + 1 for group in groups)]
    return ((group, range(first, group.last_batch + 1)) for group, first in zip(groups, firsts, strict=False))


def regrouped(tally: Tally, groups: Sequence[Group]) -> list[Group]:
    """With their rejected rows as they now are."""
    return [
        Group(last_batch=group.last_batch, rejected=sum(tally.rejected[n] for n in members))
        for group, members in _members(groups)
    ]


def overspent(tally: Tally, groups: Sequence[Group], unsettled: Collection[int] | None = None) -> dict[Budget, str]:
    """What is wrong with each budget that is. Given `unsettled`, only the groups with one of those batches count."""
    found: dict[Budget, str] = {}
    for group, members in _members(groups):
        if unsettled is not None and not any(n in unsettled for n in members):
            continue
        rows = sum(tally.rows[n] for n in members)
        where = f" of the batches up to {group.last_batch}" if len(groups) > 1 else ""
        for budget, counts in tally.spent.items():
            spent, allowed = sum(counts[n] for n in members), allowed_rows(budget.limit, rows)
            what = (
                budget.own.reason.replace("breaks", "broke", 1) + ", and its"
                if budget.own
                else "broke the contract, and"
            )
            if spent > allowed and budget not in found:
                found[budget] = (
                    f"{spent:,} of {counted(rows, 'row')}{where} {what} `tolerance: {budget.limit}` allows {allowed:,}"
                )
    return found


def newly_rejected(step: Step, rejected: "DataFrame", before: Sequence[Group], now: Sequence[Group]) -> set[int]:
    """The batches in which a rebuild rejects a row that is published. All other rejections were accepted once."""
    if step.record.current("copper") is None:
        grown = (
            members
            for (then, members), group in zip(_members(before), now, strict=True)
            if group.rejected > then.rejected
        )
        return {number for members in grown for number in members}
    again = rejected.select(*ARRIVAL).join(step.read("copper").select(*ARRIVAL), list(ARRIVAL), "left_semi")
    return {batch for batch, _ in count_by(again, ["_batch"], ["true"])}


def _mended(judged: "DataFrame", condition: str, table: Table, work: Work, source_keys: "DataFrame | None") -> ByBatch:
    keys = [quoting.name(key.name) for key in table.keys]
    has_key = " AND ".join(f"{key} IS NOT NULL" for key in keys)
    read_whole = max((batch.number for batch in work.batches if batch.whole), default=0)
    again = f"_batch < {read_whole} OR {has_key} AND max(_batch) OVER (PARTITION BY {', '.join(keys)}) > _batch"
    rejected = judged.selectExpr("*", f"{again} AS __again").where(condition)
    counts = count_by(rejected, ["_batch"], ["__again"])
    if source_keys is not None:
        others = keys_only(good_rows(rejected.where(f"{has_key} AND NOT __again"), table, []), table)
        counts += count_by(on_key(others, source_keys, table, "left_anti"), ["_batch"], ["true"])
    return sum((Counter({batch: count}) for batch, count in counts), ByBatch())


def without_mended(
    tally: Tally, judged: "DataFrame", table: Table, work: Work, source_keys: "DataFrame | None"
) -> Tally:
    """Leaves out the rejected rows that the source has since changed or deleted. Only a file can be replaced."""
    spent = {
        budget: counts - _mended(judged, budget.condition, table, work, source_keys)
        for budget, counts in tally.spent.items()
        if counts.total()
    }
    if len(spent) == 1:
        return Tally(tally.rows, next(iter(spent.values())), spent)
    condition = quoting.any_of(budget.condition for budget in spent)
    return Tally(tally.rows, tally.rejected - _mended(judged, condition, table, work, source_keys), spent)
