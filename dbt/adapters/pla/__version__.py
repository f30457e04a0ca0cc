"""dbt compares an adapter's version with its own, so this is that of the dbt-spark that it extends."""

from dbt.adapters.spark.__version__ import version

__all__ = ["version"]
