"""A folder of plain Parquet files beside a Delta table, for readers that know nothing of Delta."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow.parquet as pq

from pla_dagster.contract.table import TableRef
from pla_dagster.lake.step import Step

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def _stage(step: Step, zone: str, rows: "DataFrame", part: int) -> Path:
    staging = Path(step.lake.private(f"staging/{step.name}/{zone}"))
    step.lake.remove(str(staging))
    staging.parent.mkdir(parents=True, exist_ok=True)
    rows.write.mode("overwrite").parquet(step.engine.path(str(staging)))
    staging.mkdir(exist_ok=True)
    for index, file in enumerate(sorted(staging.iterdir())):
        if file.suffix == ".parquet" and file.name[0] != ".":
            file.rename(staging / f"export-{part:08d}-{index:05d}.parquet")
        else:
            file.unlink()
    return staging


def replace_export(step: Step, zone: str, rows: "DataFrame", part: int) -> None:
    """Swaps the folder whole, so that a reader never sees old files beside new ones."""
    staging = _stage(step, zone, rows, part)
    if not any(staging.iterdir()):
        pq.write_table(rows.limit(0).toArrow(), staging / f"export-{part:08d}-00000.parquet")
    folder, old = Path(step.lake.export(TableRef(zone, step.name))), staging.with_name(f"{zone}.old")
    step.lake.remove(str(old))
    folder.parent.mkdir(parents=True, exist_ok=True)
    if folder.exists():
        folder.rename(old)
    staging.rename(folder)
    step.lake.remove(str(old))


def extend_export(step: Step, zone: str, rows: "DataFrame", part: int, recorded_part: int) -> bool:
    """False if the folder is not as it was recorded, which only a new one can mend."""
    folder = Path(step.lake.export(TableRef(zone, step.name)))
    parts = [int(match[1]) for file in folder.glob("*.parquet") if (match := re.match(r"export-([0-9]+)-", file.name))]
    if not parts or max(parts) > recorded_part:
        return False
    for file in _stage(step, zone, rows, part).iterdir():
        file.rename(folder / file.name)
    return True
