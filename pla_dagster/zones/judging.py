"""Judges each row once: cast, check, protect. A row with no reason is published; any other is quarantined."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pla_dagster.contract.datatypes import TEMPORAL, decimal_size, parse_value
from pla_dagster.contract.normalising import normalised_sql
from pla_dagster.contract.patterns import portable_pattern
from pla_dagster.contract.table import BoundRule, Field, Table
from pla_dagster.lake import quoting
from pla_dagster.zones.casts.convert import Style, as_text, blank_as_null, convert
from pla_dagster.zones.casts.dates import in_calendar
from pla_dagster.zones.cells import TECHNICAL, Cell
from pla_dagster.zones.flags import is_flagged
from pla_dagster.zones.generated_keys import Part, key_value
from pla_dagster.zones.library_sql import rule_sql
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
    tolerance: str | None = None
    """Its own. Otherwise its rows count against the contract's."""


UNPARSED = Rule("schema", "the record cannot be parsed", "__unparsed")


def _rule_texts(field: Field) -> Iterator[tuple[str, str, str]]:
    if field.generate:
        if field.generate == "sha256":
            yield "null", "not_null", "is missing: what it is made from is all empty, or lacks a column"
        return
    size = decimal_size(field.type)
    places = f", or has over {size[1]} places" if size and not field.rounding else ""
    # A string can fail only where it is taken out of bytes or JSON, which is a matter of parsing.
    yield "cast", "schema" if field.type == "string" else "types", f"is not a valid {field.type}{places}"
    if field.can_be_emptied:
        yield "emptied", "values", "has nothing left once it is normalised"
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


def library_rules(table: Table) -> dict[Rule, BoundRule]:
    """Those over a row. One whose check is `rule_warnings` rejects nothing."""
    return {
        Rule(rule.check, f"breaks the rule {rule.name}", f"__rule{index}", rule.tolerance): rule
        for index, rule in enumerate(table.rules)
        if rule.over == "row"
    }


def _breaches(field: Field, value: str, failed: str, is_missing: str | None) -> dict[str, str]:
    """A null breaks no rule but `nullable`, and a value that cannot be cast no rule but its type."""

    def literal(written: str) -> str:
        return quoting.literal(parse_value(written, field.type), field.type)

    may_be_blank = field.type == "string" and (field.normalise or not _is_compared(field))
    is_missing = is_missing or f"{blank_as_null(value) if may_be_blank else value} IS NULL"
    breaches = {"cast": failed, "null": f"{is_missing} AND NOT {failed}"}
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
    is_ruled = is_ruled or bool(field.lookups or field.normalise or field.has_rules)
    return field.type == "string" and (is_ruled or field.primary_key or field.unique or field.classification == "pii")


def clear_column(index: int) -> str:
    """A field's value before it is protected. It is never written."""
    return f"__clear{index}"


def _judge_field(
    projection: Projection, index: int, field: Field, cell: Cell, style: Style, key: HashKey | None, *, is_read: bool
) -> tuple[list[str], Part]:
    """What to select, and what a generated key takes. `is_read` says that a rule or a list needs the clear value."""
    if cell.type in TEMPORAL:
        fits = in_calendar(cell.value, cell.type)
        cell = Cell(f"CASE WHEN {fits} THEN {cell.value} END", cell.type, is_broken=f"coalesce(NOT ({fits}), false)")
    cast = convert(
        projection, cell.value, cell.type, field.type, replace(style, is_typed=cell.is_typed), field.rounding
    )
    written = projection.let(blank_as_null(cast.value) if _is_compared(field) else cast.value)
    value = projection.let_once(normalised_sql(written, field.normalise)) if field.normalise else written
    failed = quoting.any_of(filter(None, [cast.failed, cell.is_broken]))
    breaches = _breaches(field, value, failed, cast.is_missing)
    if field.can_be_emptied:
        breaches["emptied"] = f"{written} IS NOT NULL AND {value} IS NULL"
        breaches["null"] += f" AND {written} IS NULL"
    selected = [f"{value} AS {clear_column(index)}"] if is_read else []
    for kind, _, _ in _rule_texts(field):
        # In a filter, the embedded engine computes the argument of a `coalesce` twice. It fails on `IS TRUE`.
        selected.append(f"((_error IS NULL AND ({breaches[kind]})) <=> true) AS __{kind}{index}")
    if field.classification != "restricted":
        shown = as_text(projection, cell.value, cell.type)
        if field.is_hashed:
            assert key is not None
            value = projection.let(key.sql(canonical(projection, value, field.type)), is_late=True)
            shown = f"coalesce({value}, {key.sql(blank_as_null(shown))})"
        selected += [f"{value} AS {quoting.name(field.name)}", f"{shown} AS __shown{index}"]
    return selected, Part(field, cast.value, value, failed, cell.is_absent)


