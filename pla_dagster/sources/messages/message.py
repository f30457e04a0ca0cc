"""What every stream hands to Bronze."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

FETCH_BYTES = 64 << 20
"""A fetch is held in memory, so it ends once its payloads reach this size."""


class Message(NamedTuple):
    id: str
    payload: bytes
    attributes: Mapping[str, str]
    published_at: datetime | None
    ordering_key: str
    position: int
    """Its line in a file, else its number in the fetch. From 1."""
    error: str | None = None
    """Why its envelope cannot be read. Never a value."""
