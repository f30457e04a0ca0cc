"""Which PASSED run a consumer reads, the record that it did, and how far behind that leaves it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pla_dagster.contract.consumer_checks import orchestrated_subscriptions
from pla_dagster.contract.scalars import parse_duration
from pla_dagster.contract.subscriptions import Subscription, is_compatible
from pla_dagster.contract.table import Table
from pla_dagster.errors import InvalidError
from pla_dagster.lake import domain_metadata, ledger
from pla_dagster.lake.layout import Lake
from pla_dagster.lake.record import Record
from pla_dagster.lake.step import Step
from pla_dagster.zones.batches import Stored
from pla_dagster.zones.reading import Snapshot

CONSUMED = "consumed"


class Consumed(Stored):
    source_table: str
    contract_name: str
    contract_version: str | None
    last_processed_seq: int


@dataclass(frozen=True)
class Lag:
    subscription: Subscription
    last_processed_seq: int | None
    last_passed_seq: int | None
    runs: int
    """The PASSED runs that it has not seen."""
    since: datetime | None
    """When the first of those passed."""

    def is_stalled(self, now: datetime) -> bool:
        tolerance = parse_duration(self.subscription.consumes.latency_tolerance)
        return self.since is not None and now > self.since + tolerance


def passed_run(subscription: Subscription, producer: Record) -> Consumed | None:
    """The run whose rows this record's Copper holds. Read the rows through the same record, and both agree."""
    passed, wanted = ledger.last_pass(producer), subscription.consumes
    if passed is None:
        return None
    row = passed.detail["ledger"]
    if not is_compatible(wanted.version, found := row["contract_version"]):
        raise InvalidError(
            f"{subscription.file}: {subscription.consumer} is written for version {wanted.version} of {wanted.table}, "
            f"whose last PASSED run has {f'version {found}' if found else 'none'}; adapt it, then change `version`"
        )
    return Consumed(
        source_table=wanted.source,
        contract_name=row["contract_name"],
        contract_version=found,
        last_processed_seq=row["run_seq"],
    )


def consumed_by(snapshot: Snapshot, table: Table) -> Consumed | None:
    """The run that an orchestrated consumer reads through this snapshot."""
    subscription = next(iter(orchestrated_subscriptions([table])), None)
    return passed_run(subscription, snapshot.record(subscription.consumes.source)) if subscription else None


def unconsumed_run(snapshot: Snapshot, table: Table) -> int | None:
    """The producer's last PASSED run, unless this orchestrated consumer's domain shows it as processed."""
    passed = ledger.last_pass(snapshot.record(table.consumes.source)) if table.consumes else None
    if passed is None:
        return None
    last: int = passed.detail["ledger"]["run_seq"]
    shown = domain_metadata.rows_of(snapshot.lake, table.domain, table.name)
    return None if any(row["last_processed_seq"] == last for row in shown) else last


def stage_consumed(step: Step, runs: Sequence[Consumed]) -> None:
    """All of the consumer's sources. Counts with the step's next commit, after which `publish_consumed` is due."""
    detail = {"runs": [run.model_dump() for run in runs]}
    if (noted := step.record.noted(CONSUMED)) is None or noted.detail != detail:
        step.stage(CONSUMED, "note", detail=detail)


def publish_consumed(step: Step, domain: str) -> None:
    """Call it also when there was no work, so that it finishes what a kill cut short."""
    if noted := step.record.noted(CONSUMED):
        own = {"domain": domain, "consumer": step.name, "processed_at": noted.committed_at}
        domain_metadata.put(step.lake, domain, step.name, [own | run for run in noted.detail["runs"]])


def lags(lake: Lake, subscriptions: Sequence[Subscription]) -> list[Lag]:
    """From the ledger and one table for each domain, however many consumers there are."""
    processed = {
        (domain, row["consumer"], row["source_table"]): row["last_processed_seq"]
        for domain in {subscription.domain for subscription in subscriptions}
        for row in domain_metadata.read(lake, domain)
    }
    seen = [processed.get((each.domain, each.consumer, each.consumes.source)) for each in subscriptions]
    asked = [(each.consumes.source, run_seq or 0) for each, run_seq in zip(subscriptions, seen, strict=True)]

    def lag(subscription: Subscription, run_seq: int | None, passes: Mapping[str, Any]) -> Lag:
        return Lag(subscription, run_seq, passes.get("last"), passes.get("runs", 0), passes.get("since"))

    return list(map(lag, subscriptions, seen, ledger.passes_after(lake, asked)))
