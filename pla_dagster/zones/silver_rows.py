"""Silver's columns from Copper's, and the one row that wins each key."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from pla_dagster.contract.branches import has_branches
from pla_dagster.contract.columns import ARRIVAL
from pla_dagster.contract.datatypes import decimal_size, is_nested, is_numeric
from pla_dagster.contract.hashes import copper_hashes, silver_hashes
from pla_dagster.contract.table import SilverField, Table
from pla_dagster.lake import quoting
from pla_dagster.lake.failures import planned
from pla_dagster.lake.frames import joined
from pla_dagster.lake.true_types import with_true_types
from pla_dagster.zones.casts.convert import Cast, Style, convert, trimmed
from pla_dagster.zones.casts.dates import UNAMBIGUOUS, DateStyle
from pla_dagster.zones.cells import TECHNICAL
from pla_dagster.zones.flags import is_flagged
from pla_dagster.zones.projection import Projection
from pla_dagster.zones.protection import HashKey

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_STYLE = Style(date=DateStyle(UNAMBIGUOUS[:1]))
_COMPUTED = "__computed"
KeySource = Callable[[], HashKey | None]
"""Gives the key behind Copper's hashes. Called only for an expression that compares one with a literal."""


@dataclass(frozen=True)
class Shaped:
    rows: "DataFrame"
    """Silver's columns, the technical ones, Copper's as `__copper<n>`, `__flagged`, and what `failures` refer to."""
    failures: Mapping[str, str]
    """By reason, the flag of the rows whose cast failed."""


def _plain(projection: Projection, column: SilverField, source_type: str) -> tuple[str, str | None]:
    assert column.source is not None
    assert column.type is not None
    cast = convert(projection, quoting.name(column.source), source_type, column.type, _STYLE, column.rounding)
    return (trimmed(cast.value) if column.trim and column.type == "string" else cast.value), cast.failed


def _cast_computed(projection: Projection, source: str, target: str, column: SilverField) -> Cast:
    """As a plain column is cast. An expression can also have types that no field has."""
    direct = f"CAST({_COMPUTED} AS {quoting.sql_type(target)})"
    if source == target or "void" in source or (source == "boolean" and is_numeric(target)):
        return Cast(direct)
    if is_nested(target) or (source.startswith("interval") and target != "string"):
        # The cast has lost nothing if the way back gives the same value.
        before, after = (
            f"to_json(named_struct('v', {value}))"
            for value in (_COMPUTED, f"CAST({direct} AS {quoting.sql_type(source)})")
        )
        return Cast(direct, f"({before} <> {after})")
    value = _COMPUTED
    if source == "timestamp_ntz":
        value, source = f"CAST({value} AS timestamp)", "timestamp"
    return convert(projection, value, source, target, _STYLE, column.rounding)


def _with_computed(rows: "DataFrame", column: SilverField, expression: str, flag: str) -> "DataFrame":
    """Adds `flag` too, if the cast to the column's type can fail."""
    kept = [quoting.name(name) for name in rows.columns if name != column.name.lower()]
    # The line break ends a comment that the expression may close with.
    rows = rows.selectExpr("*", f"({expression}\n) AS {_COMPUTED}")
    if has_branches(expression):
        rows = with_true_types(rows)
    projection, cast = Projection(), Cast(_COMPUTED)
    if column.type:
        cast = _cast_computed(projection, column_types(rows)[_COMPUTED], column.type, column)
    flags = [f"{cast.failed} AS {flag}"] if cast.failed else []
    return projection.apply(rows).selectExpr(*kept, f"{cast.value} AS {quoting.name(column.name.lower())}", *flags)


def _expressions(table: Table, key: KeySource | None) -> dict[str, str]:
    """By column, with the literals that are compared with a hash hashed."""
    expressions = {column.name: column.expression for column in table.silver if column.expression}
    for name, use in silver_hashes(table.fields, table.silver)[1].items():
        if use.literals:
            found = key() if key else None
            assert found is not None
            expressions[name] = use.hashed_sql(found.digest)
    return expressions


def _cast_reason(column: SilverField) -> str:
    size = decimal_size(column.type or "")
    places = f", or has over {size[1]} places and no `rounding`" if size and not column.rounding else ""
    return f"{column.name} is not a valid {column.type}{places}"


