"""A window as an SQL condition. Each source spells its own names and values."""

import math
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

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


def iso(value: date) -> str:
    """An instant is written in UTC."""
    if isinstance(value, datetime):
        return (value.astimezone(UTC) if value.tzinfo else value).isoformat(" ", "microseconds")
    return value.isoformat()


def piece_name(table: str, index: int, count: int) -> str:
    return table if count == 1 else f"{table}#{index + 1}"
