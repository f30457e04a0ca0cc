"""Ends the runs whose process was killed. Dagster would let each hold its contracts' pools for ever."""

import os
import socket

import dagster as dg

_PROCESS = ".dagster/pla_process"
"""The UI hides tags with this prefix."""
UNFINISHED = dg.RunsFilter(
    statuses=[dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")]
)


def process_tag(run_id: str) -> dict[str, str]:
    """Names the run too, because a re-execution inherits its parent's tags."""
    return {_PROCESS: f"{run_id}@{socket.gethostname()}:{os.getpid()}"}


def _is_gone(run: dg.DagsterRun) -> bool:
    place, _, pid = run.tags.get(_PROCESS, "").rpartition(":")
    if os.name != "posix" or place != f"{run.run_id}@{socket.gethostname()}" or not pid.isdecimal():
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
    for listed in instance.get_runs(UNFINISHED):
        if not _is_gone(listed):
            continue
        # It may have finished in good order since it was listed.
        run = instance.get_run_by_id(listed.run_id)
        if run and not run.is_finished:
            instance.report_run_failed(run, "The run's process is gone. The next run takes up its work.")