def shape(copper: "DataFrame", table: Table, types: Mapping[str, str], key: KeySource | None = None) -> Shaped:
    """`types` are those of Copper's columns as stored, by lower-case name."""
    projection, failures = Projection(), {}
    values = {name: quoting.name(name) for name in types if name[0] != "_"}
    extra = [f"{quoting.name(name)} AS __copper{index}" for index, name in enumerate(types)]
    extra.append(f"{is_flagged(table)} AS __flagged")
    for index, column in enumerate(table.silver):
        if column.source:
            values[column.name.lower()], failed = _plain(projection, column, types[column.source.lower()])
            if failed:
                extra.append(f"{failed} AS __failed{index}")
                failures[f"{column.name} is not a valid {column.type}"] = f"__failed{index}"
        elif not column.expression:
            values[column.name.lower()] = "CAST(_loaded_at AS date)"
    named = [f"{value} AS {quoting.name(name)}" for name, value in values.items()]
    rows = projection.apply(copper).selectExpr(*named, *TECHNICAL, *extra)
    expressions = _expressions(table, key)
    for index, column in enumerate(table.silver):
        if column.expression:
            compute = partial(_with_computed, rows, column, expressions[column.name], f"__failed{index}")
            rows = planned(f"{table.file}: the expression of {column.name}", compute)
            if f"__failed{index}" in rows.columns:
                failures[_cast_reason(column)] = f"__failed{index}"
    return Shaped(rows, failures)


def key_columns(table: Table) -> list[str]:
    return [quoting.name(name) for name in table.silver_key]


def order_columns(table: Table) -> list[str]:
    """The greatest wins, a null is the least, and arrival breaks every tie."""
    return [*map(quoting.name, table.order_by), *ARRIVAL]


def ranked(rows: "DataFrame", table: Table) -> "DataFrame":
    """Adds `__rank`, which is 1 for the row that wins its key."""
    order = ", ".join(f"{column} DESC NULLS LAST" for column in order_columns(table))
    rank = f"row_number() OVER (PARTITION BY {', '.join(key_columns(table))} ORDER BY {order}) AS __rank"
    return rows.selectExpr("*", rank)


def newest(rows: "DataFrame", table: Table) -> "DataFrame":
    return ranked(rows, table).where("__rank = 1").drop("__rank") if key_columns(table) else rows


def column_types(rows: "DataFrame") -> dict[str, str]:
    return {field.name.lower(): field.dataType.simpleString() for field in rows.schema.fields}


def selected(shaped: "DataFrame", table: Table) -> "DataFrame":
    """Only the columns that Silver stores."""
    names = [quoting.name(column.name) for column in table.silver]
    return shaped.selectExpr(*(f"{name} AS {name}" for name in names), *TECHNICAL)


def silver_shaped(copper: "DataFrame", table: Table, key: KeySource | None = None) -> "DataFrame":
    return selected(shape(copper, table, column_types(copper), key).rows, table)


def keys_only(copper: "DataFrame", table: Table) -> "DataFrame":
    """Computes no other column, so it is safe on rows that break the contract."""
    return silver_shaped(copper, replace(table, silver=tuple(c for c in table.silver if c.primary_key), deletes=None))


def on_key(rows: "DataFrame", others: "DataFrame", table: Table, how: str) -> "DataFrame":
    """The rows whose key is among the others' (`left_semi`), or is not (`left_anti`)."""
    keys = key_columns(table)
    theirs = others.selectExpr(*(f"{key} AS __other{n}" for n, key in enumerate(keys)))
    return joined(rows, theirs, (" AND ".join(f"{key} = __other{n}" for n, key in enumerate(keys))), how)


def current_rows(
    copper: "DataFrame", table: Table, choose: Callable[["DataFrame"], "DataFrame"] | None = None
) -> "DataFrame":
    """The rows of Copper's change log that Silver shows, with Copper's own columns.

    `choose` picks them from the rows with Silver's columns; by default, each key's newest.
    """
    if not table.keys:
        return copper
    # What is computed from pii can be neither key nor order, and leaving it out spares the hash key.
    personal = set(copper_hashes(table.fields))
    deciding = tuple(c for c in table.silver if not c.expression or personal.isdisjoint(map(str.lower, c.reads)))
    shaped = shape(copper, replace(table, silver=deciding), column_types(copper)).rows
    winners = choose(shaped) if choose else newest(shaped, table)
    return winners.selectExpr(
        *(f"__copper{index} AS {quoting.name(name)}" for index, name in enumerate(copper.columns))
    )
