"""How erasure and upkeep reach the tables of dbt consumers. The lake is asked, since contracts change."""

import logging
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from pla_dagster.contract.project import Project
from pla_dagster.contract.table import Table, TableRef
from pla_dagster.errors import PlaError
from pla_dagster.lake import purging
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.layout import Lake
from pla_dagster.lake.models import models_of, open_models, owners
from pla_dagster.lake.record import Record
from pla_dagster.lake.upkeep import Kept, keep_up, keep_up_metadata, oldest_write
from pla_dagster.zones.dbt import state
from pla_dagster.zones.dbt.step import run_consumer
from pla_dagster.zones.erasure.receipt import Line
from pla_dagster.zones.erasure.scan import Scanner
from pla_dagster.zones.protection import hash_key


def models_of_readers(lake: Lake, source: str) -> dict[str, list[TableRef]]:
    """By consumer, the tables of each that has ever read this contract's Copper."""
    models: dict[str, list[TableRef]] = {}
    for ref, owner in owners(lake).items():
        models.setdefault(owner, []).append(ref)
    return {name: refs for name, refs in models.items() if source in state.sources_ever_read(Record(lake, name))}


def _why_not_rebuilt(project: Project, name: str) -> str | None:
    if name not in project.dbt_consumers:
        return "it has no valid file in contracts/consumers/"
    try:
        summary = run_consumer(project, project.dbt_consumers[name]).summary
    except PlaError as error:
        return str(error)
    return None if summary.outcome in ("written", "unchanged") else summary.message


def _drop_made_from(lake: Lake, name: str, source: str, engine: Engine) -> None:
    """Its other tables stay, without their old versions, which may once have come from the source."""
    with open_models(lake, name, engine) as step:
        for target in step.targets:
            if (written := step.record.written(target)) and source in written.detail["sources"]:
                step.stage(target, "drop")
        purging.stage_due(step, step.targets)
        step.commit()
        step.take_back()
        purging.finish(step)


def erase_in_models(
    project: Project, lake: Lake, table: Table, values: Mapping[str, str], engine: Engine
) -> Iterator[Line]:
    """After the subject has left Copper. What cannot be rebuilt now is dropped, since an erasure does not wait."""
    scanner = Scanner(lake, table, values, hash_key(project.settings, lake, table))
    for name, before in models_of_readers(lake, table.name).items():
        if cause := _why_not_rebuilt(project, name):
            message = "%s loses the tables that come from %s until its next build, because %s"
            logging.getLogger("pla").warning(message, name, table.name, cause)
            _drop_made_from(lake, name, table.name, engine)
        now = models_of(lake, name)
        for ref in sorted({*before, *now}):
            found = scanner.scan(lake.table(ref), {field: [field] for field in values})
            action = "dropped" if ref not in now else "purged" if cause else "rebuilt"
            yield Line(str(ref), action, None, found.files, found.traces)


def keep_up_models(lake: Lake, name: str, retention: timedelta, engine: Engine) -> list[Kept]:
    if not Record(lake, name).exists:
        return []
    with open_models(lake, name, engine) as step:
        state.finish_published(step)
        kept = [keep_up(step, target, retention) for target in step.targets]
        keep_up_metadata(lake, lake.commit_record(name), retention)
    return kept


def oldest_rows_in_models(lake: Lake, source: str) -> list[datetime]:
    """For each model that comes from the source, how old the source's rows are in the oldest files that it keeps."""
    times = []
    for name, refs in models_of_readers(lake, source).items():
        record = Record(lake, name)
        for target in map(str, refs):
            oldest = oldest_write(record, target)
            kept = (c for c in record.of(target) if oldest and c.seq >= oldest.seq and c.action == "replace")
            if pin := next((c.detail["sources"][source] for c in kept if source in c.detail["sources"]), None):
                times.append(datetime.fromisoformat(pin.get("deletes", pin)["at"]))
    return times
