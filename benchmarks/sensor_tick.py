"""Times every sensor over 850 contracts: python -m benchmarks.sensor_tick [FOLDER to keep them in]

Beside the example company stand 100 consumers, and streams whose Gold joins one shared table. One of each is really
run, and its commit record and ledger rows are copied for the others. The streams read files, and then Google's
Pub/Sub fake. It fails if a tick takes 5 s or loads an engine.
"""

import gc
import json
import multiprocessing
import os
import re
import shutil
import socket
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import yaml

from pla_dagster.contract.project import Project, load_project
from pla_dagster.contract.settings import load_settings

CONTRACTS, BATCHES, LIMIT = 850, 5, 5.0
EXAMPLE = Path(__file__).parent.parent
CONSUMERS = [f"reader_{number:03}" for number in range(100)]
OTHERS = len(CONSUMERS) + 1 + len(list(EXAMPLE.glob("contracts/tables/*/*.yaml")))
STREAMS = [f"stream_{number:03}" for number in range(CONTRACTS - OTHERS)]


def write_contract(root: Path, name: str, subscription: dict[str, str] | None = None) -> None:
    metadata = dict.fromkeys(("table_description", "table_datalake_owner"), "benchmark")
    ingestion: dict[str, object] = {"consumes": {"table": f"copper.{name.replace('reader', 'stream')}"}}
    if name not in CONSUMERS:
        metadata |= {"table_source_owner": "benchmark", "ingestion_type": "streaming", "ingestion_mode": "incremental"}
        source = {"format": "jsonl", "dynamic_configs": {"path": f"data/{name.partition('_')[0]}/*"}}
        source = {"format": "pubsub", "dynamic_configs": subscription} if subscription else source
        ingestion = {
            "bronze": {"source": {"dev": source}},
            "copper": {"schema": [{"field": "id", "type": "int", "primary_key": True}]},
            "gold": {} if name == "shared" else {"sql": f"select id from silver.{name} join silver.shared using (id)"},
        }
    (root / f"contracts/tables/{name}.yaml").write_text(yaml.safe_dump({"metadata": metadata, "ingestion": ingestion}))


def send(root: Path, folder: str, number: int) -> None:
    (root / "data" / folder).mkdir(parents=True, exist_ok=True)
    (root / "data" / folder / f"{number}.jsonl").write_text(json.dumps({"id": number}) + "\n")


def load(root: Path) -> Project:
    return load_project(load_settings(root, "dev", "embedded", str(root / "lake")))


def copy_record(project: Project, first: str, name: str) -> None:
    from pla_dagster.lake.layout import Lake
    from pla_dagster.lake.record import Record

    lake, was, now = Lake(project.settings.lake), project.tables[first], project.tables[name]
    swaps = {first[-4:]: name[-4:]} | {was.data_hash(zone): now.data_hash(zone) for zone in now.zones}

    def swapped(text: str) -> str:
        return re.sub("|".join(swaps), lambda match: swaps[match[0]], text)

    record, texts = Record(lake, name), ("data_hash", "inputs_json", "detail_json")
    commits = Record(lake, first).commits
    record.create()
    record.append(replace(c, **{key: swapped(text) for key in texts if (text := getattr(c, key))}) for c in commits)


def build(root: Path) -> None:
    import pyarrow as pa

    from pla_dagster.lake import delta, domain_metadata, ledger
    from pla_dagster.lake.layout import LEDGER, Lake
    from pla_dagster.orchestration.steps import run_zone
    from pla_dagster.zones.protocol import LoadOptions

    for folder in ("contracts", "data", "dbt_project", "transforms"):
        shutil.copytree(EXAMPLE / folder, root / folder)
    with (root / "contracts/platform.yaml").open("a") as platform:
        # Switches the alerts on. No contract has this owner, so nothing is sent.
        platform.write('\nalerts: {webhooks: {nobody: "${NO_WEBHOOK}"}}\n')
    for name in ("shared", *STREAMS, *CONSUMERS):
        write_contract(root, name)
    project = load(root)
    assert len(project.tables) == CONTRACTS, project.problems[:3]
    for number, name in enumerate(["shared", *STREAMS[:1] * BATCHES]):
        send(root, name.partition("_")[0], number)
        for each in (name, *CONSUMERS[: name != "shared"]):
            for zone in project.tables[each].zones:
                run_zone(project, project.tables[each], zone, LoadOptions())
    for first, *rest in (STREAMS, CONSUMERS):
        for name in rest:
            copy_record(project, first, name)
    lake = Lake(project.settings.lake)
    stored = delta.query(delta.open_table(lake.table(LEDGER)), "SELECT * FROM t ORDER BY run_seq").to_pylist()
    verdicts = [row for row in stored if row["table_name"] == STREAMS[0]]
    copies = [row | {"table_name": name, "contract_name": name} for name in STREAMS[1:] for row in verdicts]
    delta.append_rows(delta.open_table(lake.table(LEDGER)), pa.Table.from_pylist(copies, ledger.SCHEMA))
    (row,) = domain_metadata.read(lake, "default")
    rows = [row | {"consumer": name, "source_table": STREAMS[n]} for n, name in enumerate(CONSUMERS)]
    delta.replace_rows(
        delta.open_table(lake.domain_metadata("default")), pa.Table.from_pylist(rows, domain_metadata.SCHEMA)
    )