def _generate(projection: Projection, index: int, field: Field, parts: Sequence[Part]) -> list[str]:
    value, missing = key_value(projection, field, parts)
    value = projection.let(value, is_late=True)
    flags = [f"{missing} AS __{kind}{index}" for kind, _, _ in _rule_texts(field)]
    return [*flags, f"{value} AS {quoting.name(field.name)}", f"{value} AS __shown{index}"]


def _with_library_flags(judged: "DataFrame", table: Table) -> "DataFrame":
    """For the time of the rules, each field that they read is in the clear under its own name."""
    rules, position = library_rules(table), {field.name: index for index, field in enumerate(table.fields)}
    read = {name: position[name] for rule in rules.values() for name in rule.reads}
    aside = {name: f"__stored{read[name]}" if name in read else name for name in judged.columns}
    flags = []
    for rule, bound in rules.items():
        # A value that could not be cast is rejected for that, and a delete may carry nothing but its key.
        excused = quoting.any_of(["_error IS NOT NULL", "__deletes", *(f"__cast{read[name]}" for name in bound.reads)])
        holds = f"coalesce({rule_sql(bound, bound.sql)}, {str(bound.nulls == 'pass').lower()})"
        flags.append(f"CASE WHEN {excused} THEN false ELSE NOT {holds} END AS {rule.flag}")
    exposed = judged.selectExpr(
        *(f"{quoting.name(name)} AS {quoting.name(other)}" for name, other in aside.items()),
        *(f"{clear_column(index)} AS {quoting.name(name)}" for name, index in read.items()),
        f"{is_flagged(table)} AS __deletes",
    )
    return exposed.selectExpr(
        *(f"{quoting.name(other)} AS {quoting.name(name)}" for name, other in aside.items()), *flags
    )


def judge(
    rows: "DataFrame", cells: Sequence[Cell], styles: Sequence[Style], table: Table, key: HashKey | None
) -> "DataFrame":
    """Copper's columns, the text that quarantine shows for each, and a flag for each rule."""
    projection, rules = Projection(is_filtered=True), library_rules(table).values()
    selected = [*TECHNICAL, "_error", f"_error IS NOT NULL AS {UNPARSED.flag}"]
    parts: dict[str, Part] = {}
    for index, (field, cell, style) in enumerate(zip(table.fields, cells, styles, strict=True)):
        if not field.generate:
            is_read = bool(field.lookups) or any(field.name in rule.reads for rule in rules)
            own, parts[field.name] = _judge_field(projection, index, field, cell, style, key, is_read=is_read)
            selected += own
    if made := table.generated_key:
        selected += _generate(projection, table.fields.index(made), made, [parts[name] for name in made.parts])
    judged = projection.apply(rows).selectExpr(*selected)
    judged = _with_library_flags(judged, table) if rules else judged
    # A delete may carry nothing but its key.
    carried = table.key_names
    excused = {f"__null{n}" for n, field in enumerate(table.fields) if not field.nullable and field.name not in carried}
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
