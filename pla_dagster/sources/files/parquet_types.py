"""From any Arrow type to one that Delta stores on every engine, without losing a value."""

import re
import uuid
from collections.abc import Iterator
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from pla_dagster.contract.names import column_name

_INSTANT = pa.timestamp("us", "UTC")
_PLAIN = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
    pa.null(): pa.string(),
}
_PLACES = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def stored_type(source: pa.DataType, leaves: Iterator[str]) -> pa.DataType:
    """`leaves` gives the physical type of each leaf in turn: Arrow shows INT96, an instant, as naive."""
    if isinstance(source, pa.BaseExtensionType):
        stored = stored_type(source.storage_type, leaves)
        return pa.string() if isinstance(source, pa.UuidType) else stored
    if types.is_dictionary(source):
        return stored_type(source.value_type, leaves)
    if types.is_struct(source):
        names = _field_names([field.name for field in source])
        return pa.struct([(n, stored_type(f.type, leaves)) for n, f in zip(names, source, strict=True)])
    if types.is_map(source):
        return pa.map_(stored_type(source.key_type, leaves), stored_type(source.item_type, leaves))
    if types.is_nested(source):
        return pa.list_(stored_type(source.value_type, leaves))
    physical = next(leaves)
    if types.is_timestamp(source):
        return _INSTANT if source.tz or physical == "INT96" else pa.string()
    if types.is_decimal(source):
        return pa.decimal128(source.precision, source.scale) if source.precision <= 38 else pa.string()
    if types.is_time(source) or types.is_duration(source):
        return pa.string()
    return pa.binary() if types.is_fixed_size_binary(source) else _PLAIN.get(source, source)


def convert(array: pa.Array, target: pa.DataType) -> pa.Array:
    source = array.type
    if isinstance(source, pa.UuidType):
        return pa.array([v and str(uuid.UUID(bytes=v)) for v in array.storage.to_pylist()], pa.string())
    if isinstance(source, pa.BaseExtensionType):
        return convert(array.storage, target)
    if types.is_dictionary(source):
        return convert(array.dictionary, target).take(array.indices)
    if types.is_nested(source):
        return _convert_nested(array, target)
    if types.is_timestamp(source) and target == _INSTANT:
        instants = array.cast(pa.timestamp(source.unit))
        # A cast alone would round towards 1970, which moves earlier instants forward.
        cut = pc.floor_temporal(instants, unit="microsecond") if source.unit == "ns" else instants
        return cut.cast(target)
    if types.is_timestamp(source):
        return _without_idle_zeros(pc.replace_substring(array.cast(target), " ", "T"))
    if types.is_time(source):
        return _without_idle_zeros(array.cast(target))
    if types.is_duration(source):
        counts = array.cast(pa.int64()).to_pylist()
        return pa.array([None if n is None else _duration(n, source.unit) for n in counts], target)
    if types.is_decimal(source) and types.is_string(target):
        return pa.array([None if n is None else format(n, "f") for n in array.to_pylist()], target)
    return array.cast(target)


def _convert_nested(array: pa.Array, target: pa.DataType) -> pa.Array:
    nulls = array.is_null()
    if types.is_struct(target):
        children = [convert(child, field.type) for child, field in zip(array.flatten(), target, strict=True)]
        return pa.StructArray.from_arrays(children, fields=list(target), mask=nulls)
    if types.is_map(target):
        keys, items = convert(array.keys, target.key_type), convert(array.items, target.item_type)
        # A copy, because Arrow refuses a mask beside offsets that are a slice.
        offsets = pa.concat_arrays([array.offsets])
        return pa.MapArray.from_arrays(offsets, keys, items, type=target, mask=nulls)
    lengths = pc.list_value_length(array).fill_null(0).cast(pa.int32())
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(lengths)])
    values = convert(array.flatten(), target.value_type)
    return pa.ListArray.from_arrays(offsets, values, type=target, mask=nulls)


def _field_names(names: list[str]) -> list[str]:
    """Delta on Spark refuses some characters, and names that differ only in case, at any depth."""
    taken: dict[str, str] = {}
    for name in names:
        base = unique = name if re.fullmatch(r"[^ ,;{}()\n\t=]+", name) else column_name(name)
        number = 1
        while unique.lower() in taken:
            number += 1
            unique = f"{base}_{number}"
        taken[unique.lower()] = unique
    return list(taken.values())


def _without_idle_zeros(times: pa.Array) -> pa.Array:
    """One value has one spelling, whichever unit the writer chose."""
    return pc.replace_substring_regex(times, r"(\.\d*[1-9])0+$|\.0+$", r"\1")


def _duration(count: int, unit: str) -> str:
    seconds = Decimal(abs(count)).scaleb(-_PLACES[unit]).normalize()
    return f"{'-' if count < 0 else ''}PT{seconds:f}S"
