"""Checks across contracts: names claimed twice, the tables that Gold reads, and cycles."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from pla_dagster.contract.columns import (
    copper_columns,
    default_gold_columns,
    silver_columns,
    technical_columns,
    visible_to_sql,
)
from pla_dagster.contract.cycles import order_without_cycles
from pla_dagster.contract.guardrails import check_name
from pla_dagster.contract.hashes import Hashes, copper_hashes, silver_hashes
from pla_dagster.contract.loader import Loaded
from pla_dagster.contract.names import column_name, did_you_mean
from pla_dagster.contract.platform_models import NamingRule
from pla_dagster.contract.problems import Finding, KeyPath
from pla_dagster.contract.resolve import COPPER, GOLD_SQL
from pla_dagster.contract.stated_classes import as_stated, check_stated
from pla_dagster.contract.table import SILVER_LOAD_DATE, ZONES, Column, Field, Table, TableRef

_READABLE = ("copper", "silver", "gold")
Columns = dict[TableRef, tuple[Column, ...]]


def _claims(loaded: Loaded) -> Iterator[tuple[str, KeyPath]]:
    yield f"the name '{loaded.name}'", ()
    if loaded.table is None:
        return
    if loaded.table.contract_name != loaded.name:
        yield f"the name '{loaded.table.contract_name}'", (*COPPER, "contract")
    if loaded.table.workflow != loaded.name:
        yield f"the workflow name '{loaded.table.workflow}'", ("workflow", "name")
    for zone, destination in loaded.table.destinations.items():
        if unity := destination.unity:
            table = f"{unity.schema_unity}.{unity.table_unity}".lower()
            yield f"the table {table}", ("ingestion", zone, "destination", "unity")


def check_claims(contracts: Sequence[Loaded], names: Collection[str]) -> None:
    claimants: dict[str, list[tuple[Loaded, KeyPath]]] = defaultdict(list)
    lake_tables = {f"the table {zone}.{name}" for zone in (*ZONES, "quarantine") for name in names}
    for loaded in contracts:
        for claim, at in _claims(loaded):
            claimants[claim].append((loaded, at))
            if claim in lake_tables and claim != f"the table {at[1]}.{loaded.name}":
                loaded.report(Finding(at, f"{claim} is already a table of the lake"))
    for claim, entries in claimants.items():
        for index, (loaded, at) in enumerate(entries if len(entries) > 1 else ()):
            other, other_at = entries[index - 1]
            where = f"{other.document.file}:{other.document.line(other_at)}"
            loaded.report(Finding(at, f"{claim} is also claimed by {where}"))


def _check_inputs(loaded: Loaded, table: Table, names: Collection[str], no_history: Collection[str]) -> None:
    for ref in table.gold_inputs:
        if ref.zone in ("bronze", "quarantine"):
            loaded.report(Finding(GOLD_SQL, f"sql: {ref} is unchecked data; Gold reads copper, silver or gold"))
        elif ref.zone not in _READABLE or ref.stored.name not in names:
            hint = did_you_mean(str(ref), [f"{zone}.{name}" for zone in _READABLE for name in names])
            loaded.report(Finding(GOLD_SQL, f"sql: unknown table {ref}{hint}"))
        elif ref.target.zone == "history" and ref.stored.name in no_history:
            loaded.report(Finding(GOLD_SQL, f"sql: {ref} needs `silver.history: true` in {ref.stored.name}"))
    if not table.gold_inputs:
        loaded.report(Finding(GOLD_SQL, f"sql: the query reads no table; this contract's is silver.{table.name}"))


def _gold_order(tables: Mapping[str, tuple[Loaded, Table]]) -> list[str]:
    graph = {
        name: {ref.name for ref in table.gold_inputs if ref.zone == "gold" and ref.name in tables}
        for name, (_, table) in tables.items()
    }

    def refuse(name: str, cycle: Sequence[str]) -> None:
        tables[name][0].report(Finding(GOLD_SQL, "sql: a cycle: " + " → ".join(f"gold.{n}" for n in cycle)))

    return order_without_cycles(graph, refuse)


def _sql_columns(
    loaded: Loaded, table: Table, sql: str, known: Columns, hashes: dict[TableRef, Hashes], fields: Sequence[Field]
) -> tuple[Column, ...] | None:
    """Adds Gold's own to `hashes`. `fields` are those of the contracts that it reads."""
    # sqlglot takes longer to import than hundreds of plain contracts take to load.
    from pla_dagster.contract.hash_flow import hash_use
    from pla_dagster.contract.portability import differences
    from pla_dagster.contract.sql import SqlError, explained, output_columns, technical_columns_in, typed_query

    if any(ref.stored not in known for ref in table.gold_inputs):
        return None
    named = technical_columns_in(sql)
    schemas = {
        ref: visible_to_sql([*known[ref.stored], *technical_columns(ref.target.zone)], named)
        for ref in table.gold_inputs
    }
    try:
        columns = output_columns(sql, schemas)
        for message in differences(typed_query(sql, schemas)):
            loaded.report(Finding(GOLD_SQL, message, "warning"))
        use = hash_use(sql, schemas, {ref: hashes[ref.stored] for ref in table.gold_inputs})
    except SqlError as error:
        loaded.report(Finding(GOLD_SQL, f"sql: {explained(error, fields)}"))
        return None
    hashes[TableRef("gold", table.name)] = use.outputs
    for severity, message in use.findings:
        loaded.report(Finding(GOLD_SQL, f"sql: {message}", severity))
    for column in columns:
        if not column.name.replace("_", "a").isalnum():
            message = f"sql: Delta cannot store the column name '{column.name}'; write AS {column_name(column.name)}"
            loaded.report(Finding(GOLD_SQL, message))
    return columns


