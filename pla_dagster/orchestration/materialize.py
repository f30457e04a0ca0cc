"""Runs some of a project's assets in this process, for `pla run`."""

import time
from collections.abc import Callable, Sequence

import dagster as dg

from pla_dagster.contract.project import Project
from pla_dagster.contract.table import ZONES, Table, TableRef, Zone
from pla_dagster.errors import InfrastructureError
from pla_dagster.orchestration.assets import zone_asset
from pla_dagster.orchestration.dead_runs import end_dead_runs, process_tag
from pla_dagster.orchestration.instance import open_instance
from pla_dagster.orchestration.location import no_beta_warnings
from pla_dagster.orchestration.names import asset_key
from pla_dagster.orchestration.schedules import run_tags
from pla_dagster.orchestration.steps import run_zone
from pla_dagster.zones.protocol import Report

RETRY_WAITS = (1.0, 3.0)
"""Shorter than a scheduled run's: someone is waiting."""
Observer = Callable[[TableRef, Report | Exception, float], None]


def _raise_unless_steps_failed(result: dg.ExecuteInProcessResult) -> None:
    """Dagster turns whatever ends a run into an event, Ctrl-C included."""
    for event in result.all_events:
        error = event.job_failure_data.error if event.is_job_failure else None
        if event.event_type == dg.DagsterEventType.RUN_CANCELED:
            raise KeyboardInterrupt
        if error and error.cls_name in ("KeyboardInterrupt", "DagsterExecutionInterruptedError"):
            raise KeyboardInterrupt
        if error:
            raise InfrastructureError(f"Dagster stopped with {error.cls_name}; see the run {result.run_id} in its UI")


def materialize(project: Project, refs: Sequence[TableRef], observe: Observer) -> bool:
    """Whether every step succeeded. `observe` hears of each attempt at a step as it ends, and of its seconds."""

    def step(project: Project, table: Table, zone: Zone) -> Report:
        started = time.monotonic()
        try:
            report = run_zone(project, table, zone)
        except Exception as error:
            observe(TableRef(zone, table.name), error, time.monotonic() - started)
            raise
        observe(TableRef(zone, table.name), report, report.seconds)
        return report

    selected = set(refs)
    with no_beta_warnings(), open_instance(project.settings.project) as instance:
        end_dead_runs(instance)
        definitions = dg.Definitions(
            assets=[
                zone_asset(project, table, zone, step, RETRY_WAITS)
                for table in project.tables.values()
                for zone in ZONES
                if TableRef(zone, table.name) in selected
            ],
            jobs=[dg.define_asset_job("pla_run")],
        )
        result = definitions.resolve_job_def("pla_run").execute_in_process(
            # The events stay in the instance; the terminal gets the observer's few lines.
            run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
            instance=instance,
            raise_on_error=False,
            # Recorded with the run, where the UI and the sensor read it.
            asset_selection=[asset_key(ref) for ref in refs],
            tags=run_tags(project, refs) | process_tag(),
        )
    _raise_unless_steps_failed(result)
    return result.success
