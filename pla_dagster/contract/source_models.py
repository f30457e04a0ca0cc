"""The `source` block: one model per format, so that a key which does nothing for a format is refused."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from pla_dagster.contract.scalars import DateFormat, Delimiter, Encoding, Text, TimeZone
from pla_dagster.contract.structure import Model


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


class DeltaConfig(Model):
    path: Text


class PostgresConfig(Model):
    url: Text
    table: Text


class SpannerConfig(Model):
    project_id: Text
    instance_id: Text
    database_id: Text
    table: Text


class BigQueryConfig(Model):
    project_id: Text
    dataset_id: Text
    table: Text


class PubSubConfig(Model):
    project_id: Text
    subscription_id: Text
    topic_id: Text
    max_records_per_fetch: PositiveInt = 10_000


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


class PubSubSource(Model):
    format: Literal["pubsub"]
    dynamic_configs: PubSubConfig


FileSource = CsvSource | JsonSource | ParquetSource | XlsxSource
TableSource = DeltaSource | PostgresSource | SpannerSource | BigQuerySource
Source = Annotated[FileSource | TableSource | PubSubSource, Field(discriminator="format")]
