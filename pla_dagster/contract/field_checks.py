"""Checks of meaning on Copper's fields."""

import re
from collections.abc import Iterator, Sequence

from pla_dagster.contract.datatypes import FLOATS, TEMPORAL, decimal_size, is_nested, is_numeric, parse_value
from pla_dagster.contract.models import CopperField
from pla_dagster.contract.names import column_name, match_key
from pla_dagster.contract.problems import Finding, KeyPath
from pla_dagster.contract.scalars import PROTECTED

_MONEY_WORDS = frozenset(
    "amount amt balance cost debit credit fee freight income money payment price profit revenue salary "
    "subtotal tax total custo frete preco saldo valor vlr".split()
)


def check_money(name: str, datatype: str | None, at: KeyPath) -> Iterator[Finding]:
    if datatype not in FLOATS:
        return
    words = column_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).split("_")
    if any(word.removesuffix("s") in _MONEY_WORDS for word in words):
        message = f"'{name}' looks like money, and {datatype} cannot hold cents exactly; use decimal(18,2)"
        yield Finding(at, message, "warning")


def is_comparable(datatype: str) -> bool:
    """Whether equal values of the type are equal on every engine, as a key or a hash needs."""
    return not (is_nested(datatype) or datatype in FLOATS)


def _check_values(field: CopperField, at: KeyPath) -> Iterator[Finding]:
    written = [(("allowed_values", n), text) for n, text in enumerate(field.allowed_values or ())]
    bounds = [((key,), text) for key, text in (("min", field.min), ("max", field.max)) if text is not None]
    if bounds and not (is_numeric(field.type) or field.type in TEMPORAL):
        yield Finding((*at, *bounds[0][0]), f"min and max need a number, date or timestamp, not {field.type}")
        bounds = []
    values = {}
    for key, text in [*written, *bounds]:
        try:
            values[key[0]] = parse_value(text, field.type)
        except ValueError as error:
            yield Finding((*at, *key), f"{key[0]}: {error}")
    if "min" in values and "max" in values and values["min"] > values["max"]:  # type: ignore[operator]
        yield Finding((*at, "min"), f"min {field.min} is above max {field.max}")


def _check_field(field: CopperField, at: KeyPath) -> Iterator[Finding]:
    yield from _check_values(field, at)
    yield from check_money(field.field, field.type, (*at, "type"))
    refusals = (
        (field.pattern is not None and field.type != "string", "pattern", "pattern needs the type string"),
        (field.rounding and not decimal_size(field.type), "rounding", "rounding needs a decimal type"),
        (field.primary_key and field.nullable, "nullable", "a key cannot be nullable"),
        (field.optional and (field.primary_key or field.nullable is False), "optional", "it must be nullable"),
        (field.primary_key and not is_comparable(field.type), "type", f"a key cannot be {field.type}"),
        (field.unique and not is_comparable(field.type), "unique", f"{field.type} cannot be checked as unique"),
        (
            field.classification == "pii" and not is_comparable(field.type),
            "classification",
            f"{field.type} has no one text to hash; declare it as string or decimal, or as restricted",
        ),
        (
            field.classification == "restricted" and (field.primary_key or field.unique),
            "classification",
            "a restricted field is dropped, so it cannot be a key or unique; classify it as pii",
        ),
    )
    for is_refused, key, message in refusals:
        if is_refused:
            yield Finding((*at, key), f"{field.field}: {message}")


def check_fields(fields: Sequence[CopperField], at: KeyPath) -> Iterator[Finding]:
    seen: set[str] = set()
    protected = [field for field in fields if field.classification in PROTECTED]
    for index, field in enumerate(fields):
        if field.field.lower() in seen:
            yield Finding((*at, index, "field"), f"the field '{field.field}' is declared twice")
        seen.add(field.field.lower())
        yield from _check_field(field, (*at, index))
        if field.classification not in PROTECTED and protected:
            yield from _check_exposure(field, protected, (*at, index))
    if fields and all(field.classification == "restricted" for field in fields):
        yield Finding(at, "every field is restricted, so there is nothing to publish")


def _check_exposure(field: CopperField, protected: Sequence[CopperField], at: KeyPath) -> Iterator[Finding]:
    """A second field over the same source column, or over the JSON around it, would publish it in the clear."""

    def paths(of: CopperField) -> list[list[str]]:
        return [[match_key(step) for step in name.split(".")] for name in of.source_name or [of.field]]

    def overlap(mine: list[str], theirs: list[str]) -> bool:
        return all(a == b for a, b in zip(mine, theirs, strict=False)) or "".join(mine) == "".join(theirs)

    for other in protected:
        if any(overlap(mine, theirs) for mine in paths(field) for theirs in paths(other)):
            message = f"'{field.field}' reads the source column of '{other.field}', which is {other.classification}"
            yield Finding(at, f"{message}; classify both, or neither is protected")
