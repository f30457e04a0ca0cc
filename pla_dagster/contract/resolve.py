"""Turns one contract as written into a Table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from pla_dagster.contract.models import Boundary, Contract, CopperField, Deletes, Terms, Workflow
from pla_dagster.contract.names import did_you_mean
from pla_dagster.contract.problems import Finding, KeyPath
from pla_dagster.contract.scalars import PROTECTED
from pla_dagster.contract.silver_columns import SCHEMA_CONFIG, SilverResolver, fields_from_silver, find_field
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
        source_name=written.field if written.source_name is None else written.source_name,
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


def _check_deletes(deletes: Deletes, fields: Sequence[Field]) -> Iterator[Finding]:
    at = ("ingestion", "silver", "deletes")
    if not any(field.primary_key for field in fields):
        yield Finding(at, "deletes are found by key, but no column is `primary_key`")
    if (deletes.detect == "flag") != bool(deletes.column) or bool(deletes.column) != bool(deletes.values):
        yield Finding(at, "`detect: flag`, `column` and `values` go together")
    elif deletes.column:
        flag = find_field(fields, deletes.column)
        if flag is None:
            hint = did_you_mean(deletes.column, [field.name for field in fields])
            yield Finding((*at, "column"), f"'{deletes.column}' is not a field of Copper{hint}")
        elif flag.classification in PROTECTED:
            yield Finding((*at, "column"), f"'{flag.name}' is {flag.classification}, so it cannot be the delete flag")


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
    if zones.silver.deletes:
        findings.extend(_check_deletes(zones.silver.deletes, fields))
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
        fields=tuple(fields),
        silver=tuple(silver.columns),
        order_by=order_by,
        partitions=partitions,
        deletes=zones.silver.deletes,
        gold_sql=zones.gold.sql,
        gold_description=zones.gold.description,
        gold_inputs=_gold_inputs(path.stem, zones.gold.sql, findings),
        agreement=_agreement(boundary.terms) if boundary else {},
    )
