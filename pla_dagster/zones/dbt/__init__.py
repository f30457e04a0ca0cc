"""The autonomous consumers: what a dbt build reads, writes and publishes. Nothing here imports dbt."""
