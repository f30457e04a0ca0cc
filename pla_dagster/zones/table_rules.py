"""Rules over the current rows as this verdict would leave them. The contract's tolerance does not soften them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pla_dagster.contract.columns import ARRIVAL
from pla_dagster.contract.table import Table
from pla_dagster.lake import quoting
from pla_dagster.zones.judging import Rule
from pla_dagster.zones.projection import count_by
from pla_dagster.zones.silver_rows import current_rows, newest, on_key

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class TableFindings:
    rows: int
    repeating_rows: int
    """The current rows, published or new, that share a `unique` value."""
    repeats: dict[Rule, int]
    marks: "DataFrame"
    """Those rows' places in Bronze, with a flag for each rule."""


def standing_rows(candidate: "DataFrame", table: Table, source_keys: "DataFrame | None") -> "DataFrame":
    """A key that the source has deleted holds no value any more, though Silver has yet to hear of it."""

    def undeleted(shaped: "DataFrame") -> "DataFrame":
        winners = newest(shaped, table).where("NOT __flagged")
        return winners if source_keys is None else on_key(winners, source_keys, table, "left_semi")

    return current_rows(candidate, table, undeleted)


def examine(standing: "DataFrame", table: Table) -> TableFindings:
    unique = {
        Rule("unique", f"{field.name} is not unique", f"__unique{index}"): quoting.name(field.name)
        for index, field in enumerate(table.fields)
        if field.unique
    }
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
