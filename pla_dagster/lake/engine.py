"""The one place that knows which engine runs. A session starts on first use, and lasts for the process."""

import atexit
import copy
import logging
import os
import re
import signal
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Self, cast
from urllib.parse import quote

from pla_dagster.contract.engines import shown_address
from pla_dagster.contract.secrets import resolve
from pla_dagster.contract.settings import Settings
from pla_dagster.contract.table import Table
from pla_dagster.errors import InfrastructureError, InvalidError
from pla_dagster.lake import cluster, quoting, workers
from pla_dagster.lake.embedded import Server
from pla_dagster.lake.hints import forget_later_checkpoint
from pla_dagster.lake.links import plain_path
from pla_dagster.lake.metastore import JDBC_FORMATS, metastore_config
from pla_dagster.storage.causes import explained
from pla_dagster.storage.locations import emulator, emulator_account, is_gcs

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

StartSpark = Callable[[dict[str, str]], "SparkSession"]

SESSION_CONFIG = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.caseSensitive": "false",
    "spark.sql.variable.substitute": "false",
    "spark.sql.sources.partitionOverwriteMode": "static",
    # delta-rs cannot read 9999-12-31 from Spark's default, INT96.
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    # With it, Spark 4.2 and its worker misread each other on a UDF straight over a scan, and both wait for ever.
    "spark.sql.execution.arrow.pythonUDF.columnarInput.enabled": "false",
}
"""These decide results, so no `spark_config` overrides them."""
_CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"
_TASKS_ON_A_CLUSTER = 256
_TEN_YEARS = 10 * 365 * 86400
_TRUSTED_SECONDS = 5.0
"""A server's session that was last used longer ago is asked whether it is still there."""
_sessions: dict[str, "SparkSession"] = {}
_used_at: dict[str, float] = {}
_sessions_lock = threading.RLock()
"""A server's first requests come at once, and must start one engine."""
_embedded, _embedded_ending = Server(), ExitStack()


def _connect(url: str) -> "SparkSession":
    from pyspark.sql.connect.client.retries import DefaultPolicy
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    session = ConnectSession.builder.remote(url).create()
    # The client's own policy tries an absent server for ten minutes.
    warnings.filterwarnings("ignore", ".*RETRIES_EXCEEDED")
    session.client.set_retry_policies([DefaultPolicy(max_retries=4)])
    return cast("SparkSession", session)


def _connect_to_server(address: str) -> "SparkSession":
    url = resolve(address, "engine", partial(quote, safe=":"), of="environment")
    # PySpark's own refusal quotes the address.
    with suppress(ValueError):
        return _connect(url)
    raise InvalidError(f"the address of {shown_address(address)} is not of the form sc://host:port/;key=value")


def _start_embedded() -> "SparkSession":
    # Sail's log would repeat errors that can quote a row's values.
    os.environ["RUST_LOG"] = "off"
    # Sail would end a session after 15 idle minutes, which a quiet stream or a slow source soon has.
    os.environ["SAIL_SPARK__SESSION_TIMEOUT_SECS"] = str(_TEN_YEARS)
    # Sail plans by recursion, and with its own 8 MiB a chain of 400 UNIONs ends the process. Unused stack is free.
    os.environ.setdefault("SAIL_RUNTIME__STACK_SIZE", str(64 << 20))
    # A server in another process would not see it later.
    _point_sail_at_emulator()
    with ExitStack() as started:
        session = _connect(started.enter_context(_embedded.running()))
        started.callback(session.stop)
        _embedded_ending.push(started.pop_all())
    # Once, and after PySpark's own, so that it comes before them.
    atexit.unregister(_embedded_ending.close)
    atexit.register(_embedded_ending.close)
    return session


def _forget_if_ended(url: str) -> None:
    """A server ends an idle session, and has none after a restart."""
    if url in _sessions and time.monotonic() > _used_at.get(url, 0) + _TRUSTED_SECONDS:
        with suppress(Exception):
            _sessions[url].conf.get("spark.sql.session.timeZone")
            return
        with suppress(Exception):
            _sessions.pop(url).client.close()


def _point_sail_at_emulator() -> None:
    """Sail takes no options for a store: it reads the environment when it first meets a bucket."""
    endpoint = emulator()
    if endpoint and os.environ.get("GOOGLE_SERVICE_ACCOUNT_KEY") != emulator_account(endpoint):
        os.environ["GOOGLE_SERVICE_ACCOUNT_KEY"] = emulator_account(endpoint)


