"""What the enterprise catalog says of a field, and how a contract inherits it: tightened, never loosened."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from pla_dagster.contract.authority_models import CatalogEntry, RuleUse
from pla_dagster.contract.datatypes import fits_within
from pla_dagster.contract.models import CopperField
from pla_dagster.contract.names import did_you_mean, match_key
from pla_dagster.contract.problems import Finding, KeyPath
from pla_dagster.contract.scalars import is_below
from pla_dagster.contract.table import LIST_KINDS, Field, Lookup

CATALOG_FILE = "contracts/catalog.yaml"


class Catalog:
    def __init__(self, entries: Mapping[str, CatalogEntry]) -> None:
        self.entries = entries
        self._names: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name, entry in entries.items():
            table, _, own = name.rpartition(".")
            for key in dict.fromkeys(map(match_key, (own, *entry.source_name))):
                self._names[table, key].append(name)

    def names_for(self, table: str, spellings: Iterable[str]) -> list[str]:
        """A field is known by its name in the source too, so that renaming it does not shed its class."""
        keys = (
            [match_key(name) for each in spellings for name in (each, each.rpartition(".")[2])] if self.entries else []
        )
        own, general = ([name for key in keys for name in self._names.get((scope, key), ())] for scope in (table, ""))
        return list(dict.fromkeys(own or general))


def _lookups(written: CopperField | CatalogEntry) -> tuple[Lookup, ...]:
    return tuple(Lookup(kind, *name.split(".")) for kind in LIST_KINDS if (name := getattr(written, kind)))


def _own(written: CopperField) -> Field:
    same = ("optional primary_key unique classification allowed_values min max pattern rounding description").split()
    return Field(
        name=written.field,
        source_name=written.source_name[0] if written.source_name else written.field,
        type=written.type or "",
        former_names=written.source_name[1:],
        nullable=written.nullable is not False,
        lookups=_lookups(written),
        normalise=written.normalise,
        deprecated=written.deprecated,
        **{key: getattr(written, key) for key in same},
    )


def _loosenings(written: CopperField, field: Field, entry: CatalogEntry) -> Iterator[tuple[str, str, str]]:
    """Each with its key, what the catalog has, and the fix."""
    if field.type and entry.type and not fits_within(field.type, entry.type):
        yield "type", f"is {entry.type}, which {field.type} does not fit within", "remove `type`, or narrow it"
    if field.normalise and entry.normalise and field.normalise != entry.normalise:
        yield (
            "normalise",
            f"is normalised as {', '.join(entry.normalise)}",
            "remove `normalise`, or values will not join",
        )
    if entry.allowed_values and not set(field.allowed_values or ()) <= set(entry.allowed_values):
        yield "allowed_values", "allows fewer values", "remove the others, or add them there"
    for kind in LIST_KINDS:
        key = f"{kind}_validated"
        if getattr(entry, kind) and key in written.model_fields_set and not getattr(written, key):
            yield key, f"is checked against {getattr(entry, kind)}", f"remove `{key}: false`"


def _merged(field: Field, entry: CatalogEntry, name: str) -> Field:
    if entry.source_name and not field.catalog and (field.source_name, field.former_names) == (field.name, ()):
        first, *others = dict.fromkeys([*entry.source_name, field.name])
        field = replace(field, source_name=first, former_names=tuple(others))
    return replace(
        field,
        type=field.type or entry.type or "",
        description=field.description or entry.description,
        normalise=field.normalise or entry.normalise,
        allowed_values=field.allowed_values or entry.allowed_values,
        lookups=tuple(dict.fromkeys([*_lookups(entry), *field.lookups])),
        catalog=(*field.catalog, name),
    )


def _classified(written: CopperField, field: Field, catalog: Catalog, at: KeyPath, findings: list[Finding]) -> Field:
    is_stated = "classification" in written.model_fields_set
    found, source = field.classification if is_stated else None, None
    for name in field.catalog:
        given = catalog.entries[name].classification
        if given and (found is None or is_below(found, given)):
            found, source = given, name
    if is_stated and source:
        message = (
            f"{field.name}: the catalog's '{source}' is {found}, and a contract cannot loosen that to "
            f"{field.classification}; remove `classification`. Runs apply {found} meanwhile"
        )
        # Protection must not wait until each of a hundred contracts has been edited.
        findings.append(Finding((*at, "classification"), message, stops=False))
    return replace(field, classification=found or field.classification)


def inherit(
    written: CopperField, aliases: Iterable[str], table: str, catalog: Catalog, at: KeyPath, findings: list[Finding]
) -> tuple[Field, list[RuleUse]]:
    """The field, and the rules that the catalog adds to its own. Its type is empty if nothing gives one."""
    field, names = _own(written), catalog.names_for(table, (written.field, *written.source_name, *aliases))
    if written.catalog and written.catalog in catalog.entries:
        names = list(dict.fromkeys([written.catalog, *names]))
    elif written.catalog:
        hint = did_you_mean(written.catalog, catalog.entries)
        findings.append(Finding((*at, "catalog"), f"{CATALOG_FILE} has no entry '{written.catalog}'{hint}"))
    for name in names:
        for key, theirs, fix in _loosenings(written, field, catalog.entries[name]):
            exception = f"If it is another thing of the same name, give the catalog an entry '{table}.{field.name}'"
            findings.append(Finding((*at, key), f"{field.name}: the catalog's '{name}' {theirs}; {fix}. {exception}"))
        field = _merged(field, catalog.entries[name], name)
    kinds = {lookup.kind for lookup in field.lookups}
    uses = [use for name in names for use in catalog.entries[name].rules]
    field = replace(
        _classified(written, field, catalog, at, findings),
        checked_against=tuple(
            f"{kind}_validated" for kind in LIST_KINDS if getattr(written, f"{kind}_validated") and kind not in kinds
        ),
        # A list is not checked against itself.
        lookups=tuple(
            each for each in field.lookups if (each.table, each.column.lower()) != (table, field.name.lower())
        ),
        has_rules=bool(uses or written.rules),
    )
    return field, uses
