"""`pla deletes`: the trail of deletes, and an operator's say in it."""

import click

from pla_dagster.cli.options import (
    ListByDefault,
    by_option,
    chosen_format,
    chosen_settings,
    project_in_force,
    shared_options,
    valid_table,
)
from pla_dagster.cli.output import print_arrow, print_report, print_rows
from pla_dagster.cli.terminal import say
from pla_dagster.errors import InvalidError

_IDS = click.IntRange(1, 2**63 - 1)


@click.group(cls=ListByDefault)
@shared_options
def deletes() -> None:
    """List, approve and reject the deletes that were found at the source."""


@deletes.command("list")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--waiting", is_flag=True, help="Only those that wait for approval.")
@shared_options
def list_deletes(names: tuple[str, ...], waiting: bool) -> None:
    """Show the trail of the named contracts, or of all."""
    from pla_dagster.lake.failures import guarded
    from pla_dagster.zones.deletes.operations import HEADERS, entries
    from pla_dagster.zones.deletes.trail import STATUSES, WAITING

    settings, statuses = chosen_settings(), WAITING if waiting else STATUSES
    project = project_in_force(names)
    tables = [valid_table(project, name) for name in sorted(set(names or project.tables))]
    rows = guarded(lambda: [row for table in tables for row in entries(settings, table, statuses)])
    print_report(HEADERS, rows, chosen_format())


def _decision(command: str, status: str, about: str) -> None:
    @deletes.command(command, help=about)
    @click.argument("name")
    @click.argument("ids", metavar="[ID]...", nargs=-1, type=_IDS)
    @click.option("--all", "every", is_flag=True, help="All that wait.")
    @by_option
    @shared_options
    def decision(name: str, ids: tuple[int, ...], every: bool, by: str) -> None:
        from pla_dagster.lake.failures import guarded
        from pla_dagster.zones.deletes.operations import decide

        if every == bool(ids):
            raise InvalidError(f"give either the ids that `pla deletes list {name}` shows, or --all")
        settings = chosen_settings()
        table = valid_table(project_in_force([name]), name)
        count = guarded(lambda: decide(settings, table, ids, status, by))
        print_rows(("contract", status, "by"), [(name, count, by)], chosen_format())
        say(f"The next run carries this out: pla run {name}" if count else "No delete was waiting.")


_decision("approve", "approved", "Let the next run remove these rows from Silver and Gold.")
_decision("reject", "rejected", "Keep these rows. One that was removed already comes back at the next run.")


@deletes.command()
@click.argument("name")
@shared_options
def missing(name: str) -> None:
    """Show the keys that the source has and Silver lacks."""
    from pla_dagster.lake.engine import Engine
    from pla_dagster.lake.failures import guarded
    from pla_dagster.zones.deletes.operations import missing_keys

    settings = chosen_settings()
    table = valid_table(project_in_force([name]), name)
    print_arrow(guarded(lambda: missing_keys(settings, table, Engine(settings))), chosen_format())