class Location:
    """The project as a code server holds it."""

    def __init__(self, root: Path) -> None:
        import dagster as dg

        from pla_dagster.orchestration.location import build_definitions

        self.repository = build_definitions(load(root)).get_repository_def()
        self.repository.load_all_definitions()
        (root / "home").mkdir(exist_ok=True)
        self.instance = dg.DagsterInstance.local_temp(str(root / "home"), overrides={"telemetry": {"enabled": False}})
        self.cursors: dict[str, str | None] = {}

    def ticks(self, case: str, count: int, only: str = "") -> float:
        """Gives the longest."""
        import dagster as dg

        longest = 0.0
        for sensor in (each for each in self.repository.sensor_defs if each.name.startswith(only)):
            timed, runs = [], 0
            for _ in range(count):
                context = dg.build_sensor_context(
                    self.instance, self.cursors.get(sensor.name), repository_def=self.repository
                )
                context.log.disabled = True
                wall, cpu = time.monotonic(), time.process_time()
                result = sensor.evaluate_tick(context)
                timed.append((time.monotonic() - wall, time.process_time() - cpu))
                self.cursors[sensor.name], runs = result.cursor, runs + len(result.run_requests or ())
            longest = max(longest, max(timed)[0])
            shown = " ".join(f"{wall:.1f}/{cpu:.1f}" for wall, cpu in timed)
            print(f"{sensor.name:24} {case:15} {runs:4} runs   {shown}", flush=True)
        return longest


def with_files(root: Path) -> float:
    for name in STREAMS:
        write_contract(root, name)
    (root / "data" / "stream" / f"{BATCHES + 1}.jsonl").unlink(missing_ok=True)
    location = Location(root)
    before = location.ticks("from the first", 10), location.ticks("nothing new", 2)
    send(root, "stream", BATCHES + 1)
    return max(*before, location.ticks("all have files", 5, "streams"))


def with_pubsub(root: Path) -> float:
    from tests.support.pubsub import PubSub, pstest

    with pstest() as address, socket.create_server(("127.0.0.1", 0)) as silent:
        os.environ["PUBSUB_EMULATOR_HOST"], service = address, PubSub(address)
        topics = [service.topic() for _ in STREAMS]
        for name, topic in zip(STREAMS, topics, strict=True):
            write_contract(root, name, topic.config)
        # The location before this one is garbage that no code server would have.
        gc.collect()
        location = Location(root)
        idle = location.ticks("idle Pub/Sub", 10, "streams")
        for topic in topics:
            topic.publish({"id": 1})
        busy = location.ticks("all have one", 5, "streams")
        os.environ["PUBSUB_EMULATOR_HOST"] = f"127.0.0.1:{silent.getsockname()[1]}"
        return max(idle, busy, location.ticks("none answers", 3, "streams"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(sys.argv[1] if sys.argv[1:] else scratch).resolve()
        if not (root / "lake").exists():
            # In a process of its own, so that the sensors meet no engine and nothing that has been read already.
            builder = multiprocessing.get_context("spawn").Process(target=build, args=(root,))
            builder.start()
            builder.join()
            if builder.exitcode:
                sys.exit(builder.exitcode)
        print("Seconds of each tick, as wall/CPU")
        longest = max(with_files(root), with_pubsub(root))
    if engines := {"pyspark", "pysail"} & sys.modules.keys():
        sys.exit(f"a sensor loaded {', '.join(engines)}")
    if longest >= LIMIT:
        sys.exit(f"a tick took {longest:.1f} s")