def _start_plain_spark(config: dict[str, str]) -> "SparkSession":
    from pyspark.sql import SparkSession

    return SparkSession.builder.config(map=dict(config)).getOrCreate()


@contextmanager
def _keeping_interrupt_handler() -> Iterator[None]:
    """An engine takes Ctrl-C for itself when it starts, though a stream wants to finish its step first."""
    before = signal.getsignal(signal.SIGINT)
    yield
    if before not in (None, signal.default_int_handler) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, before)


class Engine:
    def __init__(self, settings: Settings, start_spark: StartSpark | None = None, *, needs_gcs: bool = False) -> None:
        """`needs_gcs` is for a checkpoint in a bucket beside a lake on a disk."""
        self._settings, self._needs_gcs = settings, needs_gcs
        self._start_spark = start_spark or _start_plain_spark
        self._environment = settings

    def of(self, table: Table) -> Self:
        """The engine that this contract chooses, whichever contract's this one is."""
        chosen = copy.copy(self)
        chosen._settings = self._environment.on_engine(table.engine)
        return chosen

    @property
    def label(self) -> str:
        return self._settings.session_label

    @property
    def _session_key(self) -> str:
        """Two names for one server have a session each, unless their settings agree."""
        settings = self._settings
        return f"{settings.engine} {sorted(settings.spark_config.items())}" if self.is_remote else settings.engine

    @property
    def has_metastore(self) -> bool:
        return self._settings.engine != "embedded"

    @property
    def has_streaming(self) -> bool:
        # A query would end with each job on Dataproc, so a stream goes by the ledger alone there, as it does embedded.
        return self._settings.engine != "embedded" and self._settings.dataproc is None

    @property
    def is_embedded(self) -> bool:
        """Then a query's sorts, groups and joins must fit in this process's memory."""
        return self._settings.engine == "embedded"

    @property
    def is_remote(self) -> bool:
        return self._settings.engine.startswith("sc://")

    @property
    def is_here(self) -> bool:
        """Whether it is sure to see this machine's files."""
        master = self._settings.spark_config.get("spark.master", "local")
        return self._settings.engine == "embedded" or (self._settings.engine == "spark" and master.startswith("local"))

    @property
    def most_tasks(self) -> int:
        """How many tasks share a read. The embedded engine runs all at once, and each holds a file's worth of rows."""
        return max(os.cpu_count() or 1, 2) if self.is_here else _TASKS_ON_A_CLUSTER

    def halt(self) -> None:
        """Ends the queries under way, which would go on writing. For a process that is about to end."""
        if session := _sessions.get(self._session_key):
            with suppress(Exception):
                if self._settings.engine == "spark":
                    session.stop()
                else:
                    session.interruptAll()

    @contextmanager
    def for_a_step(self) -> Iterator[None]:
        """Keeps the embedded engine's memory bounded. No DataFrame from before the block may be used again."""
        with _sessions_lock:
            if _embedded.is_spent and "embedded" in _sessions:
                del _sessions["embedded"]
                _embedded_ending.close()
        used_at = _used_at.get("embedded")
        try:
            yield
        finally:
            if _used_at.get("embedded") != used_at:
                _embedded.steps += 1

    def release_cluster(self) -> None:
        """Before waiting for another process's Spark, which a master would queue behind this one's for ever."""
        with _sessions_lock:
            if self._settings.engine == "spark" and not self.is_here and "spark" in _sessions:
                _sessions.pop("spark").stop()

    @property
    def spark(self) -> "SparkSession":
        key = self._session_key
        with _sessions_lock:
            if self.is_remote:
                _forget_if_ended(key)
            if key not in _sessions:
                with _keeping_interrupt_handler():
                    _sessions[key] = self._start(self._settings.engine)
            _used_at[key] = time.monotonic()
            return _sessions[key]

    def _start(self, kind: str) -> "SparkSession":
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        if kind == "spark":
            from pla_dagster.lake.spark import spark_config

            config = spark_config(
                metastore_config(self._settings) | dict(self._settings.spark_config),
                on_gcs=self._needs_gcs or is_gcs(self._settings.lake),
                # A class path is fixed at the start, and any run may come to refresh the secured views.
                drivers=JDBC_FORMATS if self._settings.metastore else (),
            )
            session = self._start_spark(config | SESSION_CONFIG)
            if cluster.is_standalone(config):
                cluster.join(session, config)
        else:
            session = _start_embedded() if kind == "embedded" else _connect_to_server(kind)
        if not self.is_here:
            workers.distant_sessions.add(session)
        # PySpark logs each failed query as JSON, with the values in its message.
        for logger in ("SQLQueryContextLogger", "DataFrameQueryContextLogger", "pyspark.sql.connect.logging"):
            _silence(logger)
        own = self._settings.spark_config if kind.startswith("sc://") else {}
        try:
            for key, value in {**own, **SESSION_CONFIG}.items():
                session.conf.set(key, value)
        except Exception as error:
            if kind.startswith("sc://") and re.search("UNAVAILABLE|RETRIES_EXCEEDED", str(error)):
                # Left open, the client would try the server again when the process ends.
                session.client.close()
                address = shown_address(kind).removeprefix("sc://")
                raise InfrastructureError(f"no Spark Connect server answers at {address}") from None
            raise
        return session

    def path(self, location: str) -> str:
        """A link on this machine is of no use to an engine that runs on others."""
        if self._settings.engine == "embedded" and is_gcs(location):
            _point_sail_at_emulator()
        return plain_path(location) if self.is_here else cluster.shared_path(location)

    def read(self, location: str, version: int | None = None) -> "DataFrame":
        if self._settings.engine == "embedded" and version is not None:
            forget_later_checkpoint(location, version)
        reader = self.spark.read.format("delta")
        return (reader if version is None else reader.option("versionAsOf", version)).load(self.path(location))

    def for_any_query(self, rows: "DataFrame") -> "DataFrame":
        """For rows that a user's SQL or function will read.

        Where each file holds one group, Sail takes a grouped count from the log, and then fails to aggregate that
        count. A condition that it cannot see through has it count the rows.
        """
        return rows.where("rand() >= 0") if self.is_embedded else rows

    def write(self, rows: "DataFrame", location: str, mode: str) -> None:
        with explained("write", location):
            rows.write.format("delta").mode(mode).save(self.path(location))

    def merge(self, rows: "DataFrame", location: str, clauses: str) -> None:
        with explained("write", location), self.views() as view:
            target = f"delta.{quoting.name(self.path(location))}"
            self.spark.sql(f"MERGE INTO {target} AS t USING {view(rows)} AS s {clauses}").collect()

    def delete(self, location: str, predicate: str) -> None:
        with explained("write", location):
            self.spark.sql(f"DELETE FROM delta.{quoting.name(self.path(location))} WHERE {predicate}").collect()

    def compact(self, location: str, file_bytes: int) -> None:
        """Joins the files of under half that size."""
        with explained("write", location):
            for limit, size in {"minFileSize": file_bytes // 2, "maxFileSize": file_bytes}.items():
                self.spark.conf.set(f"spark.databricks.delta.optimize.{limit}", str(size))
            self.spark.sql(f"OPTIMIZE delta.{quoting.name(self.path(location))}").collect()

    @contextmanager
    def views(self) -> Iterator[Callable[["DataFrame"], str]]:
        """Gives DataFrames names for SQL, until the block ends."""

        def view(rows: "DataFrame") -> str:
            name = f"pla_{uuid.uuid4().hex}"
            with explained("read", self._settings.lake):
                rows.createOrReplaceTempView(name)
            cleanup.callback(self.spark.catalog.dropTempView, name)
            return name

        with ExitStack() as cleanup:
            yield view

    @contextmanager
    def serving_pyspark_functions(self) -> Iterator[None]:
        """`pyspark.sql.functions` asks the environment whether to build its columns for Connect or for a JVM."""
        before = os.environ.pop(_CONNECT_MODE, None)
        if self._settings.engine != "spark":
            os.environ[_CONNECT_MODE] = "1"
            # PySpark keeps the first of a process's Connect sessions as the active one, and has no call to change it.
            type(self.spark)._active_session.session = self.spark  # type: ignore[attr-defined]
        try:
            yield
        finally:
            os.environ.pop(_CONNECT_MODE, None)
            os.environ.update({_CONNECT_MODE: before} if before else {})

    def register(self, schema: str, table: str, location: str) -> bool:
        """Gives a table a name in the metastore. False if another table has that name."""
        full = f"{quoting.name(schema)}.{quoting.name(table)}"
        self.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {quoting.name(schema)}").collect()
        self.spark.sql(f"CREATE TABLE IF NOT EXISTS {full} USING delta LOCATION {quoting.text(location)}").collect()
        named, meant = (
            self.spark.sql(f"DESCRIBE DETAIL {name}").select("id").first()
            for name in (full, f"delta.{quoting.name(self.path(location))}")
        )
        return named == meant


def _silence(name: str) -> None:
    from pyspark.logger import PySparkLogger

    PySparkLogger.getLogger(name).setLevel(logging.CRITICAL + 1)
