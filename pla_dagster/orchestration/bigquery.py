"""BigQuery's client, from dagster-gcp's resource."""

import os
from typing import Any

from pla_dagster.errors import InvalidError


def bigquery_client(project_id: str) -> Any:
    """A `google.cloud.bigquery.Client` with the application's default credentials."""
    try:
        from dagster_gcp import BigQueryResource
    except ImportError:
        raise InvalidError("dagster-gcp is not installed; run: pip install 'pla-dagster[bigquery]'") from None
    if os.environ.get("BIGQUERY_EMULATOR_HOST"):
        from google.auth.credentials import AnonymousCredentials
        from google.cloud.bigquery import Client

        # The resource would look for credentials, and send their token to the emulator.
        return Client(project_id, AnonymousCredentials())  # type: ignore[no-untyped-call]
    with BigQueryResource(project=project_id).get_client() as client:
        return client
