"""Opens a table source, and reads it as Bronze would."""

import traceback
from contextlib import contextmanager
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from pla_dagster.contract.source_models import Source
from pla_dagster.sources.tables.opening import open_reader
from tests.sources.reading import CANARY, records
from tests.support.postgres import PASSWORD

_SOURCE = TypeAdapter(Source)


def opened(source_format, project=Path(), client=None, **config):
    return open_reader(_SOURCE.validate_python({"format": source_format, "dynamic_configs": config}), project, client)


def read(reader, headers=None, window=None):
    pieces = reader.pieces(reader.headers if headers is None else headers, window)
    assert pieces
    found = [records(piece) for piece in pieces]
    assert all([record["_position"] for record in each] == list(range(1, len(each) + 1)) for each in found)
    return [record for each in found for record in each]


def rows(reader, headers=None, window=None):
    """Each record's cells, or its error."""
    return [record["_error"] or record["cells"] for record in read(reader, headers, window)]


def ids(reader, window=None):
    return sorted(cells[0] for cells in rows(reader, ["id"], window))


@contextmanager
def refused(kind, message):
    """An error of one line, with nothing chained to it, that holds no secret and no value."""
    with pytest.raises(kind, match=message) as caught:
        yield
    assert caught.value.__cause__ is None
    assert caught.value.__context__ is None
    shown = "".join(traceback.format_exception_only(caught.value))
    assert (shown.count("\n"), PASSWORD in shown, CANARY in shown) == (1, False, False)
