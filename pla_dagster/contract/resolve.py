"""Turns one contract as written into a Table."""

from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from pla_dagster.contract.change_checks import resolve_cursor, resolve_deletes
from pla_dagster.contract.models import Boundary, Contract, CopperField, Terms, Workflow
from pla_dagster.contract.problems import Finding, KeyPath
from pla_dagster.contract.silver_columns import SCHEMA_CONFIG, SilverResolver, fields_from_silver
from pla_dagster.contract.table import BRONZE_LOAD_DATE, Field, Schedule, Table, TableRef

GOLD_SQL: KeyPath = ("ingestion", "gold", "sql")
_LIST_KEYS = ("master_data_validated", "reference_data_validated")


@dataclass(frozen=True)
class NamedBoundary:
    name: str
    file: str
    terms: Boundary


def _field(written: CopperField) -> Field:
    same = written.model_dump(exclude={"field", "source_name", "nullable", *_LIST_KEYS})
    return Field(
        name=written.field,
        source_name=written.source_name[0] if written.source_name else written.field,
        former_names=written.source_name[1:],
        nullable=written.nullable is not False,
        checked_against=tuple(key for key in _LIST_KEYS if getattr(written, key)),
        **same,
    )


def _schedule(workflow: Workflow) -> Schedule | None:
    if workflow.schedule_america_sp:
        return Schedule(" ".join(workflow.schedule_america_sp.split()), "America/Sao_Paulo")
    return Schedule(" ".join(workflow.schedule.split()), workflow.timezone or "UTC") if workflow.schedule else None


def _agreement(terms: Boundary) -> dict[str, str]:
    stated = {
        "zone_boundary": terms.zone_boundary,
        "effective_date": terms.effective_date,
        **terms.dataset.model_dump(exclude={"name"}),
        **(terms.change_policy.model_dump() if terms.change_policy else {}),
    }
    return {key: str(value) for key, value in stated.items() if value is not None}


def _gold_inputs(name: str, sql: str | None, findings: list[Finding]) -> tuple[TableRef, ...]:
    if sql:
        # sqlglot takes longer to import than hundreds of plain contracts take to load.
        from pla_dagster.contract.sql import SqlError, tables_in

        try:
            return tables_in(sql)
        except SqlError as error:
            findings.append(Finding(GOLD_SQL, f"sql: {error}"))
    return (TableRef("silver", name),)


def _declared_fields(contract: Contract, terms: Terms, findings: list[Finding]) -> list[Field]:
    if terms.columns:
        return [_field(written) for written in terms.columns]
    columns = contract.ingestion.silver.schema_config.columns
    fields = fields_from_silver(columns)
    if not fields:
        findings.append(
            Finding(("ingestion",), "no columns: declare `copper.schema`, or Silver's `schema_config.columns`")
        )
    for index, column in enumerate(columns):
        if column.source_name and not column.datatype:
            findings.append(
                Finding((*SCHEMA_CONFIG, "columns", index), "with no `copper.schema` a column needs `datatype`")
            )
    return fields


def resolve(contract: Contract, file: str, env: str, boundary: NamedBoundary | None, findings: list[Finding]) -> Table:
    """The table is usable only if no error was added to `findings`."""
    path, metadata, zones = PurePosixPath(file), contract.metadata, contract.ingestion
    terms: Terms = boundary.terms if boundary else zones.copper
    fields = _declared_fields(contract, terms, findings)
    silver = SilverResolver(fields, zones.silver.schema_config, findings)
    partitions = silver.partitions()
    order_by = silver.order_by(zones.bronze.filter)
    keys = {column.source for column in silver.columns if column.primary_key}
    fields = [replace(f, primary_key=True, nullable=False, optional=False) if f.name in keys else f for f in fields]
    cursor = resolve_cursor(zones.bronze, fields, silver.columns, findings)
    deletes = resolve_deletes(zones.silver, fields, findings)
    bronze = zones.bronze.destination
    bronze_partitions = tuple(set(bronze.unity.partition_by)) if bronze.unity else ()
    return Table(
        name=path.stem,
        domain=path.parts[2] if len(path.parts) > 3 else "default",
        file=file,
        description=metadata.table_description,
        source_owner=metadata.table_source_owner,
        lake_owner=metadata.table_datalake_owner,
        workflow=contract.workflow.name or path.stem,
        schedule=_schedule(contract.workflow),
        paused=contract.workflow.paused,
        streaming=metadata.ingestion_type == "streaming",
        incremental=metadata.ingestion_mode == "incremental",
        source=zones.bronze.source.get(env),
        filter=zones.bronze.filter,
        cursor=cursor,
        bronze_load_date=BRONZE_LOAD_DATE in (*bronze_partitions, *bronze.destination_columns_schema),
        bronze_partitions=bronze_partitions,
        destinations={
            "bronze": bronze,
            "copper": zones.copper.destination,
            "silver": zones.silver.destination,
            "gold": zones.gold.destination,
        },
        contract_name=boundary.name if boundary else path.stem,
        contract_file=boundary.file if boundary else file,
        contract_version=terms.version,
        copper_owner=boundary.terms.producer if boundary else metadata.table_datalake_owner,
        consumers=terms.consumers,
        tolerance=terms.tolerance,
        min_rows=terms.min_rows,
        allow_empty=terms.allow_empty,
        max_shrink=terms.max_shrink,
        fields=tuple(fields),
        silver=tuple(silver.columns),
        order_by=order_by,
        partitions=partitions,
        deletes=deletes,
        history=zones.silver.history,
        gold_sql=zones.gold.sql,
        gold_description=zones.gold.description,
        gold_inputs=_gold_inputs(path.stem, zones.gold.sql, findings),
        agreement=_agreement(boundary.terms) if boundary else {},
    )
