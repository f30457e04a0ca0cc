"""Exports on Cloud Storage. Nothing can be renamed there, so a mark says when the folder is whole."""

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from pla_dagster.contract.table import TableRef
from pla_dagster.lake.bucket import PARALLEL_REQUESTS
from pla_dagster.lake.step import Step
from pla_dagster.storage import gcs
from pla_dagster.storage.causes import explained

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

WHOLE = "_SUCCESS"


def _without_rows(rows: "DataFrame") -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(rows.limit(0).toArrow(), sink)
    return bytes(sink.getvalue())


def publish(step: Step, zone: str, rows: "DataFrame", prefix: str, *, replace: bool) -> None:
    """New files come before old ones go: after a kill, their names show that the folder is not as recorded."""
    lake = step.lake
    staging, folder = lake.private(f"staging/{step.name}/{zone}"), lake.export(TableRef(zone, step.name))
    step.confirm_lock()
    lake.remove(staging)
    with explained("write", folder):
        rows.write.mode("overwrite").parquet(step.engine.path(staging))
    staged = [file for file in lake.files(staging) if file.endswith(".parquet") and "/_temporary/" not in file]
    names = [f"{folder}/{prefix}{index:05d}.parquet" for index in range(len(staged) or int(replace))]
    step.confirm_lock()
    gcs.delete(f"{folder}/{WHOLE}")
    if names and not staged:
        gcs.put(names[0], _without_rows(rows))
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        list(pool.map(gcs.copy, staged, names))
        if replace:
            step.confirm_lock()
            list(pool.map(gcs.delete, set(lake.files(folder)) - set(names)))
    step.confirm_lock()
    gcs.put(f"{folder}/{WHOLE}", b"")
    lake.remove(staging)
