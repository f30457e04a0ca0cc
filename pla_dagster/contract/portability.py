"""Finds SQL whose answer differs between the engines, or from one rebuild to the next."""

import re
from collections.abc import Iterator

from sqlglot import exp

from pla_dagster.contract.sql import DIALECT

_INTEGERS = (exp.DType.TINYINT, exp.DType.SMALLINT, exp.DType.INT)
_EXACT_PLACES = 5
"""The embedded engine cuts a quotient off after six places at the least, so five round as on Spark."""
_CHANGING = ("current_date", "current_timestamp", "now", "rand", "randn", "random", "uuid", "shuffle")
_DIFFERING = {
    "bround": "rounds halves to even on Spark only; use round",
    "get_json_object": "loses digits of long numbers on Spark; declare the path as a field's `source_name`",
    "variant_get": "gives null for a number read as text on the embedded engine",
    "try_cast": "accepts other spellings on each engine; declare the type in Copper",
}
_REGEX_FUNCTIONS = (exp.RegexpLike, exp.RegexpExtract, exp.RegexpReplace, exp.RegexpExtractAll)


def _function_name(node: exp.Expr) -> str:
    if isinstance(node, exp.Anonymous):
        return node.name.lower()
    if isinstance(node, exp.TryCast):
        # sqlglot reads Spark's CAST as TRY_CAST too; only the written one is marked safe.
        return "try_cast" if node.args.get("safe") else ""
    if isinstance(node, exp.JSONExtractScalar):
        return "get_json_object"
    return node.sql_name().lower() if isinstance(node, exp.Func) else ""


def _is_rounded(node: exp.Expr) -> bool:
    parent = node.parent
    while isinstance(parent, exp.Paren | exp.Window | exp.Coalesce | exp.Filter):
        parent = parent.parent
    if isinstance(parent, exp.Round):
        places = parent.args.get("decimals")
    elif isinstance(parent, exp.Cast) and parent.to.is_type(exp.DType.DECIMAL):
        places = parent.to.expressions[1] if len(parent.to.expressions) > 1 else None
    else:
        return False
    return places is None or (places.name.isdigit() and int(places.name) <= _EXACT_PLACES)


def _may_overflow(product: exp.Mul) -> bool:
    sides = (product.left, product.right)
    return all(side.is_type(*_INTEGERS) for side in sides) and not all(side.is_number for side in sides)


def _difference(node: exp.Expr) -> str | None:
    name = _function_name(node)
    if name in _CHANGING:
        return f"{name}() gives another result on every rebuild"
    if name in _DIFFERING:
        return f"{name} {_DIFFERING[name]}"
    if isinstance(node, exp.Div | exp.Avg) and not _is_rounded(node):
        operands = [node.this, node.args.get("expression")]
        if any(operand and operand.is_type(exp.DType.DECIMAL) for operand in operands):
            return f"a decimal quotient has more places on Spark; round it to {_EXACT_PLACES} places or fewer"
    if isinstance(node, exp.Mul) and _may_overflow(node):
        return "an int product that overflows wraps round on the embedded engine; cast one side to bigint"
    if isinstance(node, _REGEX_FUNCTIONS) and re.search(r"\\[wdsbWDSB]|\(\?<?[=!]", node.expression.name):
        return r"\w, \d, \s, \b and look-around differ between engines; write classes like [0-9]"
    return None


def differences(typed: exp.Expr) -> Iterator[str]:
    """One warning per kind of difference in SQL whose columns have types."""
    seen = set()
    for node in typed.walk():
        if (difference := _difference(node)) and difference not in seen:
            seen.add(difference)
            yield f"`{node.sql(DIALECT)[:80]}`: {difference}"
