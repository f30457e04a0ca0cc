"""Reads dbt's nodes: what the lake must write for a model, and what it cannot keep."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args

from pla_dagster.contract.dbt_consumers import name_problems
from pla_dagster.contract.scalars import StatedClassification
from pla_dagster.contract.settings import Settings
from pla_dagster.contract.table import StatedColumn, TableRef
from pla_dagster.zones.dbt.build import Model

Node = Mapping[str, Any]
_NO_PAST = "it would keep rows that the source has deleted, and values that are now protected"
_REFUSED = {
    "seed": "seeds are not loaded; give the file a contract, and consume its Copper",
    "snapshot": f"snapshots are not built, since {_NO_PAST}; `silver.history` in a contract keeps versions",
    "incremental": f"it cannot be incremental, since {_NO_PAST}; make it a table",
}
_STATABLE = get_args(StatedClassification)
_WITHOUT_EFFECT = ("buckets", "clustered_by", "grants", "location_root", "options", "sql_header", "tblproperties")


def ref_of(node: Node) -> TableRef:
    return TableRef(node["schema"], node["alias"])


def stored_models(graph: Node) -> list[Node]:
    models = (node for node in graph["nodes"].values() if node["resource_type"] == "model")
    return [node for node in models if node["config"]["materialized"] != "ephemeral"]


def _stated(node: Node) -> Iterator[StatedColumn]:
    for name, column in node["columns"].items():
        meta = {**column.get("meta", {}), **column.get("config", {}).get("meta", {})}
        if meta.get("classification") is not None:
            yield StatedColumn(name, meta["classification"], str(meta.get("reason") or "").strip() or None)


def model_of(node: Node, sql: str) -> Model:
    partitions = node["config"].get("partition_by") or ()
    return Model(ref_of(node), sql, tuple(_stated(node)), [partitions] if isinstance(partitions, str) else partitions)


def _model_problems(node: Node) -> Iterator[str]:
    config = node["config"]
    if (kind := config["materialized"]) != "table":
        yield _REFUSED.get(kind, f"it is materialized as '{kind}'; the lake takes `table` and `ephemeral`")
    if node["language"] != "sql":
        yield "it must be SQL, so that its columns' classes can be traced"
    if (config.get("file_format") or "delta") != "delta":
        yield "its `file_format` must be delta"
    yield from (f"`{key}` would have no effect; remove it" for key in _WITHOUT_EFFECT if config.get(key))
    if node["constraints"] or any(column["constraints"] for column in node["columns"].values()):
        yield "`constraints` would not be enforced; write them as data tests"
    for column in _stated(node):
        if column.classification not in _STATABLE:
            yield (
                f"the classification of '{column.name}' must be one of {', '.join(_STATABLE)}; "
                "only Copper hashes and drops, so declare pii and restricted in the source's contract"
            )


def problems(settings: Settings, graph: Node) -> Iterator[str]:
    """All at once, before anything is built."""
    models = stored_models(graph)
    of_names = name_problems(settings.project, [ref_of(node) for node in models])
    for node in models:
        own = [*_model_problems(node), *filter(None, [of_names.get(ref_of(node))])]
        yield from (f"{node['original_file_path']}: {problem}" for problem in own)
    for node in graph["nodes"].values():
        if node["resource_type"] in _REFUSED:
            yield f"{node['original_file_path']}: {_REFUSED[node['resource_type']]}"
        elif node["resource_type"] == "model" and node["config"]["materialized"] == "ephemeral" and any(_stated(node)):
            yield f"{node['original_file_path']}: it is ephemeral, so a `classification` would have no effect"
