"""Lets the embedded engine open a version that is older than a table's last checkpoint."""

import json
from contextlib import suppress

from pla_dagster.errors import InfrastructureError
from pla_dagster.lake.layout import Lake


def forget_later_checkpoint(location: str, version: int) -> None:
    """Sail lists a log only from where `_last_checkpoint` points, and so misses the commits before a pinned version.

    The file is a hint that every reader can do without, and the next checkpoint writes it again.
    """
    table, hint = Lake(location), f"{location}/_delta_log/_last_checkpoint"
    # A reader may lack the right to remove it. The engine then fails, and reads nothing wrong.
    with suppress(OSError, ValueError, InfrastructureError):
        if table.has_file(hint):
            with table.open(hint) as stream:
                is_later = json.load(stream).get("version", 0) > version
            if is_later:
                table.remove_file(hint)
