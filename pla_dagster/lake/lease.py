"""A lock on Cloud Storage: an object that its holder keeps rewriting, each time on condition that nobody else has.

No two clocks are compared. A contender takes a lease over once it has itself watched it stand still for a whole term.
"""

import os
import socket
import threading
import time
import uuid
from contextlib import suppress

from pla_dagster.errors import InfrastructureError
from pla_dagster.storage import gcs

TERM_SECONDS = 60.0
_RENEWALS_PER_TERM = 6
_LOOKS_PER_TERM = 30


class Lease:
    """Has the two methods of a file lock, and `confirm`. Good for one holding."""

    def __init__(self, location: str) -> None:
        self._location, self._term = location, TERM_SECONDS
        self._holder = f"{socket.gethostname()}:{os.getpid()}:{uuid.uuid4().hex}"
        self._generation, self._renewed_at = gcs.ABSENT, 0.0
        self._watched, self._watched_since = gcs.ABSENT, 0.0
        self._one_request = threading.Lock()
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, name="pla-lease", daemon=True)

    def acquire(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while not self._try_to_take():
            if time.monotonic() >= deadline:
                raise TimeoutError
            time.sleep(self._term / _LOOKS_PER_TERM)
        self._renewer.start()

    def acquire_unless_alive(self) -> bool:
        """Waits only as long as it takes to tell a holder that renews its lease from a dead one."""
        first = gcs.ABSENT
        while not self._try_to_take():
            first = first or self._watched
            if self._watched != first:
                return False
            time.sleep(self._term / _LOOKS_PER_TERM)
        self._renewer.start()
        return True

    def confirm(self) -> None:
        """On return the lease is held, with half a term or more to run."""
        with self._one_request:
            # The server is asked every time, because the clock stands still while a machine is suspended.
            is_held = self._is_mine(gcs.find(self._location))
            if is_held and self._is_running_out():
                is_held = self._write(self._generation)
            if not is_held:
                raise InfrastructureError(
                    f"this run has lost its lease, {self._location}, and records nothing more; run it again"
                )
            if self._is_running_out():
                raise InfrastructureError(f"Cloud Storage answers too slowly to keep the lease {self._location}")

    def release(self) -> None:
        self._released.set()
        self._renewer.join()
        # A lease that cannot be removed expires, and the step's own outcome matters more.
        with suppress(InfrastructureError):
            seconds = self._term / _RENEWALS_PER_TERM
            # Not the generation that is known here: the last renewal may have arrived without its answer.
            found = gcs.find(self._location, seconds=seconds)
            if found and self._is_mine(found):
                gcs.delete(self._location, if_generation=found.generation, seconds=seconds)

    def _is_running_out(self) -> bool:
        return time.monotonic() - self._renewed_at > self._term / 2

    def _is_mine(self, found: gcs.StoredObject | None) -> bool:
        return found is not None and found.metadata.get("holder") == self._holder

    def _try_to_take(self) -> bool:
        found = gcs.find(self._location)
        if found is None:
            return self._write(gcs.ABSENT)
        if found.generation != self._watched:
            self._watched, self._watched_since = found.generation, time.monotonic()
        # The holder's term counts, since that is what the holder relies on.
        term = float(found.metadata.get("term_seconds", self._term))
        return time.monotonic() - self._watched_since >= term and self._write(found.generation)

    def _write(self, generation: int, seconds: float | None = None) -> bool:
        """False if another holder has written since that generation."""
        metadata = {"holder": self._holder, "term_seconds": str(self._term)}
        while True:
            # The term is counted from before the request, and by a contender from after it.
            sent_at = time.monotonic()
            if written := gcs.put(self._location, b"", if_generation=generation, metadata=metadata, seconds=seconds):
                self._generation, self._renewed_at = written.generation, sent_at
                return True
            found = gcs.find(self._location, seconds=seconds)
            if found is None or not self._is_mine(found):
                return False
            # An earlier write of this holder arrived, and its answer did not.
            generation = found.generation

    def _keep_renewing(self) -> None:
        interval = self._term / _RENEWALS_PER_TERM
        while not self._released.wait(interval):
            with self._one_request, suppress(InfrastructureError):
                if not self._write(self._generation, seconds=interval):
                    return
