"""A failure stops what follows it. Those tables must still let go of what has become protected."""

import logging
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from graphlib import TopologicalSorter
from typing import cast

from pla_dagster.contract.project import Project
from pla_dagster.contract.table import ZONES, TableRef, Zone
from pla_dagster.errors import InvalidError, ViolationError
from pla_dagster.lake import purging
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.failures import guarded
from pla_dagster.lake.layout import open_lake
from pla_dagster.lake.record import Record
from pla_dagster.zones.in_force import as_published, last_passed, request_for
from pla_dagster.zones.protection import raises_protection
from pla_dagster.zones.reading import Snapshot
from pla_dagster.zones.steps import has_purged_input, run_step


def is_owed(project: Project, ref: TableRef) -> bool:
    """Whether the table, its old versions or its export still hold what is now protected upstream of it."""
    lake = open_lake(project.settings.lake)
    snapshot = Snapshot(lake, {})
    record, table = snapshot.record(ref.name), request_for(project, ref.name).table
    written, purged, exported = record.written(ref.zone), record.purged(ref.zone), record.noted(f"{ref.zone}:export")
    if written is None:
        return False
    if purging.is_due(record) or (purged and exported and exported.seq < written.seq < purged.seq):
        return True
    if ref.zone == "copper":
        return raises_protection(last_passed(project.settings, record, table), snapshot.columns(ref))
    return has_purged_input(lake, ref.name, record, ref.zone)


def _protect(project: Project, ref: TableRef, engine: Engine) -> None:
    if not is_owed(project, ref):
        return
    request, lake = request_for(project, ref.name), open_lake(project.settings.lake)
    if ref.zone != "copper":
        table, *related = (
            as_published(project.settings, Record(lake, each.name), each)
            for each in (request.table, *request.related.values())
        )
        request = replace(request, table=table, related={each.name: each for each in related})
    result = run_step(cast(Zone, ref.zone), request, engine)
    if is_owed(project, ref):
        raise ViolationError(result.message.partition("\n")[0])
    logging.getLogger("pla").info("%s: protected anew, from what last passed", ref)


def protect_stopped(project: Project, stopped: Collection[TableRef], engine: Engine) -> None:
    """Runs those of the steps that a failure has stopped which must not wait: they hold what is now protected."""
    refs = {ref for ref in stopped if ref.zone != "bronze" and ref.name in project.tables}
    for ref in TopologicalSorter(
        {ref: refs.intersection(project.upstream(ref)) for ref in sorted(refs)}
    ).static_order():
        try:
            guarded(partial(_protect, project, ref, engine))
        except (InvalidError, ViolationError) as error:
            logging.getLogger("pla").warning("warning: %s may still hold what is now protected: %s", ref, error)


def downstream(project: Project, failed: TableRef) -> set[TableRef]:
    readers = defaultdict(list)
    for name, table in project.tables.items():
        for ref in (TableRef(zone, name) for zone in ZONES if name == failed.name or not table.paused):
            for read in project.upstream(ref):
                readers[read].append(ref)
    found, waiting = set[TableRef](), [failed]
    while waiting:
        waiting += (new := set(readers[waiting.pop()]) - found)
        found |= new
    return found
