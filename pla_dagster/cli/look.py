"""`pla sql` and `pla status`: an operator's look at the lake."""

import sys
from typing import TYPE_CHECKING

import click

from pla_dagster.cli.options import chosen_format, chosen_settings, shared_options
from pla_dagster.cli.output import print_rows
from pla_dagster.cli.terminal import say

if TYPE_CHECKING:
    import pyarrow as pa

    from pla_dagster.zones.status import Status

_TABLES = ("bronze", "copper", "quarantine", "silver", "gold")
_STATUS = ("contract", "verdict", "run_seq", "enforced_at", "version", *_TABLES, "pending_batches", "behind")


def _values(column: "pa.ChunkedArray") -> list[object]:
    try:
        return list(column.to_pylist(maps_as_pydicts="lossy"))
    except (OverflowError, ValueError):
        # SQL has dates that Python has not, such as those after the year 9999.
        return list(column.cast("string").to_pylist())


@click.command()
@click.argument("query")
@shared_options
def sql(query: str) -> None:
    """Run a read-only query over the lake.

    Tables are named <zone>.<name>, like silver.orders or quarantine.orders; the ledger is
    copper._contract_metadata. A QUERY of - is read from standard input.
    """
    from pla_dagster.contract.project import load_project
    from pla_dagster.lake.engine import Engine
    from pla_dagster.zones.query import run_query

    settings = chosen_settings()
    text = sys.stdin.read() if query == "-" else query
    found = run_query(settings, load_project(settings).tables, text, Engine(settings))
    rows = list(zip(*map(_values, found.columns), strict=True))
    print_rows(found.column_names, rows, chosen_format(), null="NULL")


def _status_row(status: "Status", as_json: bool) -> tuple[object, ...]:
    counts = [status.rows.get(table) for table in _TABLES]
    when: object = status.enforced_at
    waiting: list[object] = [status.pending_batches, status.behind]
    if not as_json:
        when = status.enforced_at and f"{status.enforced_at.astimezone():%Y-%m-%d %H:%M %Z}"
        waiting = [", ".join(map(str, items)) or None for items in (status.pending_batches, status.behind)]
    return (status.name, status.verdict, status.run_seq, when, status.contract_version, *counts, *waiting)


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@shared_options
def status(names: tuple[str, ...]) -> None:
    """Show each contract's last verdict, its row counts and the work that waits."""
    from pla_dagster.contract.project import load_project
    from pla_dagster.zones.status import table_status

    settings, output_format = chosen_settings(), chosen_format()
    project = load_project(settings, names)
    rows = [
        _status_row(table_status(settings, table), output_format == "json")
        for table in project.tables.values()
        if not names or table.name in names
    ]
    for contract in project.invalid:
        if not names or contract.name in names:
            say(f"{contract.file} is invalid; `pla validate` says why")
            rows.append((contract.name, "INVALID", *[None] * (len(_STATUS) - 2)))
    print_rows(_STATUS, sorted(rows, key=lambda row: str(row[0])), output_format)
