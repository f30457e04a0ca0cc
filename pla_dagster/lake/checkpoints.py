"""A streaming query's checkpoint: whose it is, one query at a time, and a fresh start. It decides no row."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pla_dagster.errors import InvalidError
from pla_dagster.lake.layout import Lake
from pla_dagster.lake.locks import locked_if_free

_MARKER = "_pla_owner"
_SPARKS_FOLDERS = ("commits", "offsets", "sources", "state")
_ADVICE = "give it another `check_point_location`"
_in_use: set[str] = set()


@dataclass(frozen=True)
class Checkpoint:
    lake: Lake
    location: str
    env: str
    table: str
    """Like `bronze.orders`: the zone is that of its `streaming` block."""

    def _claim(self) -> None:
        marker, mine = f"{self.location}/{_MARKER}", json.dumps({"env": self.env, "table": self.table})
        if not self.lake.has_file(marker):
            # A fresh start removes folders, so the place must be nobody else's.
            names = [file.rpartition("/")[2] for file in self.lake.files(self.location)]
            if _MARKER not in names and any(not name.startswith(".") for name in names):
                raise InvalidError(f"{self.location} holds files that are not {self.table}'s checkpoint; {_ADVICE}")
        if (found := self.lake.settle_at(marker, mine)) != mine:
            try:
                owner = "{table} in {env}".format_map(json.loads(found))
            except (ValueError, KeyError, TypeError):
                owner = "an unknown table"
            raise InvalidError(
                f"the checkpoint {self.location} belongs to {owner}, not to {self.table} in {self.env}; "
                f"{_ADVICE}, or remove that folder, which loses no row"
            )

    @contextmanager
    def held(self) -> Iterator[bool]:
        """False while another query of the same table is using it."""
        self._claim()
        if self.location in _in_use:
            yield False
            return
        with locked_if_free(self.lake, f"{self.table}.checkpoint") as is_free:
            _in_use.update([self.location] * is_free)
            try:
                yield is_free
            finally:
                _in_use.discard(self.location)

    def reset(self) -> None:
        for folder in _SPARKS_FOLDERS:
            self.lake.remove(f"{self.location}/{folder}")
        for file in ("metadata", ".metadata.crc"):
            self.lake.remove_file(f"{self.location}/{file}")
