"""A server that a test starts, and waiting for what it does."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest


@contextmanager
def running(command, cwd, **environment):
    """In a session of its own, so that its children end with it."""
    process = subprocess.Popen(command, cwd=cwd, env={**os.environ, **environment}, start_new_session=True)
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def wait_for(condition, seconds=180, every=0.5):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if found := condition():
                return found
        time.sleep(every)
    pytest.fail(f"still waiting after {seconds} s")
