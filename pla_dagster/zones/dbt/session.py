"""What one dbt command sees of the lake: its sources as of one moment, and its own models."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pla_dagster.contract.columns import visible_to_sql
from pla_dagster.contract.dbt_consumers import DbtConsumer
from pla_dagster.contract.diagnosis import column_mistake
from pla_dagster.contract.hashes import Hashes, HashUse
from pla_dagster.contract.project import Project
from pla_dagster.contract.sql import Schemas, SqlError, bind_tables, tables_in, technical_columns_in
from pla_dagster.contract.table import Column, Table, TableRef, current_view
from pla_dagster.errors import InvalidError
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.failures import evaluated, planned
from pla_dagster.lake.layout import Lake, open_lake
from pla_dagster.lake.models import models_of, owner_of
from pla_dagster.lake.record import Commit, Pin
from pla_dagster.lake.true_types import with_true_types
from pla_dagster.zones.computing import only
from pla_dagster.zones.dbt.state import source_pin, source_states, source_tables
from pla_dagster.zones.query import lenient_hash_use
from pla_dagster.zones.reading import Snapshot
from pla_dagster.zones.silver import is_behind
from pla_dagster.zones.stored_hashes import stored_hashes, with_hashed_literals

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Trace = Callable[[str, Schemas, Mapping[TableRef, Hashes]], HashUse]


class _WithStaged(Snapshot):
    """A build's models and tests read what it has written, which nobody else sees until it is published."""

    def __init__(self, lake: Lake, tables: Mapping[str, Table], staged: Mapping[TableRef, Commit]) -> None:
        super().__init__(lake, tables)
        self._staged = staged

    def written(self, ref: TableRef) -> Commit | None:
        return self._staged.get(ref) or super().written(ref)

    def _version(self, ref: TableRef) -> int | None:
        return self._staged[ref].version if ref in self._staged else super()._version(ref)


class Session:
    def __init__(self, project: Project, consumer: DbtConsumer, engine: Engine) -> None:
        self.settings, self.consumer, self.engine = project.settings, consumer, engine
        self.lake = open_lake(project.settings.lake)
        self.staged: dict[TableRef, Commit] = {}
        self.tables: dict[str, Table] = {}
        self.snapshot: Snapshot = _WithStaged(self.lake, self.tables, self.staged)
        # This reads each source's record, which the snapshot then keeps: that is the pin.
        self.tables.update(source_tables(project, consumer, self.snapshot))

    def describe_pins(self) -> list[str]:
        """Raises unless each source has a PASSED run of a version that serves."""
        states = source_states(self.snapshot, self.consumer, self.tables)
        for name, table in self.tables.items():
            if table.deletes and is_behind(self.snapshot.record(name), table):
                message = "warning: silver.%s has yet to find this run's deletes; the next build will follow them"
                logging.getLogger("pla").warning(message, name)
        return [f"copper.{name} at run_seq {state['run_seq']}" for name, state in states.items()]

    def readable(self) -> list[TableRef]:
        models = models_of(self.lake, self.consumer.name)
        return [ref for ref in (*map(current_view, self.tables), *models) if self.snapshot.written(ref)]

    def pin(self, ref: TableRef) -> Pin:
        if ref.stored.name in self.tables and ref == current_view(ref.stored.name):
            if self.snapshot.written(ref) is None:
                raise InvalidError(f"{ref.stored} has no PASSED run; run `pla run {ref.stored.name}`")
            return source_pin(self.snapshot, self.tables[ref.stored.name])
        if ref.zone == "copper":
            raise InvalidError(
                f"{ref} is no source of {self.consumer.name}; list {ref.stored} under `consumes` in "
                f"{self.consumer.file}, run `pla dbt sources`, and read it with source()"
            )
        if owner_of(self.lake, ref) != self.consumer.name or (pin := self.snapshot.pin(ref)) is None:
            raise InvalidError(f"{ref} is neither a source nor a built model of {self.consumer.name}")
        return pin

    def pins(self, sql: str) -> dict[TableRef, Pin]:
        """Of the tables that the query reads."""
        try:
            return {ref: self.pin(ref) for ref in tables_in(sql)}
        except SqlError as error:
            raise InvalidError(f"{error}; dbt can only query the lake, and its models do the writing") from None

    def schemas(self, sql: str) -> Schemas:
        refs, named = self.pins(sql), technical_columns_in(sql)
        return {ref: visible_to_sql(self.snapshot.columns(ref), named) for ref in refs}

    @contextmanager
    def planned(self, sql: str, trace: Trace = lenient_hash_use) -> Iterator[tuple["DataFrame", HashUse]]:
        schemas, what = self.schemas(sql), "the query"
        hashes = {ref: stored_hashes(self.snapshot, self.tables, ref) for ref in schemas}
        use, hashed = trace(sql, schemas, hashes), [ref for ref in schemas if hashes[ref]]
        protected = with_hashed_literals(use, what, self.settings, self.lake, self.snapshot, hashed)
        with self.engine.views() as view:
            frames = {ref: only(self.snapshot.rows(ref, self.engine), schemas[ref]) for ref in schemas}
            views = {ref: view(self.engine.for_any_query(rows)) for ref, rows in frames.items()}
            bound = bind_tables(protected, views.__getitem__)
            rows = planned(what, lambda: self.engine.spark.sql(bound), lambda: column_mistake(sql, schemas))
            yield with_true_types(rows), use

    def select(self, sql: str, limit: int | None = None) -> pa.Table:
        with self.planned(sql) as (rows, _):
            return evaluated("the query", (rows if limit is None else rows.limit(limit)).toArrow)

    def test_row(self, sql: str) -> dict[str, Any]:
        rows = self.select(sql, 2).to_pylist()
        if len(rows) != 1 or rows[0]["failures"] is None:
            raise InvalidError("a test's `fail_calc` must give one number")
        return {**rows[0], "failures": int(rows[0]["failures"])}

    def columns_of(self, sql: str) -> list[Column]:
        with self.planned(sql) as (rows, _):
            return [Column(field.name, field.dataType.simpleString()) for field in rows.schema.fields]
