"""A window as an SQL condition. Each source spells its own names and values."""

import math
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

import pyarrow as pa

from pla_dagster.sources.tables.protocol import CursorKind, CursorValue, Window

_CALENDAR: dict[CursorKind, tuple[date, date]] = {
    "instant": (datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)),
    "wall clock": (datetime.min, datetime.max),  # noqa: DTZ901
    "date": (date.min, date.max),
}


def condition(window: Window, column: str, literal: Callable[[CursorValue, bool], str]) -> str:
    """`literal` is also told whether the value is the upper bound."""
    bounds = [
        f"{column} {operator} {literal(value, operator == '<=')}"
        for operator, value in ((">=", window.low), ("<=", window.high))
        if value is not None
    ]
    inside = " AND ".join(bounds) or f"{column} IS NOT NULL"
    return f"({inside} OR {column} IS NULL)" if window.nulls else inside


def finite(window: Window, kind: CursorKind | None) -> Window:
    """Without nulls, and without the dates that Python cannot hold."""
    first, last = _CALENDAR.get(kind or "number", (None, None))
    low, high = first if window.low is None else window.low, last if window.high is None else window.high
    return replace(window, low=low, high=high, nulls=False)


def whole(bound: Decimal, is_upper: bool) -> int:
    """The same bound for a column of whole numbers, which can then be compared without a cast, and by its index."""
    return math.floor(bound) if is_upper else math.ceil(bound)


def fitted(window: Window, datatype: pa.DataType) -> Window:
    """The same rows, between bounds that a column of this type can hold."""
    exact = Context(prec=100)
    if pa.types.is_decimal(datatype):
        step = Decimal(1).scaleb(-datatype.scale)
        most = exact.multiply(10**datatype.precision - 1, step)
        least = most.copy_negate()
    elif pa.types.is_integer(datatype):
        step, least = Decimal(1), Decimal(-(2 ** (datatype.bit_width - 1)))
        most = -least - 1
    else:
        return window
    low, high = (bound if isinstance(bound, Decimal) else None for bound in (window.low, window.high))
    if (low is not None and low > most) or (high is not None and high < least):
        return replace(window, low=most, high=least)
    return replace(
        window,
        low=None if low is None else max(low, least).quantize(step, ROUND_CEILING, exact),
        high=None if high is None else min(high, most).quantize(step, ROUND_FLOOR, exact),
    )


def cursor_kind(datatype: pa.DataType) -> CursorKind | None:
    """Of a column that has this type at the source."""
    if pa.types.is_timestamp(datatype):
        return "instant" if datatype.tz else "wall clock"
    if pa.types.is_date(datatype):
        return "date"
    return "number" if pa.types.is_integer(datatype) or pa.types.is_decimal(datatype) else None


def iso(value: date) -> str:
    """An instant is written in UTC."""
    if isinstance(value, datetime):
        return (value.astimezone(UTC) if value.tzinfo else value).isoformat(" ", "microseconds")
    return value.isoformat()


def piece_name(table: str, index: int, count: int) -> str:
    return table if count == 1 else f"{table}#{index + 1}"
