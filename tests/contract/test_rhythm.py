"""Delivery terms as schedules, deadlines and Dagster's freshness policies."""

import itertools
from datetime import UTC, datetime, timedelta

import pytest
from dagster._utils.schedules import get_latest_completed_cron_tick, schedule_execution_time_iterator

from pla_dagster.contract.rhythm import Deadline, promise_of, schedule_of
from pla_dagster.orchestration.freshness import freshness_policy
from pla_dagster.orchestration.location import build_definitions
from tests.support.terms import declare_terms

NEW_YORK, SAO_PAULO = "America/New_York", "America/Sao_Paulo"


def table_with(folder, *terms, **workflow):
    declare_terms(folder, "t", *terms, **workflow)
    return folder.load().tables["t"]


def utc(text):
    return datetime.fromisoformat(f"2026-{text}Z")


@pytest.mark.parametrize(
    ("terms", "own", "cron", "delivered", "due"),
    [
        (("daily", "06:00 UTC", "30min"), None, "0 6 * * * UTC", "01-05 06:10", "01-06 06:30"),
        # Yesterday's late delivery is not today's.
        (("daily", "06:00 UTC", "30min"), None, "0 6 * * * UTC", "01-05 23:00", "01-06 06:30"),
        ((None, f"23:45 {SAO_PAULO}", None), None, f"45 23 * * * {SAO_PAULO}", "01-05 02:50", "01-06 03:45"),
        (("hourly", "6:15 Asia/Kolkata", None), None, "45 * * * * UTC", "01-05 10:46", "01-05 12:15"),
        (("weekly", "06:00", "2d"), None, "0 6 * * 1 UTC", "01-05 06:10", "01-14 06:00"),
        (("monthly", "06:00", "90s"), None, "0 6 1 * * UTC", "01-01 06:01", "02-01 06:02"),
        (("daily", None, "2h"), None, "0 0 * * * UTC", "01-05 13:00", "01-06 15:00"),
        (("daily", "06:00", "2d"), None, "0 6 * * * UTC", "01-05 06:10", "01-08 06:10"),
        (("daily", "06:00", "30min"), "0 22 * * *", "0 22 * * * UTC", "01-05 22:05", "01-07 06:30"),
        (("daily", "06:00", "30min"), "0 5 * * 1-5", "0 5 * * 1-5 UTC", "01-09 05:05", "01-10 06:30"),
        (("weekly", "06:00", "30min"), "0 5 * * 5", "0 5 * * 5 UTC", "01-09 05:05", "01-16 05:35"),
        # 02:00 is skipped on 8 March, and 01:30 comes twice on 1 November.
        (("daily", f"02:00 {NEW_YORK}", "30min"), None, f"0 2 * * * {NEW_YORK}", "03-07 07:05", "03-08 07:30"),
        (("daily", f"01:30 {NEW_YORK}", "10min"), None, f"30 1 * * * {NEW_YORK}", "10-31 05:35", "11-01 06:40"),
    ],
)
def test_terms_give_a_schedule_and_a_deadline(folder, terms, own, cron, delivered, due):
    table = table_with(folder, *terms, **({"schedule": own, "timezone": "UTC"} if own else {}))
    schedule = schedule_of(table)
    assert f"{schedule.cron} {schedule.timezone}" == cron
    assert promise_of(table).due_after(utc(delivered)) == utc(due)
    assert freshness_policy(promise_of(table)) is not None


@pytest.mark.parametrize(
    ("terms", "workflow"),
    [
        (("daily", f"00:30 {NEW_YORK}", "3h"), {}),
        (("daily", f"01:30 {NEW_YORK}", "10min"), {}),
        (("daily", "06:00 Europe/Berlin", "30min"), {"schedule_america_sp": "0 0 * * *"}),
        (("monthly", "23:00 Australia/Sydney", "2d"), {}),
    ],
)
def test_over_a_year_of_dagsters_ticks_only_a_missed_run_is_late(folder, terms, workflow):
    table = table_with(folder, *terms, **workflow)
    schedule, promise = schedule_of(table), promise_of(table)
    assert isinstance(promise, Deadline)
    ticks = schedule_execution_time_iterator(utc("01-01 00:00").timestamp(), schedule.cron, schedule.timezone)
    count = 14 if terms[0] == "monthly" else 367
    runs = [tick.astimezone(UTC) + timedelta(minutes=5) for tick in itertools.islice(ticks, count)]
    for last, following, third in zip(runs, runs[1:], runs[2:], strict=False):
        assert following < promise.due_after(last) < third
        # As Dagster judges it, just before the following run ends.
        deadline = get_latest_completed_cron_tick(promise.cron, following - timedelta(seconds=1), promise.timezone)
        assert last >= deadline.astimezone(UTC) - promise.window


def test_contracts_share_a_schedule_and_copper_has_the_policy(folder):
    declare_terms(folder, "a", "daily", "06:00 UTC", "30min")
    declare_terms(folder, "b", None, "6:00", "2h")
    declare_terms(folder, "c", "hourly", None, None, paused=True)
    definitions = build_definitions(folder.load())
    assert sorted(each.name for each in definitions.schedules) == ["daily_0600_UTC", "upkeep"]
    policies = {
        spec.key.to_user_string(): (policy.deadline_cron, policy.lower_bound_delta)
        for spec in definitions.resolve_all_asset_specs()
        if (policy := spec.freshness_policy)
    }
    assert policies == {
        "copper/a": ("30 6 * * *", timedelta(minutes=30)),
        "copper/b": ("0 8 * * *", timedelta(hours=2)),
    }


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ((None, None, "1h"), "warning: nothing can be late without"),
        (("daily", "06:00", "0s"), "warning: the run starts at `delivery_time`"),
        (("daily", "6am", None), "error: delivery_time: '6am' is not a time of day"),
        (("dayly", None, None), "did you mean 'daily'?"),
    ],
)
def test_terms_that_cannot_work_are_named(folder, terms, words):
    declare_terms(folder, "t", *terms)
    (problem,) = folder.problems()
    assert words in problem
