"""Times Copper over a million rows, with and without a check against a master of five million keys."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import yaml

from pla_dagster.contract.project import load_project
from pla_dagster.contract.settings import load_settings
from pla_dagster.lake.engine import Engine
from pla_dagster.zones.chain import run_zone
from pla_dagster.zones.protocol import LoadOptions

KEYS, ROWS = 5_000_000, 1_000_000


def write_table(root: Path, name: str, numbers: np.ndarray, **keys: object) -> None:
    ids = pc.binary_join_element_wise("C", pa.array(numbers).cast(pa.string()), "")
    pq.write_table(pa.table({"id": ids}), root / f"{name}.parquet")
    owners = dict.fromkeys(("table_description", "table_source_owner", "table_datalake_owner"), "benchmark")
    source = {"dev": {"format": "parquet", "dynamic_configs": {"path": f"{name}.parquet"}}}
    copper = {"tolerance": "1%", "schema": [{"field": "id", "type": "string", **keys}]}
    contract = {
        "metadata": {**owners, "ingestion_mode": "full"},
        "ingestion": {"bronze": {"source": source}, "copper": copper},
    }
    (root / "contracts" / "tables" / f"{name}.yaml").write_text(yaml.safe_dump(contract))


def main(root: Path, engine: str) -> None:
    (root / "contracts" / "tables").mkdir(parents=True)
    numbers = np.random.default_rng(1).integers(0, KEYS + KEYS // 1000, ROWS)
    write_table(root, "master", np.arange(KEYS), primary_key=True)
    write_table(root, "unchecked", numbers)
    write_table(root, "checked", numbers, master_data="master.id")
    project = load_project(load_settings(root, "dev", engine, str(root / "lake")))
    for name in ("master", "unchecked", "checked"):
        _, copper = (
            run_zone(project, name, zone, LoadOptions(), Engine(project.settings)) for zone in ("bronze", "copper")
        )
        print(f"{name:10} {copper.seconds:5.1f} s  {copper.message}")
    if copper.accounting.quarantined != (numbers >= KEYS).sum():
        sys.exit("the rejected rows are not those that the master lacks")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), sys.argv[1] if sys.argv[1:] else "embedded")
