"""Changes to the columns of published tables, those that follow from Copper's included."""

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
from pla_dagster.contract.changes.queries import same_expression
from pla_dagster.contract.changes.sides import Side, Sides
from pla_dagster.contract.changes.text import code
from pla_dagster.contract.scalars import Classification, is_below
from pla_dagster.contract.table import Column, SilverField, StatedColumn, Table, TableRef, most_sensitive

COLUMN_KINDS: Kinds = {
    "name": "breaking",
    "description": "descriptive",
    **dict.fromkeys(("type", "classification", "inputs", "reason")),
}
STATED_KINDS: Kinds = {
    "reason": "descriptive",
    "deprecated": "descriptive",
    **dict.fromkeys(("name", "description", "classification")),
}
SILVER_KINDS: Kinds = {
    **STATED_KINDS,
    "source": "breaking",
    "expression": lambda was, now: "descriptive" if same_expression(was, now) else "breaking",
    "rounding": breaks_if_replaced,
    "trim": "breaking",
    **dict.fromkeys(("type", "reads", "primary_key")),
}
_Stated = Mapping[str, SilverField | StatedColumn]


def _kept(was: Column, now: Column, zone: str) -> Iterator[Change]:
    yield from differences(was, now, COLUMN_KINDS, zone, now.name)
    yield from reclassified(was.classification, now.classification, zone, now.name)
    if was.type and now.type and was.type != now.type:
        yield Change("breaking", "type", transition("type", was.type, now.type), (zone,), now.name)


def _inherited(side: Side, column: Column) -> Classification:
    inputs = (side.columns(ref.stored).get(name.lower()) for ref, name in column.inputs)
    return most_sensitive(each.classification for each in inputs if each)


def lowered(zone: str, column: Column) -> Change:
    text = f"is stated to be {code(column.classification)}, below its inputs"
    return Change("compatible", "reason", text, (zone,), column.name, loosens=True)


def _lowering(sides: Sides, zone: str, was: Column | None, now: Column, *, had_reason: bool) -> Iterator[Change]:
    """Of a column that is below its inputs."""
    if was is None:
        yield lowered(zone, now)
    elif was.classification == now.classification:
        gained = replace(now, inputs=tuple(set(now.inputs) - set(was.inputs)))
        inherited = _inherited(sides.new, now)
        if not had_reason or (gained.inputs and is_below(now.classification, _inherited(sides.new, gained))):
            yield lowered(zone, now)
        elif is_below(_inherited(sides.old, was), inherited):
            text = f"keeps its stated class {code(now.classification)}, though its inputs are now {code(inherited)}"
            yield Change("regulatory", "kept_class", text, (zone,), now.name)


def published(sides: Sides, ref: TableRef, were_stated: _Stated, stated: _Stated) -> Iterator[Change]:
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
        if column.reason:
            had_reason = name in were_stated and bool(were_stated[name].reason)
            yield from _lowering(sides, ref.zone, before.get(name), column, had_reason=had_reason)
    yield from reordered(list(before), list(after), ref.zone)


def excused(sides: Sides, ref: TableRef, change: Change, *, is_computed: bool) -> Change:
    """What a column's input forces on it by being hashed or dropped is part of that change of class."""
    column = (ref, (change.column or "").lower())
    is_excused = column in sides.dropped or (column in sides.hashed and (is_computed or change.key == "type"))
    return replace(change, kind="regulatory") if is_excused and change.kind == "breaking" else change


def silver_changes(sides: Sides, old: Table, new: Table) -> Iterator[Change]:
    ref = TableRef("silver", old.name)
    before, after = ({each.name.lower(): each for each in table.silver if each.name[0] != "_"} for table in (old, new))
    changes = list(published(sides, ref, before, after))
    for name, column in after.items():
        if before.get(name, column) != column:
            changes += differences(before[name], column, SILVER_KINDS, "silver", column.name, ["expression"])
    for change in changes:
        was = before.get((change.column or "").lower())
        yield excused(sides, ref, change, is_computed=bool(was and was.expression))
