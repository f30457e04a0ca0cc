"""Runs a zone of one of a project's contracts: in the version that is in force, and with all that it reads."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pla_dagster.contract.project import Project
from pla_dagster.contract.table import Zone
from pla_dagster.errors import InvalidError
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.failures import guarded
from pla_dagster.lake.layout import open_lake
from pla_dagster.lake.record import Record
from pla_dagster.zones.in_force import in_force
from pla_dagster.zones.protocol import LoadOptions, Report, Request
from pla_dagster.zones.steps import has_purged_input, run_step


def request_for(project: Project, name: str) -> Request:
    project = in_force(project, [name])
    if name not in project.tables:
        raise InvalidError(
            "\n".join(str(error) for each in project.invalid if each.name == name for error in each.errors)
        )
    table = project.tables[name]
    tables = in_force(project, table.needs).tables
    return Request(project.settings, table, {each: tables[each] for each in table.needs if each in tables})


def _carry_protection(project: Project, name: str, engine: Engine) -> None:
    """A failed Copper stops what follows it, which must not keep in the clear what Copper has just protected."""
    lake = open_lake(project.settings.lake)
    if not has_purged_input(lake, name, Record(lake, name), "silver"):
        return
    steps: list[tuple[str, Zone]] = [(name, "silver"), (name, "gold")]
    for each, zone in steps + [(follower, "gold") for follower in project.followers([name])]:
        try:
            result = run_step(zone, request_for(project, each), engine)
            problem = result.message if result.outcome == "failed" else None
        except InvalidError as error:
            problem = str(error)
        if problem:
            logging.getLogger("pla").warning("warning: %s.%s keeps its former protection: %s", zone, each, problem)
        else:
            logging.getLogger("pla").info("%s.%s: protected anew, from the last Copper that passed", zone, each)


def run_zone(
    project: Project,
    name: str,
    zone: Zone,
    options: LoadOptions,
    engine: Engine,
    bigquery_client: Callable[[str], Any] | None = None,
) -> Report:
    request, written = (
        replace(request_for(project, name), options=options, bigquery_client=bigquery_client),
        project.tables[name],
    )
    try:
        result = run_step(zone, request, engine)
    except InvalidError:
        if zone == "copper":
            guarded(lambda: _carry_protection(project, name, engine))
        raise
    if zone == "copper" and result.outcome == "failed":
        guarded(lambda: _carry_protection(project, name, engine))
    if zone == "copper" and request.table is not written:
        notice = (
            f"version {written.contract_version or 'in the file'} takes effect on {written.effective_date}; "
            f"until then the recorded {request.table.contract_version or 'one'} runs"
        )
        result = replace(result, warnings=(notice, *result.warnings))
    return result
