"""A contract with every default and inheritance resolved: all that the zones and Dagster read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Literal, NamedTuple, TypeVar, dataclass_transform, get_args

from pla_dagster.contract.authority_models import Nulls, Scope
from pla_dagster.contract.data_hashes import data_hash
from pla_dagster.contract.messages import address_of
from pla_dagster.contract.models import Approval, ChangePolicy, Deletes, Destination, Filter, SignOff, Streaming
from pla_dagster.contract.names import column_name
from pla_dagster.contract.problems import Severity
from pla_dagster.contract.scalars import SENSITIVITY, Classification, Normalisation, Rounding
from pla_dagster.contract.source_models import Source, Spelling, TableSource
from pla_dagster.contract.subscriptions import Consumes

Zone = Literal["bronze", "copper", "silver", "gold"]
ZONES: tuple[Zone, ...] = get_args(Zone)
SILVER_LOAD_DATE = "CuratedDt"
BRONZE_LOAD_DATE = "dt_ingestion"
CURRENT_SUFFIX = "__current"
"""`copper.<name>__current` is the view of Copper's current rows."""
HISTORY_SUFFIX = "__history"
"""`silver.<name>__history` is every version of Silver's rows."""
ListKind = Literal["master_data", "reference_data"]
LIST_KINDS: tuple[ListKind, ...] = get_args(ListKind)
_Record = TypeVar("_Record")


@dataclass_transform(frozen_default=True)
def _plentiful(record: type[_Record]) -> type[_Record]:
    """Frozen for the type checker alone: `frozen=True` makes each of a project's many five times as slow to build."""
    return dataclass(unsafe_hash=True)(record)


class TableRef(NamedTuple):
    zone: str
    name: str

    def __str__(self) -> str:
        return f"{self.zone}.{self.name}"

    @property
    def stored(self) -> "TableRef":
        """The asset that it belongs to."""
        suffix = {"copper": CURRENT_SUFFIX, "silver": HISTORY_SUFFIX}.get(self.zone, "")
        return TableRef(self.zone, self.name.removesuffix(suffix))

    @property
    def is_current_view(self) -> bool:
        return self.zone == "copper" and self != self.stored

    @property
    def target(self) -> "TableRef":
        """The Delta table that holds its rows, as the commit record names it."""
        return TableRef("history", self.stored.name) if self.zone == "silver" and self != self.stored else self.stored


def current_view(name: str) -> TableRef:
    return TableRef("copper", name + CURRENT_SUFFIX)


@_plentiful
class Column:
    """A column of a published table."""

    name: str
    type: str | None
    """None where only the engine knows it."""
    classification: Classification = "internal"
    description: str | None = None
    inputs: tuple[tuple[TableRef, str], ...] = ()
    """The upstream columns that its value comes from."""
    reason: str | None = None
    """Why it is less sensitive than they are."""


class Lookup(NamedTuple):
    """A field of another contract, whose current values are the ones that are accepted."""

    kind: ListKind
    table: str
    column: str

    def __str__(self) -> str:
        return f"{self.table}.{self.column}"


class Argument(NamedTuple):
    name: str
    type: str
    """`column`, `number` or a field's type."""
    value: str | None


@dataclass(frozen=True)
class BoundRule:
    """A rule of the library, as one contract uses it."""

    name: str
    """Unique in its contract, like `email(customer_email)`. Holds no argument that is a value."""
    over: Scope
    sql: str
    """With `:name` for each argument."""
    arguments: tuple[Argument, ...] = ()
    reads: tuple[str, ...] = ()
    min: str | None = None
    max: str | None = None
    nulls: Nulls = "pass"
    severity: Severity = "error"
    shows_measure: bool = True
    """False where the number or a bound would tell of confidential values, or be one row's."""
    tolerance: str | None = None
    description: str | None = None

    @property
    def check(self) -> str:
        """The asset check that reports it."""
        return "rules" if self.severity == "error" else "rule_warnings"


@dataclass(frozen=True)
class StatedColumn:
    """What a contract says of a column of a derived table."""

    name: str
    classification: Classification | None = None
    reason: str | None = None
    description: str | None = None
    deprecated: date | None = None


