"""Remembers what was read from a Delta table on a disk, for as long as the table's log stays the same.

Opening a table replays its log, and a run would do that a hundred times for the same answers. Every look-up lists the
log anew, so a write by another process, a removed table and a restored backup are all seen.
"""

import hashlib
import os
import re
import threading
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from pla_dagster.storage.locations import is_gcs

T = TypeVar("T")
_COMMIT = re.compile(r"[0-9]{20}\.json")


class _LogState(NamedTuple):
    version: int
    digest: bytes


def _log_state(location: str) -> _LogState | None:
    """None where the log cannot vouch for anything. Whoever opens the table then learns why."""
    if is_gcs(location):
        return None
    log = Path(location, "_delta_log")
    try:
        with os.scandir(log) as entries:
            files = sorted((entry.name, entry.stat().st_size, entry.stat().st_mtime_ns) for entry in entries)
        newest = next((name for name, *_ in reversed(files) if _COMMIT.fullmatch(name)), None)
        if newest is None:
            return None
        # A table that was made anew can have the same names, sizes and, on a coarse clock, times.
        content = (log / newest).read_bytes()
    except OSError:
        return None
    return _LogState(int(newest.removesuffix(".json")), hashlib.sha256(repr(files).encode() + content).digest())


class Memo(Generic[T]):
    """Threads share the values, so nobody may change one."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self._entries: dict[str, tuple[_LogState, T]] = {}

    def get(self, location: str) -> T | None:
        entry = self._entries.get(location)
        return entry[1] if entry and entry[0] == _log_state(location) else None

    def put(self, location: str, version: int, value: T) -> None:
        """Keeps nothing unless `version`, which the value was read from, is still the newest."""
        state = _log_state(location)
        with self._lock:
            self._entries.pop(location, None)
            if state and state.version == version:
                self._entries[location] = state, value
            if len(self._entries) > self._size:
                del self._entries[next(iter(self._entries))]
