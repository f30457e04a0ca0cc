"""Runs one zone of one contract. The only entry that Dagster, or a job on a cluster, needs."""

import time
from dataclasses import replace

from pla_dagster.contract.table import Table, TableRef, Zone
from pla_dagster.errors import ViolationError
from pla_dagster.lake import purging
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.failures import guarded
from pla_dagster.lake.layout import open_lake
from pla_dagster.lake.record import Record
from pla_dagster.lake.step import Step, open_step
from pla_dagster.zones.bronze import run_bronze
from pla_dagster.zones.copper import run_copper
from pla_dagster.zones.destinations import deliver
from pla_dagster.zones.erasure.removal import finish_erasure
from pla_dagster.zones.gold import run_gold
from pla_dagster.zones.protocol import Report, Request
from pla_dagster.zones.reports import report
from pla_dagster.zones.silver import run_silver

_ZONES = {"bronze": run_bronze, "copper": run_copper, "silver": run_silver, "gold": run_gold}


def _has_purged_input(step: Step, table: Table, zone: Zone) -> bool:
    """What had to leave an input's old versions must leave this table's too, once it is built from the new one."""
    if zone not in ("silver", "gold") or step.record.current(zone) is None:
        return False
    own = step.record.purged(zone) or step.record.of(zone)[0]
    inputs = table.gold_inputs if zone == "gold" else [TableRef("copper", table.name)]
    records = {
        name: step.record if name == step.name else Record(step.lake, name) for name in {r.stored.name for r in inputs}
    }
    purges = (records[ref.stored.name].purged(ref.target.zone) for ref in inputs)
    return any(purge and purge.committed_at > own.committed_at for purge in purges)


def _run(zone: Zone, request: Request, engine: Engine) -> Report:
    table = request.table
    if table.source is None:
        return Report(TableRef(zone, table.name), "skipped", f"no source in {request.settings.env}")
    with open_step(open_lake(request.settings.lake, create=True), table.name, engine) as step:
        finish_erasure(step, request)
        inherits_purge = _has_purged_input(step, table, zone)
        try:
            result = guarded(lambda: _ZONES[zone](step, request))
        except ViolationError as error:
            step.take_back()
            return report(step, zone, "failed", str(error))
        if inherits_purge and result.outcome in ("written", "unchanged"):
            purging.stage_due(step, ("gold",) if zone == "gold" else ("deletes", "history", "silver"))
            step.commit()
        purging.finish(step)
        return deliver(step, table, zone, result)


def run_step(zone: Zone, request: Request, engine: Engine) -> Report:
    """Broken data is a report that says "failed". Raises InvalidError or InfrastructureError, and nothing else."""
    started = time.monotonic()
    result = guarded(lambda: _run(zone, request, engine))
    return replace(result, seconds=time.monotonic() - started)
