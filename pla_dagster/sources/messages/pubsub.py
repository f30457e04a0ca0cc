"""A Pub/Sub subscription through Google's client: pulls, leases and acknowledgements."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from google.api_core import exceptions
from google.pubsub_v1 import PullResponse, SubscriberClient

from pla_dagster.contract.source_models import PubSubConfig
from pla_dagster.errors import InvalidError, PlaError
from pla_dagster.sources.messages.message import FETCH_BYTES, Message
from pla_dagster.sources.tables import google_calls
from pla_dagster.sources.tables.google_calls import Endpoint, Patience
from pla_dagster.sources.tables.guarding import Guard

PULL_SECONDS = 5.0
"""The service may hold a pull open while it has nothing."""
FETCH_SECONDS = 10.0
_PEEK_SECONDS = 2.0
_MOST_PER_REQUEST = 1000
# The service refuses a request of over 512 KB.
_MOST_ID_BYTES = 400_000
_SHORTEST_LEASE = 10
_ROLES = "roles/pubsub.subscriber and roles/pubsub.viewer on the subscription"


def _explain(error: Exception) -> PlaError | None:
    if isinstance(error, exceptions.NotFound):
        return InvalidError("there is no such subscription; check `project_id` and `subscription_id`")
    if isinstance(error, exceptions.FailedPrecondition):
        return InvalidError("it cannot be pulled from; it may be detached, or deliver by push or export")
    return google_calls.explain(error, _ROLES)


def _requests(ack_ids: Sequence[str]) -> Iterator[list[str]]:
    held: list[str] = []
    size = 0
    for ack_id in ack_ids:
        if held and (len(held) == _MOST_PER_REQUEST or size + len(ack_id) > _MOST_ID_BYTES):
            yield held
            held, size = [], 0
        held.append(ack_id)
        size += len(ack_id)
    if held:
        yield held


class Subscription:
    def __init__(self, client: Any, config: PubSubConfig, guard: Guard, patience: int) -> None:
        self._client, self._config, self._guard, self._patience = client, config, guard, patience
        self._path = f"projects/{config.project_id}/subscriptions/{config.subscription_id}"
        self._leased: list[str] = []
        found = self._call(client.get_subscription, {})
        named = config.topic_id
        if found.topic != (named if "/" in named else f"projects/{config.project_id}/topics/{named}"):
            raise InvalidError(
                f"it belongs to {found.topic}, not to `topic_id: {named}`; "
                "a topic of another project is written projects/<project>/topics/<topic>"
            )
        self.topic: str = found.topic
        self.minds_returns = bool(found.dead_letter_policy.dead_letter_topic) or "retry_policy" in found
        """Whether a message that is handed back comes closer to the dead letters, or is held back for a time."""
        self._lease = max(found.ack_deadline_seconds, _SHORTEST_LEASE)

    def _call(self, method: Any, request: dict[str, object], seconds: float | None = None) -> Any:
        patience, request = Patience(self._patience), {"subscription": self._path, **request}
        while True:
            try:
                return method(request=request, retry=None, timeout=seconds or self._patience)
            except exceptions.GoogleAPICallError as error:
                if not patience.waits_out(error):
                    raise

    def _pull(self, most: int, seconds: float) -> Sequence[Any]:
        try:
            response = self._call(self._client.pull, {"max_messages": most}, seconds)
        except exceptions.DeadlineExceeded:
            return ()
        # The client's wrappers take several times as long to read as the messages inside them.
        received: Sequence[Any] = PullResponse.pb(response).received_messages
        self._leased += [each.ack_id for each in received]
        return received

    def _set_deadline(self, ack_ids: Sequence[str], seconds: int) -> None:
        for some in _requests(ack_ids):
            # A lease that runs out costs a redelivery, and nothing else.
            with suppress(Exception):
                request = {"subscription": self._path, "ack_ids": some, "ack_deadline_seconds": seconds}
                self._client.modify_ack_deadline(request=request, retry=None, timeout=self._lease / 4)

    def _extend_until(self, done: threading.Event) -> None:
        while not done.wait(self._lease / 4):
            self._set_deadline(list(self._leased), self._lease)

    @contextmanager
    def leasing(self) -> Iterator[None]:
        """Keeps what is pulled from being delivered again, and at the end hands back what was not acknowledged."""
        done = threading.Event()
        extender = threading.Thread(target=self._extend_until, args=(done,), daemon=True)
        extender.start()
        try:
            yield
        finally:
            done.set()
            extender.join()
            self._set_deadline(self._leased, 0)
            self._leased = []

    def fetch(self, seconds: float) -> list[Message]:
        """Ends at the first empty pull, since a key's next messages come only once its last are acknowledged."""
        messages: list[Message] = []
        size, end = 0, time.monotonic() + min(seconds, FETCH_SECONDS)
        while (room := self._config.max_records_per_fetch - len(messages)) > 0 and size < FETCH_BYTES:
            received = self._guard.run(lambda: self._pull(min(room, _MOST_PER_REQUEST), PULL_SECONDS))
            for each in (each.message for each in received):
                at: datetime | None = each.publish_time.ToDatetime(UTC) if each.HasField("publish_time") else None
                position = len(messages) + 1
                messages.append(Message(each.message_id, each.data, each.attributes, at, each.ordering_key, position))
                size += len(messages[-1].payload)
            if not received or time.monotonic() >= end:
                break
        return messages

    def acknowledge(self) -> int:
        """All that has been fetched. Returns for how many messages that failed."""
        failed = len(self._leased)
        for some in _requests(self._leased):
            try:
                self._call(self._client.acknowledge, {"ack_ids": some})
                failed -= len(some)
            except (exceptions.ServiceUnavailable, exceptions.DeadlineExceeded):
                # Each further request would wait as long.
                break
            except exceptions.GoogleAPICallError:
                continue
        self._leased = []
        return failed

    def peek(self) -> str | None:
        """The id of a message that waits, which is handed back at once."""
        with self.leasing():
            received = self._guard.run(lambda: self._pull(1, min(self._patience, _PEEK_SECONDS)))
        return str(received[0].message.message_id) if received else None


@contextmanager
def subscribed(name: str, config: PubSubConfig, patience: int) -> Iterator[Subscription]:
    guard = Guard(name, _explain)
    connection = Endpoint(os.environ.get("PUBSUB_EMULATOR_HOST"), patience).connected(SubscriberClient)
    with ExitStack() as opened:
        yield guard.run(lambda: Subscription(opened.enter_context(connection).client, config, guard, patience))
