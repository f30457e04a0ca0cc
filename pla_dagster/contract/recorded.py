"""Resolves a contract as the lake has kept it, for the time until its next version takes effect."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

from pla_dagster.contract.authorities import parse_authorities
from pla_dagster.contract.catalog import Catalog
from pla_dagster.contract.document import Document
from pla_dagster.contract.loader import Loaded, parse_boundary, resolve_loaded
from pla_dagster.contract.models import Contract
from pla_dagster.contract.names import match_key
from pla_dagster.contract.scalars import Classification, is_below
from pla_dagster.contract.settings import Settings
from pla_dagster.contract.structure import parse
from pla_dagster.contract.table import Field, GoldColumn, SilverField, Table, most_sensitive
from pla_dagster.errors import InvalidError

_Derived = TypeVar("_Derived", SilverField, GoldColumn)
_OPERATIONAL = ("description", "source_owner", "lake_owner", "copper_owner", "workflow", "schedule", "paused")


def _resolved(settings: Settings, coming: Table, text: str, at_least: dict[str, Classification]) -> Table:
    content, file = json.loads(text), coming.file
    loaded = Loaded(coming.name, Document(file, content["contract"]))
    contract = parse(Contract, loaded.document)
    boundary = parse_boundary(Document(coming.contract_file, content["boundary"]))
    authorities = parse_authorities(Document(file, content["catalog"]), Document(file, content["rules"]))
    if contract:
        resolve_loaded(settings, loaded, contract, boundary, authorities, at_least)
    if loaded.table is None or loaded.errors:
        causes = "; ".join(problem.message for problem in loaded.errors)
        raise InvalidError(
            f"until {coming.effective_date} its recorded version runs, under any class that has been raised since, "
            f"and that is not possible: {causes}. Bring `effective_date` forward"
        )
    return loaded.table


def _spellings(field: Field) -> set[str]:
    return {match_key(name) for name in (field.name, field.source_name, *field.former_names)}


def _class_today(field: Field, coming: Table, catalog: Catalog) -> Classification:
    """The catalog is asked too, since the coming version may have dropped the field."""
    entries = catalog.names_for(coming.name, (field.name, field.source_name, *field.former_names))
    stated = (catalog.entries[name].classification for name in (*entries, *field.catalog) if name in catalog.entries)
    same = [other.classification for other in coming.fields if _spellings(other) & _spellings(field)]
    return most_sensitive([field.classification, *same, *filter(None, stated)])


def _tighter(recorded: _Derived, coming: Iterable[_Derived]) -> _Derived:
    other = next((each for each in coming if each.name.lower() == recorded.name.lower()), None)
    mine, theirs = recorded.classification, other.classification if other else None
    if other is None or (mine and not theirs and not recorded.reason) or (theirs and not mine and other.reason):
        return recorded
    if mine and theirs and not is_below(mine, theirs):
        return recorded
    return replace(recorded, classification=theirs, reason=other.reason if recorded.reason else None)


def recorded_version(settings: Settings, coming: Table, catalog: Catalog, text: str) -> Table:
    """`text` is an earlier `Table.as_written`. Who owns the table and when it runs are as the file has them now."""
    table = _resolved(settings, coming, text, {})
    raised = {f.name: today for f in table.fields if (today := _class_today(f, coming, catalog)) != f.classification}
    table = _resolved(settings, coming, text, raised) if raised else table
    own, theirs = ({column.name.lower(): column for column in each.gold_columns} for each in (table, coming))
    names = {**theirs, **own}
    gold = [[side.get(key, GoldColumn(column.name)) for key, column in names.items()] for side in (own, theirs)]
    return replace(
        table,
        silver=tuple(_tighter(column, coming.silver) for column in table.silver),
        gold_columns=tuple(_tighter(column, gold[1]) for column in gold[0]),
        as_written=text,
        **{key: getattr(coming, key) for key in _OPERATIONAL},
    )
