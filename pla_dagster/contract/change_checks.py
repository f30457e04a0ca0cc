"""Resolves how a contract follows its source's changes: the cursor, deletes and history."""

from collections.abc import Iterator, Sequence

from pla_dagster.contract.datatypes import FLOATS, TEMPORAL, is_nested, is_numeric, parse_value
from pla_dagster.contract.models import Bronze, Deletes, Silver
from pla_dagster.contract.names import did_you_mean
from pla_dagster.contract.problems import Finding, KeyPath
from pla_dagster.contract.scalars import PROTECTED
from pla_dagster.contract.silver_columns import find_field
from pla_dagster.contract.source_models import TableSource
from pla_dagster.contract.table import Field, SilverField

_FILTER: KeyPath = ("ingestion", "bronze", "filter")
_DELETES: KeyPath = ("ingestion", "silver", "deletes")


def lookback_error(lookback: str | None, *, is_number: bool) -> str | None:
    if lookback is None or lookback.isdecimal() == is_number:
        return None
    if is_number:
        return "the cursor is a number, so `lookback` is a count, like 1000"
    return "the cursor is a time, so `lookback` is a duration, like 10min"


def resolve_cursor(
    bronze: Bronze, fields: Sequence[Field], columns: Sequence[SilverField], findings: list[Finding]
) -> str | None:
    if bronze.filter is None or not any(isinstance(source, TableSource) for source in bronze.source.values()):
        return None
    name = bronze.filter.column
    column = next((each for each in columns if each.name.lower() == name.lower()), None)
    field = find_field(fields, column.source if column and column.source else name)
    if field is None:
        if column:
            findings.append(Finding((*_FILTER, "column"), f"'{name}' is computed, so the source cannot filter by it"))
        return None
    if field.type in ("boolean", "binary", *FLOATS):
        message = f"'{name}' is {field.type}; a cursor is a timestamp, a date or an exact number"
        findings.append(Finding((*_FILTER, "column"), message))
    elif (is_numeric(field.type) or field.type in TEMPORAL) and (
        error := lookback_error(bronze.filter.lookback, is_number=is_numeric(field.type))
    ):
        findings.append(Finding((*_FILTER, "lookback"), error))
    return field.name


def _check_flag(deletes: Deletes, flag: Field) -> Iterator[Finding]:
    if flag.classification in PROTECTED or is_nested(flag.type) or flag.type == "binary":
        what = flag.classification if flag.classification in PROTECTED else flag.type
        yield Finding((*_DELETES, "column"), f"'{flag.name}' is {what}, so it cannot be the delete flag")
        return
    for index, written in enumerate(deletes.values):
        try:
            parse_value(written, flag.type)
        except ValueError as error:
            yield Finding((*_DELETES, "values", index), str(error))
        if flag.type == "string" and flag.allowed_values and written not in flag.allowed_values:
            message = f"'{written}' is not among the `allowed_values` of '{flag.name}', so deletes would be rejected"
            yield Finding((*_DELETES, "values", index), message)


def resolve_deletes(silver: Silver, fields: Sequence[Field], findings: list[Finding]) -> Deletes | None:
    deletes, has_key = silver.deletes, any(field.primary_key for field in fields)
    if silver.history and not has_key:
        findings.append(
            Finding(("ingestion", "silver", "history"), "history is kept by key, but no column is `primary_key`")
        )
    if deletes is None:
        return None
    if not has_key:
        findings.append(Finding(_DELETES, "deletes are found by key, but no column is `primary_key`"))
    if deletes.grace_period and deletes.approval == "operator":
        findings.append(Finding((*_DELETES, "grace_period"), "set either `grace_period` or `approval: operator`"))
    if (deletes.detect == "flag") != bool(deletes.column) or bool(deletes.column) != bool(deletes.values):
        findings.append(Finding(_DELETES, "`detect: flag`, `column` and `values` go together"))
    elif deletes.column and (flag := find_field(fields, deletes.column)):
        findings.extend(_check_flag(deletes, flag))
        return deletes.model_copy(update={"column": flag.name})
    elif deletes.column:
        hint = did_you_mean(deletes.column, [field.name for field in fields])
        findings.append(Finding((*_DELETES, "column"), f"'{deletes.column}' is not a field of Copper{hint}"))
    return deletes
