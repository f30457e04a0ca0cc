"""The library's rules over many rows: each measures a number, and holds it within bounds."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING

from pla_dagster.contract.rule_sql import PREVIOUS_ROWS, parameters_in
from pla_dagster.contract.scalars import allowed_gap
from pla_dagster.contract.table import BoundRule
from pla_dagster.errors import ViolationError
from pla_dagster.lake.failures import evaluated
from pla_dagster.lake.frames import expression
from pla_dagster.wording import shortened
from pla_dagster.zones.library_sql import rule_sql

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Number = Decimal | None


@dataclass(frozen=True)
class Breach:
    """A rule of the library that did not hold, or that could not be evaluated."""

    rule: BoundRule
    message: str
    blocks: bool
    was_evaluated: bool = True


def _number(value: object) -> Number:
    number = None if value is None else Decimal(str(value))
    return number if number is not None and number.is_finite() else None


def _shown(number: Decimal) -> str:
    digits = f"{number:,f}" if number.as_tuple().exponent in range(-9, 40) else f"{number:,.9f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def _fault(rule: BoundRule, value: Number, low: Number, high: Number) -> str | None:
    if value is None or (rule.min and low is None) or (rule.max and high is None):
        return None if rule.nulls == "pass" else "there is nothing to measure, or to compare with"
    for bound, sign, side in ((low, -1, "below"), (high, 1, "above")):
        if bound is not None and (value - bound) * sign > allowed_gap(rule.tolerance or "0", bound):
            by = f" by more than {rule.tolerance}" if rule.tolerance else ""
            if rule.shows_measure:
                return f"{_shown(value)} is {side} {_shown(bound)}{by}"
            return f"the measure is {side} its bound{by}"
    return None


def _aggregated(
    rows: "DataFrame", rules: Sequence[BoundRule], previous: int | None, files: Sequence[str] | None
) -> dict[str, list[Number]]:
    """By file, or under '' for all: the rows, then each rule's measure and bounds."""
    parts = [
        rule_sql(rule, sql or "CAST(NULL AS int)", previous) for rule in rules for sql in (rule.sql, rule.min, rule.max)
    ]
    columns = [expression(rows, sql).alias(f"part{n}") for n, sql in enumerate(["count(*)", *parts])]
    if files is None:
        return {"": list(map(_number, rows.agg(*columns).collect()[0]))}
    found = {file: list(map(_number, rest)) for file, *rest in rows.groupBy("_file").agg(*columns).collect()}
    # A file with no good row has no group, and is still held to the rule.
    empty = _aggregated(rows.where("false"), rules, previous, None)[""] if set(files) - found.keys() else []
    return {file: found.get(file, empty) for file in files}


def measure(
    rows: "DataFrame", rules: Sequence[BoundRule], previous: int | None, files: Sequence[str] | None = None
) -> tuple[int | None, list[Breach]]:
    """How many rows there are, and the breaches. With `files`, the rules hold for each of them."""
    try:
        found = evaluated("it", lambda: _aggregated(rows, rules, previous, files))
    except ViolationError as error:
        if len(rules) == 1:
            return None, [Breach(rules[0], f"not evaluated, because {error}", rules[0].severity == "error", False)]
        singly = [measure(rows, [rule], previous, files) for rule in rules]
        count = next((each for each, _ in singly if each is not None), None)
        return count, [breach for _, breaches in singly for breach in breaches]
    breaches = []
    for index, rule in enumerate(rules):
        faults = {
            file: fault for file, numbers in found.items() if (fault := _fault(rule, *numbers[1 + 3 * index :][:3]))
        }
        if previous is None and PREVIOUS_ROWS in parameters_in(f"{rule.sql}\n{rule.min}\n{rule.max}"):
            breaches.append(
                Breach(rule, "not evaluated, because there is no earlier run to compare with", False, False)
            )
        elif faults:
            message = shortened([f"{fault} in {file}" if file else fault for file, fault in faults.items()], 3)
            breaches.append(Breach(rule, message, rule.severity == "error"))
    return int(sum(numbers[0] or 0 for numbers in found.values())), breaches
