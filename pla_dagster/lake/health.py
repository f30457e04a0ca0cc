"""When each contract last delivered, and which of its steps fail: what a run that commits nothing leaves behind.

A note is an empty file whose name says it all, so that one listing answers for every contract.
"""

import re
from collections import defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

from pla_dagster.lake.layout import Lake

DELIVERED = "delivered"
_TIME = "%Y%m%dT%H%M%S%fZ"
_FILE = re.compile(r"/([^/]+)/([a-z]+)\.([a-z]+)\.([0-9]{8}T[0-9]{12}Z)$")


class Note(NamedTuple):
    at: datetime
    zone: str
    state: str
    """DELIVERED, or a kind of failure."""


def _file(lake: Lake, name: str, note: Note) -> str:
    return lake.private(f"health/{name}/{note.zone}.{note.state}.{note.at:{_TIME}}")


def read(lake: Lake, name: str | None = None) -> dict[str, list[Note]]:
    """Of one contract or of all, the oldest first."""
    notes = defaultdict(list)
    for file in lake.files(lake.private(f"health/{name}" if name else "health")):
        if found := _FILE.search(file):
            notes[found[1]].append(Note(datetime.fromisoformat(f"{found[4][:15]}.{found[4][15:]}"), found[2], found[3]))
    return {each: sorted(own) for each, own in notes.items()}


def put(lake: Lake, name: str, zone: str, state: str | None) -> None:
    """A delivery replaces the last one. A failure lasts from its first time until the step ends well, as None says."""
    notes = [note for note in read(lake, name).get(name, ()) if note.zone == zone]
    failures = [note for note in notes if note.state != DELIVERED]
    if state == DELIVERED:
        lake.settle_at(_file(lake, name, Note(datetime.now(UTC), zone, state)), "")
    elif state and any(note.state == state for note in failures):
        return
    elif state:
        lake.settle_at(_file(lake, name, Note(failures[0].at if failures else datetime.now(UTC), zone, state)), "")
    for note in notes if state == DELIVERED else failures:
        lake.remove_file(_file(lake, name, note))
