"""Finds a subject's records among Bronze's rows, knowing only a keyed hash of its values.

It works on Arrow, before any cast, since a record must be held out before it is written anywhere.
"""

import hmac
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from itertools import product
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from pla_dagster.contract.datatypes import INTEGER_BITS, decimal_size
from pla_dagster.contract.table import BRONZE_LOAD_DATE, Field
from pla_dagster.zones import json_values
from pla_dagster.zones.batches import ERASED, Stored
from pla_dagster.zones.matching import Origin

_KEPT = ("_batch", "_piece", "_position", "_file", "_loaded_at", BRONZE_LOAD_DATE)
_NOT_KEPT = "the record cannot be parsed, and its text was not kept, since it may name an erased subject"
# A value inside other text starts and ends where no word, number or address goes on.
_START = re.compile(r"(?<![\w.@-])(?=\S)")
_GOES_ON = re.compile(r"[\w@-]|\.\w")
_ESCAPE = re.compile(r"\\u([0-9A-Fa-f]{4})|\\(.)")


class Subject(Stored):
    fields: tuple[str, ...]
    digests: tuple[str, ...]
    """One for each field."""
    lengths: tuple[int, ...]
    """Of each value, so that it can be looked for inside a record that could not be parsed.

    Empty for the key of one of the subject's rows: a bare 7 in such a record says too little.
    """


def is_whole_number(datatype: str) -> bool:
    return datatype in INTEGER_BITS or (decimal_size(datatype) or (0, 1))[1] == 0


def normalised(value: object, declared: Field, decimal_mark: str = ".") -> str | None:
    """One spelling for the values that Copper takes for the same."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else "" if value is None else str(value)
    text = text.strip()
    if not is_whole_number(declared.type):
        return text or None
    whole = re.sub(rf"{re.escape(decimal_mark)}0*$", "", text.replace("\u2212", "-"))
    if re.fullmatch(r"[+-]?[1-9][0-9]{0,2}([.,'\s][0-9]{3})+", whole):
        whole = re.sub(r"[.,'\s]", "", whole)
    with suppress(InvalidOperation):
        number = Decimal(whole.replace(",", "."))
        if number.is_finite() and number.adjusted() < 40 and number == int(number):
            return str(int(number))
    return text or None


def keyed_hash(secret: bytes, value: str) -> str:
    return hmac.digest(secret, value.encode(errors="replace"), "sha256").hex()


def _unescaped(match: re.Match[str]) -> str:
    return chr(int(match[1], 16)) if match[1] else " " if match[2] in "nrtbf" else match[2]


def _inside(text: str, length: int) -> Iterator[str]:
    unescaped = _ESCAPE.sub(_unescaped, text)
    for each in {text, unescaped, unquote(unescaped)}:
        for start in _START.finditer(each):
            if not _GOES_ON.match(each, start.start() + length):
                yield each[start.start() : start.start() + length]


@dataclass(frozen=True)
class Place:
    """Where one piece holds a field."""

    declared: Field
    origin: Origin | None
    decimal_mark: str

    def values(self, rows: pa.RecordBatch) -> list[str | None]:
        if self.origin is None:
            return [None] * rows.num_rows
        column = rows.column(self.origin.column)
        cells: list[Any] = (
            pc.struct_field(column, list(self.origin.members)) if self.origin.members else column
        ).to_pylist()
        if self.origin.json_path:
            cells = [json_values.text_at(cell, self.origin.json_path) for cell in cells]
        return [normalised(cell, self.declared, self.decimal_mark) for cell in cells]


@dataclass(frozen=True)
class Matcher:
    secret: bytes = field(repr=False)
    subjects: Sequence[Subject]
    places: Mapping[str, Place]
    undeclared: tuple[str, ...]
    """Where a field may be, under another name, in a piece that seems to lack it."""

    def _hashes(self, name: str, rows: pa.RecordBatch) -> list[tuple[str, ...]]:
        place = self.places[name]
        if place.origin:
            found = [place.values(rows)]
        else:
            cells = (rows.column(column).to_pylist() for column in self.undeclared)
            found = [[normalised(cell, place.declared, place.decimal_mark) for cell in each] for each in cells]
        hashed = {value: keyed_hash(self.secret, value) for each in found for value in set(each) if value}
        return [tuple(hashed[each[row]] for each in found if each[row]) for row in range(rows.num_rows)]  # type: ignore[index]

    def _mentions(self, raw: str) -> bool:
        lengths = {length for subject in self.subjects for length in subject.lengths}
        found = {keyed_hash(self.secret, part) for length in lengths for part in _inside(raw, length)}
        return any(found.issuperset(subject.digests) for subject in self.subjects if subject.lengths)

    def _unreadable(self, rows: pa.RecordBatch) -> list[str | None]:
        """A record that could not be parsed, or JSON in a cell that could not."""
        raws: list[str | None] = rows.column("_raw").to_pylist()
        for origin in (place.origin for place in self.places.values()):
            if origin and origin.json_path and not origin.members:
                cells = rows.column(origin.column).to_pylist()
                raws = [
                    raw or (cell if json_values.is_broken(cell) else None)
                    for raw, cell in zip(raws, cells, strict=True)
                ]
        return raws

    def matches(self, rows: pa.RecordBatch) -> pa.Array:
        hashes = {name: self._hashes(name, rows) for name in self.places}
        wanted: dict[tuple[str, ...], set[tuple[str, ...]]] = {}
        for subject in self.subjects:
            wanted.setdefault(subject.fields, set()).add(subject.digests)
        found = [
            any(not held.isdisjoint(product(*(hashes[name][row] for name in names))) for names, held in wanted.items())
            or (raw is not None and self._mentions(raw))
            for row, raw in enumerate(self._unreadable(rows))
        ]
        return pa.array(found, pa.bool_())


def held_out(rows: pa.RecordBatch, matches: pa.Array) -> pa.RecordBatch:
    """A record that cannot be parsed may be someone else's, so it loses its text, but is still a violation."""
    is_unsure = pc.and_(matches, rows.column("_error").is_valid())
    rows = blanked(rows, matches)
    errors = pc.if_else(is_unsure, _NOT_KEPT, rows.column("_error"))
    return rows.set_column(rows.schema.get_field_index("_error"), "_error", errors)


def blanked(rows: pa.RecordBatch, matches: pa.Array) -> pa.RecordBatch:
    """The matching rows keep their place, so that every batch still adds up, and lose all else."""
    if not matches.true_count:
        return rows
    others = pc.if_else(matches, pa.scalar(None, pa.int64()), pa.arange(0, rows.num_rows))
    arrays = {
        name: rows.column(name) if name in _KEPT else rows.column(name).take(others) for name in rows.schema.names
    }
    arrays["_error"] = pc.if_else(matches, ERASED, rows.column("_error"))
    return pa.record_batch(list(arrays.values()), schema=rows.schema)
