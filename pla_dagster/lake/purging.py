"""Ends all of a table's versions but the current one. It is recorded as due first, so that a kill only delays it."""

from collections.abc import Sequence
from pathlib import Path

from pla_dagster.lake import delta, ledger
from pla_dagster.lake.record import Record
from pla_dagster.lake.step import Step
from pla_dagster.lake.vacuum import cut_log, vacuum

_DUE, _DONE = "purge:due", "purge:done"
_TOMBSTONES = "delta.deletedFileRetentionDuration"


def stage_due(step: Step, targets: Sequence[str]) -> None:
    """Counts with the step's next commit, which must be the one that takes the values out of the current versions."""
    step.stage(_DUE, "note", detail={"targets": list(targets)})


def is_due(record: Record) -> bool:
    due, done = record.noted(_DUE), record.noted(_DONE)
    return due is not None and (done is None or done.seq < due.seq)


def _remove_empty_folders(location: str) -> None:
    """A partition's folder is named after a value. An object store has no folders, and so gives none here."""
    for folder in sorted(Path(location).rglob("*=*"), reverse=True):
        if folder.is_dir() and all(file.suffix == ".crc" and file.name[0] == "." for file in folder.iterdir()):
            for checksum in folder.iterdir():
                checksum.unlink()
            folder.rmdir()


def _purge(step: Step, target: str, version: int) -> None:
    location = step.location(target)
    step.confirm_lock()
    vacuum(location, [version])
    # A checkpoint lists the files that were removed lately, with their statistics, unless that time is nil.
    table = delta.open_table(location)
    table.alter.set_table_properties({_TOMBSTONES: "interval 0 seconds"})
    table.create_checkpoint()
    checkpoint = table.version()
    table.alter.set_table_properties({_TOMBSTONES: "interval 7 days"})
    step.stage(target, "purge")
    step.commit()
    cut_log(step.lake, location, checkpoint)
    _remove_empty_folders(location)


def finish(step: Step) -> None:
    due = step.record.noted(_DUE)
    if due is None or not is_due(step.record):
        return
    for target in due.detail["targets"]:
        if current := step.record.current(target):
            _purge(step, target, current.version or 0)
    ledger.repin(step.lake, step.name, step.record)
    step.stage(_DONE, "note")
    step.commit()
