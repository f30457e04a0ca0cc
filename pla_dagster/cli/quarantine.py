"""`pla quarantine`: why rows were rejected, and the ways out for them and for a FAILED batch."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NoReturn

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
from pla_dagster.cli.output import print_rows
from pla_dagster.cli.run import run_chains
from pla_dagster.cli.terminal import say
from pla_dagster.errors import InvalidError

if TYPE_CHECKING:
    from pla_dagster.lake.engine import Engine
    from pla_dagster.zones.protocol import Request


_batches_argument = click.argument("batches", metavar="[BATCH]...", nargs=-1, type=click.IntRange(min=1))


def _stated(_context: click.Context, _parameter: click.Parameter, value: str | None) -> str | None:
    if value is not None and not value.strip():
        raise click.BadParameter("it is empty")
    return value and value.strip()


def _reason_option(*, required: bool) -> Callable[[Callable[..., None]], Callable[..., None]]:
    about = "Why, for the ledger. Name no person's data in it."
    return click.option("--reason", metavar="TEXT", required=required, callback=_stated, help=about)


def _decide(name: str, action: Callable[["Request", "Engine"], str]) -> NoReturn:
    """Then the chain goes on from Copper, as a run that Dagster records."""
    from pla_dagster.contract.project import load_project
    from pla_dagster.lake.failures import guarded
    from pla_dagster.orchestration.steps import engine_of
    from pla_dagster.zones.in_force import request_for
    from pla_dagster.zones.protocol import LoadOptions

    project = load_project(chosen_settings(), [name])
    if valid_table(project, name).source is None:
        raise InvalidError(f"{name} has no source in {project.settings.env}")
    say(f"{name}: {guarded(lambda: action(request_for(project, name), engine_of(project)))}")
    run_chains(project, [name], LoadOptions(), reads_source=False)


@click.group(cls=ListByDefault)
@shared_options
def quarantine() -> None:
    """See why rows were rejected, replay them, or get past a FAILED batch."""


@quarantine.command("list")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@shared_options
def list_reasons(names: tuple[str, ...]) -> None:
    """Count the rejected rows of the named contracts, or of all, by reason."""
    from pla_dagster.lake.failures import guarded
    from pla_dagster.zones.quarantine import Reason, reasons

    project = project_in_force(names)
    tables = [valid_table(project, name) for name in sorted(set(names or project.tables))]
    for contract in () if names else project.invalid:
        say(f"{contract.file} is invalid, and left out; `pla validate` says why")
    rows = guarded(lambda: [row for table in tables for row in reasons(project.settings, table)])
    print_rows(Reason._fields, rows, chosen_format())


@quarantine.command()
@click.argument("name")
@_batches_argument
@_reason_option(required=False)
@by_option
@shared_options
def replay(name: str, batches: tuple[int, ...], reason: str | None, by: str) -> None:
    """Judge the quarantined rows again, under today's rules and lists.

    With BATCH, judge that discarded batch again instead.
    """
    from pla_dagster.zones import quarantine as operations

    action = partial(operations.restore, numbers=batches) if batches else operations.replay
    _decide(name, lambda request, engine: action(request, engine, by, reason))


@quarantine.command()
@click.argument("name")
@_reason_option(required=True)
@by_option
@shared_options
def publish(name: str, reason: str, by: str) -> None:
    """Publish the good rows of the FAILED batches. The others stay in quarantine."""
    from pla_dagster.zones import quarantine as operations

    _decide(name, lambda request, engine: operations.publish(request, engine, by, reason))


@quarantine.command()
@click.argument("name")
@_batches_argument
@click.option("--all", "every", is_flag=True, help="Every batch that waits, if there are several.")
@_reason_option(required=True)
@by_option
@shared_options
def discard(name: str, batches: tuple[int, ...], every: bool, reason: str, by: str) -> None:
    """Go on without a FAILED batch. Its rows stay in Bronze."""
    from pla_dagster.zones import quarantine as operations

    if every and batches:
        raise InvalidError("give either the batches to discard, or --all")
    _decide(name, lambda request, engine: operations.discard(request, engine, by, reason, batches, every=every))
