"""A literal in SQL: its value, where it is written, and the canonical form in which it is hashed."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from pla_dagster.contract.datatypes import parse_value
from pla_dagster.contract.hashes import NUMBER
from pla_dagster.contract.normalising import normalised
from pla_dagster.contract.scalars import Normalisation
from pla_dagster.contract.sql import DIALECT

_BLANKS = " \t\r\n\u00a0"
_MAX_TOKENS = 12
_MARKER = "__the_literal"
# A cast to any other type may change the value: `cast(1.9 as int)`.
_KEEPS_TEXT = (exp.DType.DATE, exp.DType.TIMESTAMP, exp.DType.TIMESTAMPTZ, exp.DType.TIMESTAMPLTZ, exp.DType.TEXT)


def literal_text(node: exp.Expr) -> str | None:
    """The value as text, or None for what is not a literal."""
    if isinstance(node, exp.Literal | exp.RawString | exp.HexString):
        return node.name
    if isinstance(node, exp.Boolean):
        return str(node.this).lower()
    if isinstance(node, exp.Neg) and _is_number(node.this):
        return f"-{literal_text(node.this)}"
    if isinstance(node, exp.TsOrDsToDate) and node.this.is_string and not node.args.get("format"):
        return literal_text(node.this)
    if isinstance(node, exp.Cast) and isinstance(node.this, exp.Literal):
        if node.this.is_string and node.to.is_type(*_KEEPS_TEXT):
            return node.this.name
        if node.to.is_type(*exp.DataType.NUMERIC_TYPES):
            try:
                parse_value(node.this.name, node.to.sql(DIALECT).lower().replace(" ", ""))
            except ValueError:
                return None
            return node.this.name
    return None


def _is_number(node: exp.Expr) -> bool:
    is_typed = isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.NUMERIC_TYPES)
    return (node.is_number or is_typed) and literal_text(node) is not None


def canonical_bytes(literal: exp.Expr, datatype: str, steps: Sequence[Normalisation] = ()) -> bytes:
    """What Copper hashes for this value in a field of the type. Raises ValueError if it can hold no such value."""
    text = literal_text(literal) or ""
    if isinstance(literal, exp.HexString) or datatype == "binary":
        if datatype != "binary" or _is_number(literal):
            raise ValueError
        return bytes.fromhex(text) if isinstance(literal, exp.HexString) else text.encode()
    if datatype == "string" and _is_number(literal):
        # In the clear, 7 equals '7' and '007'. No one hash does.
        raise ValueError
    # Read as a double, a number keeps all its digits and is held to no scale.
    value = parse_value(normalised(text.strip(_BLANKS), steps), "double" if datatype == NUMBER else datatype)
    if isinstance(value, datetime):
        return f"{value.replace(tzinfo=None).isoformat(timespec='microseconds')}Z".encode()
    if isinstance(value, Decimal):
        digits = f"{value:f}" if value else "0"
        return (digits.rstrip("0").rstrip(".") if "." in digits else digits).encode()
    return (str(value).lower() if isinstance(value, bool) else str(value)).encode()


def _parsed(sql: str) -> exp.Expr | None:
    try:
        return sqlglot.parse_one(sql.rstrip().rstrip(";"), DIALECT)
    except SqlglotError:
        return None


def _path(node: exp.Expr) -> list[tuple[str | None, int | None]]:
    return [(node.arg_key, node.index), *_path(node.parent)] if node.parent else []


def _candidates(sql: str, anchor: int | None) -> Iterator[tuple[int, int]]:
    tokens = sqlglot.tokenize(sql, DIALECT)
    for length in range(1, _MAX_TOKENS + 1):
        for first, last in zip(tokens, tokens[length - 1 :], strict=False):
            if anchor is None or first.start <= anchor <= last.end:
                yield first.start, last.end + 1


def span_of(literal: exp.Expr, sql: str) -> tuple[int, int] | None:
    """The start and end of a literal of the parsed `sql`, so that the engine can get the rest as it was written."""
    if isinstance(literal, exp.Literal) and "start" in literal.meta:
        return literal.meta["start"], literal.meta["end"] + 1
    # sqlglot notes no position for `true`, `-1` or `date '…'`, so runs of tokens are tried in the literal's place.
    anchor = next((part.meta["start"] for part in literal.find_all(exp.Literal) if "start" in part.meta), None)
    for start, end in _candidates(sql, anchor):
        if _parsed(sql[start:end]) == literal and (marked := _parsed(f"{sql[:start]} {_MARKER} {sql[end:]}")):
            places = [_path(column) for column in marked.find_all(exp.Column) if column.name == _MARKER]
            if places == [_path(literal)]:
                return start, end
    return None
