"""Table definitions in Delta's own JSON, which is also Spark's."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, cast

import pyarrow as pa
from deltalake import Schema

from pla_dagster.contract.datatypes import decimal_size, nested_parts
from pla_dagster.contract.scalars import Classification
from pla_dagster.contract.table import Column
from pla_dagster.errors import InvalidError

DeltaField = dict[str, Any]

_NAMES = {"byte": "tinyint", "short": "smallint", "integer": "int", "long": "bigint"}
_ARROW = {
    "string": pa.string(),
    "boolean": pa.bool_(),
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "binary": pa.binary(),
}


def type_name(delta_type: Any) -> str:
    """The contract's spelling of a Delta type."""
    if isinstance(delta_type, str):
        return _NAMES.get(delta_type, delta_type)
    if delta_type["type"] == "array":
        return f"array<{type_name(delta_type['elementType'])}>"
    if delta_type["type"] == "map":
        return f"map<{type_name(delta_type['keyType'])},{type_name(delta_type['valueType'])}>"
    return "struct<" + ",".join(f"{field['name']}:{type_name(field['type'])}" for field in delta_type["fields"]) + ">"


def arrow_type(datatype: str) -> pa.DataType:
    if size := decimal_size(datatype):
        return pa.decimal128(*size)
    if not (nested := nested_parts(datatype)):
        return _ARROW[datatype]
    kind, parts = nested
    if kind == "struct":
        return pa.struct([(name, arrow_type(inner)) for name, inner in (part.split(":", 1) for part in parts)])
    return pa.list_(arrow_type(parts[0])) if kind == "array" else pa.map_(*map(arrow_type, parts))


def _storable(delta_type: Any, column: str) -> Any:
    if isinstance(delta_type, str):
        if delta_type == "void" or delta_type.startswith(("char", "varchar")):
            return "string"
        if type_name(delta_type) not in _ARROW and not decimal_size(delta_type):
            raise InvalidError(f"the column '{column}' is {delta_type}, which not every reader of Delta opens; cast it")
        return delta_type
    if delta_type["type"] == "struct":
        return {"type": "struct", "fields": [delta_field(f["name"], f["type"]) for f in delta_type["fields"]]}
    inner = {key: _storable(value, column) for key, value in delta_type.items() if key.endswith("Type")}
    return {**delta_type, **inner, "containsNull" if delta_type["type"] == "array" else "valueContainsNull": True}


def delta_field(name: str, delta_type: Any, metadata: Mapping[str, str] | None = None) -> DeltaField:
    """Always nullable: Sail can leave a table with a NOT NULL column unreadable, and Copper checks nulls itself."""
    return {"name": name, "type": _storable(delta_type, name), "nullable": True, "metadata": dict(metadata or {})}


def from_arrow(fields: Iterable[pa.Field]) -> list[DeltaField]:
    converted = json.loads(Schema.from_arrow(pa.schema(fields)).to_json())["fields"]
    return [delta_field(field["name"], field["type"]) for field in converted]


def classified(fields: Iterable[DeltaField], classifications: Mapping[str, Classification]) -> list[DeltaField]:
    of = {name.lower(): {"classification": value} for name, value in classifications.items()}
    return [delta_field(field["name"], field["type"], of.get(field["name"].lower())) for field in fields]


def delta_schema(fields: Iterable[DeltaField]) -> Schema:
    return Schema.from_json(json.dumps({"type": "struct", "fields": list(fields)}))


def columns_of(fields: Iterable[DeltaField]) -> tuple[Column, ...]:
    return tuple(
        Column(f["name"], type_name(f["type"]), cast(Classification, f["metadata"].get("classification", "internal")))
        for f in fields
    )
