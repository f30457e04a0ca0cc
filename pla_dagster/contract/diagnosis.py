"""Names the column behind an engine's refusal of a query, where the engine knows it only by a number."""

from sqlglot import exp

from pla_dagster.contract.sql import Schemas, SqlError, parse_query, qualified


def _ungrouped(select: exp.Select) -> exp.Column | None:
    group = select.args.get("group")
    clauses = [*select.selects, *filter(None, (select.args.get("having"), select.args.get("order")))]
    grouped = set(group.walk(prune=lambda node: isinstance(node, exp.Condition))) if group else set()

    def is_aggregate(node: exp.Expr) -> bool:
        return isinstance(node, exp.AggFunc | exp.Filter) and not isinstance(node.parent, exp.Window)

    def is_settled(node: exp.Expr) -> bool:
        return is_aggregate(node) or isinstance(node, exp.Query) or node in grouped

    nodes = [node for clause in clauses for node in clause.walk(prune=is_settled)]
    if group.args.get("all") if group else not any(map(is_aggregate, nodes)):
        return None
    return next((node for node in nodes if isinstance(node, exp.Column) and node.table and node not in grouped), None)


def column_mistake(sql: str, schemas: Schemas) -> str | None:
    """Only for a query that the engine has refused: sqlglot alone would also blame some that run."""
    try:
        query = qualified(parse_query(sql), schemas)
    except SqlError as error:
        return str(error)
    for select in query.find_all(exp.Select):
        if column := _ungrouped(select):
            return f"'{column.name}' is neither in GROUP BY nor in an aggregate; group by it, or use any_value()"
    return None
