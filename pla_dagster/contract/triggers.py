"""What a stream's two `streaming` blocks say: how often each step runs, and where it keeps its place."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from pla_dagster.contract.loader import Loaded
from pla_dagster.contract.names import column_name
from pla_dagster.contract.problems import Finding, KeyPath
from pla_dagster.contract.scalars import parse_duration
from pla_dagster.contract.settings import Settings
from pla_dagster.contract.source_models import PubSubSource
from pla_dagster.contract.table import Table, Zone

GOVERNED_BY: Mapping[str, Zone] = {"bronze": "bronze", "copper": "bronze", "silver": "silver"}
"""Whose block sets the pace of a zone's step."""
_AT: Mapping[Zone, KeyPath] = {
    "bronze": ("ingestion", "bronze", "destination", "streaming", "check_point_location"),
    "silver": ("ingestion", "silver", "streaming", "check_point_location"),
}
BLOCKS = tuple(_AT)


def interval(table: Table, zone: str) -> float | None:
    """The seconds of the `processing_time` that governs the zone's step. None for `available_now`."""
    block = table.stream_blocks.get(GOVERNED_BY[zone]) if zone in GOVERNED_BY else None
    every = block.trigger.processing_time if block else None
    return parse_duration(every).total_seconds() if every else None


def is_long_running(table: Table) -> bool:
    return table.source is not None and any(interval(table, zone) for zone in table.stream_blocks)


def _absolute(settings: Settings, path: str) -> str:
    if path.startswith("gs://"):
        return "gs://" + posixpath.normpath(path.removeprefix("gs://"))
    return posixpath.normpath(settings.project / path)


def _stated(table: Table, block: Zone) -> str | None:
    return table.stream_blocks[block].check_point_location if block in table.stream_blocks else None


def checkpoint_location(settings: Settings, table: Table, block: Zone) -> str:
    if stated := _stated(table, block):
        return _absolute(settings, stated.replace("{env}", settings.env))
    environment, unity = settings.platform.environments.get(settings.env), table.destinations[block].unity
    root = (environment and environment.checkpoint_root) or f"{settings.lake}/_pla/checkpoints"
    schema, name = (unity.schema_unity, unity.table_unity) if unity else (column_name(table.domain), table.name)
    return _absolute(settings, f"{root}/{settings.env}/streaming_checkpoints/{block}/{schema}/{name}")


class _Claim(NamedTuple):
    loaded: Loaded
    block: Zone
    env: str

    def __str__(self) -> str:
        return f"{self.block}.{self.loaded.name} in {self.env} ({self.loaded.document.file})"


def _claims(settings: Settings, loaded: Loaded, table: Table) -> Iterator[tuple[str, _Claim]]:
    for block, at in _AT.items():
        stated, environments = _stated(table, block), loaded.environments
        if stated is None and table.source:
            yield checkpoint_location(settings, table, block), _Claim(loaded, block, settings.env)
        elif stated and len(environments) > 1 and "{env}" not in stated:
            sharing = " and ".join(environments)
            loaded.report(Finding(at, f"{sharing} would share this checkpoint; put {{env}} in it, or leave it out"))
        elif stated:
            for env in environments:
                yield _absolute(settings, stated.replace("{env}", env)), _Claim(loaded, block, env)


def check_checkpoints(settings: Settings, contracts: Sequence[Loaded]) -> None:
    """No checkpoint may be another's folder, or lie inside it."""
    streams = [(loaded, loaded.table) for loaded in contracts if loaded.table and loaded.table.streaming]
    claims = [(PurePosixPath(at.lower()), c) for each, table in streams for at, c in _claims(settings, each, table)]
    taken: dict[PurePosixPath, _Claim] = {}
    for path, claim in sorted(claims, key=lambda each: len(each[0].parts)):
        if other := next((taken[folder] for folder in (path, *path.parents) if folder in taken), None):
            for one, two in ((claim, other), (other, claim)):
                fix = "give each a `check_point_location` of its own"
                one.loaded.report(Finding(_AT[one.block], f"{one.block}'s checkpoint overlaps that of {two}; {fix}"))
        taken.setdefault(path, claim)


def check_subscribers(contracts: Sequence[Loaded]) -> None:
    """Pub/Sub hands each message to one reader of a subscription, so two tables would each miss a part."""
    taken: dict[tuple[str, str], Loaded] = {}
    for loaded in contracts:
        if loaded.table and isinstance(loaded.table.source, PubSubSource):
            config = loaded.table.source.dynamic_configs
            if (other := taken.setdefault((config.project_id, config.subscription_id), loaded)) is not loaded:
                for one, two in ((loaded, other), (other, loaded)):
                    message = (
                        f"{two.name} pulls from the subscription '{config.subscription_id}' too, so each would miss "
                        "what the other takes; give each a subscription of its own"
                    )
                    one.report(Finding(("ingestion", "bronze", "source"), message))
