"""Plain names for local folders whose own path an engine would misread."""

import atexit
import hashlib
import re
import shutil
import tempfile
from functools import cache
from pathlib import Path

_PLAIN = re.compile(r"[A-Za-z0-9_./-]+")


@cache
def scratch_folder() -> Path:
    """Private to this process, and gone when it ends."""
    parent = None if _PLAIN.fullmatch(tempfile.gettempdir()) else "/tmp"
    folder = Path(tempfile.mkdtemp(prefix="pla-", dir=parent))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def plain_path(location: str) -> str:
    """Sail cannot write under a space or an accent, and Spark reads `%`, `*` and `{` as syntax."""
    if "://" in location or _PLAIN.fullmatch(location):
        return location
    path = Path(location)
    unplain = next(parent for parent in (path, *path.parents) if not _PLAIN.fullmatch(parent.name))
    link = scratch_folder() / hashlib.sha256(bytes(unplain)).hexdigest()[:16]
    if not link.is_symlink():
        link.symlink_to(unplain)
    return str(link / path.relative_to(unplain))
