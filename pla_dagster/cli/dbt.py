"""`pla dbt`: what a dbt project needs from the contracts. It imports neither dbt nor an engine."""

import click

from pla_dagster.cli.options import chosen_format, chosen_settings, shared_options
from pla_dagster.cli.output import print_rows
from pla_dagster.errors import InvalidError


@click.group()
@shared_options
def dbt() -> None:
    """Keep the consumers' dbt projects in step with the contracts."""


@dbt.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--check", is_flag=True, help="Write nothing, and exit with 2 if a file is stale.")
@shared_options
def sources(names: tuple[str, ...], check: bool) -> None:
    """Write the dbt sources of the named consumers, or of all."""
    from pla_dagster.contract.dbt_consumers import CONSUMERS, consumer_names
    from pla_dagster.contract.dbt_files import has_stale_sources, sources_file, write_sources
    from pla_dagster.contract.names import did_you_mean
    from pla_dagster.contract.project import load_project

    settings = chosen_settings()
    known = consumer_names(settings.project)
    if unknown := next((name for name in names if name not in known), None):
        raise InvalidError(f"no consumer named '{unknown}'{did_you_mean(unknown, known)}")
    if not known:
        raise InvalidError(f"{settings.project} has no dbt consumer; each is a file {CONSUMERS}/<domain>.yaml")
    chosen = list(dict.fromkeys(names or known))
    project = load_project(settings, chosen)
    consumers = [project.dbt_consumers[name] for name in chosen if name in project.dbt_consumers]
    needed = {*chosen, *(source for consumer in consumers for source in consumer.sources)}
    if invalid := [each for each in (*project.invalid_consumers, *project.invalid) if each.name in needed]:
        raise InvalidError("\n".join(str(error) for each in invalid for error in each.errors))
    stale = [consumer for consumer in consumers if has_stale_sources(consumer, project.tables)]
    for consumer in () if check else stale:
        write_sources(consumer, project.tables)
    done = "stale" if check else "written"
    rows = [(each.name, str(sources_file(each)), done if each in stale else "current") for each in consumers]
    print_rows(("consumer", "file", "status"), rows, chosen_format())
    if check and stale:
        raise InvalidError("the sources do not match the contracts; run `pla dbt sources`")
