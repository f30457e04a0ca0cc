"""Removes the data files and the log of the versions that nobody needs any more."""

import re
from collections.abc import Collection

from pla_dagster.lake import delta
from pla_dagster.lake.layout import Lake

# Hadoop keeps a hidden checksum beside each file.
_LOG_FILE = re.compile(r"/\.?([0-9]{20})\.[^/]*$")


def vacuum(location: str, keep: Collection[int]) -> int:
    """Also removes what a killed write left behind, so the contract's lock must be held. Returns the count of files."""
    table = delta.open_table(location)
    removed = table.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True, keep_versions=sorted(keep))
    return len(removed)


def cut_log(lake: Lake, location: str, checkpoint: int) -> None:
    """Ends all versions before one that has a checkpoint. The log's statistics hold values of removed rows."""
    log = f"{location}/_delta_log"
    for file in lake.files(log):
        numbered = _LOG_FILE.search(file)
        if (numbered and int(numbered[1]) < checkpoint) or file.endswith(".tmp") or "#" in file.removeprefix(log):
            lake.remove_file(file)
