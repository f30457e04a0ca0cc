"""An operator's read-only SQL over the lake."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pyarrow as pa

from pla_dagster.contract.names import did_you_mean
from pla_dagster.contract.settings import Settings
from pla_dagster.contract.sql import SqlError, bind_tables, tables_in
from pla_dagster.contract.table import HISTORY_SUFFIX, Table, TableRef
from pla_dagster.errors import InvalidError, ViolationError
from pla_dagster.lake import delta
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.failures import evaluated, guarded, planned
from pla_dagster.lake.layout import LEDGER, STORED_ZONES, Lake, open_lake
from pla_dagster.zones.deletes.trail import TRAIL
from pla_dagster.zones.reading import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def _names(tables: Mapping[str, Table]) -> dict[TableRef, TableRef]:
    names = {TableRef(zone, name): TableRef(zone, name) for zone in STORED_ZONES for name in tables}
    for table in tables.values():
        own = [TableRef(TRAIL, table.name)] if table.deletes else []
        own += [TableRef("silver", table.name + HISTORY_SUFFIX)] if table.history else []
        names |= {ref: ref for ref in own}
        for zone, destination in table.destinations.items():
            if unity := destination.unity:
                names[TableRef(unity.schema_unity.lower(), unity.table_unity.lower())] = TableRef(zone, table.name)
    return names | {LEDGER: LEDGER}


def _open(
    lake: Lake, snapshot: Snapshot, names: Mapping[TableRef, TableRef], ref: TableRef, engine: Engine
) -> "DataFrame":
    ref = names.get(ref, ref)
    if ref == LEDGER:
        if delta.find_table(lake.table(LEDGER)):
            return engine.read(lake.table(LEDGER))
    # A table outlives its contract, so the lake is asked even about a name that no contract has.
    elif ref.zone in (*STORED_ZONES, TRAIL) and ref.name.isidentifier() and snapshot.written(ref):
        return snapshot.rows(ref, engine)
    if ref.target.zone == "history" and ref not in names and ref.stored in names:
        raise InvalidError(f"{ref} needs `silver.history: true` in {ref.stored.name}")
    if ref.stored in names:
        command = "pla run" if ref == LEDGER else f"pla run {ref.stored.name}"
        raise InvalidError(f"{ref} has not been built in {lake.root}; run `{command}`")
    raise InvalidError(f"unknown table {ref}{did_you_mean(str(ref), map(str, names))}")


def _run(settings: Settings, tables: Mapping[str, Table], sql: str, engine: Engine) -> pa.Table:
    lake, names = open_lake(settings.lake), _names(tables)
    snapshot = Snapshot(lake, tables)
    try:
        wanted = tables_in(sql)
    except SqlError as error:
        raise InvalidError(str(error)) from None
    with engine.views() as view:
        views = {ref: view(_open(lake, snapshot, names, ref, engine)) for ref in wanted}
        rows = planned("the query", lambda: engine.spark.sql(bind_tables(sql, views.__getitem__)))
        try:
            return evaluated("the query", rows.toArrow)
        except ViolationError as error:
            raise InvalidError(str(error)) from None


def run_query(settings: Settings, tables: Mapping[str, Table], sql: str, engine: Engine) -> pa.Table:
    return guarded(lambda: _run(settings, tables, sql, engine))
