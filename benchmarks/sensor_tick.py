"""Times every sensor of a code location of 850 contracts, and fails if a tick takes 5 s or an engine is loaded.

Each contract is a stream whose Gold joins one shared table, so that every sensor has all of them to look at. One is
really run; its commit record and its ledger rows are copied for the others.
"""

import json
import multiprocessing
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import yaml

from pla_dagster.contract.project import Project, load_project
from pla_dagster.contract.settings import load_settings

CONTRACTS, BATCHES, LIMIT = 850, 5, 5.0
FIRST = "stream_000"
NAMES = [f"stream_{number:03}" for number in range(CONTRACTS - 1)]


def write_contract(root: Path, name: str) -> None:
    owners = dict.fromkeys(("table_description", "table_source_owner", "table_datalake_owner"), "benchmark")
    source = {"dev": {"format": "jsonl", "dynamic_configs": {"path": f"data/{name.partition('_')[0]}/*"}}}
    sql = f"select id from silver.{name} join silver.shared using (id)"
    contract = {
        "metadata": {**owners, "ingestion_type": "streaming", "ingestion_mode": "incremental"},
        "ingestion": {
            "bronze": {"source": source},
            "copper": {"schema": [{"field": "id", "type": "int", "primary_key": True}]},
            "gold": {} if name == "shared" else {"sql": sql},
        },
    }
    (root / "contracts" / "tables" / f"{name}.yaml").write_text(yaml.safe_dump(contract))


def send(root: Path, folder: str, number: int) -> None:
    (root / "data" / folder).mkdir(parents=True, exist_ok=True)
    (root / "data" / folder / f"{number}.jsonl").write_text(json.dumps({"id": number}) + "\n")


def load(root: Path) -> Project:
    return load_project(load_settings(root, "dev", "embedded", str(root / "lake")))


def build(root: Path) -> None:
    import pyarrow as pa

    from pla_dagster.lake import delta, ledger
    from pla_dagster.lake.layout import LEDGER, Lake
    from pla_dagster.lake.record import Record
    from pla_dagster.orchestration.steps import run_zone
    from pla_dagster.zones.protocol import LoadOptions

    (root / "contracts" / "tables").mkdir(parents=True)
    for name in ("shared", *NAMES):
        write_contract(root, name)
    project = load(root)
    for number, name in enumerate(["shared", *[FIRST] * BATCHES]):
        send(root, name.partition("_")[0], number)
        for zone in project.tables[name].zones:
            run_zone(project, project.tables[name], zone, LoadOptions())
    lake, gold_hash = Lake(project.settings.lake), project.tables[FIRST].data_hash("gold")
    commits = Record(lake, FIRST).commits
    for name in NAMES[1:]:
        record = Record(lake, name)
        record.create()
        record.append(
            replace(
                commit,
                data_hash=project.tables[name].data_hash("gold") if commit.data_hash == gold_hash else commit.data_hash,
                inputs_json=commit.inputs_json.replace(FIRST, name),
                detail_json=commit.detail_json.replace(FIRST, name),
            )
            for commit in commits
        )
    verdicts = [row for row in ledger.read(lake, "*") if row["table_name"] == FIRST]
    copies = [row | {"table_name": name, "contract_name": name} for name in NAMES[1:] for row in verdicts]
    delta.append_rows(delta.open_table(lake.table(LEDGER)), pa.Table.from_pylist(copies, ledger.SCHEMA))


def measure(root: Path) -> None:
    import dagster as dg

    from pla_dagster.orchestration.location import build_definitions

    repository = build_definitions(load(root)).get_repository_def()
    repository.load_all_definitions()
    (root / "home").mkdir(exist_ok=True)
    instance = dg.DagsterInstance.local_temp(str(root / "home"), overrides={"telemetry": {"enabled": False}})
    cursors: dict[str, str | None] = {}
    walls = []

    def ticks(case: str, count: int) -> None:
        for sensor in repository.sensor_defs:
            timed, requests = [], 0
            for _ in range(count):
                wall, cpu = time.monotonic(), time.process_time()
                context = dg.build_sensor_context(instance, cursors.get(sensor.name), repository_def=repository)
                result = sensor.evaluate_tick(context)
                timed.append((time.monotonic() - wall, time.process_time() - cpu))
                cursors[sensor.name], requests = result.cursor, requests + len(result.run_requests or ())
            walls.append(max(timed)[0])
            shown = " ".join(f"{wall:.1f}/{cpu:.1f}" for wall, cpu in timed)
            print(f"{sensor.name:26} {case:14} {requests:4} runs   {shown}", flush=True)

    print("Seconds of each tick, as wall/CPU")
    ticks("from the first", 12)
    ticks("nothing new", 3)
    send(root, "stream", BATCHES + 1)
    ticks("all have files", 3)
    if engines := {"pyspark", "pysail"} & sys.modules.keys():
        sys.exit(f"a sensor loaded {', '.join(engines)}")
    if max(walls) >= LIMIT:
        sys.exit(f"a tick took {max(walls):.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(sys.argv[1] if sys.argv[1:] else scratch).resolve()
        if not (root / "lake").exists():
            # In a process of its own, so that the sensors meet no engine and nothing that has been read already.
            builder = multiprocessing.get_context("spawn").Process(target=build, args=(root,))
            builder.start()
            builder.join()
        (root / "data" / "stream" / f"{BATCHES + 1}.jsonl").unlink(missing_ok=True)
        measure(root)