@dataclass(frozen=True)
class Derivation:
    """How a table is computed from published ones. With neither SQL nor transform, it is its one input's rows."""

    inputs: tuple[TableRef, ...]
    sql: str | None = None
    transform: str | None = None
    code: str | None = None
    """A digest of the transform's source."""
    key: tuple[str, ...] = ()
    description: str | None = None
    columns: tuple[StatedColumn, ...] = ()

    @property
    def is_copy(self) -> bool:
        return not (self.sql or self.transform)


@_plentiful
class Field:
    """A column of the source that Copper checks, or the key that it generates."""

    name: str
    source_name: str
    type: str
    nullable: bool = True
    optional: bool = False
    primary_key: bool = False
    unique: bool = False
    classification: Classification = "internal"
    allowed_values: tuple[str, ...] | None = None
    min: str | None = None
    max: str | None = None
    pattern: str | None = None
    rounding: Rounding | None = None
    checked_against: tuple[str, ...] = ()
    """The `…_validated` keys that are set, but resolve to no list."""
    former_names: tuple[str, ...] = ()
    """Tried in turn where the source has no `source_name`."""
    description: str | None = None
    lookups: tuple[Lookup, ...] = ()
    normalise: tuple[Normalisation, ...] = ()
    has_rules: bool = False
    catalog: tuple[str, ...] = ()
    """The catalog's entries that it inherits from."""
    deprecated: date | None = None
    generate: Literal["sha256", "uuid"] | None = None
    parts: tuple[str, ...] = ()
    """The fields that a generated value is made from, in the order in which they are hashed."""

    @property
    def is_hashed(self) -> bool:
        """Whether Copper stores the keyed hash of its value. A generated key is made from such hashes instead."""
        return self.classification == "pii" and not self.generate

    @property
    def can_be_emptied(self) -> bool:
        return not {"digits", "alphanumeric"}.isdisjoint(self.normalise)

    @property
    def stored_type(self) -> str:
        return "string" if self.classification == "pii" else self.type


@_plentiful
class SilverField:
    name: str
    type: str | None
    source: str | None = None
    """The Copper field. With neither this nor an expression, the column is the batch's load date."""
    expression: str | None = None
    reads: tuple[str, ...] = ()
    """The Copper fields behind the value, through other computed columns too."""
    primary_key: bool = False
    rounding: Rounding | None = None
    trim: bool = True
    description: str | None = None
    classification: Classification | None = None
    """As the contract states it. None follows the inputs."""
    reason: str | None = None
    deprecated: date | None = None


@dataclass(frozen=True)
class Schedule:
    cron: str
    timezone: str


