"""Bronze from a subscription, with Google's client against a scripted server. No engine starts."""

import sys
import time
from itertools import count

import pytest

from pla_dagster.errors import InfrastructureError, InvalidError
from pla_dagster.lake import delta
from pla_dagster.zones.arrivals import waiting
from pla_dagster.zones.batches import load_batches
from tests.support.pubsub_script import CONFIG


def messages(*numbers):
    return [(f"m{n}", b'{"id": %d}' % n) for n in numbers]


@pytest.fixture
def load(folder, script):
    def load(**config):
        folder.declare_stream("t", "id int", fmt="pubsub", source=CONFIG | config)
        return folder.step("t", "bronze")

    return load


def sizes(folder):
    return [batch.rows for batch in load_batches(folder.record("t"))]


def test_empty_answers_do_not_end_the_run_and_each_ack_follows_its_commit(folder, script, load):
    script.answers += [[], messages(1), [], [], [], messages(2)]
    script.fail("pull", "DEADLINE_EXCEEDED", times=1)
    recorded = []
    script.before_ack = lambda: recorded.append(folder.column("bronze.t", "messageId"))
    assert load().warnings == ()
    assert recorded == [["m1"], ["m1", "m2"]]
    assert script.acknowledged == ["m1", "m2"]


def test_a_lasting_run_hands_on_what_it_has_at_the_first_empty_fetch(folder, script, load):
    load()
    script.answers += [messages(1), [], [], messages(2)]
    assert folder.step("t", "bronze", is_lasting=True).warnings == ()
    assert script.acknowledged == ["m1"]


def test_fetches_and_requests_keep_to_their_limits(folder, script, load):
    script.answers.append(messages(*range(2600)))
    script.ack_id_length = 900
    assert load(max_records_per_fetch=1500).warnings == ()
    assert (sizes(folder), script.asked[:4]) == ([1500, 1100], [1000, 500, 1000, 500])
    assert script.acknowledged == [f"m{n}" for n in range(2600)]


@pytest.mark.long
def test_large_messages_end_a_fetch_and_then_the_run(folder, script, load, monkeypatch):
    monkeypatch.setattr("pla_dagster.sources.messages.pubsub.FETCH_BYTES", 5_000_000)
    monkeypatch.setattr("pla_dagster.zones.streams.subscription.RUN_BYTES", 10_000_000)
    script.answers += [[(f"m{n}", b"x" * 4_500_000)] for n in range(5)]
    assert "left to the next" in load().warnings[0]
    assert (sizes(folder), len(script.answers)) == ([2, 2], 1)


def test_a_backlog_that_never_ends_is_left_at_the_time_budget(folder, script, load):
    numbers = count()
    script.answers.append(lambda: messages(next(numbers)))
    assert "`time_budget: 1s`" in load(time_budget="1s").warnings[0]
    assert folder.column("bronze.t", "messageId") == script.acknowledged == [f"m{n}" for n in range(next(numbers))]


def test_steady_traffic_ends_the_run_once_only_new_messages_come(folder, script, load):
    numbers, script.published = count(), {"seconds": int(time.time()) + 3600}
    script.answers.append(lambda: messages(next(numbers)))
    assert (load(max_records_per_fetch=2).warnings, sizes(folder)) == ((), [2, 2, 2])


def test_a_failed_ack_loses_nothing_and_the_run_goes_on(folder, script, load):
    script.answers += [messages(1), [], messages(1, 2)]
    script.fail("ack", "INVALID_ARGUMENT", times=1)
    assert load().warnings == ("1 acknowledgement failed; the messages are safe, and repeats are dropped",)
    assert (folder.column("bronze.t", "messageId"), script.acknowledged) == (["m1", "m1", "m2"], ["m1", "m2"])


def test_acks_that_always_fail_end_the_run(folder, script, load):
    script.answers.append(lambda: messages(1))
    script.fail("ack", "PERMISSION_DENIED")
    assert "3 acknowledgements failed" in load(max_records_per_fetch=1).warnings[0]


def test_a_short_outage_is_waited_out(script, load):
    script.answers.append(messages(1))
    for call in ("get", "pull", "ack"):
        script.fail(call, "UNAVAILABLE", times=1)
    assert (load().warnings, script.acknowledged) == ((), ["m1"])


def test_leases_are_extended_while_a_commit_lasts_and_given_up_if_it_fails(script, load, monkeypatch):
    def slow_and_failing(*_):
        for _ in range(400):
            time.sleep(0.05 * (not script.deadlines))
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pla_dagster.sources.messages.pubsub._SHORTEST_LEASE", 1)
    script.subscription["ack_deadline_seconds"] = 2
    script.answers.append(messages(1))
    monkeypatch.setattr("pla_dagster.zones.streams.landing.Landing.commit", slow_and_failing)
    with pytest.raises(InfrastructureError, match="No space left"):
        load()
    assert (script.deadlines[0], script.deadlines[-1], script.acknowledged) == (("m1", 2), ("m1", 0), [])


def test_rows_without_their_record_are_not_acknowledged_and_are_taken_back(folder, script, load, monkeypatch):
    script.answers += [messages(1), [], messages(2), [], messages(2)]
    original, appends = delta.append_rows, count(1)
    with monkeypatch.context() as patch:
        patch.setattr(delta, "append_rows", lambda *a, **k: original(*a, **k) if next(appends) < 4 else 1 / 0)
        with pytest.raises(InfrastructureError):
            load()
    assert script.acknowledged == ["m1"]
    load()
    assert folder.column("bronze.t", "messageId") == ["m1", "m2"]


@pytest.mark.parametrize(
    ("config", "status", "kind", "words"),
    [
        ({"topic_id": "other"}, None, InvalidError, "belongs to projects/p/topics/events, not to `topic_id: other`"),
        ({"topic_id": "projects/q/topics/events"}, None, InvalidError, "belongs to"),
        ({}, "NOT_FOUND", InvalidError, "pubsub:s: there is no such subscription"),
        ({}, "PERMISSION_DENIED", InfrastructureError, "roles/pubsub.viewer"),
    ],
)
def test_the_wrong_subscription_is_never_pulled_from(script, load, config, status, kind, words):
    script.fail("get", status, times=-1 if status else 0)
    with pytest.raises(kind, match=words) as caught:
        load(**config)
    assert (script.asked, "canary" in str(caught.value)) == ([], False)


def test_a_missing_client_names_its_extra(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "pla_dagster.sources.messages.pubsub", None)
    monkeypatch.delattr("pla_dagster.sources.messages.pubsub", raising=False)
    with pytest.raises(InvalidError, match=r"pla-dagster\[pubsub\]"):
        load()


def test_a_look_hands_the_message_back(folder, script):
    folder.declare_stream("t", "id int", fmt="pubsub", source=CONFIG)
    script.answers.append(messages(1))
    assert [waiting(folder.settings, folder.load().tables["t"], 5) for _ in range(2)] == ["message:m1", None]
    assert (script.deadlines, script.acknowledged) == ([("m1", 0)], [])


@pytest.mark.parametrize(
    "policy",
    [{"dead_letter_policy": {"dead_letter_topic": "projects/p/topics/dead"}}, {"retry_policy": {}}],
)
def test_there_is_no_look_where_it_would_count_against_the_message(folder, script, policy):
    folder.declare_stream("t", "id int", fmt="pubsub", source=CONFIG)
    script.subscription |= policy
    assert waiting(folder.settings, folder.load().tables["t"], 5).startswith("poll:")
    assert script.asked == []
