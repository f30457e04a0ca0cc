"""One job and one schedule for each distinct cron and time zone, shared by the contracts that name it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import dagster as dg

from pla_dagster.contract.project import Project
from pla_dagster.contract.rhythm import schedule_of
from pla_dagster.contract.table import Schedule, Table, TableRef
from pla_dagster.orchestration.names import asset_key, schedule_name, workflow_tag
from pla_dagster.orchestration.selection import chains, connected_groups
from pla_dagster.wording import shortened


def run_tags(project: Project, refs: Collection[TableRef]) -> dict[str, str]:
    return {key: value for ref in refs for key, value in workflow_tag(project.tables[ref.name]).items()}


def run_requests(project: Project, refs: Collection[TableRef], keyed: bool) -> Iterator[dg.RunRequest]:
    for group in connected_groups(project, refs):
        yield dg.RunRequest(
            run_key=group[0].name if keyed else None,
            asset_selection=[asset_key(ref) for ref in group],
            tags=run_tags(project, group),
        )


def due_tables(project: Project) -> dict[Schedule, list[Table]]:
    due: dict[Schedule, list[Table]] = defaultdict(list)
    for table in project.tables.values():
        if (schedule := schedule_of(table)) and not table.paused:
            # "25 03" and "25 3" are one schedule.
            cron = re.sub(r"\d+", lambda number: str(int(number[0])), schedule.cron.lower())
            due[Schedule(cron, schedule.timezone)].append(table)
    return due


def shared_schedule(project: Project, when: Schedule, tables: Sequence[Table]) -> dg.ScheduleDefinition | None:
    """None for a cron that is valid elsewhere but that Dagster refuses."""
    names = [table.name for table in tables]
    refs = chains(project, names)
    description = f"Loads {shortened(names, 10)}, and the Gold tables that read them."
    job = dg.define_asset_job(schedule_name(when), [asset_key(ref) for ref in refs], description=description)

    def tick(_: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest]:
        yield from run_requests(project, refs, keyed=True)

    on = project.settings.env != "dev"
    try:
        return dg.ScheduleDefinition(
            name=job.name,
            job=job,
            cron_schedule=when.cron,
            execution_timezone=when.timezone,
            execution_fn=tick,
            description=description,
            default_status=dg.DefaultScheduleStatus.RUNNING if on else dg.DefaultScheduleStatus.STOPPED,
        )
    except dg.DagsterInvalidDefinitionError:
        return None