@dataclass(frozen=True)
class Table:
    name: str
    domain: str
    file: str
    """Relative to the project."""
    description: str
    source_owner: str
    lake_owner: str
    workflow: str
    schedule: Schedule | None
    paused: bool
    streaming: bool
    incremental: bool
    source: Source | None
    """None where the contract has no source in the current environment."""
    filter: Filter | None
    cursor: str | None
    """The field behind `filter.column`."""
    bronze_load_date: bool
    bronze_partitions: tuple[str, ...]
    destinations: Mapping[Zone, Destination]
    contract_name: str
    contract_file: str
    contract_version: str | None
    copper_owner: str
    consumers: tuple[str, ...]
    tolerance: str
    min_rows: int
    allow_empty: bool
    max_shrink: str
    fields: tuple[Field, ...]
    silver: tuple[SilverField, ...]
    """Technical ones (`_order_…`) keep an `order_by` field that Silver does not show."""
    order_by: tuple[str, ...]
    """Names in `silver`."""
    partitions: tuple[str, ...]
    deletes: Deletes | None
    """Its `column` is the name of a field."""
    history: bool
    gold: Derivation
    derived_silver: Derivation | None = None
    """Where there is one, `silver` only decides which of Copper's rows are current."""
    consumes: Consumes | None = None
    """Set for a consumer, which has no Bronze and no Copper of its own."""
    agreement: Mapping[str, str] = field(default_factory=dict)
    """The delivery terms and the change policy, by key, for display."""
    rules: tuple[BoundRule, ...] = ()
    fails_on_drift: bool = False
    overwrites: bool = False
    """Whether Bronze lets go of a full load once a later one has passed."""
    effective_date: date | None = None
    change_policy: ChangePolicy = field(default_factory=ChangePolicy)
    """With the platform's for each key that the contract does not set."""
    approvals: tuple[Approval, ...] = ()
    sign_offs: tuple[SignOff, ...] = ()
    deprecated: date | None = None
    stream_blocks: Mapping[Zone, Streaming] = field(default_factory=dict)
    """Bronze's and Silver's `streaming`, where they are written."""
    engine: str | None = None
    """The name that it gives. `Settings.on_engine` says what that stands for here."""
    as_written: str = field(default="", repr=False, compare=False)
    """All that it was resolved from, as JSON, for the lake to keep."""

    @property
    def zones(self) -> tuple[Zone, ...]:
        """Those that it has an asset in."""
        return ZONES[2:] if self.consumes else ZONES

    @property
    def derivations(self) -> dict[Zone, Derivation]:
        return {"silver": self.derived_silver, "gold": self.gold} if self.derived_silver else {"gold": self.gold}

    @property
    def has_input(self) -> bool:
        """False for a contract with no source in the current environment."""
        return self.source is not None or self.consumes is not None

    @property
    def lists(self) -> list[str]:
        """The contracts that its fields are checked against."""
        return sorted({lookup.table for field in self.fields for lookup in field.lookups})

    @property
    def needs(self) -> list[str]:
        """The other contracts that a run of this one reads."""
        read = (ref.stored.name for derivation in self.derivations.values() for ref in derivation.inputs)
        return sorted({*self.lists, *read} - {self.name})

    @property
    def keys(self) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if field.primary_key)

    @property
    def silver_key(self) -> list[str]:
        """The key's columns, under the names that Silver gives them."""
        return [column.name for column in self.silver if column.primary_key]

    @property
    def generated_key(self) -> Field | None:
        return next((field for field in self.fields if field.generate), None)

    @property
    def source_fields(self) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if not field.generate)

    @property
    def identifying(self) -> tuple[Field, ...]:
        """The fields by which the source's rows are told apart: the key, or what it is hashed from. A uuid has none."""
        key = self.generated_key
        return self.keys if key is None else self.behind(key) if key.generate == "sha256" else ()

    @property
    def key_names(self) -> list[str]:
        """They change whenever rows are grouped in another way."""
        return list(dict.fromkeys(field.name for field in (*self.keys, *self.identifying)))

    def behind(self, field: Field) -> tuple[Field, ...]:
        """The fields of the source that its value comes from."""
        return tuple(map(self.field_named, field.parts)) if field.generate else (field,)

    @property
    def copper_fields(self) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if field.classification != "restricted")

    def field_named(self, name: str) -> Field:
        return next(field for field in self.fields if field.name == name)

    def bronze_column(self, field: Field) -> str:
        """Where Bronze keeps the field's value."""
        return address_of(field.source_name).stored_part if self.streaming else column_name(field.source_name)

    @property
    def reads_a_table(self) -> bool:
        return isinstance(self.source, TableSource)

    @property
    def reconciles(self) -> bool:
        return self.deletes is not None and self.deletes.detect == "reconcile"

    @property
    def lists_keys(self) -> bool:
        """Whether a load asks the source for its keys. Files and full loads show theirs by what they hold."""
        return self.reconciles and self.incremental and self.reads_a_table

    @property
    def spelling(self) -> Spelling:
        if isinstance(self.source, TableSource):
            own = self.source.dynamic_configs
            return Spelling(decimal=".", thousands="", timezone=own.timezone, date_format=own.date_format)
        if self.source is None:
            return Spelling()
        config = self.source.dynamic_configs
        return Spelling(**{key: getattr(config, key) for key in Spelling.model_fields})

    def data_hash(self, zone: Zone) -> str:
        """A digest of all that decides the zone's rows. Descriptions, owners and schedules are not in it."""
        return data_hash(self, zone)


def most_sensitive(classifications: Iterable[Classification]) -> Classification:
    return max(classifications, key=SENSITIVITY.index, default="internal")
