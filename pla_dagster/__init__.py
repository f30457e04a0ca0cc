"""One YAML contract per table becomes a checked Delta Lake asset chain in Dagster.

`pla_dagster.definitions` is the only public module. Every other one is private and may change.
"""
