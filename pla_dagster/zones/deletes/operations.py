"""What an operator does with the trail: reads it, decides, and asks which keys Silver lacks."""

from collections.abc import Sequence

import pyarrow as pa

from pla_dagster.contract.settings import Settings
from pla_dagster.contract.table import Table, TableRef
from pla_dagster.errors import InvalidError
from pla_dagster.lake import delta
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.layout import open_lake
from pla_dagster.lake.record import Record
from pla_dagster.lake.step import open_step
from pla_dagster.zones.deletes import trail
from pla_dagster.zones.deletes.detection import source_keys
from pla_dagster.zones.protocol import Request
from pla_dagster.zones.silver import is_behind
from pla_dagster.zones.silver_inputs import SilverInputs
from pla_dagster.zones.silver_rows import key_columns, on_key

_SHOWN = ("found_by", "detected_at", "decided_at", "decided_by", "removed_at", "hard_deleted_at")
HEADERS = ("contract", "id", "key", "status", *_SHOWN)


def entries(settings: Settings, table: Table, statuses: Sequence[str]) -> list[tuple[object, ...]]:
    lake = open_lake(settings.lake)
    current = Record(lake, table.name).current(trail.TRAIL)
    if current is None:
        return []
    stored = delta.open_table(lake.table(TableRef(trail.TRAIL, table.name)), current.version)
    rows = delta.query(stored, f"SELECT * FROM t WHERE {trail.has_status(statuses)} ORDER BY _id")
    keys = [name for name in table.silver_key if name in rows.column_names]
    keys = keys or [name for name in rows.column_names if name[0] != "_"]
    return [
        (table.name, row["_id"], {key: row[key] for key in keys}, row["_status"], *(row[f"_{name}"] for name in _SHOWN))
        for row in rows.to_pylist()
    ]


def decide(settings: Settings, table: Table, ids: Sequence[int], status: str, by: str) -> int:
    with open_step(open_lake(settings.lake, create=True), table.name, Engine(settings)) as step:
        return trail.decide(step, ids, status, by)


def missing_keys(settings: Settings, table: Table, engine: Engine) -> pa.Table:
    if not table.reconciles:
        raise InvalidError(f"{table.name} does not compare keys with its source; set `deletes: {{detect: reconcile}}`")
    with open_step(open_lake(settings.lake, create=True), table.name, engine.of(table)) as step:
        is_ready = step.record.written("silver") is not None and not is_behind(step.record, table)
        source = source_keys(SilverInputs(step, Request(settings, table), None)) if is_ready else None
        if source is None:
            raise InvalidError(
                f"Silver has not been compared with the source's latest keys; run `pla run {table.name}`"
            )
        missing = on_key(source.keys, step.read("silver"), table, "left_anti")
        return missing.distinct().orderBy(*key_columns(table)).toArrow()
