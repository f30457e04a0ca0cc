"""What Bronze holds, as the commit record tells it: batches, their pieces, and which of those still count."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from pla_dagster.contract.table import Table
from pla_dagster.errors import InvalidError
from pla_dagster.lake import quoting
from pla_dagster.lake.record import Record
from pla_dagster.sources.tables.protocol import CursorKind

ERASED = "erased"
"""The `_error` of a record that was erased or held out. It keeps its place in Bronze, and no value."""
MESSAGES = "messages"
"""The format of a stream's batches. Their pieces name no columns, since every message has the same parts."""
DISCARDED = "bronze:discarded"
NOT_ERASED = f"NOT (_error <=> {quoting.text(ERASED)})"


class Stored(BaseModel):
    """Part of the lake's format: a field may be added with a default, never renamed or removed."""

    model_config = ConfigDict(frozen=True)


class LandedColumn(Stored):
    header: str
    column: str
    type: str
    fields: tuple[str, ...] = ()
    """Of a table source: the fields that it was read for, so that it still serves them once it is renamed there."""


class LandedPiece(Stored):
    name: str
    origin: str
    """The file, whose next version replaces all of its pieces."""
    columns: tuple[LandedColumn, ...]
    detected: dict[str, str] = {}
    unread: tuple[str, ...] | None = None
    """Of a table source: its columns that the contract does not declare. None for a file."""


class LandedFile(Stored):
    name: str
    stamp: str
    content_hash: str


class Cursor(Stored):
    header: str
    kind: CursorKind
    value: str
    """ISO 8601, or a number."""


class Batch(Stored):
    number: int
    loaded_at: datetime
    format: str
    snapshot: bool
    """A full load, which supersedes all batches before it."""
    data_hash: str
    rows: int
    pieces: tuple[LandedPiece, ...]
    files: tuple[LandedFile, ...] = ()
    cursor: Cursor | None = None
    """Where the next load goes on from."""
    backfill: bool = False
    whole: bool = False
    """Whether it holds every row that the table then had."""
    discarded: bool = False
    """By an operator, later. It counts as loaded, and as holding nothing."""


class PieceId(NamedTuple):
    batch: int
    piece: int

    def __str__(self) -> str:
        return f"{self.batch}:{self.piece}"


def _batch(detail: Mapping[str, Any]) -> Batch:
    return Batch(**detail["batch"])


def load_batches(record: Record) -> list[Batch]:
    discarded: set[int] = set()
    for commit in record.of(DISCARDED):
        discarded = discarded.union(commit.detail.get("batches", ())).difference(commit.detail.get("restored", ()))
    landed = (commit.read(_batch) for commit in record.of("bronze") if "batch" in commit.detail)
    return [batch.model_copy(update={"discarded": True}) if batch.number in discarded else batch for batch in landed]


def require_same_kind(table: Table, batches: Sequence[Batch]) -> None:
    """Rows and messages are read in different ways, and neither load knows what the other has taken."""
    if batches and (batches[0].format == MESSAGES) != table.streaming:
        was = "batch" if table.streaming else "streaming"
        raise InvalidError(
            f"bronze.{table.name} was loaded with `ingestion_type: {was}`, and a table cannot change its kind; "
            f"put that back in {table.file}, and give the new kind a contract of another name"
        )


def since_snapshot(batches: Sequence[Batch]) -> Sequence[Batch]:
    start = max((index for index, batch in enumerate(batches) if batch.snapshot and not batch.discarded), default=0)
    return batches[start:]


def live_batches(batches: Sequence[Batch]) -> list[Batch]:
    return [batch for batch in since_snapshot(batches) if not batch.discarded]


def live_pieces(batches: Sequence[Batch]) -> dict[PieceId, LandedPiece]:
    """In order of arrival, without those that a later snapshot or a later version of their file supersedes."""
    batches = live_batches(batches)
    newest = {file.name: batch.number for batch in batches for file in batch.files}
    return {
        PieceId(batch.number, index): piece
        for batch in batches
        for index, piece in enumerate(batch.pieces)
        if newest.get(piece.origin, batch.number) == batch.number
    }


def _ranges(numbers: Iterable[int]) -> list[tuple[int, int]]:
    ranges: list[tuple[int, int]] = []
    for number in sorted(numbers):
        if ranges and ranges[-1][1] == number - 1:
            ranges[-1] = (ranges[-1][0], number)
        else:
            ranges.append((number, number))
    return ranges


def rows_of(pieces: Iterable[PieceId]) -> str:
    """A predicate for the rows of these pieces, which stays short for thousands of batches."""
    by_batch: dict[int, list[int]] = defaultdict(list)
    for batch, piece in pieces:
        by_batch[batch].append(piece)
    by_range: dict[tuple[int, int], list[int]] = defaultdict(list)
    for batch, numbers in by_batch.items():
        for piece_range in _ranges(numbers):
            by_range[piece_range].append(batch)
    return quoting.any_of(
        f"_batch BETWEEN {first} AND {last} AND _piece BETWEEN {low} AND {high}"
        for (low, high), numbers in by_range.items()
        for first, last in _ranges(numbers)
    )
