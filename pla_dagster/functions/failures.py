"""Words an exception of a user's code. Its text can quote rows and secrets, so only what the code spells is shown."""

import errno
import socket
import traceback
from collections.abc import Iterator
from pathlib import Path

from pla_dagster.contract.user_code import Code, outline
from pla_dagster.errors import InfrastructureError, InvalidError, PlaError, ViolationError
from pla_dagster.functions.importing import plain_name

_OUTAGES = (ConnectionError, TimeoutError, MemoryError, socket.gaierror)
_OUTAGE_NUMBERS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.ENETUNREACH, errno.EHOSTUNREACH)
# Those of requests, httpx and database drivers, which share no base class.
_OUTAGE_NAMES = {"ConnectionError", "Timeout", "TimeoutException", "NetworkError", "IncompleteRead", "OperationalError"}


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _http_status(error: BaseException) -> int | None:
    found = (getattr(getattr(error, "response", None), "status_code", None), getattr(error, "code", None))
    return next((int(each) for each in found if isinstance(each, int) and 400 <= each < 600), None)


def _is_outage(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(map(_is_outage, error.exceptions))
    if status := _http_status(error):
        return status in (408, 429) or status >= 500
    return (
        isinstance(error, _OUTAGES)
        or (isinstance(error, OSError) and error.errno in _OUTAGE_NUMBERS)
        or any(kind.__name__ in _OUTAGE_NAMES for kind in type(error).__mro__)
    )


def _kind(error: BaseException) -> type[PlaError]:
    for kind in (ViolationError, InvalidError, InfrastructureError):
        if isinstance(error, kind):
            return kind
    return InfrastructureError if any(map(_is_outage, _chain(error))) else InvalidError


def _safe_words(code: Code, error: BaseException) -> str | None:
    if status := _http_status(error):
        return f"status {status}"
    if isinstance(error, ImportError) and error.name:
        return f"importing from '{plain_name(error.name)}'"
    if isinstance(error, NameError) and error.name:
        return f"'{error.name}'"
    said = error.args[0] if len(error.args) == 1 else None
    if isinstance(said, str) and any(said in outline(module.text).literals for module in code.modules.values()):
        return " ".join(said.split())[:400]
    return None


def place(code: Code, error: BaseException) -> str:
    """The last line of the user's own code that the exception came through, as words to append."""
    own = {str(module.file) for module in code.modules.values()}
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return next((f" at {code.shown(Path(file))}:{line}" for file, line in reversed(frames) if file in own), "")


def worded(name: str, code: Code, error: BaseException) -> PlaError:
    """A fault of the code is an InvalidError, which is not retried."""
    words = _safe_words(code, error)
    detail = f": {words}" if words else " (its message is withheld, as it may quote data)" if error.args else ""
    return _kind(error)(f"{name} raised {type(error).__name__}{place(code, error)}{detail}")