def _check_gold_columns(loaded: Loaded, table: Table, columns: Sequence[Column], hashes: Hashes) -> None:
    by_name = {column.name.lower(): column for column in columns}
    for stated in table.gold_columns:
        at, name = ("ingestion", "gold", "columns", stated.name), stated.name.lower()
        if name in by_name:
            loaded.document.report(*check_stated(stated, by_name[name].classification, at, is_hash=name in hashes))
        else:
            hint = did_you_mean(stated.name, (column.name for column in columns))
            loaded.report(Finding(at, f"Gold has no column '{stated.name}'{hint}"))


def trace_columns(
    contracts: Sequence[Loaded], names: Collection[str], naming: NamingRule | None
) -> tuple[Columns, dict[TableRef, Hashes]]:
    """The columns of every table that can be known and its hashed ones, reporting Gold SQL that does not fit them."""
    tables = {loaded.name: (loaded, loaded.table) for loaded in contracts if loaded.table}
    known: Columns = {}
    hashes: dict[TableRef, Hashes] = {}
    no_history = {name for name, (_, table) in tables.items() if not table.history}
    for name, (loaded, table) in tables.items():
        if not loaded.errors:
            known[TableRef("copper", name)] = copper_columns(table)
            known[TableRef("silver", name)] = silver_columns(table)
            hashes[TableRef("copper", name)] = copper_hashes(table.fields)
            hashes[TableRef("silver", name)] = silver_hashes(table.fields, table.silver)[0]
        _check_inputs(loaded, table, names, no_history)
    for name in _gold_order(tables):
        loaded, table = tables[name]
        if table.gold_sql:
            read = [tables[ref.stored.name][1] for ref in table.gold_inputs if ref.stored.name in tables]
            fields = [field for each in read for field in each.fields]
            columns = _sql_columns(loaded, table, table.gold_sql, known, hashes, fields)
        else:
            hashes[TableRef("gold", name)] = hashes.get(TableRef("silver", name), {})
            columns = default_gold_columns(table, known.get(TableRef("silver", name), ()))
        if not columns:
            continue
        _check_gold_columns(loaded, table, columns, hashes[TableRef("gold", name)])
        for column in columns if table.gold_sql else ():
            if column.name != SILVER_LOAD_DATE:
                loaded.document.report(*check_name("column", column.name, naming, GOLD_SQL))
        if not loaded.errors:
            known[TableRef("gold", name)] = as_stated(columns, table.gold_columns, hashes[TableRef("gold", name)])
    return known, hashes
