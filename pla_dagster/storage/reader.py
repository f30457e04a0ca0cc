"""An object as a seekable file that holds one block in memory."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from pla_dagster.errors import InfrastructureError
from pla_dagster.storage import gcs

# Most opens only look at a file's head or footer, so blocks start small and grow while the reading goes on in order.
_FIRST_BLOCK, _LARGEST_BLOCK = 1 << 18, 1 << 24


class _Generation(io.RawIOBase):
    def __init__(self, location: str, generation: int, size: int) -> None:
        self._location, self._generation, self._size = location, generation, size
        self._position = self._block_start = 0
        self._block = b""
        self.failure: InfrastructureError | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        if position < 0:
            # What a file on a disk raises, and so what zipfile expects of one that is too short.
            raise OSError(22, "Invalid argument")
        self._position = position
        return position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if self._position >= self._size:
            return 0
        if not 0 <= self._position - self._block_start < len(self._block):
            try:
                self._fetch(len(buffer))
            except InfrastructureError as failure:
                self.failure = failure
                raise
        offset = self._position - self._block_start
        part = memoryview(self._block)[offset : offset + len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)

    def _fetch(self, wanted: int) -> None:
        is_in_order = self._position == self._block_start + len(self._block)
        length = min(max(_FIRST_BLOCK, wanted, 2 * len(self._block) if is_in_order else 0), _LARGEST_BLOCK)
        end = min(self._position + length, self._size)
        block = gcs.read(self._location, self._generation, self._position, end)
        if block is None:
            raise InfrastructureError(f"{self._location} changed while it was being read; run again")
        if len(block) != end - self._position:
            raise InfrastructureError(f"cannot read {self._location}: Cloud Storage sent a part of the wrong length")
        self._block_start, self._block = self._position, block


def open_object(location: str, generation: int, size: int) -> IO[bytes]:
    """Every byte comes from that generation, or reading fails."""
    return io.BufferedReader(_Generation(location, generation, size))


@contextmanager
def reading(location: str, generation: int, size: int) -> Iterator[IO[bytes]]:
    """For parsers, which may take a failed read for a damaged file or for its end: the outage has the last word."""
    raw = _Generation(location, generation, size)
    try:
        with io.BufferedReader(raw) as stream:
            yield stream
    except Exception:
        if raw.failure is None:
            raise
    if raw.failure:
        raise raw.failure
