"""Changes to a contract's rules. Their SQL is never shown, as it may spell out values."""

from collections.abc import Iterator
from dataclasses import replace

from pla_dagster.contract.changes.change import (
    Change,
    Kind,
    Kinds,
    breaks_if,
    breaks_if_more_lenient,
    differences,
    transition,
)
from pla_dagster.contract.changes.fields import bound_kind, is_sensitive
from pla_dagster.contract.changes.origins import rule_origin
from pla_dagster.contract.changes.sides import Sides
from pla_dagster.contract.changes.text import code
from pla_dagster.contract.rule_sql import parameters_in
from pla_dagster.contract.table import BoundRule, Table, TableRef

RULE_KINDS: Kinds = {
    "name": "descriptive",
    "over": "breaking",
    "sql": "breaking",
    "min": breaks_if(lambda was, _: was),
    "max": breaks_if(lambda was, _: was),
    "nulls": breaks_if(lambda _, now: now == "pass"),
    "severity": breaks_if(lambda _, now: now == "warning"),
    "tolerance": breaks_if_more_lenient,
    "description": "descriptive",
    **dict.fromkeys(("arguments", "reads", "shows_measure")),
}


def _argument_kind(old: BoundRule, new: BoundRule, name: str, was: str | None, now: str | None) -> Kind:
    """Only of an argument that is itself a bound is it known which way is stricter."""
    texts = {(key, sql) for rule in (old, new) for key in ("sql", "min", "max") if (sql := getattr(rule, key))}
    uses = [(key, sql.strip()) for key, sql in texts if name in parameters_in(sql)]
    if uses in ([("min", f":{name}")], [("max", f":{name}")]):
        return bound_kind(uses[0][0], was, now, "double")
    return "breaking"


def _changes(old: BoundRule, new: BoundRule, *, hidden: bool) -> Iterator[Change]:
    yield from differences(old, new, RULE_KINDS, hidden=("sql", "min", "max", *["tolerance"] * hidden))
    before, after = ({argument.name: argument for argument in rule.arguments} for rule in (old, new))
    for name in {**before, **after}:
        if before.get(name) != after.get(name):
            was, now = (each[name].value if name in each else None for each in (before, after))
            text = transition(f"with.{name}", was, now, hidden=hidden)
            yield Change(_argument_kind(old, new, name, was, now), "arguments", text)


def _is_renamed(one: BoundRule, other: BoundRule) -> bool:
    return replace(one, name=other.name) == other


def _is_namesake(one: BoundRule, other: BoundRule) -> bool:
    return one.name == other.name


def _pairs(old: Table, new: Table) -> Iterator[tuple[BoundRule | None, BoundRule | None]]:
    """By content first, as a rule can be renamed, and numbered names shift when one of them goes."""
    before = [rule for rule in old.rules if rule not in new.rules]
    after = [rule for rule in new.rules if rule not in old.rules]
    for is_same in (_is_renamed, _is_namesake):
        for rule in list(before):
            if match := next((each for each in after if is_same(rule, each)), None):
                before.remove(rule)
                after.remove(match)
                yield rule, match
    yield from ((rule, None) for rule in before)
    yield from ((None, rule) for rule in after)


def rule_changes(sides: Sides, old: Table, new: Table) -> Iterator[Change]:
    for was, now in _pairs(old, new):
        rules = [rule for rule in (was, now) if rule]
        reads = {name for rule in rules for name in rule.reads}
        fields = [field for table in (old, new) for field in table.fields if field.name in reads]
        if was and now:
            changes = list(_changes(was, now, hidden=is_sensitive(*fields)))
        else:
            changes = [Change("breaking", "rule", "removed") if was else Change("compatible", "rule", "added")]
        # Over many rows a rule sees what Copper stores, which is no longer the value.
        is_forced = was and was.over != "row" and sides.protects(TableRef("copper", old.name), was.reads)
        for change in changes:
            kind = change.kind
            if kind == "breaking" and was:
                # A warning never kept a row from a reader.
                kind = "regulatory" if is_forced else kind if was.severity == "error" else "compatible"
            yield Change(
                kind,
                "rules",
                f"the rule {code(rules[-1].name)}: {change.text}",
                ("copper",),
                next(iter(reads)) if len(reads) == 1 else None,
                rule_origin(sides, rules, fields, change.key),
            )
