"""What each kind of SQL node does with an operand that is a hash. One that is not named here cannot take a hash."""

from sqlglot import exp

from pla_dagster.contract.sql import DIALECT

# By sqlglot's key for the node, or by name for a function that sqlglot does not know.
INDIFFERENT = {
    *("select", "group", "cube", "rollup", "groupingsets", "grouping", "groupingid", "distribute", "lateral", "table"),
    *("count", "approxdistinct", "isnull", "isnotnull", "exists", "arraysize", "cardinality"),
}
"""Their answer is the same for hashes as for the values, and is not a hash."""
PASSING = {
    *("alias", "paren", "window", "filter", "ignorenulls", "respectnulls", "any", "all"),
    *("first", "last", "anyvalue", "firstvalue", "lastvalue", "nthvalue", "mode", "argmax", "argmin"),
    *("arrayagg", "arrayuniqueagg", "arraydistinct", "arraycompact", "explode", "explode_outer", "bracket", "dot"),
}
"""They give their first operand, or an array or an element of it."""
CHOOSING = {"coalesce", "array", "arrayunion", "array_union"}
"""They give any of their operands."""
EQUATING = {"eq", "neq", "nullsafeeq", "nullsafeneq", "equalnull", "arraycontains", "nullif"}
ORDERING = {"min", "max", "least", "greatest", "ordered", "sortarray", "arraysort"}
"""The order of hashes is arbitrary but stable, which is enough to pick any one or to break a tie."""
COMBINING = {
    *("concat", "concatws", "dpipe", "groupconcat", "arraytostring", "struct", "propertyeq", "jsonformat"),
    *("md5", "sha", "sha2", "hash", "xxhash64", "crc32"),
}
"""They keep distinct values distinct, as a surrogate key needs."""

_WORDS = {
    "ordered": "ORDER BY",
    "dpipe": "||",
    "propertyeq": "struct",
    "between": "BETWEEN",
    "like": "LIKE",
    "ilike": "ILIKE",
    "regexplike": "RLIKE",
    "tsordstodate": "a date function",
    "cast": "a cast",
    "trycast": "a cast",
    **dict.fromkeys(("gt", "gte", "lt", "lte"), "a comparison by size"),
    **dict.fromkeys(("add", "sub", "mul", "div", "intdiv", "mod", "neg"), "arithmetic"),
    **dict.fromkeys(("and", "or", "not", "where", "having", "if", "is", "join"), "a condition"),
}


def kind_of(node: exp.Expr) -> str:
    return node.name.lower() if isinstance(node, exp.Anonymous) else node.key


def named(node: exp.Expr) -> str:
    """For a message. Never the SQL itself, whose literals may be personal data."""
    if word := _WORDS.get(kind_of(node)):
        return word
    call = node.sql(DIALECT).partition("(")[0]
    return f"{call.lower()}()" if isinstance(node, exp.Func) and call.isidentifier() else node.key.upper()
