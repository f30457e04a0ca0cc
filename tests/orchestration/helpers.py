import dagster as dg

from pla_dagster.orchestration.location import build_definitions
from tests.support.project import contract

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def key(table):
    return dg.AssetKey(table.split("."))


def names(keys):
    return sorted(".".join(each.path) for each in keys)


def declare(folder, name, /, *reads, domain="test", **workflow):
    """A contract with one column, whose Gold also reads these tables."""
    sql = " union all ".join(f"select id from {table}" for table in (f"silver.{name}", *reads))
    content = contract(name, "id int key", gold={"sql": sql} if reads else None)
    folder.write_contract(name, content | {"workflow": workflow}, domain)


def load(folder, **options):
    definitions = build_definitions(folder.load(), **options)
    dg.Definitions.validate_loadable(definitions)
    return definitions


def launch(definitions, instance, *tables):
    """As the UI does: through the implicit job, and with no tags."""
    return definitions.resolve_implicit_global_asset_job_def().execute_in_process(
        QUIET, instance, raise_on_error=False, asset_selection=[key(table) for table in tables] or None
    )


def materialized(result):
    return names(event.asset_key for event in result.get_asset_materialization_events())
