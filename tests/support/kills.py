"""Stops a run right after one of its writes. As a program, it runs a chain and really dies there."""

import os
import signal
import sys
from pathlib import Path

import pytest
from deltalake import DeltaTable
from deltalake.table import TableAlterer

from pla_dagster.lake import delta
from pla_dagster.lake.engine import Engine

WRITES = (
    (Engine, ("write", "merge")),
    (DeltaTable, ("delete", "update", "vacuum")),
    (TableAlterer, ("add_columns", "set_table_properties")),
    (delta, ("create", "write_deltalake")),
)
"""Every call that commits to a Delta table, the commit record and the ledger included."""


class Killed(BaseException):
    """Nothing catches it, so it leaves the lake as a kill would."""


def _raise():
    raise Killed


def kill_after_write(patch, number, die=_raise):
    writes = []

    def counting(original):
        def write(*arguments, **options):
            result = original(*arguments, **options)
            writes.append(original)
            if len(writes) == number:
                die()
            return result

        return write

    for owner, names in WRITES:
        for name in names:
            patch.setattr(owner, name, counting(getattr(owner, name)))


if __name__ == "__main__":
    from tests.support.project import ProjectFolder

    root, engine, lake, count = sys.argv[1:]
    folder = ProjectFolder(Path(root), engine)
    folder.lake = Path(lake)
    kill_after_write(pytest.MonkeyPatch(), int(count), lambda: os.kill(os.getpid(), signal.SIGKILL))
    folder.passes("t")
