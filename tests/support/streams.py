"""Streams of JSON Lines files under each trigger, and a wait for what a run in the background brings about."""

import time

from tests.support.project import contract


def declare_stream(folder, name, *fields, bronze=None, silver=None, workflow=None, envs=("dev",), **options):
    """`bronze` and `silver` are the two `streaming` blocks."""
    content = contract(name, *(fields or ["id int key"]), mode="incremental", fmt="jsonl", **options)
    content["metadata"]["ingestion_type"] = "streaming"
    zones = content["ingestion"]
    source = zones["bronze"]["source"]["dev"]
    zones["bronze"]["source"] = {env: {**source, "dynamic_configs": {**source["dynamic_configs"]}} for env in envs}
    if bronze:
        zones["bronze"]["destination"] = {"streaming": bronze}
    if silver:
        zones["silver"]["streaming"] = silver
    return folder.write_contract(name, content | {"workflow": workflow or {}})


def every(duration):
    return {"trigger": {"processing_time": duration}}


def send(folder, name, *ids):
    """One new file, which appears whole."""
    draft = folder.deliver(name, "".join(f'{{"id": {each}}}\n' for each in ids), ".draft")
    draft.rename(draft.with_name(f"{len(list(draft.parent.iterdir()))}.jsonl"))


def ids_in(folder, table):
    zone, name = table.split(".")
    return [row for (row,) in folder.rows(table, "id")] if folder.record(name).current(zone) else []


def until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.2)
