"""Where dbt looks for a profile's `type: pla`. The folders above belong to dbt, and so have no __init__.py here."""

from pla_dagster.dbt_adapter.adapter import Plugin

__all__ = ["Plugin"]
