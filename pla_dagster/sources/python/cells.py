"""A function's values as text, in one spelling whichever container held them.

Inferred types would change from one load to the next, as when pandas meets a null among whole numbers. A row that is
read again would then look new.
"""

import json
import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd  # type: ignore[import-untyped]
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from pla_dagster.contract.names import match_key
from pla_dagster.sources.python.results import Values

TEXT, TYPED, UNFIT = range(3)
"""What a cell was. An unfit one holds Python's own spelling of the value."""


def _plain(value: Any) -> Any:
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    elif isinstance(value, np.floating):
        value = float(str(value))
    elif isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    return None if value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value) else value


def _number(value: float | Decimal) -> str:
    exact = Decimal(repr(value)).normalize() if isinstance(value, float) else value
    return f"{exact:f}" if exact.is_finite() and abs(exact.adjusted()) < 40 else str(exact)


def _json(value: Any) -> str:
    value = _plain(value)
    if value is None:
        return "null"
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{_json(_text(_plain(key)))}:{_json(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_json, value)) + "]"
    return _text(value) if isinstance(value, int | float | Decimal) else json.dumps(_text(value), ensure_ascii=False)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, float | Decimal):
        return _number(value)
    if isinstance(value, datetime):
        if value.tzinfo is None:
            return value.isoformat(" ", "microseconds")
        return value.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "microseconds") + "Z"
    if isinstance(value, date | time | uuid.UUID):
        return str(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value).decode()
    if isinstance(value, Mapping | list | tuple):
        return _json(value)
    raise TypeError


def _cell(value: Any, is_binary: bool) -> tuple[bytes | None, int]:
    try:
        if type(value) is not str and (value := _plain(value)) is None:
            return None, TEXT
        if is_binary and isinstance(value, bytes | bytearray | memoryview):
            return bytes(value), TEXT
        return _text(value).encode(), TEXT if isinstance(value, str | bytes) else TYPED
    except (TypeError, ValueError, OverflowError, RecursionError):
        return ascii(value).encode(), UNFIT


def _as_list(values: Values) -> list[Any]:
    if isinstance(values, list):
        return values
    if types.is_float32(values.type):
        # Through text, or 0.1 would gain digits.
        values = values.cast(pa.string()).cast(pa.float64())
    return list(values.to_pylist(maps_as_pydicts="strict"))


def _by_arrow(array: pa.Array) -> pa.Array | None:
    """Where Arrow's own text is the same. It is quicker, and its calendar does not end with Python's."""
    if types.is_timestamp(array.type):
        moments = array.cast(pa.timestamp(array.type.unit))
        cut = pc.floor_temporal(moments, unit="microsecond") if array.type.unit == "ns" else moments
        text = cut.cast(pa.timestamp("us")).cast(pa.string())
        return pc.binary_join_element_wise(text, "Z", "") if array.type.tz else text
    is_plain = types.is_integer(array.type) or types.is_boolean(array.type) or types.is_date(array.type)
    return array.cast(pa.string()) if is_plain else None


def as_cells(values: Values, is_binary: bool) -> tuple[pa.Array, pa.Array]:
    """The bytes of each cell, and what it was."""
    if not isinstance(values, list):
        if types.is_string(values.type) or types.is_large_string(values.type):
            return values.cast(pa.binary()), pa.repeat(pa.scalar(TEXT, pa.int8()), len(values))
        if (text := _by_arrow(values)) is not None:
            return text.cast(pa.binary()), pc.if_else(text.is_valid(), TYPED, TEXT).cast(pa.int8())
    cells, kinds = zip(*(_cell(value, is_binary) for value in _as_list(values)), strict=True)
    return pa.array(cells, pa.binary()), pa.array(kinds, pa.int8())


def members(values: Values, path: Sequence[str]) -> list[Any]:
    """What lies at a path inside each value, which may also be JSON text."""

    def member(value: Any) -> Any:
        for step in path:
            if isinstance(value, str):
                try:
                    value = json.loads(value, parse_float=Decimal) if value.strip() else None
                except (ValueError, RecursionError):
                    return _Unreadable(value)
            if not isinstance(value, Mapping):
                return None if _plain(value) is None else _Unreadable(value)
            alike = (each for key, each in value.items() if match_key(str(key)) == match_key(step))
            value = value[step] if step in value else next(alike, None)
        return value

    return [member(value) for value in _as_list(values)]


class _Unreadable:
    """Has no text, so its record lands unparsed."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __repr__(self) -> str:
        return repr(self._value)
