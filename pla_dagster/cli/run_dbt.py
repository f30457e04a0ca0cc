"""The part of `pla run` that builds dbt consumers, after the contracts that they read."""

from collections.abc import Callable, Collection
from contextlib import suppress

from pla_dagster.cli.summary import FAILURES, Line, exit_status
from pla_dagster.cli.terminal import say
from pla_dagster.contract.dbt_consumers import CONSUMERS
from pla_dagster.contract.project import Project, load_project
from pla_dagster.errors import InvalidError, PlaError
from pla_dagster.zones.protocol import LoadOptions, Report


def _owes_purge(project: Project, name: str) -> bool:
    from pla_dagster.lake.failures import guarded
    from pla_dagster.lake.layout import open_lake
    from pla_dagster.zones.dbt.state import owes_purge

    return guarded(lambda: owes_purge(open_lake(project.settings.lake), name))


def warn_of_unreached(project: Project) -> None:
    """A consumer whose file is invalid or gone still has its tables, so the lake is asked."""
    from pla_dagster.lake.failures import guarded
    from pla_dagster.lake.layout import open_lake
    from pla_dagster.lake.models import owners

    # The run has already said what is wrong with the lake.
    with suppress(PlaError):
        known = set(guarded(lambda: owners(open_lake(project.settings.lake))).values())
        for name in sorted(known - project.dbt_consumers.keys()):
            if _owes_purge(project, name):
                say(
                    f"warning: the dbt models of {name} may still hold what its sources have erased or now protect; "
                    f"`pla run {name}` rebuilds them, which takes a valid {CONSUMERS}/{name}.yaml"
                )


def _line(name: str, outcome: Report | PlaError) -> Line:
    if isinstance(outcome, PlaError):
        return Line(name, FAILURES[outcome.exit_status])
    status = "published" if outcome.outcome == "written" else outcome.outcome
    return Line(name, status, gold_rows=outcome.row_count, seconds=round(outcome.seconds, 1))


def run_consumers(
    project: Project,
    names: Collection[str],
    options: LoadOptions,
    progress: Callable[[Report | Exception], list[str]],
) -> tuple[list[Line], int]:
    """The named ones, or all. Any other is built only if it must let go of what a source has just protected."""
    lines, status = list[Line](), 0
    for invalid in (each for each in project.invalid_consumers if not names or each.name in names):
        say("\n".join(map(str, invalid.errors)))
        lines, status = [*lines, Line(invalid.name, "invalid")], InvalidError.exit_status
    for name, consumer in project.dbt_consumers.items():
        is_wanted = name in names or not (names or consumer.paused)
        is_owed = not is_wanted and _owes_purge(project, name)
        if consumer.paused and not is_wanted and (is_owed or not names):
            holding = ", and still holds what its sources now protect" if is_owed else ""
            say(f"{name} is paused and was left out{holding}; `pla run {name}` runs it")
            lines.append(Line(name, "paused"))
        elif is_wanted or is_owed:
            from pla_dagster.orchestration.dbt_materialize import materialize_consumer

            loaded = project if is_wanted else load_project(project.settings, [name])
            outcome = materialize_consumer(loaded, consumer, LoadOptions(rebuild=options.rebuild and is_wanted))
            say(f"dbt.{name}  " + "\n    ".join(progress(outcome)))
            lines, status = [*lines, _line(name, outcome)], max(status, exit_status(outcome))
    return lines, status
