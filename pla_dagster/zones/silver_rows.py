"""Silver's columns from Copper's, and the one row that wins each key."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from pla_dagster.contract.columns import ARRIVAL
from pla_dagster.contract.table import SilverField, Table
from pla_dagster.lake import quoting
from pla_dagster.lake.failures import planned
from pla_dagster.lake.frames import joined
from pla_dagster.zones.casts.convert import Style, convert, trimmed
from pla_dagster.zones.casts.dates import UNAMBIGUOUS, DateStyle
from pla_dagster.zones.cells import TECHNICAL
from pla_dagster.zones.flags import is_flagged
from pla_dagster.zones.projection import Projection

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_STYLE = Style(date=DateStyle(UNAMBIGUOUS[:1]))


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


def _with_computed(rows: "DataFrame", column: SilverField) -> "DataFrame":
    # The line break ends a comment that the expression may close with.
    value = f"({column.expression}\n)"
    value = f"CAST({value} AS {quoting.sql_type(column.type)})" if column.type else value
    kept = [quoting.name(name) for name in rows.columns if name != column.name.lower()]
    return rows.selectExpr(*kept, f"{value} AS {quoting.name(column.name.lower())}")


def shape(copper: "DataFrame", table: Table, types: Mapping[str, str]) -> Shaped:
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
    for column in table.silver:
        if column.expression:
            rows = planned(f"{table.file}: the expression of {column.name}", partial(_with_computed, rows, column))
    return Shaped(rows, failures)


def key_columns(table: Table) -> list[str]:
    return [quoting.name(column.name) for column in table.silver if column.primary_key]


def order_columns(table: Table) -> list[str]:
    """The greatest wins, a null is the least, and arrival breaks every tie."""
    return [*map(quoting.name, table.order_by), *ARRIVAL]


def newest(rows: "DataFrame", table: Table) -> "DataFrame":
    if not (keys := key_columns(table)):
        return rows
    order = ", ".join(f"{column} DESC NULLS LAST" for column in order_columns(table))
    rank = f"row_number() OVER (PARTITION BY {', '.join(keys)} ORDER BY {order}) AS __rank"
    return rows.selectExpr("*", rank).where("__rank = 1").drop("__rank")


def is_greater(mine: Sequence[str], theirs: Sequence[str]) -> str:
    """The order of `newest`, as a condition between two lists of columns."""
    a, b = mine[0], theirs[0]
    greater = f"coalesce({a} > {b}, {a} IS NOT NULL)"
    return f"({greater} OR (({a} <=> {b}) AND {is_greater(mine[1:], theirs[1:])}))" if mine[1:] else greater


def column_types(rows: "DataFrame") -> dict[str, str]:
    return {field.name.lower(): field.dataType.simpleString() for field in rows.schema.fields}


def selected(shaped: "DataFrame", table: Table) -> "DataFrame":
    """Only the columns that Silver stores."""
    names = [quoting.name(column.name) for column in table.silver]
    return shaped.selectExpr(*(f"{name} AS {name}" for name in names), *TECHNICAL)


def silver_shaped(copper: "DataFrame", table: Table) -> "DataFrame":
    return selected(shape(copper, table, column_types(copper)).rows, table)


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
    shaped = shape(copper, table, column_types(copper)).rows
    winners = choose(shaped) if choose else newest(shaped, table)
    return winners.selectExpr(
        *(f"__copper{index} AS {quoting.name(name)}" for index, name in enumerate(copper.columns))
    )
