"""Judges each row once: cast, check, protect. A row with no reason is published; any other is quarantined."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pla_dagster.contract.datatypes import decimal_size, parse_value
from pla_dagster.contract.patterns import portable_pattern
from pla_dagster.contract.table import Field, Table
from pla_dagster.lake import quoting
from pla_dagster.zones.casts.convert import Style, as_text, blank_as_null, convert
from pla_dagster.zones.cells import TECHNICAL, Cell
from pla_dagster.zones.flags import is_flagged
from pla_dagster.zones.projection import Projection
from pla_dagster.zones.protection import HashKey, canonical

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Rule:
    check: str
    reason: str
    """Names the field and the rule, never the row's value."""
    flag: str
    """The column of the judged rows that is true where the rule is broken."""


UNPARSED = Rule("schema", "the record cannot be parsed", "__unparsed")


def _rule_texts(field: Field) -> Iterator[tuple[str, str, str]]:
    size = decimal_size(field.type)
    places = f", or has over {size[1]} places" if size and not field.rounding else ""
    # A string can fail only where it is taken out of bytes or JSON, which is a matter of parsing.
    yield "cast", "schema" if field.type == "string" else "types", f"is not a valid {field.type}{places}"
    if not field.nullable:
        yield "null", "not_null", "is missing"
    if field.allowed_values:
        yield "allowed", "values", "is not an allowed value"
    if field.min is not None:
        yield "min", "values", f"is below the minimum {field.min}"
    if field.max is not None:
        yield "max", "values", f"is above the maximum {field.max}"
    if field.pattern is not None:
        yield "pattern", "values", "does not match the pattern"


def row_rules(table: Table) -> list[Rule]:
    return [UNPARSED] + [
        Rule(check, f"{field.name} {reason}", f"__{kind}{index}")
        for index, field in enumerate(table.fields)
        for kind, check, reason in _rule_texts(field)
    ]


def _breaches(field: Field, value: str, failed: str) -> dict[str, str]:
    """A null breaks no rule but `nullable`, and a value that cannot be cast no rule but its type."""

    def literal(written: str) -> str:
        return quoting.literal(parse_value(written, field.type), field.type)

    content = blank_as_null(value) if field.type == "string" else value
    breaches = {"cast": failed, "null": f"{content} IS NULL AND NOT {failed}"}
    if field.allowed_values:
        breaches["allowed"] = f"{value} NOT IN ({', '.join(map(literal, field.allowed_values))})"
    if field.min is not None:
        breaches["min"] = f"{value} < {literal(field.min)}"
    if field.max is not None:
        breaches["max"] = f"{value} > {literal(field.max)}"
    if field.pattern is not None:
        breaches["pattern"] = f"NOT {value} RLIKE {quoting.text(portable_pattern(field.pattern))}"
    return breaches


def _is_compared(field: Field) -> bool:
    """Such text is stored as it was checked, without outer blanks. Free text stays as it came."""
    is_ruled = field.allowed_values is not None or field.pattern is not None
    return field.type == "string" and (is_ruled or field.primary_key or field.unique or field.classification == "pii")


def _judge_field(
    projection: Projection, index: int, field: Field, cell: Cell, style: Style, key: HashKey | None
) -> Iterator[str]:
    cast = convert(
        projection, cell.value, cell.type, field.type, replace(style, is_typed=cell.is_typed), field.rounding
    )
    value = projection.let(blank_as_null(cast.value) if _is_compared(field) else cast.value)
    failed = quoting.any_of(filter(None, [cast.failed, cell.is_broken]))
    breaches = _breaches(field, value, failed)
    for kind, _, _ in _rule_texts(field):
        yield f"coalesce(_error IS NULL AND ({breaches[kind]}), false) AS __{kind}{index}"
    if field.classification == "restricted":
        return
    shown = as_text(projection, cell.value, cell.type)
    if field.classification == "pii":
        assert key is not None
        value = projection.let(key.sql(canonical(projection, value, field.type)))
        shown = f"coalesce({value}, {key.sql(blank_as_null(shown))})"
    yield f"{value} AS {quoting.name(field.name)}"
    yield f"{shown} AS __shown{index}"


def judge(
    rows: "DataFrame", cells: Sequence[Cell], styles: Sequence[Style], table: Table, key: HashKey | None
) -> "DataFrame":
    """Copper's columns, the text that quarantine shows for each, and a flag for each rule."""
    projection = Projection()
    selected = [*TECHNICAL, "_error", f"_error IS NOT NULL AS {UNPARSED.flag}"]
    for index, (field, cell, style) in enumerate(zip(table.fields, cells, styles, strict=True)):
        selected += _judge_field(projection, index, field, cell, style, key)
    judged = projection.apply(rows).selectExpr(*selected)
    # A delete may carry nothing but its key.
    excused = {f"__null{n}" for n, field in enumerate(table.fields) if not field.nullable and not field.primary_key}
    if not excused or (flagged := is_flagged(table)) == "false":
        return judged
    return judged.selectExpr(
        *(f"{name} AND NOT {flagged} AS {name}" if name in excused else quoting.name(name) for name in judged.columns)
    )


def is_rejected(rules: Sequence[Rule]) -> str:
    return quoting.any_of(rule.flag for rule in rules)


def good_rows(judged: "DataFrame", table: Table, rules: Sequence[Rule], run_seq: int = 0) -> "DataFrame":
    columns = [quoting.name(field.name) for field in table.copper_fields]
    return judged.where(f"NOT {is_rejected(rules)}").selectExpr(*columns, *_technical(run_seq))


def rejected_rows(judged: "DataFrame", table: Table, rules: Sequence[Rule], run_seq: int) -> "DataFrame":
    """Values are the source's text, since a rejected one may not fit its type."""
    reasons = [
        f"CASE WHEN {rule.flag} THEN {'_error' if rule == UNPARSED else quoting.text(rule.reason)} END"
        for rule in rules
    ]
    columns = [
        f"__shown{index} AS {quoting.name(field.name)}"
        for index, field in enumerate(table.fields)
        if field.classification != "restricted"
    ]
    listed = f"array_compact(array({', '.join(reasons)})) AS _reasons"
    return judged.where(is_rejected(rules)).selectExpr(listed, *columns, *_technical(run_seq))


def _technical(run_seq: int) -> list[str]:
    return [*TECHNICAL, f"CAST({run_seq} AS bigint) AS _run_seq"]
