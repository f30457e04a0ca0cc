"""Takes a Gold query apart into the clauses that decide its rows and the formula of each column.

Two parts have the same text only if they mean the same. Whatever is not known to be harmless stays in the text.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from hashlib import sha256

from sqlglot import exp

from pla_dagster.contract.lineage import ColumnRef
from pla_dagster.contract.sql import DIALECT
from pla_dagster.contract.table import TableRef

HASH = "hash"
"""The type of a column that holds one."""
UNNAMED = "~"
"""Starts a type that only the engine can name. It stays the same while all that it may follow from does."""
_FIXED_TYPE = (exp.Count, exp.CountIf, exp.ApproxDistinct, exp.Length, exp.Year, exp.Month, exp.Day, exp.DateDiff)
_GENERATORS = ("stack", "json_tuple", "inline_outer", "explode_outer", "posexplode_outer")
_ORDERINGS = ("order", "sort", "cluster", "distribute")
_Reads = frozenset[ColumnRef]


@dataclass(frozen=True)
class Term:
    text: str
    type: str
    reads: _Reads = frozenset()
    is_computed: bool = True


@dataclass(frozen=True)
class Clause:
    place: tuple[str, ...]
    """The sources that it is within, and then its keyword. Each side of an AND is a clause, as is each group key."""
    text: str
    reads: _Reads = frozenset()


@dataclass(frozen=True)
class Shape:
    clauses: tuple[Clause, ...]
    selected: tuple[tuple[str, Term], ...]
    """With lower-case names."""

    def column(self, name: str) -> Term | None:
        return next((term for each, term in self.selected if each == name), None)

    def decides_rows(self, ref: TableRef, name: str) -> bool:
        return any((ref, name) in clause.reads for clause in self.clauses)


def _digest(*parts: object) -> str:
    """A CTE's formula stands in each of its uses, so the text itself could double with every step."""
    return sha256(repr(parts).encode()).hexdigest()


def _joined(key: str, terms: Iterable[Term]) -> Term:
    parts = list(terms)
    reads = frozenset(column for part in parts for column in part.reads)
    return Term(_digest(key, [p.text for p in parts]), UNNAMED + _digest(key, [p.type for p in parts]), reads)


def _clauses(place: tuple[str, ...], terms: Iterable[Term]) -> list[Clause]:
    return sorted({Clause(place, term.text, term.reads) for term in terms}, key=lambda clause: clause.text)


def _within(label: str, shape: Shape) -> list[Clause]:
    return [replace(clause, place=(label, *clause.place)) for clause in shape.clauses]


def _arguments(node: exp.Expr, *without: str) -> dict[str, object]:
    given = {key: value for key, value in node.args.items() if value is not None and value != []}
    return {key: given[key] for key in sorted(given) if key not in without and given[key] is not False}


def _conjuncts(condition: exp.Expr | None) -> Iterator[exp.Expr]:
    waiting = [condition] if condition else []
    while waiting:
        node = waiting.pop()
        if isinstance(node, exp.And | exp.Paren):
            waiting += node.iter_expressions()
        else:
            yield node


def _aggregates(expression: exp.Expr) -> bool:
    nodes = expression.walk(prune=lambda node: isinstance(node, exp.Query))
    windowed = [window.this.find(exp.AggFunc) for window in expression.find_all(exp.Window)]
    return any(isinstance(node, exp.AggFunc) and not any(node is each for each in windowed) for node in nodes)


def _makes_rows(expression: exp.Expr) -> bool:
    unknown = (function.name.lower() for function in expression.find_all(exp.Anonymous))
    return bool(expression.find(exp.Explode, exp.Inline, exp.UDTF)) or any(name in _GENERATORS for name in unknown)


