"""Checks across contracts between a Copper table and those who subscribe to it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pla_dagster.contract.loader import Loaded
from pla_dagster.contract.problems import Finding, KeyPath
from pla_dagster.contract.subscriptions import Consumes, Subscription, is_compatible
from pla_dagster.contract.table import Table


def orchestrated_subscriptions(tables: Iterable[Table]) -> list[Subscription]:
    return [
        Subscription(each.name, "orchestrated", each.domain, each.lake_owner, each.file, each.consumes, each.paused)
        for each in tables
        if each.consumes
    ]


def subscribers(subscriptions: Iterable[Subscription]) -> dict[str, list[str]]:
    """By contract, the owners of its consumers. They count among its `consumers` without being listed there."""
    owners = defaultdict(list)
    for subscription in subscriptions:
        owners[subscription.consumes.source].append(subscription.owner)
    return owners


def check_version(consumer: str, wanted: Consumes, producer: Table, at: KeyPath) -> Iterator[Finding]:
    """Only a warning: the consumer goes on with what has passed until the producer's new version does."""
    if not is_compatible(wanted.version, producer.contract_version):
        message = (
            f"{producer.contract_file} has version {producer.contract_version or 'none'}, which does not serve "
            f"{wanted.version}; {consumer} will not build from its runs"
        )
        yield Finding((*at, "version"), message, "warning")


def check_versions(contracts: Sequence[Loaded]) -> None:
    tables = {loaded.name: loaded.table for loaded in contracts if loaded.table}
    for loaded in contracts:
        wanted = loaded.table.consumes if loaded.table else None
        if wanted and (producer := tables.get(wanted.source)):
            loaded.document.report(*check_version(loaded.name, wanted, producer, ("ingestion", "consumes")))


def check_sign_offs(contracts: Sequence[Loaded], subscriptions: Iterable[Subscription]) -> None:
    owners = subscribers(subscriptions)
    for loaded, table in ((loaded, loaded.table) for loaded in contracts if loaded.table):
        for index, sign_off in enumerate(table.sign_offs):
            is_known = sign_off.consumer in (*table.consumers, *owners.get(table.name, ()))
            if not is_known and sign_off.version == table.contract_version:
                message = f"'{sign_off.consumer}' signs off, but is not among `consumers`"
                loaded.report_in_terms(
                    Finding((*loaded.terms_root, "sign_offs", index, "consumer"), message, "warning")
                )
