"""Contracts: their models, loading and validation. No Spark and no Dagster."""
