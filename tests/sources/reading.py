"""Writes a file, and reads it as Bronze would."""

import pickle
from pathlib import Path
from typing import Any

from pla_dagster.sources.files.listing import list_files
from pla_dagster.sources.files.planning import ReadOptions, plan_file
from pla_dagster.sources.piece import RECORD_FIELDS, Piece

CANARY = "canary@example.test"


def plan(folder: Path, data: bytes | str, file_format: str = "csv", **options: Any) -> list[Piece]:
    (folder / "input").write_bytes(data.encode() if isinstance(data, str) else data)
    (file,) = list_files(folder, "input")
    return plan_file(file, ReadOptions(file_format, **options))


def records(piece: Piece) -> list[dict[str, Any]]:
    """Each record's technical fields, and its values under `cells`."""
    found = []
    width = len(piece.columns)
    for batch in pickle.loads(pickle.dumps(piece.read))():
        batch.validate(full=True)
        assert batch.schema.types[:width] == [column.type for column in piece.columns]
        assert list(batch.schema)[width:] == list(RECORD_FIELDS)
        for row in batch.to_pylist():
            values = list(row.values())
            found.append({"cells": values[:width]} | {field.name: row[field.name] for field in RECORD_FIELDS})
    return found


def table(piece: Piece) -> list[Any]:
    """The headers, then each record's cells, or its error."""
    return [[c.header for c in piece.columns], *(r["_error"] or r["cells"] for r in records(piece))]


def positions(piece: Piece) -> list[int]:
    return [record["_position"] for record in records(piece)]
