"""Tells a bucket from a disk, and says how each client reaches the bucket."""

import json
import os
import re

from pla_dagster.errors import InvalidError

RETRY_SECONDS = 30.0
"""How long Google's client and delta-rs go on trying a request before it counts as an outage."""
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_BUCKET = re.compile(r"[a-z0-9][a-z0-9._-]+[a-z0-9]")


def is_gcs(location: str) -> bool:
    """False for a path on a disk. Refuses any other scheme, and shows no more of it: the rest may hold a login."""
    scheme = _SCHEME.match(location)
    if scheme and scheme[1] != "gs":
        raise InvalidError(f"{scheme[1]}:// is not supported; use a path on a disk, or gs://bucket/path")
    return scheme is not None


def split(location: str) -> tuple[str, str]:
    """The bucket, and the name inside it. Not a URL: `?`, `#` and `%` are part of the name."""
    bucket, _, name = location.removeprefix("gs://").partition("/")
    if not _BUCKET.fullmatch(bucket):
        raise InvalidError("gs:// must be followed by a bucket's name: lower-case letters, digits, `-`, `_` and `.`")
    return bucket, name


def emulator() -> str | None:
    """The endpoint that stands in for Google's, for every client and without credentials."""
    host = os.environ.get("STORAGE_EMULATOR_HOST", "").rstrip("/")
    if not host:
        return None
    return host if "://" in host else f"http://{host}"


def emulator_account(endpoint: str) -> str:
    """With this for a key, the object store of delta-rs and Sail sends no token and looks for no credentials."""
    no_key = {"client_email": "", "private_key": "", "private_key_id": ""}
    return json.dumps({"gcs_base_url": endpoint, "disable_oauth": True, **no_key})


def storage_options(location: str) -> dict[str, str] | None:
    """For delta-rs, which finds Application Default Credentials by itself."""
    if not is_gcs(location):
        return None
    split(location)
    options = {"retry_timeout": f"{round(RETRY_SECONDS * 1000)}ms"}
    if endpoint := emulator():
        options["google_service_account_key"] = emulator_account(endpoint)
    return options
