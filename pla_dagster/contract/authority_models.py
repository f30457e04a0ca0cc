"""The enterprise catalog and the rule library, as they are written."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from pla_dagster.contract.datatypes import canonical_type, is_nested
from pla_dagster.contract.names import did_you_mean, suggestion
from pla_dagster.contract.problems import Severity
from pla_dagster.contract.scalars import (
    Classification,
    DataType,
    ListName,
    Normalisations,
    SourceNames,
    Text,
    Tolerance,
)
from pla_dagster.contract.structure import Model

Scope = Literal["row", "file", "load", "table"]
Nulls = Literal["pass", "fail"]


def _short_for(key: str) -> BeforeValidator:
    return BeforeValidator(lambda written: {key: written} if isinstance(written, str) else written)


def _parameter_type(written: str) -> str:
    if written in ("column", "number"):
        return written
    if suggestion(written, ("column", "number")):
        raise ValueError(f"'{written}' is not a type{did_you_mean(written, ('column', 'number'))}")
    datatype = canonical_type(written)
    if is_nested(datatype) or datatype == "binary":
        raise ValueError(f"a parameter cannot be {datatype}")
    return datatype


class RuleUse(Model):
    """What it leaves out is as the library has it."""

    rule: Text
    name: Text | None = None
    arguments: dict[str, str] = Field(default_factory=dict, alias="with")
    over: Scope | None = None
    severity: Severity | None = None
    tolerance: Tolerance | None = None
    nulls: Nulls | None = None


RuleUses = tuple[Annotated[RuleUse, _short_for("rule")], ...]


class Parameter(Model):
    type: Annotated[str, AfterValidator(_parameter_type)]
    default: str | None = None
    optional: bool = False


class RuleDefinition(Model):
    description: Text | None = None
    over: Scope = "row"
    parameters: dict[str, Annotated[Parameter, _short_for("type")]] = Field(default_factory=dict)
    let: dict[str, Text] = Field(default_factory=dict)
    """Names for parts of the SQL that it needs more than once."""
    sql: Text
    """Over a row, the condition that a good one meets. Otherwise the number that is measured."""
    min: Text | None = None
    max: Text | None = None
    equals: Text | None = None
    severity: Severity = "error"
    tolerance: Tolerance | None = None
    nulls: Nulls | None = None


class Library(Model):
    rules: dict[str, RuleDefinition] = Field(default_factory=dict)


class CatalogEntry(Model):
    description: str | None = None
    type: DataType | None = None
    classification: Classification | None = None
    source_name: SourceNames = ()
    normalise: Normalisations = ()
    master_data: ListName | None = None
    reference_data: ListName | None = None
    allowed_values: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    rules: RuleUses = ()


class CatalogFile(Model):
    fields: dict[str, CatalogEntry] = Field(default_factory=dict)
