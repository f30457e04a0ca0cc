"""`make bench`: each piece of work beside its baseline. docs/performance.md has the method."""

import sys
from collections.abc import Callable
from pathlib import Path

import click

from benchmarks import chain, cluster, many_contracts, small_tables, ui
from benchmarks.harness import Bench, BenchError, Finding, Taken

USUAL: dict[str, Callable[[Bench], None]] = {
    "embedded": chain.embedded,
    "change": chain.change,
    "spark": chain.spark,
    "growth": chain.growth,
    "validate": many_contracts.validate,
    "location": many_contracts.location,
    "one-of-many": many_contracts.one_of_many,
    "idle": small_tables.idle,
    "tables": small_tables.tables,
}
ON_REQUEST: dict[str, Callable[[Bench], None]] = {
    "split": many_contracts.split,
    "cluster": cluster.cluster,
    "ui": ui.ui,
}
"""These have no aim to meet, and run only when they are named."""


def _cells(taken: Taken | None) -> list[str]:
    return [f"{taken.seconds:.2f} s", f"{taken.peak_bytes / 1e9:.2f} GB"] if taken else ["", ""]


def _row(found: Finding) -> list[str]:
    aims = [f"≤ {found.reach:g}×"] if found.reach else []
    aims += [f"≤ {found.most_bytes / 1e9:g} GB"] if found.most_bytes else []
    verdict = f"{', '.join(aims)}: {'met' if found.holds else 'MISSED'}" if aims else ""
    ratio = f"{found.ratio:.2f}×" if found.ratio else ""
    return [found.work, *_cells(found.ours), found.beside, *_cells(found.theirs), ratio, verdict]


def _print(findings: list[Finding]) -> None:
    header = ["Work", "Time", "Memory", "Beside", "Time", "Memory", "Ratio", "Aim"]
    for cells in (header, ["---"] * len(header), *map(_row, findings)):
        print(f"| {' | '.join(cells)} |")


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*USUAL, *ON_REQUEST]))
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True, help="Runs of each side.")
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies rows and contracts.")
@click.option("--folder", type=click.Path(path_type=Path), default=".bench", show_default=True, help="Keeps inputs.")
def main(names: tuple[str, ...], rounds: int, scale: float, folder: Path) -> None:
    """Prints medians and peak memory. Fails if a side fails or gives another answer, but not for a missed aim."""
    bench, failed = Bench(folder.resolve(), rounds, scale), False
    for name in names or USUAL:
        print(name, file=sys.stderr)
        try:
            (USUAL | ON_REQUEST)[name](bench)
        except BenchError as error:
            print(f"error: {name}: {error}", file=sys.stderr)
            failed = True
    _print(bench.findings)
    sys.exit(failed)


main()
