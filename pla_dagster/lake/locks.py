"""One writer per contract. The operating system frees the lock of a process that dies."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from pla_dagster.errors import InfrastructureError
from pla_dagster.lake.layout import Lake

WAIT_SECONDS = 1800


@contextmanager
def locked(lake: Lake, name: str) -> Iterator[Callable[[], None]]:
    """Gives a function that raises if the lock has been lost. Call it before each write."""
    path = Path(lake.private(f"locks/{name}.lock"))
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        logging.getLogger("pla").info("%s: waiting for another run to finish its step", name)
        try:
            lock.acquire(timeout=WAIT_SECONDS)
        except Timeout:
            raise InfrastructureError(
                f"another run has been writing {name} for over {WAIT_SECONDS // 60} minutes; try again when it ends"
            ) from None
    try:
        yield lambda: None
    finally:
        lock.release()
