"""Changes to the columns of Silver and Gold, those that follow from Copper's included."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from pla_dagster.contract.changes.change import (
    Change,
    Kinds,
    added,
    breaks_if_replaced,
    differences,
    reclassified,
    reordered,
    transition,
)
from pla_dagster.contract.changes.queries import same_expression, shape_of
from pla_dagster.contract.changes.sides import Sides
from pla_dagster.contract.changes.text import code
from pla_dagster.contract.table import Column, GoldColumn, SilverField, Table, TableRef

COLUMN_KINDS: Kinds = {
    "name": "breaking",
    "description": "descriptive",
    **dict.fromkeys(("type", "classification", "inputs", "reason")),
}
GOLD_COLUMN_KINDS: Kinds = {
    "reason": "descriptive",
    "deprecated": "descriptive",
    **dict.fromkeys(("name", "description", "classification")),
}
SILVER_KINDS: Kinds = {
    **GOLD_COLUMN_KINDS,
    "source": "breaking",
    "expression": lambda was, now: "descriptive" if same_expression(was, now) else "breaking",
    "rounding": breaks_if_replaced,
    "trim": "breaking",
    **dict.fromkeys(("type", "reads", "primary_key")),
}
_Stated = Mapping[str, SilverField | GoldColumn]


def _kept(was: Column, now: Column, zone: str) -> Iterator[Change]:
    yield from differences(was, now, COLUMN_KINDS, zone, now.name)
    yield from reclassified(was.classification, now.classification, zone, now.name)
    if was.type and now.type and was.type != now.type:
        yield Change("breaking", "type", transition("type", was.type, now.type), (zone,), now.name)


def _published(sides: Sides, ref: TableRef, stated: _Stated) -> Iterator[Change]:
    before, after = sides.old.columns(ref), sides.new.columns(ref)
    for name, column in before.items():
        if name not in after:
            yield Change(
                "breaking", "removed", "removed", (ref.zone,), column.name, deprecated=sides.deprecated(ref, name)
            )
    for name, column in after.items():
        if name not in before:
            yield added(ref.zone, column.name, stated[name].deprecated if name in stated else None)
        elif before[name] != column:
            yield from _kept(before[name], column, ref.zone)
        if column.reason and (name not in before or not before[name].reason):
            text = f"is stated to be {code(column.classification)}, below its inputs"
            if name not in before or before[name].classification == column.classification:
                # Of a column that was there, the class stays only because its inputs have become more sensitive.
                yield Change("compatible", "reason", text, (ref.zone,), column.name, loosens=True)
    yield from reordered(list(before), list(after), ref.zone)


def _excused(sides: Sides, ref: TableRef, change: Change, *, is_computed: bool) -> Change:
    """What a column's input forces on it by being hashed or dropped is part of that change of class."""
    column = (ref, (change.column or "").lower())
    is_forced = column in sides.dropped or (column in sides.hashed and (is_computed or change.key == "type"))
    return replace(change, kind="regulatory") if is_forced and change.kind == "breaking" else change


def silver_changes(sides: Sides, old: Table, new: Table) -> Iterator[Change]:
    ref = TableRef("silver", old.name)
    before, after = ({each.name.lower(): each for each in table.silver if each.name[0] != "_"} for table in (old, new))
    changes = list(_published(sides, ref, after))
    for name, column in after.items():
        if before.get(name, column) != column:
            changes += differences(before[name], column, SILVER_KINDS, "silver", column.name, ["expression"])
    for change in changes:
        was = before.get((change.column or "").lower())
        yield _excused(sides, ref, change, is_computed=bool(was and was.expression))


def _query_changes(sides: Sides, old: Table, new: Table) -> Iterator[Change]:
    ref, was, now = TableRef("gold", old.name), shape_of(old), shape_of(new)
    if was.rows != now.rows:
        read = {source.stored for source in old.gold_inputs}
        is_forced = any(source in read and was.decides_rows(source, name) for source, name in sides.protected)
        text = "`sql` reads, joins, filters or groups in another way"
        yield Change("regulatory" if is_forced else "breaking", "sql", text, ("gold",))
    else:
        yield Change("descriptive", "sql", "`sql` changed, and gives the same rows", ("gold",))
    before = sides.old.columns(ref)
    for name, column in sides.new.columns(ref).items():
        if name in before and not was.selects_like(now, name):
            yield Change("breaking", "expression", "is computed in another way", ("gold",), column.name)


def gold_changes(sides: Sides, old: Table, new: Table) -> Iterator[Change]:
    ref = TableRef("gold", old.name)
    before, after = ({each.name.lower(): each for each in table.gold_columns} for table in (old, new))
    changes = list(_query_changes(sides, old, new)) if old.gold_sql != new.gold_sql else []
    if ref in sides.old.project.columns:
        changes += _published(sides, ref, after)
    else:
        yield Change("unknown", "invalid", "not compared, as it read a contract that was invalid", ("gold",))
    kept = sides.old.columns(ref)
    for name, column in sides.new.columns(ref).items() if before != after else ():
        if name in kept:
            was, now = (each.get(name, GoldColumn(name)) for each in (before, after))
            changes += differences(was, now, GOLD_COLUMN_KINDS, "gold", column.name)
    is_inherited = (old.gold_sql, old.gold_columns) == (new.gold_sql, new.gold_columns)
    for change in changes:
        name = (change.column or "").lower()
        if is_inherited and change.key in ("classification", "description", "reason") and old.gold_sql:
            # It is judged where it was made, and this column is among those that it reaches.
            continue
        # Whether a default Gold's column is computed is decided in Silver.
        is_computed = any(each.expression for each in old.silver if each.name.lower() == name) or bool(
            old.gold_sql and shape_of(old).is_computed(name)
        )
        yield _excused(sides, ref, change, is_computed=is_computed)
