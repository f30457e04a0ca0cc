"""Notes how each step ended, and tells from those notes whether a table is late."""

import logging
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial, wraps
from typing import Concatenate, ParamSpec, TypeVar

from pla_dagster.contract.project import Project
from pla_dagster.contract.rhythm import promise_of
from pla_dagster.contract.table import Table, Zone
from pla_dagster.errors import InfrastructureError, InvalidError, PlaError
from pla_dagster.lake import health
from pla_dagster.lake.failures import guarded
from pla_dagster.lake.layout import open_lake
from pla_dagster.zones.in_force import is_coming
from pla_dagster.zones.protocol import LoadOptions, Report

P = ParamSpec("P")
T = TypeVar("T")
RunZone = Callable[Concatenate[Project, str, Zone, LoadOptions, P], Report]
VIOLATED, INVALID, OUTAGE = "violated", "invalid", "outage"


def _state(project: Project, name: str, zone: str, outcome: Report | PlaError) -> str | None:
    if isinstance(outcome, PlaError):
        return {InfrastructureError: OUTAGE, InvalidError: INVALID}.get(type(outcome), VIOLATED)
    if outcome.outcome == "failed":
        # A verdict stands in the ledger, until it is followed by a pass or a discard.
        return None if zone == "copper" and outcome.facts.get("status") == "FAILED" else VIOLATED
    if zone != "copper" or outcome.outcome == "skipped":
        return None
    # The version that runs until then may have terms that the coming one has not.
    return health.DELIVERED if promise_of(table := project.tables[name]) or is_coming(table) else None


def note_outcome(project: Project, name: str, zone: str, outcome: Report | PlaError) -> None:
    """Never raises: the step's own outcome matters more."""
    state = _state(project, name, zone, outcome)
    try:
        guarded(lambda: health.put(open_lake(project.settings.lake), name, zone, state))
    except PlaError as error:
        if not isinstance(outcome, PlaError):
            logging.getLogger("pla").warning("warning: alerts will not know how %s.%s ended: %s", zone, name, error)


def noting(project: Project, name: str, zone: str, run: Callable[[], T], report_of: Callable[[T], Report]) -> T:
    try:
        result = run()
    except PlaError as error:
        note_outcome(project, name, zone, error)
        raise
    note_outcome(project, name, zone, report_of(result))
    return result


def failing_loads(project: Project) -> set[str]:
    """The contracts whose source could not be loaded at the last try."""
    notes = guarded(lambda: health.read(open_lake(project.settings.lake)))
    return {name for name, own in notes.items() if any(note.zone == "bronze" for note in own)}


def noting_outcomes(run: RunZone[P]) -> RunZone[P]:
    @wraps(run)
    def noted(
        project: Project, name: str, zone: Zone, options: LoadOptions, /, *more: P.args, **named: P.kwargs
    ) -> Report:
        step = partial(run, project, name, zone, options, *more, **named)
        if zone == "bronze" and (options.rebuild or options.is_backfill):
            # Neither says whether the next regular load will work, and an operator is watching.
            return step()
        return noting(project, name, zone, step, lambda report: report)

    return noted


def last_delivery(notes: Sequence[health.Note], passed_at: datetime | None) -> datetime | None:
    """A run that found nothing new counts, as it does for Dagster: Copper then holds all that the source has."""
    return max(filter(None, [passed_at, *(note.at for note in notes if note.state == health.DELIVERED)]), default=None)


def late_since(table: Table, delivered: datetime | None, now: datetime) -> datetime | None:
    """The first deadline that it has missed since that delivery."""
    promise = promise_of(table)
    due = promise.due_after(delivered) if promise and delivered else None
    return due if due and due <= now else None
