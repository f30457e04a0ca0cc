"""Tells that a Delta table has changed without opening it, so that a sensor can ask about a thousand of them."""

import os
import re

from pla_dagster.errors import InfrastructureError
from pla_dagster.storage import gcs
from pla_dagster.storage.locations import is_gcs

ABSENT = "absent"
_COMMIT = re.compile(r"[0-9]{20}\.json")


def _in_bucket(log: str) -> str:
    commits = {found.location.removeprefix(log): found.generation for found in gcs.objects(log, nested=False)}
    newest = max(filter(_COMMIT.fullmatch, commits), default=None)
    return f"{newest}:{commits[newest]}" if newest else ABSENT


def _on_disk(log: str) -> str:
    try:
        newest = max(filter(_COMMIT.fullmatch, os.listdir(log)), default=None)  # noqa: PTH208
        if newest is None:
            return ABSENT
        file = os.stat(log + newest)  # noqa: PTH116
    except FileNotFoundError:
        return ABSENT
    except OSError as error:
        raise InfrastructureError(f"cannot list {log}: {error.strerror}") from None
    return f"{newest}:{file.st_size}:{file.st_mtime_ns}"


def mark_of(location: str) -> str:
    """Differs after every commit, and for a table that was made anew. Costs one listing."""
    log = f"{location}/_delta_log/"
    return _in_bucket(log) if is_gcs(location) else _on_disk(log)
