"""Takes JSON text apart on the Arrow side, because the engines' JSON functions change numbers."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Any

import pyarrow as pa

from pla_dagster.contract.datatypes import FLOATS, decimal_size, nested_parts, parse_value
from pla_dagster.contract.names import match_key
from pla_dagster.lake.failures import carried_through_engine
from pla_dagster.lake.schemas import arrow_type
from pla_dagster.sources.files.json_values import Number

TEXT, NUMBER, BROKEN = 0, 1, 2
_WIDEST = Context(prec=38)
_FLOAT_OVERFLOW = 2.0**128 - 2.0**103
"""From here on, 32 bits round to infinity."""


def _text(value: Any, *, quoted: bool = False) -> str:
    if isinstance(value, Number) or (isinstance(value, str) and not quoted):
        return str(value)
    if isinstance(value, list):
        return "[" + ",".join(_text(item, quoted=True) for item in value) + "]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{_text(k, quoted=True)}:{_text(v, quoted=True)}" for k, v in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def _member(value: Any, key: str) -> Any:
    if value is None:
        return None
    if isinstance(value, list) and key.isdecimal():
        return value[int(key)] if int(key) < len(value) else None
    if not isinstance(value, dict):
        raise ValueError
    if key in value:
        return value[key]
    alike = [inner for name, inner in value.items() if match_key(name) == match_key(key)]
    if len(alike) > 1:
        raise ValueError
    return alike[0] if alike else None


def _single(written: str, datatype: str) -> Any:
    written.encode()
    parsed = parse_value(written, datatype)
    if datatype == "float" and abs(float(written)) >= _FLOAT_OVERFLOW:
        raise ValueError
    if isinstance(parsed, Decimal) and (size := decimal_size(datatype)):
        # Arrow refuses or garbles a number that is written with over 38 digits, even if they are zeros.
        return parsed.quantize(Decimal(1).scaleb(-size[1]), context=_WIDEST)
    return float(written) if datatype in FLOATS else parsed


def _typed(value: Any, datatype: str) -> Any:
    if value is None:
        return None
    kind, parts = nested_parts(datatype) or ("", [])
    if not kind:
        return _single(_text(value), datatype)
    if not isinstance(value, list if kind == "array" else dict):
        raise ValueError
    if kind == "array":
        return [_typed(item, parts[0]) for item in value]
    if kind == "map":
        return [(_typed(key, parts[0]), _typed(inner, parts[1])) for key, inner in dict(value).items()]
    return {name: _typed(_member(value, name), inner) for name, inner in (part.split(":", 1) for part in parts)}


@dataclass(frozen=True)
class Extraction:
    column: str
    path: tuple[str, ...]
    type: str
    """A nested type, or string: single values stay text, for Copper to cast like any other."""


def value_at(value: Any, path: Sequence[str], datatype: str) -> tuple[Any, int]:
    """With its kind. Raises ValueError where the way or the type does not fit."""
    for key in path:
        value = _member(value, key)
    return _typed(value, datatype), NUMBER if isinstance(value, Number) else TEXT


def _extract(written: str | None, wanted: Extraction) -> tuple[Any, int]:
    if not written or written.isspace():
        return None, TEXT
    try:
        value = json.loads(written, parse_int=Number, parse_float=Number, parse_constant=Number)
        return value_at(value, wanted.path, wanted.type)
    except (ValueError, RecursionError):
        return None, BROKEN


def text_at(written: str | None, path: tuple[str, ...]) -> str | None:
    value: str | None = _extract(written, Extraction("", path, "string"))[0]
    return value


def is_broken(written: str | None) -> bool:
    return _extract(written, Extraction("", (), "string"))[1] == BROKEN


def extract(extractions: Sequence[Extraction], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Adds `<column>_value` and `<column>_kind` for each extraction."""
    with carried_through_engine():
        for batch in batches:
            for wanted in extractions:
                found = [_extract(written, wanted) for written in batch.column(wanted.column).to_pylist()]
                values = pa.array([value for value, _ in found], arrow_type(wanted.type))
                batch = batch.append_column(f"{wanted.column}_value", values)
                batch = batch.append_column(f"{wanted.column}_kind", pa.array([kind for _, kind in found], pa.int32()))
            yield batch
