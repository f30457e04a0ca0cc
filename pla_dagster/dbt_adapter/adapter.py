"""dbt-spark's adapter, with the commit records for its catalog. The `pla_` methods serve include/macros."""

from collections.abc import Iterable, Mapping, Sequence
from multiprocessing.context import SpawnContext
from pathlib import Path
from typing import Any

import agate
from dbt.adapters.base.meta import available
from dbt.adapters.base.plugin import AdapterPlugin
from dbt.adapters.base.relation import BaseRelation
from dbt.adapters.contracts.connection import AdapterResponse
from dbt.adapters.spark.column import SparkColumn
from dbt.adapters.spark.impl import SparkAdapter
from dbt.flags import get_flags

from pla_dagster.contract.columns import visible_to_sql
from pla_dagster.contract.table import Column, TableRef
from pla_dagster.dbt_adapter.connections import PlaConnectionManager, PlaCredentials, as_agate, on_lake
from pla_dagster.dbt_adapter.invocation import Invocation
from pla_dagster.dbt_adapter.nodes import Node, model_of
from pla_dagster.errors import InvalidError
from pla_dagster.wording import counted
from pla_dagster.zones.dbt.build import Build


def _as_spark(columns: Iterable[Column]) -> list[SparkColumn]:
    return [SparkColumn(column.name, column.type or "") for column in columns]


class PlaAdapter(SparkAdapter):
    ConnectionManager = PlaConnectionManager

    def __init__(self, config: Any, mp_context: SpawnContext) -> None:
        super().__init__(config, mp_context)
        assert isinstance(self.connections, PlaConnectionManager)
        # `dbt debug` gives only the profile.
        directory = getattr(config, "project_root", None) or getattr(get_flags(), "PROJECT_DIR", None) or "."
        self._invocation = self.connections.invocation = Invocation(Path(directory))

    def _build(self) -> Build:
        if self._invocation.build is None:
            raise InvalidError("no run is pinned, so no model can be built")
        return self._invocation.build

    @available
    def pla_pin(self, graph: Node, arguments: Mapping[str, Any]) -> None:
        on_lake(lambda: self._invocation.pin(graph, arguments))

    @available
    def pla_record(self, results: Sequence[Any]) -> None:
        on_lake(lambda: self._invocation.record(results))

    @available
    def pla_keep(self, node: Node, sql: str) -> bool:
        return on_lake(lambda: self._build().keep(model_of(node, sql)))

    @available
    def pla_write(self, node: Node, sql: str) -> AdapterResponse:
        rows = on_lake(lambda: self._build().write(model_of(node, sql))).row_count or 0
        return AdapterResponse(_message=counted(rows, "row"), code="WRITTEN", rows_affected=rows)

    @available
    def pla_test(self, test: str, sql: str) -> agate.Table:
        build = self._invocation.build
        row = on_lake(lambda: build.answer(test, sql) if build else self._invocation.session.test_row(sql))
        return as_agate([row], ("failures", "should_warn", "should_error"))

    @available
    def pla_has_passed(self, test: str, definition: object) -> bool:
        return self._invocation.build is not None and self._invocation.build.has_passed(test, definition)

    @available
    def pla_no_rows(self, column: str) -> agate.Table:
        return as_agate([], [column])

    def cleanup_connections(self) -> None:
        on_lake(self._invocation.close)
        super().cleanup_connections()

    def list_schemas(self, database: str) -> list[str]:
        return ["copper", "silver", "gold"]

    def check_schema_exists(self, database: str, schema: str) -> bool:
        return schema in self.list_schemas(database)

    def create_schema(self, relation: BaseRelation) -> None:
        """The zones need no creating, and the first hook refuses any other schema."""

    def list_relations_without_caching(self, schema_relation: BaseRelation) -> list[BaseRelation]:
        refs = [
            ref for ref in on_lake(lambda: self._invocation.session.readable()) if ref.zone == schema_relation.schema
        ]
        return [self.Relation.create(schema=ref.zone, identifier=ref.name, type=self.Relation.Table) for ref in refs]

    def _columns(self, ref: TableRef) -> list[Column]:
        session = self._invocation.session
        return visible_to_sql(session.snapshot.columns(ref), set()) if ref in session.readable() else []

    @available.parse_list
    def get_columns_in_relation(self, relation: BaseRelation) -> list[SparkColumn]:
        return _as_spark(on_lake(lambda: self._columns(TableRef(relation.schema or "", relation.identifier or ""))))

    @available.parse(lambda *_, **__: [])
    def get_column_schema_from_query(self, sql: str) -> list[SparkColumn]:
        return _as_spark(on_lake(lambda: self._invocation.session.columns_of(sql)))

    def _get_columns_for_catalog(self, relation: BaseRelation) -> Iterable[dict[str, Any]]:
        table = {"table_database": None, "table_schema": relation.schema, "table_name": relation.identifier}
        for index, column in enumerate(self.get_columns_in_relation(relation)):
            own = {"column_name": column.name, "column_index": index, "column_type": column.dtype}
            yield {**table, "table_type": "table", **own}


Plugin = AdapterPlugin(
    adapter=PlaAdapter,  # type: ignore[arg-type]
    credentials=PlaCredentials,
    include_path=str(Path(__file__).parent / "include"),
    dependencies=["spark"],
    project_name="dbt_pla",
)
