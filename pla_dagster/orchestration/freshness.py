"""A contract's delivery terms as the freshness policy of its Copper asset."""

from functools import cache

import dagster as dg

from pla_dagster.contract.rhythm import Deadline, MaxAge


@cache
def freshness_policy(promise: Deadline | MaxAge | None) -> dg.FreshnessPolicy | None:
    """Cached, because Dagster walks a thousand ticks of the cron for each policy that is made."""
    if isinstance(promise, Deadline):
        return dg.FreshnessPolicy.cron(promise.cron, promise.window, promise.timezone)
    return dg.FreshnessPolicy.time_window(promise.age) if promise else None
