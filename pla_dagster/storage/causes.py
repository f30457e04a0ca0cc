"""Why Cloud Storage failed, in the same few words whichever client met it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pla_dagster.errors import InfrastructureError, PlaError

_LOG_IN = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"
NO_CREDENTIALS = f"no valid credentials were found; {_LOG_IN}"
_BY_STATUS = {
    401: f"the credentials were refused; {_LOG_IN}",
    403: "access was denied; check the account's roles on the bucket",
    404: "the bucket or the object does not exist",
}
# delta-rs and the engines raise no type of their own for these, so only the text tells.
_BY_TEXT = {
    r"lacked valid authentication|401 Unauthorized": _BY_STATUS[401],
    r"lacked the necessary privileges|403 Forbidden": _BY_STATUS[403],
    r"Error performing token request": NO_CREDENTIALS,
    r"Generic GCS error|Error performing [A-Z]+ http|non-2xx status code: (429|5)": "Cloud Storage is down or too slow",
}


def of_status(status: int) -> str:
    return _BY_STATUS.get(status, f"Cloud Storage answered with status {status}")


def of_error(error: BaseException) -> str | None:
    """For delta-rs and the engines, whose own text names data files, and so the values of their partitions."""
    return next((cause for pattern, cause in _BY_TEXT.items() if re.search(pattern, str(error))), None)


@contextmanager
def explained(verb: str, location: str) -> Iterator[None]:
    """Turns a failure of the store into an InfrastructureError, and lets any other pass."""
    try:
        yield
    except Exception as error:
        if location.startswith("gs://") and not isinstance(error, PlaError) and (cause := of_error(error)):
            raise InfrastructureError(f"cannot {verb} {location}: {cause}") from None
        raise
