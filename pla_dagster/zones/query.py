"""An operator's read-only SQL over the lake."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING

import pyarrow as pa

from pla_dagster.contract.diagnosis import column_mistake
from pla_dagster.contract.hash_flow import hash_use
from pla_dagster.contract.hashes import Hashes, HashUse
from pla_dagster.contract.names import did_you_mean
from pla_dagster.contract.platinum.model import ZONE as PLATINUM
from pla_dagster.contract.project import contract_names
from pla_dagster.contract.settings import Settings
from pla_dagster.contract.sql import Schemas, SqlError, bind_tables, tables_in
from pla_dagster.contract.table import HISTORY_SUFFIX, Column, Table, TableRef
from pla_dagster.errors import InfrastructureError, InvalidError, ViolationError
from pla_dagster.lake import audit, delta
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.failures import evaluated, guarded, planned
from pla_dagster.lake.layout import DOMAIN_METADATA, LEDGER, STORED_ZONES, Lake, open_lake
from pla_dagster.lake.models import owners
from pla_dagster.lake.true_types import with_true_types
from pla_dagster.zones.deletes.trail import TRAIL
from pla_dagster.zones.reading import Snapshot
from pla_dagster.zones.stored_hashes import stored_hashes, with_hashed_literals

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_METADATA = (LEDGER.name, DOMAIN_METADATA, audit.AUDIT.name)


def _names(tables: Mapping[str, Table]) -> dict[TableRef, TableRef]:
    names = {
        TableRef(zone, name): TableRef(zone, name)
        for zone in STORED_ZONES
        for name in tables
        if not tables[name].consumes or zone in tables[name].zones
    }
    for table in tables.values():
        own = [TableRef(TRAIL, table.name)] if table.deletes else []
        own += [TableRef("silver", table.name + HISTORY_SUFFIX)] if table.history else []
        names |= {ref: ref for ref in own}
        for zone, destination in table.destinations.items():
            if unity := destination.unity:
                names[TableRef(unity.schema_unity.lower(), unity.table_unity.lower())] = TableRef(zone, table.name)
    return names | {LEDGER: LEDGER}


def _audit_rows(lake: Lake, engine: Engine) -> "DataFrame":
    try:
        guarded(lambda: audit.fold(lake))
    except InfrastructureError as error:
        # An auditor may be allowed only to read.
        logging.getLogger("pla").warning("warning: %s lacks its newest records: %s", audit.AUDIT, error)
    if not delta.find_table(lake.table(audit.AUDIT)):
        raise InvalidError(f"{audit.AUDIT} has no record in {lake.root} yet")
    return engine.read(lake.table(audit.AUDIT))


def _open(
    settings: Settings,
    lake: Lake,
    snapshot: Snapshot,
    names: Mapping[TableRef, TableRef],
    ref: TableRef,
    engine: Engine,
) -> "DataFrame":
    ref = names.get(ref, ref)
    if ref == audit.AUDIT:
        return _audit_rows(lake, engine)
    if ref == LEDGER:
        if delta.find_table(lake.table(LEDGER)):
            return engine.read(lake.table(LEDGER))
    elif ref.name == DOMAIN_METADATA:
        if not delta.find_table(lake.domain_metadata(ref.zone)):
            raise InvalidError(f"no consumer of the domain '{ref.zone}' has run in {lake.root}")
        return engine.read(lake.domain_metadata(ref.zone))
    # A table outlives its contract, so the lake is asked even about a name that no contract has.
    elif ref.zone in (*STORED_ZONES, TRAIL, PLATINUM) and ref.name.isidentifier() and snapshot.written(ref):
        return snapshot.rows(ref, engine)
    if ref.zone == PLATINUM:
        raise InvalidError(
            f"{ref} is not in {lake.root}. Of Platinum, only a replicated product is stored, once `pla run` has "
            "copied it; `pla query` reads the rest"
        )
    if ref.target.zone == "history" and ref not in names and ref.stored in names:
        raise InvalidError(f"{ref} needs `silver.history: true` in {ref.stored.name}")
    if ref.stored in names:
        command = "pla run" if ref == LEDGER else f"pla run {ref.stored.name}"
        raise InvalidError(f"{ref} has not been built in {lake.root}; run `{command}`")
    if ref.zone in STORED_ZONES and TableRef("silver", ref.stored.name) in names:
        raise InvalidError(f"{ref.stored.name} is a consumer, which has only a Silver and a Gold")
    if ref.zone in STORED_ZONES and ref.stored.name in contract_names(settings):
        raise InvalidError(f"{ref} has not been built, and its contract is invalid; `pla validate` says why")
    raise InvalidError(f"unknown table {ref}{did_you_mean(str(ref), map(str, [*names, audit.AUDIT, *owners(lake)]))}")


def lenient_hash_use(sql: str, schemas: Schemas, hashes: Mapping[TableRef, Hashes]) -> HashUse:
    """An operator may mean the hash itself, so what a contract is refused is only a warning here."""
    try:
        use = hash_use(sql, schemas, hashes, digests=True)
    except SqlError:
        # The engine may still run what sqlglot cannot follow.
        if any(name in sql.lower() for each in hashes.values() for name in each):
            logging.getLogger("pla").warning("warning: pii cannot be traced in this query, so no literal is hashed")
        return HashUse(sql)
    for remark in use.remarks:
        logging.getLogger("pla").warning("warning: %s", remark.message)
    return use


def _run(settings: Settings, tables: Mapping[str, Table], sql: str, engine: Engine) -> pa.Table:
    lake, names = open_lake(settings.lake), _names(tables)
    snapshot = Snapshot(lake, tables)
    try:
        wanted = tables_in(sql)
    except SqlError as error:
        raise InvalidError(str(error)) from None
    with engine.views() as view:
        frames = {ref: engine.for_any_query(_open(settings, lake, snapshot, names, ref, engine)) for ref in wanted}
        schemas = {ref: [Column(name, None) for name in frame.columns] for ref, frame in frames.items()}
        stored = {ref: names.get(ref, ref) for ref in wanted if ref.name not in _METADATA}
        hashes = {ref: stored_hashes(snapshot, tables, own) for ref, own in stored.items()}
        hashed = [own for ref, own in stored.items() if hashes[ref]]
        protected = with_hashed_literals(
            lenient_hash_use(sql, schemas, hashes), "the query", settings, lake, snapshot, hashed
        )
        bound = bind_tables(protected, {ref: view(frame) for ref, frame in frames.items()}.__getitem__)
        rows = planned("the query", lambda: engine.spark.sql(bound), lambda: column_mistake(sql, schemas))
        try:
            return evaluated("the query", with_true_types(rows).toArrow)
        except ViolationError as error:
            raise InvalidError(str(error)) from None


def run_query(settings: Settings, tables: Mapping[str, Table], sql: str, engine: Engine) -> pa.Table:
    return guarded(lambda: _run(settings, tables, sql, engine))
