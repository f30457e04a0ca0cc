"""Describes a contract's assets and checks. Nothing here runs them."""

import re
from functools import lru_cache
from pathlib import Path

import dagster as dg

from pla_dagster.contract.project import Project
from pla_dagster.contract.rhythm import promise_of, schedule_of
from pla_dagster.contract.secrets import shown_path
from pla_dagster.contract.source_models import FileConfig
from pla_dagster.contract.table import HISTORY_SUFFIX, Derivation, Table, TableRef, Zone
from pla_dagster.orchestration.columns import bronze_columns, column_lineage, column_schema
from pla_dagster.orchestration.freshness import freshness_policy
from pla_dagster.orchestration.names import asset_key, owner, slug
from pla_dagster.zones.protocol import declared_checks

Metadata = dict[str, object]


def file_link(project: Path, *files: str) -> Metadata:
    """Left alone, Dagster would link to the factory's Python."""
    return {"dagster/code_references": _references(project, *dict.fromkeys(files))}


@lru_cache(maxsize=4)
def _references(project: Path, *files: str) -> dg.CodeReferencesMetadataValue:
    """A contract's assets share them."""
    references = [
        dg.LocalFileCodeReference(file_path=str(project / file), line_number=1, label="/".join(file.split("/")[-2:]))
        for file in files
    ]
    return dg.CodeReferencesMetadataValue(code_references=[*references])


def code_block(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{text.strip()}\n{fence}"


def _derivation(zone: Zone, derivation: Derivation) -> str:
    if derivation.sql:
        return code_block(derivation.sql, "sql")
    if derivation.transform:
        return code_block(f"{derivation.transform}({', '.join(map(str, derivation.inputs))})")
    return "Silver's rows, without technical columns." if zone == "gold" else f"The rows of `{derivation.inputs[0]}`."


def _description(table: Table, zone: Zone) -> str:
    """Lists show only the first line, so that is the contract's own text."""
    if derivation := table.derivations.get(zone):
        return f"{derivation.description or table.description}\n\n{_derivation(zone, derivation)}"
    keys = ", ".join(f"`{name}`" for name in table.silver_key)
    role = {
        "bronze": "Raw: every batch as it came from the source, unchecked and unprotected.",
        "copper": "Typed, checked and protected. Rejected rows are in "
        f"`quarantine.{table.name}`, and verdicts in `copper._contract_metadata`.",
        "silver": f"The current rows, one per {keys}." if keys else "The current rows.",
    }
    return f"{table.description}\n\n{role[zone]}"


def _source(table: Table) -> str:
    if table.source is None:
        return "none in this environment"
    config = table.source.dynamic_configs
    if isinstance(config, FileConfig):
        return f"{table.source.format}: {config.shown_path}"
    # Never `url`, which can be a secret.
    place = next(value for key in ("path", "table", "topic_id", "function") if (value := getattr(config, key, None)))
    return f"{table.source.format}: {shown_path(place)}"


def _facts(table: Table, zone: Zone) -> Metadata:
    unity = table.destinations[zone].unity
    schedule = f"{when.cron} ({when.timezone})" if (when := schedule_of(table)) else None
    facts: Metadata = {
        "dagster/table_name": f"{zone}.{table.name}",
        "contract": table.contract_file if zone == "copper" else table.file,
        "contract_version": table.contract_version,
        "source_owner": None if table.consumes else table.source_owner,
        "workflow": table.workflow,
        "workflow_engine": table.engine,
        "schedule": "paused" if table.paused else schedule,
        "unity_name": unity and f"{unity.schema_unity}.{unity.table_unity}",
    }
    if zone == "bronze":
        facts |= {"source": _source(table), "load": "incremental" if table.incremental else "full"}
        if table.filter and table.cursor and table.reads_a_table:
            facts |= {"cursor_column": table.cursor, "lookback": table.filter.lookback}
    else:
        facts["consumers"] = ", ".join(table.consumers)
    if zone == "silver":
        facts |= {
            "consumes": table.consumes and " ".join(filter(None, (table.consumes.table, table.consumes.version))),
            "deletes": table.deletes and table.deletes.detect,
            "history": table.history and f"silver.{table.name}{HISTORY_SUFFIX}",
        }
    if zone == "copper":
        facts |= {"tolerance": table.tolerance, **table.agreement}
    return {key: value for key, value in facts.items() if value}


def asset_spec(project: Project, table: Table, zone: Zone) -> dg.AssetSpec:
    ref = TableRef(zone, table.name)
    columns = bronze_columns(table) if zone == "bronze" else project.columns.get(ref, ())
    files = (table.contract_file, table.file) if zone == "copper" else (table.file,)
    metadata = _facts(table, zone) | file_link(project.settings.project, *files)
    if columns:
        metadata["dagster/column_schema"] = column_schema(table, zone, columns)
    if columns and zone != "bronze":
        metadata["dagster/column_lineage"] = column_lineage(columns)
    source_kind = {table.source.format.replace("cloud-", "")} if table.source and zone == "bronze" else set()
    source_kind |= {"python"} if (derivation := project.derivation(ref)) and derivation.transform else set()
    return dg.AssetSpec(
        key=asset_key(ref),
        deps=[asset_key(parent) for parent in project.upstream(ref)],
        description=_description(table, zone),
        group_name=slug(table.domain),
        owners=[owner(table.copper_owner if zone == "copper" else table.lake_owner)],
        kinds={zone, "deltalake", *source_kind},
        code_version=table.data_hash(zone),
        metadata=metadata,
        freshness_policy=freshness_policy(promise_of(table)) if zone == "copper" else None,
        skippable=True,
    )


def check_specs(table: Table, zone: Zone) -> list[dg.AssetCheckSpec]:
    key = asset_key(TableRef(zone, table.name))
    return [
        dg.AssetCheckSpec(check.name, asset=key, description=check.description, blocking=check.blocking)
        for check in declared_checks(table, zone)
    ]
