"""The dbt adapter `pla`: dbt-spark on the lake's own engine, with no server and no metastore."""
