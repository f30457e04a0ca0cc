"""A failure stops what follows it. Those tables must still let go of what has become protected."""

import logging
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from graphlib import TopologicalSorter
from typing import cast

from pla_dagster.contract.project import Project
from pla_dagster.contract.table import TableRef, Zone
from pla_dagster.errors import InvalidError, ViolationError
from pla_dagster.lake import purging
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.failures import guarded
from pla_dagster.lake.layout import Lake, open_lake
from pla_dagster.lake.record import Record
from pla_dagster.zones.batches import live_batches, load_batches
from pla_dagster.zones.in_force import as_published, last_passed, request_for
from pla_dagster.zones.protection import hash_key, raises_protection
from pla_dagster.zones.protocol import Request
from pla_dagster.zones.reading import Snapshot
from pla_dagster.zones.steps import has_purged_input, run_step


def _is_copper_owed(request: Request, snapshot: Snapshot, lake: Lake) -> bool:
    table, copper = request.table, snapshot.written(TableRef("copper", request.table.name))
    if copper is None:
        ref = TableRef("quarantine", table.name)
        return snapshot.written(ref) is not None and raises_protection(table, snapshot.columns(ref))
    passed = last_passed(request, snapshot.record(table.name), table)[0]
    key = hash_key(request.settings, lake, table) if copper.detail["key"] else None
    is_rotated = key is not None and key.fingerprint != copper.detail["key"]
    return is_rotated or raises_protection(passed, snapshot.columns(TableRef("copper", table.name)))


def is_owed(project: Project, ref: TableRef) -> bool:
    """Whether the table, its old versions or its export still hold what is now protected upstream of it."""
    lake = open_lake(project.settings.lake)
    snapshot = Snapshot(lake, {})
    record = snapshot.record(ref.name)
    written, purged, exported = record.written(ref.zone), record.purged(ref.zone), record.noted(f"{ref.zone}:export")
    if purging.is_due(record) or (written and purged and exported and exported.seq < written.seq < purged.seq):
        return True
    if ref.zone == "copper":
        return bool(live_batches(load_batches(record))) and _is_copper_owed(
            request_for(project, ref.name), snapshot, lake
        )
    return has_purged_input(lake, ref.name, record, ref.zone)


def _protect(project: Project, ref: TableRef, engine: Engine) -> None:
    if not is_owed(project, ref):
        return
    request, lake = request_for(project, ref.name), open_lake(project.settings.lake)
    if ref.zone != "copper":
        table, *related = (
            as_published(request, Record(lake, each.name), each) for each in (request.table, *request.related.values())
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
        for ref in (TableRef(zone, name) for zone in table.zones if name == failed.name or not table.paused):
            for read in project.upstream(ref):
                readers[read].append(ref)
    found, waiting = set[TableRef](), [failed]
    while waiting:
        waiting += (new := set(readers[waiting.pop()]) - found)
        found |= new
    return found
