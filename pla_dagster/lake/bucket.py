"""What the lake asks of its folders, on Cloud Storage, where a folder is only a prefix of names."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import IO

from pla_dagster.errors import InfrastructureError, InvalidError
from pla_dagster.storage import gcs
from pla_dagster.storage.locations import split
from pla_dagster.storage.reader import open_object

PARALLEL_REQUESTS = 8
_PLAIN_FOLDER = re.compile(r"(?!\.+$)[A-Za-z0-9_.-]+")


def checked_root(root: str) -> str:
    """The clients disagree on what other characters mean in a URL, and would write to different places."""
    root = "gs://" + root.removeprefix("gs://").rstrip("/")
    _, prefix = split(root)
    if prefix and not all(map(_PLAIN_FOLDER.fullmatch, prefix.split("/"))):
        raise InvalidError("the folders of a lake's root on gs:// may hold only letters, digits, `-`, `_` and `.`")
    return root


def files(folder: str) -> list[str]:
    return sorted(found.location for found in gcs.objects(f"{folder}/") if not found.location.endswith("/"))


def open_file(file: str) -> IO[bytes]:
    if not (found := gcs.find(file)):
        raise InfrastructureError(f"cannot read {file}: it does not exist")
    return open_object(file, found.generation, found.size)


def remove(folder: str) -> None:
    names = sorted(found.location for found in gcs.objects(f"{folder}/"))
    # Newest first, so that what a kill leaves of a Delta log can still be opened.
    for name in reversed([name for name in names if "/_delta_log/" in name]):
        gcs.delete(name)
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        list(pool.map(gcs.delete, [name for name in names if "/_delta_log/" not in name]))


def settle(file: str, content: str) -> str:
    found = gcs.find(file) or gcs.put(file, content.encode(), if_generation=gcs.ABSENT) or gcs.find(file)
    settled = gcs.read(file, found.generation) if found else None
    if settled is None:
        raise InfrastructureError(f"{file} was changed by something other than pla while it was being read")
    return settled.decode()
