"""From Spanner's types, and the values that it sends for them, to what Bronze stores.

The client's own decoding would pass the numbers in JSON through floats, and leave bytes in base64.
"""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pla_dagster.sources.tables.unfit import Converted, as_lists

_STORED = {
    "BOOL": pa.bool_(),
    "INT64": pa.int64(),
    "ENUM": pa.int64(),
    "FLOAT32": pa.float32(),
    "FLOAT64": pa.float64(),
    "NUMERIC": pa.decimal128(38, 9),
    "DATE": pa.date32(),
    "TIMESTAMP": pa.timestamp("us", "UTC"),
    **dict.fromkeys(("BYTES", "PROTO"), pa.binary()),
    **dict.fromkeys(("STRING", "JSON", "UUID", "INTERVAL"), pa.string()),
}


@dataclass(frozen=True)
class SpannerType:
    name: str
    """Of the elements, for an array."""
    is_array: bool

    @property
    def stored(self) -> pa.DataType | None:
        """None for a type that cannot be read."""
        scalar = _STORED.get(self.name)
        return pa.list_(scalar) if scalar and self.is_array else scalar


def describe(datatype: Any) -> SpannerType:
    is_array = "array_element_type" in datatype
    code = (datatype.array_element_type if is_array else datatype).code
    # A type that is newer than the client has only a number.
    return SpannerType(getattr(code, "name", str(code)), is_array)


def convert(cells: Sequence[Any], datatype: SpannerType) -> Converted:
    """The cells are protobuf's `Value`s."""
    if not datatype.is_array:
        return _convert_scalars(cells, datatype.name)
    lists = [None if cell.HasField("null_value") else cell.list_value.values for cell in cells]
    return as_lists(lists, lambda elements: _convert_scalars(elements, datatype.name))


def _convert_scalars(cells: Sequence[Any], name: str) -> Converted:
    stored = _STORED[name]
    values = [None if (kind := cell.WhichOneof("kind")) == "null_value" else getattr(cell, kind) for cell in cells]
    if pa.types.is_boolean(stored):
        return Converted(pa.array(values, stored))
    if pa.types.is_floating(stored):
        # NaN and the infinities come as text.
        return Converted(pa.array([None if value is None else float(value) for value in values], stored))
    if pa.types.is_binary(stored):
        return Converted(pa.array([None if value is None else base64.b64decode(value) for value in values], stored))
    texts = pa.array(values, pa.string())
    if pa.types.is_timestamp(stored):
        texts = pc.replace_substring_regex(texts, r"(\.\d{6})\d+", r"\1")
    return Converted(texts.cast(stored))
