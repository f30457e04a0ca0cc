"""Posts a message in the format of Slack's incoming webhooks. The address is a secret, so no error quotes it."""

import json
import os
import ssl
import urllib.error
import urllib.request
from collections.abc import Sequence
from html import escape

from pla_dagster.errors import InfrastructureError, InvalidError

_SECONDS = 10
_LONGEST_LINE = 700


def slack_message(lines: Sequence[str]) -> dict[str, object]:
    """Escaping disarms mentions and links, and without `mrkdwn` a name's underscores stay what they are."""
    plain = (escape(" ".join(line.split()), quote=False)[:_LONGEST_LINE] for line in lines)
    return {"text": "\n".join(plain), "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST goes on as a GET without its message, and would pass for sent."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def _cause(error: Exception) -> str:
    if isinstance(error, urllib.error.HTTPError):
        error.close()
        return f"it answered with status {error.code}"
    reason = error.reason if isinstance(error, urllib.error.URLError) else error
    if isinstance(reason, TimeoutError):
        return f"it did not answer within {_SECONDS} seconds"
    if isinstance(reason, ssl.SSLError):
        return "its certificate or its TLS was refused"
    return f"it cannot be reached ({type(reason).__name__})"


def post(reference: str, lines: Sequence[str]) -> None:
    """`reference` is `${VARIABLE}`."""
    address = os.environ.get(reference[2:-1], "").strip()
    if not address.startswith(("https://", "http://")):
        raise InvalidError("the variable is not set" if not address else "the variable holds no http(s) address")
    body = json.dumps(slack_message(lines)).encode()
    try:
        request = urllib.request.Request(address, body, {"Content-Type": "application/json", "User-Agent": "pla"})
        urllib.request.build_opener(_NoRedirects).open(request, timeout=_SECONDS).close()
    except Exception as error:  # noqa: BLE001
        cause = _cause(error)
    else:
        return
    raise InfrastructureError(cause)
