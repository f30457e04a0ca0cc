"""What Spanner and BigQuery share: GoogleSQL's quoting, calls with a limit on every wait, and words for failures."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import grpc
from google.api_core import exceptions
from google.auth.exceptions import GoogleAuthError, TransportError

from pla_dagster.errors import InfrastructureError, InvalidError, PlaError, ViolationError

T = TypeVar("T")

RETRY_SECONDS = 30.0
"""How long a service that is down is tried, unless `timeout` is shorter."""
ALIAS = "pla_source"
"""Without an alias, a column that has its table's name would select the whole row."""
_LOG_IN = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"


def identifier(*parts: str) -> str:
    return ".".join("`" + part.replace("\\", "\\\\").replace("`", "\\`") + "`" for part in parts)


def no_answer(seconds: int) -> InfrastructureError:
    return InfrastructureError(f"no answer within {seconds}s; try later, or raise `timeout`")


@dataclass(frozen=True)
class Endpoint:
    emulator: str | None
    """Reached without TLS or credentials. Resolved, because a worker does not have the driver's environment."""
    timeout: int

    @contextmanager
    def connected(self, client_class: Any) -> Iterator["Line"]:
        """Given its transport, Spanner's client adds no metrics, which would look for a metadata server."""
        transport_class = client_class.get_transport_class("grpc")
        if self.emulator:
            channel = grpc.insecure_channel(self.emulator, [("grpc.max_receive_message_length", -1)])
            transport = transport_class(channel=channel)
        else:
            transport = transport_class()
        try:
            yield Line(client_class(transport=transport), self.timeout)
        finally:
            transport.close()


class Line:
    """The clients' own retries go on for hours, and their timeouts count a whole stream, not its silences."""

    def __init__(self, client: Any, timeout: int) -> None:
        self.client, self._timeout = client, timeout

    def call(self, method: Callable[..., T], request: Any, **options: Any) -> T:
        patience = Patience(self._timeout)
        while True:
            try:
                return self._answer(lambda: method(request=request, retry=None, timeout=None, **options))
            except exceptions.GoogleAPICallError as error:
                if not patience.waits_out(error):
                    raise

    def stream(self, method: Callable[..., Iterator[T]], request: Any, **options: Any) -> Iterator[T]:
        """One attempt. Only the caller knows where to resume."""
        messages = self._answer(lambda: method(request=request, retry=None, timeout=None, **options))
        while (message := self._answer(lambda: next(messages, None))) is not None:
            yield message

    def _answer(self, wait: Callable[[], T]) -> T:
        expired = threading.Event()

        def hang_up() -> None:
            expired.set()
            self.client.transport.close()

        timer = threading.Timer(self._timeout, hang_up)
        timer.daemon = True
        timer.start()
        try:
            return wait()
        finally:
            timer.cancel()
            timer.join()
            if expired.is_set():
                raise no_answer(self._timeout)


class Patience:
    """For one outage. Progress calls for a new one."""

    def __init__(self, timeout: int) -> None:
        self._left, self._pause = min(timeout, RETRY_SECONDS), 0.1
        self._first: float | None = None

    def waits_out(self, error: exceptions.GoogleAPICallError) -> bool:
        """Pauses before it says that another attempt is due."""
        is_cut = isinstance(error, exceptions.InternalServerError) and any(
            words in str(error).lower() for words in ("rst_stream", "rst stream", "unexpected eos")
        )
        if not is_cut and not isinstance(error, exceptions.ServiceUnavailable | exceptions.ResourceExhausted):
            return False
        self._first = self._first or time.monotonic()
        if time.monotonic() + self._pause > self._first + self._left:
            return False
        time.sleep(self._pause)
        self._pause = min(2 * self._pause, 5)
        return True


def explain(error: Exception, roles: str) -> PlaError | None:
    """The service's own message can quote a value."""
    if isinstance(error, exceptions.RetryError):
        error = error.cause
    # gRPC reports a token that cannot be had as an outage.
    if (isinstance(error, GoogleAuthError) and not isinstance(error, TransportError)) or (
        isinstance(error, exceptions.ServiceUnavailable) and "metadata from plugin" in str(error)
    ):
        return InfrastructureError(f"no valid credentials were found; {_LOG_IN}")
    if isinstance(error, exceptions.Unauthorized):
        return InfrastructureError(f"the service refused the login; {_LOG_IN}")
    if isinstance(error, exceptions.Forbidden):
        return InfrastructureError(f"access was denied; the account needs {roles}")
    if isinstance(error, exceptions.TooManyRequests):
        return InfrastructureError("a quota is used up; try later")
    if isinstance(error, exceptions.ServiceUnavailable | TransportError | OSError):
        return InfrastructureError("the service is down, out of reach or did not answer in time")
    if isinstance(error, exceptions.OutOfRange):
        return ViolationError("the service could not compute a row: OutOfRange")
    if isinstance(error, exceptions.FailedPrecondition):
        return InfrastructureError("the snapshot has expired, or the table was changed under it; run again")
    if isinstance(error, exceptions.GoogleAPICallError):
        kind = InvalidError if isinstance(error, exceptions.BadRequest) else InfrastructureError
        return kind(f"the service answered {type(error).__name__}")
    return None
