"""Rules over the current rows as this verdict would leave them. The contract's tolerance does not soften them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pla_dagster.contract.columns import ARRIVAL
from pla_dagster.contract.table import Table
from pla_dagster.lake import quoting
from pla_dagster.lake.step import Step
from pla_dagster.zones.judging import Rule
from pla_dagster.zones.projection import count_by
from pla_dagster.zones.shared_keys import key_hash, shared_keys, sortable_slices, surplus_rows
from pla_dagster.zones.silver_rows import current_rows, newest, on_key

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_KEY_HASH = "__key_hash"


@dataclass(frozen=True)
class TableFindings:
    rows: int
    repeating_rows: int
    """The current rows, published or new, that share a `unique` value."""
    repeats: dict[Rule, int]
    marks: "DataFrame"
    """Those rows' places in Bronze, with a flag for each rule."""


def standing_rows(
    candidate: "DataFrame", table: Table, source_keys: "DataFrame | None", part: str | None = None
) -> "DataFrame":
    """A key that the source has deleted holds no value any more, though Silver has yet to hear of it.

    `part` is a condition on `_KEY_HASH`, and leaves out the keys that do not meet it.
    """

    def undeleted(shaped: "DataFrame") -> "DataFrame":
        if part:
            hashed = key_hash(shaped, table.silver_key) or "0"
            shaped = shaped.selectExpr("*", f"{hashed} AS {_KEY_HASH}").where(part)
        winners = newest(shaped, table).where("NOT __flagged")
        return winners if source_keys is None else on_key(winners, source_keys, table, "left_semi")

    return current_rows(candidate, table, undeleted)


def _unique_rules(table: Table) -> dict[Rule, str]:
    return {
        Rule("unique", f"{field.name} is not unique", f"__unique{index}"): field.name
        for index, field in enumerate(table.fields)
        if field.unique
    }


def _has_repeats(step: Step, rows: "DataFrame", name: str, size: int) -> bool:
    column = quoting.name(name)
    parts = shared_keys(step, rows.select(column).where(f"{column} IS NOT NULL"), [name], size).parts
    return any(surplus_rows(part.suspects, [column]) for part in parts)


def examine_in_parts(
    step: Step, candidate: "DataFrame", table: Table, source_keys: "DataFrame | None", size: int
) -> TableFindings | None:
    """Clears a large table in bounded memory. None if it is small or a value repeats, which is for `examine`."""
    parts, unique = sortable_slices(step, _KEY_HASH, size), _unique_rules(table)
    if len(parts) == 1:
        return None
    standing = [standing_rows(candidate, table, source_keys, part) for part in parts] if table.keys else [candidate]
    with step.setting_aside():
        rows = step.set_aside([each.select("_batch", *map(quoting.name, unique.values())) for each in standing])
        count = rows.count()
        if any(_has_repeats(step, rows, name, count) for name in unique.values()):
            return None
    return TableFindings(count, 0, dict.fromkeys(unique, 0), candidate.where("false"))


def examine(standing: "DataFrame", table: Table) -> TableFindings:
    unique = {rule: quoting.name(name) for rule, name in _unique_rules(table).items()}
    flags = [
        f"{column} IS NOT NULL AND count(*) OVER (PARTITION BY {column}) > 1 AS {rule.flag}"
        for rule, column in unique.items()
    ]
    marked = standing.selectExpr(*ARRIVAL, *flags)
    repeating = quoting.any_of(rule.flag for rule in unique)
    rows, repeating_rows, *counts = count_by(marked, [], ["true", repeating, *(rule.flag for rule in unique)])[0]
    return TableFindings(rows, repeating_rows, dict(zip(unique, counts, strict=True)), marked.where(repeating))


def with_repeats(judged: "DataFrame", findings: TableFindings) -> "DataFrame":
    """So that quarantine shows which of the new rows repeat a value."""
    flags = [f"coalesce({rule.flag}, false) AS {rule.flag}" for rule in findings.repeats]
    joined = judged.join(findings.marks, list(ARRIVAL), "left")
    return joined.selectExpr(*map(quoting.name, judged.columns), *flags)
