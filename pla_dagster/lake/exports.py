"""A folder of plain Parquet files beside a Delta table, for readers that know nothing of Delta."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow.parquet as pq

from pla_dagster.contract.table import TableRef
from pla_dagster.lake import bucket_exports
from pla_dagster.lake.step import Step
from pla_dagster.storage.locations import is_gcs

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def _prefix(part: int) -> str:
    return f"export-{part:08d}-"


def _stage(step: Step, zone: str, rows: "DataFrame", part: int) -> Path:
    staging = Path(step.lake.private(f"staging/{step.name}/{zone}"))
    step.lake.remove(str(staging))
    staging.parent.mkdir(parents=True, exist_ok=True)
    rows.write.mode("overwrite").parquet(step.engine.path(str(staging)))
    staging.mkdir(exist_ok=True)
    for index, file in enumerate(sorted(staging.iterdir())):
        if file.suffix == ".parquet" and file.name[0] != ".":
            file.rename(staging / f"{_prefix(part)}{index:05d}.parquet")
        else:
            file.unlink()
    return staging


def replace_export(step: Step, zone: str, rows: "DataFrame", part: int) -> None:
    """On a disk, swaps the folder whole, so that a reader never sees old files beside new ones."""
    if is_gcs(step.lake.root):
        bucket_exports.publish(step, zone, rows, _prefix(part), replace=True)
        return
    staging = _stage(step, zone, rows, part)
    if not any(staging.iterdir()):
        pq.write_table(rows.limit(0).toArrow(), staging / f"{_prefix(part)}00000.parquet")
    folder, old = Path(step.lake.export(TableRef(zone, step.name))), staging.with_name(f"{zone}.old")
    step.lake.remove(str(old))
    folder.parent.mkdir(parents=True, exist_ok=True)
    if folder.exists():
        folder.rename(old)
    staging.rename(folder)
    step.lake.remove(str(old))


def extend_export(step: Step, zone: str, rows: "DataFrame", part: int, recorded_part: int) -> bool:
    """False if the folder is not as it was recorded, which only a new one can mend."""
    folder = step.lake.export(TableRef(zone, step.name))
    names = [file.removeprefix(f"{folder}/") for file in step.lake.files(folder)]
    parts = [int(match[1]) for name in names if (match := re.fullmatch(r"export-([0-9]+)-.*\.parquet", name))]
    if not parts or max(parts) > recorded_part:
        return False
    if not is_gcs(folder):
        for file in _stage(step, zone, rows, part).iterdir():
            file.rename(Path(folder, file.name))
    elif bucket_exports.WHOLE in names:
        bucket_exports.publish(step, zone, rows, _prefix(part), replace=False)
    else:
        return False
    return True
