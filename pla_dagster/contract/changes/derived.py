"""Changes to a derived table: to its SQL, its transform, its key, and the columns that follow from them."""

from collections.abc import Iterator

from pla_dagster.contract.changes.change import Change, Kind, Kinds, differences, transition
from pla_dagster.contract.changes.columns import STATED_KINDS, excused, lowered, published
from pla_dagster.contract.changes.queries import is_forced
from pla_dagster.contract.changes.shapes import HASH, UNNAMED
from pla_dagster.contract.changes.sides import Side, Sides
from pla_dagster.contract.scalars import is_below
from pla_dagster.contract.table import Column, Derivation, StatedColumn, TableRef

DERIVATION_KINDS: Kinds = {
    "description": "descriptive",
    "key": lambda was, _: "breaking" if was else "compatible",
    **dict.fromkeys(("inputs", "sql", "transform", "code", "columns")),
}


def _retyped(was: str, now: str) -> str:
    if HASH in (was, now):
        return "is no longer a hash, as its input is not" if was == HASH else "becomes a hash, as its input does"
    if was.startswith(UNNAMED) or now.startswith(UNNAMED):
        return "is computed from an input whose type changes, so its own may; a `cast` holds it"
    return f"{transition('type', was, now)}, as its input changes"


def _query_changes(sides: Sides, ref: TableRef, *, is_edited: bool) -> Iterator[Change]:
    """The same SQL can give other rows or types, when the tables that it reads have changed."""
    was, now, is_recomputed = sides.old.shapes.of(ref), sides.new.shapes.of(ref), False
    kept = sides.old.columns(ref)
    for name, column in sides.new.columns(ref).items():
        before, after = was.column(name), now.column(name)
        if name not in kept or not before or not after:
            continue
        if before.text != after.text:
            is_recomputed = True
            yield Change("breaking", "expression", "is computed in another way", (ref.zone,), column.name)
        elif before.type != after.type and (ref, name) not in sides.protected:
            yield Change("breaking", "type", _retyped(before.type, after.type), (ref.zone,), column.name)
    if was.clauses != now.clauses:
        text = "`sql` reads, joins, filters or groups in another way"
        text += "" if is_edited else ", as the columns of its inputs change"
        yield Change("regulatory" if is_forced(was, now, sides.protected) else "breaking", "sql", text, (ref.zone,))
    elif is_edited and not is_recomputed:
        yield Change("descriptive", "sql", "`sql` changed, and gives the same rows", (ref.zone,))


def _stated(derivation: Derivation | None) -> dict[str, StatedColumn]:
    return {column.name.lower(): column for column in derivation.columns} if derivation else {}


def stated_lowerings(zone: str, old: Derivation | None, new: Derivation) -> Iterator[Change]:
    """Where the columns are unknown, every class that is stated with a reason counts as lowered."""
    before, after = _stated(old), _stated(new)
    for name, now in after.items():
        was = before.get(name, StatedColumn(name))
        if now.classification and now.reason and (not was.reason or was.classification != now.classification):
            yield lowered(zone, Column(now.name, None, now.classification))
    for name, was in before.items():
        now = after.get(name, StatedColumn(name))
        if was.classification and not was.reason and was.classification != now.classification and not now.reason:
            text = transition("classification", was.classification, now.classification)
            is_raised = now.classification is not None and is_below(was.classification, now.classification)
            kind: Kind = "regulatory" if is_raised else "compatible"
            yield Change(kind, "classification", text, (zone,), was.name, loosens=not is_raised)


def _comes_from_python(side: Side, ref: TableRef) -> bool:
    derivation = side.project.derivation(ref)
    return bool(
        derivation and (derivation.transform or any(_comes_from_python(side, each) for each in derivation.inputs))
    )


def _python_changes(sides: Sides, ref: TableRef, old: Derivation, new: Derivation) -> Iterator[Change]:
    """Of a table whose columns only a run shows, on either side."""
    if bool(old.transform) != bool(new.transform):
        yield Change("breaking", "sql", transition("transform", old.transform, new.transform), (ref.zone,))
    elif old.transform and (old.code, old.inputs) != (new.code, new.inputs):
        text = "its `transform` or that function's code changed; what Python gives cannot be compared, so read the code"
        yield Change("unknown", "transform", text, (ref.zone,))
    elif old.sql != new.sql:
        text = "`sql` changed, and cannot be compared, as it reads what a `transform` gives"
        yield Change("unknown", "sql", text, (ref.zone,))
    elif ref in sides.old.project.columns and ref not in sides.new.project.columns:
        yield Change("unknown", "sql", "no longer compared, as it reads what a `transform` gives", (ref.zone,))
    yield from stated_lowerings(ref.zone, old, new)
    before = _stated(old)
    for name, column in _stated(new).items():
        yield from differences(before.get(name, StatedColumn(name)), column, STATED_KINDS, ref.zone, column.name)


def _column_changes(sides: Sides, ref: TableRef, old: Derivation, new: Derivation) -> Iterator[Change]:
    before, after = _stated(old), _stated(new)
    changes: list[Change] = []
    if ref in sides.old.project.columns:
        if (old.sql or new.sql) and ref in sides.disturbed:
            changes += _query_changes(sides, ref, is_edited=old.sql != new.sql)
        changes += published(sides, ref, before, after)
    else:
        yield Change("unknown", "invalid", "not compared, as it read a contract that was invalid", (ref.zone,))
    kept = sides.old.columns(ref)
    for name, column in sides.new.columns(ref).items() if before != after else ():
        if name in kept:
            was, now = (each.get(name, StatedColumn(name)) for each in (before, after))
            changes += differences(was, now, STATED_KINDS, ref.zone, column.name)
    is_inherited = (old.sql, old.columns) == (new.sql, new.columns)
    for change in changes:
        name = (change.column or "").lower()
        is_elsewhere = old.sql or sides.old.tables[ref.name].consumes
        if is_inherited and change.key in ("classification", "description", "reason") and is_elsewhere:
            # It is judged where it was made, and this column is among those that it reaches.
            continue
        # Whether a copied column is computed is decided in Silver.
        term = sides.old.shapes.of(ref).column(name) if old.sql or sides.old.tables[ref.name].derived_silver else None
        is_computed = any(each.expression for each in sides.old.tables[ref.name].silver if each.name.lower() == name)
        is_computed |= bool(term and term.is_computed)
        yield excused(sides, ref, change, is_computed=is_computed)


def derived_changes(sides: Sides, ref: TableRef) -> Iterator[Change]:
    """Of a table that is derived on at least one side."""
    old, new = sides.old.project.derivation(ref), sides.new.project.derivation(ref)
    if old is None or new is None:
        how = "is now" if new else "is no longer"
        yield Change("breaking", "sql", f"{how} computed by `sql` or `transform`", (ref.zone,))
        yield from stated_lowerings(ref.zone, None, new) if new else ()
        return
    yield from differences(old, new, DERIVATION_KINDS, ref.zone)
    is_opaque = any(_comes_from_python(side, ref) for side in (sides.old, sides.new))
    yield from (_python_changes if is_opaque else _column_changes)(sides, ref, old, new)