@dataclass(frozen=True)
class _Scope:
    tables: Mapping[str, Shape]
    """Stored ones as <zone>.<name>, and CTEs."""
    sources: Mapping[str, tuple[str, Shape]]
    """By alias, each with a label that does not depend on it."""
    own: Shape = Shape((), ())
    """What the query selects, for the clauses that may name that."""

    def term(self, node: object) -> Term:
        if isinstance(node, list):
            return _joined("list", map(self.term, node))
        if isinstance(node, exp.Identifier):
            return Term(node.name, node.name)
        if not isinstance(node, exp.Expr):
            return Term(repr(node), repr(node))
        if isinstance(node, exp.Paren | exp.Alias):
            return self.term(node.this)
        if isinstance(node, exp.Column):
            return self._column(node)
        if isinstance(node, exp.Query):
            return self._subquery(node)
        if isinstance(node, exp.Count) and isinstance(node.this, exp.Star | exp.Literal) and not node.expressions:
            return Term("count(*)", UNNAMED + node.key)
        if isinstance(node, exp.EQ | exp.NEQ):
            term = _joined(node.key, sorted(map(self.term, node.iter_expressions()), key=lambda each: each.text))
            return replace(term, type="boolean")
        parts = {key: self.term(value) for key, value in _arguments(node).items()}
        term = _joined(f"{node.key}{list(parts)}", parts.values())
        if isinstance(node, exp.Cast):
            return replace(term, type=node.to.sql(DIALECT).lower().replace(", ", ","))
        if isinstance(node, exp.Predicate | exp.Connector | exp.Not):
            return replace(term, type="boolean")
        if isinstance(node, exp.Window | exp.Filter):
            return replace(term, type=parts["this"].type)
        if isinstance(node, exp.Literal) and node.is_string:
            return replace(term, type="string")
        return replace(term, type=UNNAMED + node.key) if isinstance(node, _FIXED_TYPE) else term

    def _column(self, node: exp.Column) -> Term:
        label, source = self.sources.get(node.table, ("", self.own))
        if node.table in self.sources and (term := source.column(node.name)):
            return replace(term, text=_digest(label, term.text))
        # It is a result column, or comes from a generator, so anything in sight may be meant.
        shapes = [self.own, *(shape for _, shape in self.sources.values())]
        named = [term for shape in shapes if (term := shape.column(node.name))]
        term = _joined(f"{node.table}.{node.name}", named)
        generated = [
            self.term(column).type
            for lateral in (node.parent_select or node).find_all(exp.Lateral)
            for column in lateral.find_all(exp.Column)
            if lateral.alias == node.table and column.table in self.sources
        ]
        return replace(term, type=UNNAMED + _digest(term.type, generated))

    def _subquery(self, node: exp.Query) -> Term:
        shape = self.shape(node)
        values = _joined("values", (term for _, term in shape.selected))
        rows = [Term(_digest(clause.place, clause.text), "", clause.reads) for clause in shape.clauses]
        return replace(_joined("query", [values, *rows]), type=values.type)

    def shape(self, query: exp.Expr) -> Shape:
        outer = {alias: (f"outer {label}", shape) for alias, (label, shape) in self.sources.items()}
        scope = _Scope(self.tables, outer)
        for cte in query.ctes if isinstance(query, exp.Query) else ():
            scope = replace(scope, tables={**scope.tables, cte.alias: _renamed(scope.shape(cte.this), cte)})
        if isinstance(query, exp.Select):
            return scope._select(query)
        if isinstance(query, exp.SetOperation):
            return scope._rest(query, scope._set_operation(query), "this", "expression", "distinct")
        return scope._rest(query, scope.shape(query.this), "this", "alias")

    def _rest(self, query: exp.Expr, shape: Shape, *done: str) -> Shape:
        scope = replace(self, own=shape)
        rest = {key: scope.term(value) for key, value in _arguments(query, "with_", "hint", *done).items()}
        clauses = [Clause((key,), term.text, term.reads) for key, term in rest.items()]
        return replace(shape, clauses=(*shape.clauses, *clauses))

    def _set_operation(self, query: exp.SetOperation) -> Shape:
        left, right = self.shape(query.this), self.shape(query.expression)
        selected = []
        for (name, one), (_, other) in zip(left.selected, right.selected, strict=False):
            term = replace(_joined("either", [one, other]), is_computed=one.is_computed or other.is_computed)
            selected.append((name, replace(term, type=one.type) if one.type == other.type else term))
        is_distinct = bool(query.args.get("distinct"))
        clauses = [Clause(("set",), f"{query.key} {is_distinct}"), *_within("left", left), *_within("right", right)]
        if is_distinct or not isinstance(query, exp.Union):
            clauses += _clauses(("distinct",), (term for _, term in selected))
        return Shape(tuple(clauses), tuple(selected))

    def _source(self, node: exp.Expr) -> tuple[str, Shape]:
        if isinstance(node, exp.Table) and (name := ".".join(filter(None, (node.db, node.name)))) in self.tables:
            shape = self._rest(node, self.tables[name], "this", "db", "alias")
            return name if node.db else "query", _renamed(shape, node)
        if isinstance(node, exp.Subquery):
            return "query", _renamed(self.shape(node), node)
        term = self.term(node)
        columns = tuple((name, _joined(name, [term])) for name in node.alias_column_names)
        return "generator", Shape((Clause(("from",), term.text, term.reads),), columns)

    def _select(self, query: exp.Select) -> Shape:
        scope, seen, clauses = self, Counter[str](), list[Clause]()
        for join in filter(None, [query.args.get("from_"), *(query.args.get("joins") or ())]):
            name, source = scope._source(join.this)
            seen[name] += 1
            label = f"{name} {seen[name]}"
            scope = replace(scope, sources={**scope.sources, join.this.alias_or_name: (label, source)})
            how = {key: scope.term(value).text for key, value in _arguments(join, "this", "on").items()}
            if how.get("kind") in (repr("INNER"), repr("OUTER")):
                del how["kind"]
            clauses += [Clause((label, "join"), _digest(join.key, how)), *_within(label, source)]
            clauses += _clauses((label, "on"), map(scope.term, _conjuncts(join.args.get("on"))))
        selected = tuple((each.alias_or_name, scope.term(each)) for each in query.selects)
        scope = replace(scope, own=Shape((), selected))
        for key in ("where", "having", "qualify"):
            condition = query.args.get(key)
            clauses += _clauses((key,), map(scope.term, _conjuncts(condition and condition.this)))
        clauses += scope._grain(query)
        done = ("expressions", "from_", "joins", "where", "having", "qualify", "group")
        return scope._rest(query, Shape(tuple(clauses), selected), *done)

    def _grain(self, query: exp.Select) -> Iterator[Clause]:
        group, keys = query.args.get("group"), list[object]()
        if group and group.args.get("all"):
            keys = [each for each in query.selects if not _aggregates(each)]
        elif group:
            # ROLLUP and GROUPING_ID depend on the order of the keys.
            is_ordered = _arguments(group, "expressions") or query.find(exp.Rollup, exp.Cube, exp.GroupingSets)
            keys = [group] if is_ordered else group.expressions
        yield from _clauses(("group",), map(self.term, keys))
        if group or any(map(_aggregates, query.selects)):
            yield Clause(("folds",), "")
        if query.args.get("distinct"):
            yield from _clauses(("distinct",), (term for _, term in self.own.selected))
        yield from _clauses(("generator",), (self.term(each) for each in query.selects if _makes_rows(each)))


