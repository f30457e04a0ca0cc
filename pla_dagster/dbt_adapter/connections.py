"""dbt's connection. There is no server: a query goes to the invocation's session."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import agate
from dbt.adapters.contracts.connection import AdapterResponse, Connection, ConnectionState, Credentials
from dbt.adapters.events.logging import AdapterLogger
from dbt.adapters.spark.connections import SparkConnectionManager
from dbt_common.clients.agate_helper import table_from_data_flat
from dbt_common.exceptions import DbtRuntimeError

from pla_dagster.dbt_adapter.invocation import Invocation
from pla_dagster.errors import PlaError
from pla_dagster.lake.failures import guarded
from pla_dagster.zones.dbt.launch import ERROR_HEADINGS

T = TypeVar("T")
_turn = threading.RLock()


@dataclass
class PlaCredentials(Credentials):
    """The environment, the engine and the lake are pla's settings, so a profile needs only its type."""

    database: str | None = None  # type: ignore[assignment]
    schema: str = "silver"

    @property
    def type(self) -> str:
        return "pla"

    @property
    def unique_field(self) -> str:
        return self.type

    def _connection_keys(self) -> tuple[str, ...]:
        return ("schema",)


class _LakeError(DbtRuntimeError):
    def __init__(self, cause: PlaError) -> None:
        super().__init__(str(cause))
        self._heading = ERROR_HEADINGS[type(cause)]

    @property
    def type(self) -> str:
        return self._heading


class _ToDbt(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log = AdapterLogger("pla")
        (log.warning if record.levelno > logging.INFO else log.info)("{}", record.getMessage())


def on_lake(action: Callable[[], T]) -> T:
    """One of dbt's threads at a time, and with no row's value in a failure."""
    logger, handler = logging.getLogger("pla"), _ToDbt()
    with _turn:
        before = logger.level, logger.propagate
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        logger.propagate = False
        try:
            return guarded(action)
        except PlaError as error:
            raise _LakeError(error) from None
        finally:
            logger.removeHandler(handler)
            logger.setLevel(before[0])
            logger.propagate = before[1]


def as_agate(rows: Sequence[dict[str, Any]], names: Sequence[str]) -> agate.Table:
    return table_from_data_flat(rows, names)


class PlaConnectionManager(SparkConnectionManager):
    TYPE = "pla"
    invocation: Invocation

    @classmethod
    def open(cls, connection: Connection) -> Connection:
        connection.state = ConnectionState.OPEN
        return connection

    def cancel(self, connection: Connection) -> None:
        """A query runs to its end, and what it wrote is then taken back."""

    def execute(
        self, sql: str, auto_begin: bool = False, fetch: bool = False, limit: int | None = None
    ) -> tuple[AdapterResponse, agate.Table]:
        rows = on_lake(lambda: self.invocation.session.select(sql, limit if limit and limit > 0 else None))
        return AdapterResponse(_message="OK"), as_agate(rows.to_pylist(), rows.column_names)
