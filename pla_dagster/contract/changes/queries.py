"""Takes a Gold query apart into what decides its rows and what decides each column, whatever its layout."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from sqlglot import exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from pla_dagster.contract.sql import DIALECT, parse_expression, parse_query
from pla_dagster.contract.table import Table, TableRef


@dataclass(frozen=True)
class Shape:
    rows: str
    """The query without the columns that it selects."""
    row_columns: frozenset[tuple[TableRef | None, str]]
    """What it joins, filters or groups by, with the table where the query names it."""
    selected: Mapping[str, exp.Expr]
    """By lower-case name. Those that a `*` brings are not here."""

    def decides_rows(self, ref: TableRef, name: str) -> bool:
        return (ref, name) in self.row_columns or (None, name) in self.row_columns

    def is_computed(self, name: str) -> bool:
        return name in self.selected and not isinstance(self.selected[name], exp.Column)

    def selects_like(self, other: "Shape", name: str) -> bool:
        mine, theirs = self.selected.get(name), other.selected.get(name)
        if isinstance(mine, exp.Column) and isinstance(theirs, exp.Column) and not (mine.table and theirs.table):
            return mine.name == theirs.name
        if mine is not None and theirs is not None:
            return mine == theirs
        return all(each is None or (isinstance(each, exp.Column) and each.name == name) for each in (mine, theirs))


def same_expression(one: str | None, other: str | None) -> bool:
    if one is None or other is None or one == other:
        return one == other
    return parse_expression(one) == parse_expression(other)


def _columns_decide_rows(query: exp.Select) -> bool:
    group = query.args.get("group")
    by_position = group and (group.args.get("all") or any(isinstance(each, exp.Literal) for each in group.expressions))
    return bool(query.args.get("distinct") or by_position)


def _row_columns(query: exp.Query) -> frozenset[tuple[TableRef | None, str]]:
    tables: dict[str, set[TableRef | None]] = defaultdict(set)
    for source in query.find_all(exp.Table, exp.Subquery):
        ref = TableRef(source.db, source.name).stored if isinstance(source, exp.Table) and source.db else None
        tables[source.alias_or_name].add(ref)
    named = {(ref, each.name) for each in query.find_all(exp.Column) for ref in tables.get(each.table, {None})}
    shared = {(None, each.name) for join in query.find_all(exp.Join) for each in join.args.get("using") or ()}
    return frozenset(named | shared)


@lru_cache(maxsize=4096)
def _shape(sql: str) -> Shape:
    query = normalize_identifiers(parse_query(sql), dialect=DIALECT)
    for identifier in query.find_all(exp.Identifier):
        identifier.set("quoted", False)
    selected = {each.alias_or_name: each.unalias() for each in query.selects if not each.is_star}
    if isinstance(query, exp.Select):
        if _columns_decide_rows(query):
            deciding = [each for each in query.selects if not each.find(exp.AggFunc)]
        else:
            deciding = [each for each in query.selects if each.find(exp.Explode)]
        query.set("expressions", deciding)
        query.set("hint", None)
    return Shape(query.sql(DIALECT, comments=False), _row_columns(query), selected)


def shape_of(table: Table) -> Shape:
    return _shape(table.gold_sql or f"select * from silver.`{table.name}`")
