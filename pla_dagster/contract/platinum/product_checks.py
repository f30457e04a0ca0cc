"""Checks each product against the project, and gives it its columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from pla_dagster.contract.datatypes import TEMPORAL, fits_within, is_nested
from pla_dagster.contract.dbt_files import model_names
from pla_dagster.contract.names import did_you_mean
from pla_dagster.contract.platinum.model import Platinum
from pla_dagster.contract.platinum.planner import plan_access
from pla_dagster.contract.platinum.product_columns import column_of, inherited_classes, origin_of
from pla_dagster.contract.platinum.product_models import Product, ProductField
from pla_dagster.contract.problems import Finding
from pla_dagster.contract.scalars import is_below, parse_duration
from pla_dagster.contract.table import Column, Table, TableRef

if TYPE_CHECKING:
    from pla_dagster.contract.project import Project


class _Golds:
    """The names of the Golds that the project builds."""

    def __init__(self, project: "Project") -> None:
        self._project = project
        self._contracts = {*project.tables, *(each.name for each in project.invalid)}

    @cached_property
    def _models(self) -> set[str]:
        return {name for each in self._project.dbt_consumers.values() for name in model_names(each.directory)}

    def mistake(self, table: TableRef) -> str | None:
        if table.zone != "gold":
            return f"a product is a Gold, and {table} is none; did you mean 'gold.{table.name}'?"
        # The models of a consumer whose file is invalid cannot be known.
        if table.name in self._contracts or table.name in self._models or self._project.invalid_consumers:
            return None
        known = sorted(f"gold.{name}" for name in self._contracts | self._models)
        return f"unknown table {table}{did_you_mean(str(table), known)}"


def _key_of(table: Table) -> Sequence[str]:
    """Of its Gold, where the contract says it."""
    if table.gold.key or not table.gold.is_copy:
        return table.gold.key
    return table.derived_silver.key if table.derived_silver else table.silver_key


def _has_unique_column(table: Table, names: set[str]) -> bool:
    unique = {field.name for field in table.fields if field.unique}
    is_plain = table.gold.is_copy and not table.derived_silver
    return is_plain and any(c.name.lower() in names and c.source in unique for c in table.silver if not c.expression)


class _Checked:
    """One product. Its findings' keys start inside it."""

    def __init__(self, name: str, product: Product, project: "Project") -> None:
        self.name, self.product, self.project = name, product, project
        self.origin = origin_of(name, product)
        self._gold = {column.name.lower(): column for column in project.columns.get(self.origin, ())}
        self.columns = {
            field.field: column_of(name, self.origin, field, self._in_gold(field), project.catalog)
            for field in product.fields
        }

    def _in_gold(self, field: ProductField) -> Column | None:
        return self._gold.get((field.source_name or field.field).lower())

    def place(self, golds: _Golds) -> Iterator[Finding]:
        product, environments = self.product, self.project.settings.environments
        if product.table and product.connection:
            yield Finding(("connection",), "set either `table`, for a Gold of this lake, or `connection`")
        elif not product.table and not product.connection:
            yield Finding((), f"{self.name} needs `table`, for a Gold of this lake, or `connection`")
        elif product.table and (mistake := golds.mistake(self.origin)):
            yield Finding(("table",), mistake)
        for env in (env for env in product.connection if env not in environments):
            yield Finding(("connection", env), f"unknown environment '{env}'{did_you_mean(env, environments)}")

    def _against_gold(self, field: ProductField) -> Iterator[tuple[str, str]]:
        gold, wanted = self._in_gold(field), field.source_name or field.field
        if self._gold and gold is None:
            table = self.project.tables[self.origin.name]
            is_dropped = any(
                f.name.lower() == wanted.lower() and f.classification == "restricted" for f in table.fields
            )
            hint = did_you_mean(wanted, (column.name for column in self._gold.values()))
            why = ": it is restricted, so Copper drops it" if is_dropped else hint
            yield "source_name" if field.source_name else "field", f"{self.origin} has no column '{wanted}'{why}"
        elif gold and gold.type and not fits_within(gold.type, field.type):
            is_hash = gold.name.lower() in self.project.hashes.get(self.origin, {})
            stored = f"{self.origin}.{gold.name} is {'a hash, and so ' * is_hash}{gold.type}"
            yield "type", f"{field.field}: {stored}, which does not fit within {field.type}"

    def fields(self) -> Iterator[Finding]:
        seen = set()
        for index, field in enumerate(self.product.fields):
            at = ("schema", index)
            if field.field.lower() in seen:
                yield Finding((*at, "field"), f"the field '{field.field}' is declared twice")
            seen.add(field.field.lower())
            yield from (Finding((*at, key), message) for key, message in self._against_gold(field))
            found = self.columns[field.field].classification
            if found == "pii" and is_nested(field.type):
                yield Finding((*at, "type"), f"{field.field}: only a single value can be hashed; make it restricted")
            if field.classification and is_below(field.classification, found):
                classes = inherited_classes(self.name, self.origin, field, self._in_gold(field), self.project.catalog)
                source = next(source for source, given in classes if given == found)
                message = (
                    f"{field.field}: {source} is {found}, and a product cannot lower that to {field.classification}; "
                    f"remove `classification`. Platinum applies {found} meanwhile"
                )
                yield Finding((*at, "classification"), message, stops=False)

    def _unusable(self, name: str) -> str | None:
        if name not in self.columns:
            return f"{self.name} has no field '{name}'{did_you_mean(name, self.columns)}"
        is_restricted = self.columns[name].classification == "restricted"
        return f"'{name}' is restricted, so Platinum never reads it" if is_restricted else None

    def grain(self) -> Iterator[Finding]:
        grain = self.product.grain
        for index, name in enumerate(grain):
            if mistake := self._unusable(name):
                yield Finding(("grain", index), f"grain: {mistake}")
            elif name in grain[:index]:
                yield Finding(("grain", index), f"grain: '{name}' is listed twice")
            elif is_nested(self.columns[name].type or ""):
                yield Finding(("grain", index), f"grain: '{name}' is not a single value")
        table = self.project.tables.get(self.origin.name) if self.product.table else None
        if table is None or any(map(self._unusable, grain)):
            return
        key, names = _key_of(table), {self.columns[name].inputs[0][1].lower() for name in grain}
        if not {name.lower() for name in key} <= names and not _has_unique_column(table, names):
            message = (
                f"{self.origin} has one row for each ({', '.join(key)}), so nothing keeps the grain "
                f"({', '.join(grain)}) unique; use its key"
            )
            yield Finding(("grain",), message, "warning")

    def freshness(self) -> Iterator[Finding]:
        for key in ("freshness", "replication"):
            if (terms := getattr(self.product, key)) and not parse_duration(terms.max_age):
                yield Finding((key, "max_age"), "max_age: expected at least 1s")
        if not (name := self.product.freshness and self.product.freshness.column):
            return
        at, column = ("freshness", "column"), self.columns.get(name)
        if mistake := self._unusable(name):
            yield Finding(at, f"freshness: {mistake}")
        elif column and is_below("internal", column.classification):
            yield Finding(at, f"freshness: '{name}' is {column.classification}, and every answer would show its value")
        elif column and column.type not in TEMPORAL:
            yield Finding(at, f"freshness: '{name}' is {column.type}; name a date or a timestamp")

    def rows(self) -> Iterator[Finding]:
        if self.product.table and (copy := self.product.replication) and "max_shrink" in copy.model_fields_set:
            yield Finding(("replication", "max_shrink"), "a copy follows its Gold; set `max_shrink` in Copper")
        if not (where := self.product.replication and self.product.replication.where):
            return
        # sqlglot takes longer to import than hundreds of plain contracts take to load.
        from pla_dagster.contract.platinum.product_rows import row_condition
        from pla_dagster.contract.sql import SqlError

        try:
            row_condition(list(self.columns.values()), where)
        except SqlError as error:
            yield Finding(("replication", "where"), f"where: {error}")

    def mechanisms(self) -> Iterator[Finding]:
        """In every environment, so that a copy is agreed on before it reaches the one that needs it."""
        product, settings = self.product, self.project.settings
        environments = [settings.env] if product.table else [env for env, own in product.connection.items() if own]
        plans = {env: plan_access(product, env) for env in environments}
        for env, plan in plans.items():
            if plan.mechanism is None:
                at, where = (("supports",), "") if product.table else (("connection", env), f" in {env}")
                message = f"{self.name} cannot be reached{where}: {'; '.join(plan.reasons)}"
                yield Finding(at, message, stops=env == settings.env)
        if product.replication and plans and all(plan.mechanism != "replication" for plan in plans.values()):
            message = "no environment replicates it; remove `replication`, or leave the other ways out of `supports`"
            yield Finding(("replication",), message, "warning")


def check_products(platinum: Platinum, project: "Project") -> Platinum:
    golds, columns = _Golds(project), dict[str, tuple[Column, ...]]()
    for name, product in platinum.products.items():
        one = _Checked(name, product, project)
        for finding in (
            *one.place(golds),
            *one.fields(),
            *one.grain(),
            *one.freshness(),
            *one.rows(),
            *one.mechanisms(),
        ):
            platinum.report(replace(finding, at=("products", name, *finding.at)))
        columns[name] = tuple(column for column in one.columns.values() if column.classification != "restricted")
    return replace(platinum, columns=columns)
