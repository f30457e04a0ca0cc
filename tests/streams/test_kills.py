"""A stream under SIGKILL, against Google's fake."""

import time

import pytest

from pla_dagster.zones.batches import load_batches
from tests.support.kills import dies_by_sigkill

MESSAGES = 100_000


@pytest.mark.long
def test_every_message_reaches_silver_once_through_redeliveries_and_three_kills(folder, pubsub):
    topic = pubsub.topic()
    # With no key, Silver would show any message that came through twice.
    folder.declare_stream("t", "n int required", fmt="pubsub", source=topic.config)
    topic.publish(*({"n": n} for n in range(MESSAGES)))
    # After the record, the table, and the first fetch's rows and record: between commit and acknowledgement.
    assert dies_by_sigkill(folder, "bronze", 4)
    assert len(load_batches(folder.record("t"))) == 1
    # After one more whole batch, and the rows of the next, which no record names.
    assert dies_by_sigkill(folder, "bronze", 3)
    assert len(load_batches(folder.record("t"))) == 2
    folder.passes("t", "silver")
    # The dead runs' leases run out.
    time.sleep(11)
    topic.publish({"n": MESSAGES})
    folder.step("t", "bronze")
    # After Copper's rows, before their verdict.
    assert dies_by_sigkill(folder, "copper", 1)
    folder.passes("t")
    assert sorted(folder.column("silver.t", "n")) == list(range(MESSAGES + 1))
    _, read, redelivered = map(sum, zip(*folder.ledger("row_count", "superseded_count"), strict=True))
    assert read - redelivered == MESSAGES + 1
    assert redelivered >= load_batches(folder.record("t"))[0].rows
    assert folder.step("t", "bronze").outcome == "unchanged"
