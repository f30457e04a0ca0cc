"""Checks across contracts that each field's master or reference list exists, and can be compared with it."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from pla_dagster.contract.cycles import order_without_cycles
from pla_dagster.contract.datatypes import is_exact_number
from pla_dagster.contract.loader import Loaded
from pla_dagster.contract.names import did_you_mean
from pla_dagster.contract.problems import Finding
from pla_dagster.contract.table import Field, Lookup, Table


def listed_field(table: Table, lookup: Lookup) -> Field | None:
    return next((field for field in table.fields if field.name.lower() == lookup.column.lower()), None)


def _mistakes(field: Field, lookup: Lookup, tables: Mapping[str, Table], names: Collection[str]) -> Iterator[str]:
    if lookup.table not in names:
        yield f"there is no contract '{lookup.table}'{did_you_mean(lookup.table, names)}"
    if lookup.table not in tables:
        return
    listed = listed_field(tables[lookup.table], lookup)
    if listed is None:
        hint = did_you_mean(lookup.column, (each.name for each in tables[lookup.table].fields))
        yield f"there is no such field{hint}"
    elif listed.classification == "restricted":
        yield "that is restricted, so Copper drops it; classify it as pii, which can be looked up by its hash"
    elif listed.type != field.type and not (is_exact_number(listed.type) and is_exact_number(field.type)):
        yield f"that is {listed.type} and this is {field.type}; give both one type"


def check_lists(contracts: Sequence[Loaded], names: Collection[str]) -> None:
    loaded_as = {loaded.name: loaded for loaded in contracts}
    tables = {loaded.name: loaded.table for loaded in contracts if loaded.table}
    for name, table in tables.items():
        for index, field in enumerate(table.fields):
            at = (*loaded_as[name].terms_root, "schema", index)
            for lookup in field.lookups:
                by = f" (by the catalog's '{field.catalog[0]}')" if field.catalog else ""
                for mistake in _mistakes(field, lookup, tables, names):
                    message = f"'{field.name}' is checked against {lookup}{by}, but {mistake}"
                    loaded_as[name].report_in_terms(Finding((*at, lookup.kind), message))

    def refuse(name: str, cycle: Sequence[str]) -> None:
        circle = " → ".join(f"copper.{each}" for each in cycle)
        message = f"lists that wait for each other can never pass a first time: {circle}; remove one of the checks"
        loaded_as[name].report_in_terms(Finding((*loaded_as[name].terms_root, "schema"), message))

    order_without_cycles(
        {name: set(table.lists) & tables.keys() for name, table in tables.items() if table.lists}, refuse
    )
