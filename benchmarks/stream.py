"""Times a stream's zones: `throughput` over a backlog in Google's Pub/Sub fake, `age` for a small step after many."""

import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from pla_dagster.contract.table import ZONES
from tests.support.project import ProjectFolder
from tests.support.pubsub import PubSub, pstest

FIELDS = ("id bigint key", "kind string required", "amount decimal(18,2)", "at timestamp", "email string pii")
STEP_MESSAGES = 100


def event(number: int) -> dict[str, object]:
    at = f"2030-01-01T00:00:{number % 60:02d}Z"
    return {"id": number, "kind": "sale", "amount": number % 9973 / 100, "at": at, "email": f"{number}@example.com"}


def throughput(project: ProjectFolder, messages: int) -> None:
    with pstest() as address:
        os.environ["PUBSUB_EMULATOR_HOST"] = address
        topic = PubSub(address).topic()
        project.declare_stream("t", *FIELDS, fmt="pubsub", source=topic.config)
        topic.publish(*map(event, range(messages)))
        for zone in ZONES:
            started = time.process_time()
            report = project.step("t", zone)
            print(f"{zone:7} {report.seconds:5.1f} s, {time.process_time() - started:5.1f} s of CPU  {report.message}")
    if report.row_count != messages:
        sys.exit("Gold does not hold each message once")


def age(project: ProjectFolder, batches: int, every: int) -> None:
    """Every batch is a step of Bronze. The other zones run for one in `every`, and for those that are timed."""
    project.declare_stream("t", *FIELDS)
    file, timed = project.deliver("t", "", "events.jsonl"), []
    marks = [mark for mark in (10, 100, 500, 1000, 2000, 5000) if mark <= batches]
    for batch in range(1, batches + 1):
        with file.open("a") as stream:
            stream.writelines(json.dumps(event(batch * STEP_MESSAGES + n)) + "\n" for n in range(STEP_MESSAGES))
        is_timed, spent = any(0 <= mark - batch < 3 for mark in marks), []
        for zone in ZONES if is_timed or batch % every == 0 else ZONES[:1]:
            started = time.process_time()
            project.step("t", zone)
            spent.append(time.process_time() - started)
        timed.append(spent)
        if batch in marks:
            medians = map(statistics.median, zip(*timed[-3:], strict=True))
            shown = "  ".join(f"{zone} {seconds:.2f}" for zone, seconds in zip(ZONES, medians, strict=True))
            print(f"batch {batch:5}  CPU seconds: {shown}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        own = ProjectFolder(Path(folder), os.environ.get("PLA_ENGINE", "embedded"))
        {"throughput": throughput, "age": age}[sys.argv[1]](own, *map(int, sys.argv[2:]))
