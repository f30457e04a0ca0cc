"""The `source` block: one model per format, so that a key which does nothing for a format is refused."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from pla_dagster.contract.scalars import (
    DateFormat,
    Delimiter,
    Duration,
    Encoding,
    FunctionName,
    Text,
    TimeZone,
    parse_duration,
)
from pla_dagster.contract.secrets import checked_arguments, checked_connection_url, checked_references
from pla_dagster.contract.structure import Model


def _checked_timeout(text: str) -> str:
    if not parse_duration(text):
        raise ValueError("expected at least 1s")
    return text


def _checked_table(text: str) -> str:
    # A client written in C would end the name at a NUL, and so read another table.
    if any(character < " " for character in text):
        raise ValueError("a table's name cannot hold a control character")
    return text


Timeout = Annotated[Duration, AfterValidator(_checked_timeout)]
SourceTable = Annotated[Text, AfterValidator(_checked_table)]
TextWithReferences = Annotated[Text, AfterValidator(checked_references)]
ConnectionUrl = Annotated[Text, AfterValidator(checked_connection_url)]


class Spelling(Model):
    """How a source writes values as text. Copper applies it, so a change needs no new load."""

    null_values: tuple[str, ...] = ()
    decimal: Literal[".", ","] | None = None
    thousands: Literal[".", ",", " ", "'", ""] | None = None
    date_format: DateFormat | None = None
    timestamp_format: DateFormat | None = None
    timezone: TimeZone = "UTC"


class FileConfig(Spelling):
    path: Text


class JsonConfig(FileConfig):
    encoding: Encoding | None = None


class GridConfig(FileConfig):
    header: bool = True
    columns: tuple[Text, ...] = ()
    skip_rows: NonNegativeInt | None = None


class CsvConfig(GridConfig):
    encoding: Encoding | None = None
    delimiter: Delimiter | None = None


class XlsxConfig(GridConfig):
    sheet: str | None = None


class TableSpelling(Model):
    timezone: TimeZone = "UTC"
    """Of the timestamps that have none. Copper applies it."""
    date_format: DateFormat | None = None
    """Of the dates that the table keeps as text. Copper applies it."""


class TableConfig(TableSpelling):
    timeout: Timeout = "5min"
    """How long to wait for one answer of the source, not for a whole load."""


class DeltaConfig(TableConfig):
    path: TextWithReferences


class PostgresConfig(TableConfig):
    url: ConnectionUrl
    table: SourceTable
    allow_row_security: bool = False


class SpannerConfig(TableConfig):
    project_id: TextWithReferences
    instance_id: TextWithReferences
    database_id: TextWithReferences
    table: SourceTable


class BigQueryConfig(TableConfig):
    project_id: TextWithReferences
    dataset_id: TextWithReferences
    table: SourceTable


class PythonConfig(TableSpelling):
    function: FunctionName
    arguments: Annotated[dict[str, str], AfterValidator(checked_arguments)] = Field(default_factory=dict)


class PubSubConfig(Spelling):
    project_id: Text
    subscription_id: Text
    topic_id: Text
    max_records_per_fetch: PositiveInt = 10_000
    time_budget: Timeout = "5min"
    """After this a run pulls no more, however much waits."""


class CsvSource(Model):
    format: Literal["csv"]
    dynamic_configs: CsvConfig


class JsonSource(Model):
    format: Literal["json", "jsonl"]
    dynamic_configs: JsonConfig


class ParquetSource(Model):
    format: Literal["parquet"]
    dynamic_configs: FileConfig


class XlsxSource(Model):
    format: Literal["xlsx"]
    dynamic_configs: XlsxConfig


class DeltaSource(Model):
    format: Literal["delta"]
    dynamic_configs: DeltaConfig


class PostgresSource(Model):
    format: Literal["postgres"]
    dynamic_configs: PostgresConfig


class SpannerSource(Model):
    format: Literal["cloud-spanner"]
    dynamic_configs: SpannerConfig


class BigQuerySource(Model):
    format: Literal["bigquery"]
    dynamic_configs: BigQueryConfig


class PythonSource(Model):
    format: Literal["python"]
    dynamic_configs: PythonConfig


class PubSubSource(Model):
    format: Literal["pubsub"]
    dynamic_configs: PubSubConfig


FileSource = CsvSource | JsonSource | ParquetSource | XlsxSource
StoredTableSource = DeltaSource | PostgresSource | SpannerSource | BigQuerySource
TableSource = StoredTableSource | PythonSource
Source = Annotated[FileSource | TableSource | PubSubSource, Field(discriminator="format")]
