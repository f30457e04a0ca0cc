"""Lands a subscription's messages: fetch, commit, and only then acknowledge."""

import time
from datetime import UTC, datetime

from pla_dagster.contract.scalars import parse_duration
from pla_dagster.contract.source_models import PubSubSource
from pla_dagster.sources.messages.opening import open_subscription
from pla_dagster.wording import counted
from pla_dagster.zones.streams.landing import Landing

RUN_BYTES = 2 << 30
_BARREN_FETCHES = 3
"""One empty answer does not prove that nothing waits."""


def land_messages(source: PubSubSource, landing: Landing, *, is_lasting: bool) -> list[str]:
    """Takes what was published before it began, and whatever comes along with that. Returns its warnings."""
    budget, began = source.dynamic_configs.time_budget, datetime.now(UTC)
    end = time.monotonic() + parse_duration(budget).total_seconds()
    # A lasting run pulls again soon, and all that it has landed waits for this step to end.
    most_barren = 1 if is_lasting else _BARREN_FETCHES
    barren = size = failed = 0
    with open_subscription(source) as subscription, subscription.leasing():
        while barren < most_barren and size < RUN_BYTES and (left := end - time.monotonic()) > 0:
            messages = subscription.fetch(left)
            if messages:
                landing.commit({subscription.topic: messages}, subscription.topic)
            unacknowledged = subscription.acknowledge()
            failed += unacknowledged
            size += sum(len(message.payload) for message in messages)
            has_backlog = any((message.published_at or began) <= began for message in messages)
            # What is never acknowledged comes again and again, so it must not keep the run going.
            barren = 0 if has_backlog and unacknowledged < len(messages) else barren + 1
    warnings = [f"{counted(failed, 'acknowledgement')} failed; the messages are safe, and repeats are dropped"]
    spent = f"its {RUN_BYTES >> 30} GiB" if size >= RUN_BYTES else f"`time_budget: {budget}`"
    is_cut_short = barren < most_barren and bool(landing.batches)
    return (
        warnings * bool(failed) + [f"the run has used up {spent}; what still waits is left to the next"] * is_cut_short
    )
