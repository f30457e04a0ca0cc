"""Opens a subscription. Its client library is imported only when a contract needs it."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from pla_dagster.contract.source_models import PubSubSource
from pla_dagster.sources.tables.opening import needing

if TYPE_CHECKING:
    from pla_dagster.sources.messages.pubsub import Subscription

_CALL_SECONDS = 20


def open_subscription(source: PubSubSource, patience: int = _CALL_SECONDS) -> AbstractContextManager["Subscription"]:
    """`patience` is how many seconds a call may take."""
    name = f"pubsub:{source.dynamic_configs.subscription_id}"
    with needing("pubsub", name):
        from pla_dagster.sources.messages import pubsub
    return pubsub.subscribed(name, source.dynamic_configs, patience)
