"""One writer per contract. A dead process's lock is freed by the operating system on a disk, and expires on gs://."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock

from pla_dagster.errors import InfrastructureError
from pla_dagster.lake.layout import Lake
from pla_dagster.lake.lease import Lease
from pla_dagster.storage.locations import is_gcs

WAIT_SECONDS = 1800


def _lock_at(location: str) -> BaseFileLock | Lease:
    if is_gcs(location):
        return Lease(location)
    Path(location).parent.mkdir(parents=True, exist_ok=True)
    return FileLock(location)


@contextmanager
def locked(lake: Lake, name: str) -> Iterator[Callable[[], None]]:
    """Gives a function that raises if the lock is, or may be, lost. Call it before each write."""
    lock = _lock_at(lake.private(f"locks/{name}.lock"))
    try:
        lock.acquire(timeout=1)
    except TimeoutError:
        logging.getLogger("pla").info("%s: waiting for another run to finish its step", name)
        try:
            lock.acquire(timeout=WAIT_SECONDS)
        except TimeoutError:
            raise InfrastructureError(
                f"another run has been writing {name} for over {WAIT_SECONDS // 60} minutes; try again when it ends"
            ) from None
    try:
        yield lock.confirm if isinstance(lock, Lease) else lambda: None
    finally:
        lock.release()


@contextmanager
def locked_if_free(lake: Lake, name: str) -> Iterator[bool]:
    """For a lock that its holder keeps for as long as it lives. False if it has one."""
    lock = _lock_at(lake.private(f"locks/{name}.lock"))
    try:
        is_held = lock.acquire_unless_alive() if isinstance(lock, Lease) else bool(lock.acquire(timeout=0))
    except TimeoutError:
        is_held = False
    try:
        yield is_held
    finally:
        if is_held:
            lock.release()
