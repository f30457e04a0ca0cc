"""Opens the reader for a table source. Each client library is imported only when a contract needs it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from pla_dagster.contract.secrets import shown_path
from pla_dagster.contract.source_models import BigQuerySource, DeltaSource, PostgresSource, StoredTableSource
from pla_dagster.errors import InvalidError
from pla_dagster.sources.tables.guarding import Guard, GuardedReader
from pla_dagster.sources.tables.protocol import TableReader


@contextmanager
def open_reader(
    source: StoredTableSource, project: Path, bigquery_client: Callable[[str], Any] | None = None
) -> Iterator[TableReader]:
    opening, guard = _opening(source, project, bigquery_client)
    opened = ExitStack()
    try:
        yield GuardedReader(guard.run(lambda: opened.enter_context(opening)), guard)
    finally:
        # Nothing was written, so a failure to say goodbye loses nothing, and must not hide another.
        with suppress(Exception):
            opened.close()


def _opening(
    source: StoredTableSource, project: Path, bigquery_client: Callable[[str], Any] | None
) -> tuple[AbstractContextManager[TableReader], Guard]:
    name = _name(source)
    if isinstance(source, PostgresSource):
        with needing("postgres", name):
            from pla_dagster.sources.tables import postgres, postgres_connection
        return postgres.open_table(name, source.dynamic_configs), Guard(name, postgres_connection.explain)
    if isinstance(source, DeltaSource):
        from pla_dagster.sources.tables import delta

        return delta.open_table(name, source.dynamic_configs, project), Guard(name, delta.explain)
    if isinstance(source, BigQuerySource):
        with needing("bigquery", name):
            from pla_dagster.sources.tables import bigquery
        return bigquery.open_table(name, source.dynamic_configs, bigquery_client), Guard(name, bigquery.explain)
    with needing("spanner", name):
        from pla_dagster.sources.tables import spanner
    return spanner.open_table(name, source.dynamic_configs), Guard(name, spanner.explain)


def _name(source: StoredTableSource) -> str:
    """Made of the contract's own text, so a reference stays a reference."""
    if isinstance(source, DeltaSource):
        return f"delta:{shown_path(source.dynamic_configs.path)}"
    if isinstance(source, BigQuerySource):
        return f"bigquery:{source.dynamic_configs.dataset_id}.{source.dynamic_configs.table}"
    return f"{source.format}:{source.dynamic_configs.table}"


@contextmanager
def needing(extra: str, name: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise InvalidError(f"{name}: its client is not installed; run: pip install 'pla-dagster[{extra}]'") from None
