"""Reads values out of Bronze's messages, on the Arrow side. A payload is parsed once, and only if asked for."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pla_dagster.contract.messages import ATTRIBUTES, ENVELOPE, PAYLOAD, PUBLISH_MILLIS, Address
from pla_dagster.sources.files.json_values import Decoder, Item, Number
from pla_dagster.zones import json_values

_NOTHING = Item({}, "")


def stored_names(columns: Iterable[str]) -> dict[str, str]:
    """By part, its column. It is `_<part>` where the contract shows the part's own name with another type."""
    names = {name.lower(): name for name in columns}
    found = {part: names.get(f"_{part.lower()}") or names.get(part.lower()) for part in ENVELOPE}
    return {part: name for part, name in found.items() if name}


def _parsed(decoder: Decoder, written: bytes | str | None) -> Item:
    if not written:
        return _NOTHING
    try:
        return decoder.line((written.decode() if isinstance(written, bytes) else written).lstrip())
    except UnicodeError:
        return Item({}, "", "not UTF-8")


def _as_text(value: object) -> object:
    if isinstance(value, bytes):
        return value.decode()
    return value.isoformat() if isinstance(value, datetime) else Number(value) if isinstance(value, int) else value


class Messages:
    def __init__(self, rows: pa.RecordBatch) -> None:
        self._rows, self._names = rows, stored_names(rows.schema.names)

    def part(self, part: str) -> pa.Array:
        column = self._rows.column(self._names[Address(part).stored_part])
        return pc.divide(column.cast(pa.int64()), 1000) if part == PUBLISH_MILLIS else column

    def _items(self, part: str) -> list[Item]:
        decoder = Decoder()
        return [_parsed(decoder, written) for written in self.part(part).to_pylist()]

    @cached_property
    def payloads(self) -> list[Item]:
        return self._items(PAYLOAD)

    @cached_property
    def _attributes(self) -> list[Item]:
        return self._items(ATTRIBUTES)

    def _at(self, address: Address, datatype: str) -> list[tuple[Any, int]]:
        part, path = address
        if not is_parsed(address, datatype):
            return [_found(cell, (), datatype) for cell in self.part(part).to_pylist()]
        items = self.payloads if part == PAYLOAD else self._attributes
        dotted = (".".join(path),)
        return [
            (None, json_values.TEXT)
            if item is _NOTHING or item.error
            else _found(item.members, dotted if path and dotted[0] in item.members else path, datatype)
            for item in items
        ]

    def values(self, addresses: Sequence[Address], datatype: str) -> list[tuple[Any, int]]:
        """Of each message, the value at the first address that has one, and its kind as `json_values` tells it."""
        found = self._at(addresses[0], datatype)
        for address in addresses[1:]:
            pairs = zip(found, self._at(address, datatype), strict=True)
            found = [first if first != (None, json_values.TEXT) else second for first, second in pairs]
        return found


def is_parsed(address: Address, datatype: str) -> bool:
    return bool(address.path) or (address.part in (PAYLOAD, ATTRIBUTES) and "<" in datatype)


def _found(value: Mapping[str, object] | object, path: Sequence[str], datatype: str) -> tuple[Any, int]:
    try:
        return json_values.value_at(value if path else _as_text(value), path, datatype)
    except (ValueError, RecursionError):
        return None, json_values.BROKEN
