"""Resolves how a contract computes its Silver and its Gold, with the checks that need no other contract."""

from collections.abc import Iterator
from pathlib import Path

from pla_dagster.contract.models import Derived, Silver
from pla_dagster.contract.problems import Finding, KeyPath
from pla_dagster.contract.subscriptions import Consumes
from pla_dagster.contract.table import Derivation, StatedColumn, TableRef, Zone, current_view
from pla_dagster.contract.user_code import code_digest, function_problem


def inputs_key(zone: Zone, derivation: Derivation) -> KeyPath:
    """Where its inputs are named."""
    if derivation.is_copy and zone == "silver":
        return ("ingestion", "consumes")
    return ("ingestion", zone, "sql" if derivation.sql else "inputs")


def _inputs(written: Derived, default: TableRef, at: KeyPath, findings: list[Finding]) -> tuple[TableRef, ...]:
    if written.sql:
        # sqlglot takes longer to import than hundreds of plain contracts take to load.
        from pla_dagster.contract.sql import SqlError, tables_in

        try:
            return tables_in(written.sql)
        except SqlError as error:
            findings.append(Finding((*at, "sql"), f"sql: {error}"))
    named = tuple(TableRef(*name.split(".")) for name in written.inputs) if written.transform else ()
    return named or (default,)


def _mistakes(written: Derived, at: KeyPath, project: Path) -> Iterator[Finding]:
    if written.sql and written.transform:
        yield Finding((*at, "transform"), "set either `sql` or `transform`")
    if written.inputs and not written.transform:
        yield Finding((*at, "inputs"), "`inputs` are the arguments of a `transform`; SQL names its own tables")
    if written.transform and (problem := function_problem(project, written.transform)):
        yield Finding((*at, "transform"), f"transform: {problem}")


def resolve_derivation(
    zone: Zone, written: Derived, default: TableRef, project: Path, findings: list[Finding]
) -> Derivation:
    at = ("ingestion", zone)
    findings += _mistakes(written, at, project)
    return Derivation(
        inputs=_inputs(written, default, at, findings),
        sql=written.sql,
        transform=written.transform,
        code=code_digest(project, written.transform) if written.transform else None,
        key=written.primary_key,
        description=written.description,
        columns=tuple(StatedColumn(name, **dict(column)) for name, column in written.columns.items()),
    )


def _row_by_row(name: str, silver: Silver) -> Iterator[Finding]:
    """These follow each row from its record in Bronze, which a computed row does not have."""
    config = silver.schema_config
    for key, is_set in (
        (("deletes",), silver.deletes),
        (("history",), silver.history),
        (("schema_config", "columns"), config.columns),
        (("schema_config", "partition_by"), config.partition_by),
    ):
        if is_set:
            yield Finding(
                ("ingestion", "silver", *key),
                f"`{key[-1]}` does not go with Silver's `sql` or `transform`; keep it here, and move those "
                f"to a contract of their own with `consumes: {{table: copper.{name}}}`",
            )


def resolve_derived_silver(
    name: str, silver: Silver, consumes: Consumes | None, project: Path, findings: list[Finding]
) -> Derivation | None:
    if not (consumes or silver.sql or silver.transform):
        for key in (key for key in ("inputs", "primary_key", "description", "columns") if getattr(silver, key)):
            message = f"`{key}` goes with `sql` or `transform`; without them, `schema_config` describes Silver"
            findings.append(Finding(("ingestion", "silver", key), message))
        return None
    own = current_view(consumes.source if consumes else name)
    derivation = resolve_derivation("silver", silver, own, project, findings)
    findings += _row_by_row(name, silver)
    at = inputs_key("silver", derivation)
    for ref in derivation.inputs:
        if ref.zone == "copper" and not ref.is_current_view:
            message = f"{ref} also holds replaced and deleted rows; Silver reads {current_view(ref.name)}"
            findings.append(Finding(at, f"{at[-1]}: {message}"))
    if own.stored not in {ref.stored for ref in derivation.inputs}:
        findings.append(Finding(at, f"{at[-1]}: this Silver must read {own}"))
    return derivation