def _renamed(shape: Shape, source: exp.Expr) -> Shape:
    names = dict(enumerate(source.alias_column_names))
    return replace(shape, selected=tuple((names.get(n, name), term) for n, (name, term) in enumerate(shape.selected)))


def stored_shape(ref: TableRef, types: Mapping[str, str]) -> Shape:
    """`types` are by lower-case name."""
    terms = {name: Term(name, each, frozenset({(ref.stored, name)}), is_computed=False) for name, each in types.items()}
    return Shape((), tuple(terms.items()))


def can_be_taken_apart(query: exp.Query) -> bool:
    """In these, a column that nothing names can decide the rows."""
    return not (
        query.find(exp.Pivot)
        or any(each.args.get("recursive") for each in query.find_all(exp.With))
        or any(each.method or not isinstance(each.parent, exp.Select) for each in query.find_all(exp.Join))
        or any(not isinstance(star.parent, exp.Count) for star in query.find_all(exp.Star))
        or any(not isinstance(each.this, exp.Query) for each in query.find_all(exp.Subquery))
    )


def taken_apart(query: exp.Query, tables: Mapping[TableRef, Shape]) -> Shape:
    """`query` is qualified."""
    shape = _Scope({str(ref): each for ref, each in tables.items()}, {}).shape(query)
    if any(clause.place in (("limit",), ("offset",)) for clause in shape.clauses):
        return shape
    # A table keeps no order.
    return replace(shape, clauses=tuple(each for each in shape.clauses if each.place[0] not in _ORDERINGS))
