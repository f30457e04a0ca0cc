"""The Dagster code location. PLA_PROJECT, PLA_ENV, PLA_ENGINE and PLA_LAKE are read when Dagster loads it."""

from pla_dagster.orchestration.location import defs

__all__ = ["defs"]
