"""BigQuery's client, from dagster-gcp's resource."""

from typing import Any

from pla_dagster.errors import InvalidError


def bigquery_client(project_id: str) -> Any:
    """A `google.cloud.bigquery.Client` with the application's default credentials."""
    try:
        from dagster_gcp import BigQueryResource
    except ImportError:
        raise InvalidError("dagster-gcp is not installed; run: pip install 'pla-dagster[bigquery]'") from None
    with BigQueryResource(project=project_id).get_client() as client:
        return client
