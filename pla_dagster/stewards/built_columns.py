"""The columns that only a run shows: those of a transform, and of the tables that read one."""

from dataclasses import replace
from graphlib import TopologicalSorter

from pla_dagster.contract.columns import copied_columns, transformed_column
from pla_dagster.contract.project import Project
from pla_dagster.contract.sql import Schemas, SqlError, output_columns
from pla_dagster.contract.stated_classes import as_stated
from pla_dagster.contract.table import Column, Derivation, TableRef
from pla_dagster.lake.layout import open_lake
from pla_dagster.zones.reading import Snapshot
from pla_dagster.zones.stored_hashes import stored_hashes
from pla_dagster.zones.transforms import with_hashes_as_pii


def _traced(derivation: Derivation, stored: tuple[Column, ...], schemas: Schemas) -> tuple[Column, ...]:
    if derivation.is_copy:
        return copied_columns(derivation.inputs[0], schemas[derivation.inputs[0]])
    try:
        if derivation.sql:
            return output_columns(derivation.sql, schemas)
    except SqlError:
        pass
    return tuple(transformed_column(column.name, column.type, schemas) for column in stored)


def with_built_columns(project: Project) -> Project:
    columns, hashes = dict(project.columns), dict(project.hashes)
    unknown = {
        ref: derivation
        for name, table in project.tables.items()
        for zone, derivation in table.derivations.items()
        if (ref := TableRef(zone, name)) not in columns
    }
    snapshot = Snapshot(open_lake(project.settings.lake), project.tables)
    for ref in TopologicalSorter({ref: unknown.keys() & each.inputs for ref, each in unknown.items()}).static_order():
        derivation = unknown[ref]
        if all(read.stored in columns for read in derivation.inputs) and snapshot.written(ref):
            schemas = {read: [c for c in columns[read.stored] if c.name[0] != "_"] for read in derivation.inputs}
            hashes[ref] = stored_hashes(snapshot, project.tables, ref)
            traced = _traced(derivation, snapshot.columns(ref), schemas)
            columns[ref] = with_hashes_as_pii(as_stated(traced, derivation.columns, hashes[ref]), hashes[ref])
    return replace(project, columns=columns, hashes=hashes)
