"""Ends the runs whose process was killed. Dagster would let each hold its contracts' pools for ever."""

import os
import socket

import dagster as dg

_PROCESS = "pla/process"


def process_tag() -> dict[str, str]:
    return {_PROCESS: f"{socket.gethostname()}:{os.getpid()}"}


def _is_gone(process: str) -> bool:
    host, _, pid = process.rpartition(":")
    if os.name != "posix" or host != socket.gethostname() or not pid.isdecimal():
        return False
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except (PermissionError, OverflowError):
        return False
    return False


def end_dead_runs(instance: dg.DagsterInstance) -> None:
    """Only this machine's processes can be known to be gone."""
    started = dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING])
    for listed in instance.get_runs(started):
        if not _is_gone(listed.tags.get(_PROCESS, "")):
            continue
        # It may have finished in good order since it was listed.
        run = instance.get_run_by_id(listed.run_id)
        if run and not run.is_finished:
            instance.report_run_failed(run, "The run's process is gone. The next run takes up its work.")
