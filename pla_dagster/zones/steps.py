"""Runs one zone of one contract. The only entry that Dagster, or a job on a cluster, needs."""

import time
from dataclasses import replace

from pla_dagster.contract.table import TableRef, Zone
from pla_dagster.errors import ViolationError
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.failures import guarded
from pla_dagster.lake.layout import open_lake
from pla_dagster.lake.step import open_step
from pla_dagster.zones.bronze import run_bronze
from pla_dagster.zones.copper import run_copper
from pla_dagster.zones.destinations import deliver
from pla_dagster.zones.gold import run_gold
from pla_dagster.zones.protocol import Report, Request
from pla_dagster.zones.reports import report
from pla_dagster.zones.silver import run_silver

_ZONES = {"bronze": run_bronze, "copper": run_copper, "silver": run_silver, "gold": run_gold}


def _run(zone: Zone, request: Request, engine: Engine) -> Report:
    table = request.table
    if table.source is None:
        return Report(TableRef(zone, table.name), "skipped", f"no source in {request.settings.env}")
    with open_step(open_lake(request.settings.lake, create=True), table.name, engine) as step:
        try:
            result = guarded(lambda: _ZONES[zone](step, request))
        except ViolationError as error:
            step.take_back()
            return report(step, zone, "failed", str(error))
        return deliver(step, table, zone, result)


def run_step(zone: Zone, request: Request, engine: Engine) -> Report:
    """Broken data is a report that says "failed". Raises InvalidError or InfrastructureError, and nothing else."""
    started = time.monotonic()
    result = guarded(lambda: _run(zone, request, engine))
    return replace(result, seconds=time.monotonic() - started)
