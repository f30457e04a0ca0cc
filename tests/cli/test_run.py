import json
import os
import signal
import subprocess
import sys

import dagster as dg
import pytest

from pla_dagster.cli.summary import line
from pla_dagster.contract.table import TableRef
from pla_dagster.errors import InfrastructureError
from pla_dagster.zones.protocol import Accounting, Report
from tests.orchestration.helpers import declare


def statuses(result):
    return {row["contract"]: row["status"] for row in json.loads(result.stdout)}


def recorded_runs(home):
    with dg.DagsterInstance.from_config(str(home)) as instance:
        return instance.get_runs()


def test_a_run_accounts_for_its_rows_and_is_recorded(folder, pla):
    folder.declare("orders", "id int key", "amount int", tolerance="1")
    folder.deliver("orders", "id,amount\n1,5\n1,6\n2,x\n3,7\n")
    result = pla("run")
    assert result.exit_code == 0
    header, _, row = (text.split()[:-1] for text in result.stdout.splitlines())
    assert header == "contract status read published quarantined superseded deleted withheld gold_rows".split()
    assert row == ["orders", "published", "4", "2", "1", "1", "0", "0", "2"]
    progress = [text.split()[0] for text in result.stderr.splitlines()]
    assert progress == ["Running", "bronze.orders", "copper.orders", "silver.orders", "warning:", "gold.orders"]
    assert "warning: 1 row had the same key (id) as another of the same load" in result.stderr
    [run] = recorded_runs(folder.root / ".dagster")
    assert (run.is_success, run.tags["workflow/orders"]) == (True, "orders")
    assert "nux:\n  enabled: false\ntelemetry:\n  enabled: false" in (folder.root / ".dagster/dagster.yaml").read_text()


def test_a_failure_stops_only_its_dependants(folder, pla):
    for name, reads, rows in [("bad", (), "x"), ("good", (), "1"), ("reader", ("silver.bad",), "2")]:
        declare(folder, name, *reads)
        folder.deliver(name, f"id\n{rows}\n")
    result = pla("run", "--format", "json")
    assert (result.exit_code, statuses(result)) == (1, {"bad": "failed", "good": "published", "reader": "blocked"})
    assert "quarantine.bad" in result.stderr
    assert "Traceback" not in result.stderr


def test_many_steps_are_several_runs_and_a_failure_or_skip_reaches_across_them(folder, pla, monkeypatch):
    monkeypatch.setattr("pla_dagster.orchestration.portions.STEPS_PER_RUN", 1)
    reads = {"a_far": ["gold.b_near"], "b_near": ["silver.bad"], "c_waits": ["silver.idle"], "d_fine": ["gold.good"]}
    for name in (*reads, "bad", "good", "idle"):
        declare(folder, name, *reads.get(name, ()))
    ran = []

    def run_zone(_project, table, zone, _options):
        ran.append(ref := TableRef(zone, table.name))
        return Report(ref, {"copper.bad": "failed", "bronze.idle": "skipped"}.get(str(ref), "written"), "")

    monkeypatch.setattr("pla_dagster.orchestration.materialize.run_zone", run_zone)
    result = pla("run", "--format", "json")
    blocked, published = (
        dict.fromkeys(["a_far", "b_near", "c_waits"], "blocked"),
        dict.fromkeys(["d_fine", "good"], "published"),
    )
    assert (result.exit_code, statuses(result)) == (1, {"bad": "failed", "idle": "skipped"} | blocked | published)
    assert ran.index(TableRef("gold", "good")) < ran.index(TableRef("gold", "d_fine"))
    assert [ref.zone for ref in ran if ref.name == "a_far"] == ["bronze", "copper", "silver"]
    assert len(ran) == len(set(ran)) == 20
    assert len(recorded_runs(folder.root / ".dagster")) > 1


@pytest.mark.long
def test_a_run_with_nothing_new_imports_no_engine(folder, pla):
    declare(folder, "orders")
    folder.deliver("orders", "id\n1\n")
    assert pla("run").exit_code == 0
    command = [sys.executable, "-X", "importtime", "-m", "pla_dagster.cli", "run", "--format", "json"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {text.rpartition("|")[2].strip() for text in result.stderr.splitlines()}
    assert statuses(result) == {"orders": "unchanged"}
    assert imported & {"dagster", "pandas", "pysail", "pyspark"} == {"dagster"}


def test_a_named_contract_runs_though_paused_and_its_readers_follow(folder, pla):
    declare(folder, "rates", paused=True)
    declare(folder, "sales", "silver.rates")
    declare(folder, "idle", "silver.rates", paused=True)
    folder.write_contract("unrelated", "metdata: {}")
    folder.deliver("rates", "id\n1\n")
    folder.deliver("sales", "id\n2\n")
    folder.passes("sales", through="silver")
    folder.deliver("sales", "id\n30\n")
    result = pla("run", "rates", "--format", "json")
    assert (result.exit_code, statuses(result)) == (0, {"idle": "paused", "rates": "published", "sales": "published"})
    assert folder.rows("gold.sales") == [(1,), (2,)]


def test_valid_contracts_run_beside_invalid_and_paused_ones(folder, pla, monkeypatch, tmp_path):
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "home"))
    declare(folder, "orders")
    declare(folder, "idle", paused=True)
    folder.write_contract("broken", "metdata: {}")
    result = pla("run", "--env", "stg", "--format", "json")
    assert (result.exit_code, statuses(result)) == (2, {"broken": "invalid", "idle": "paused", "orders": "skipped"})
    for message in ("unknown key 'metdata'", "idle is paused", "skipped: no source in stg"):
        assert message in result.stderr
    assert len(recorded_runs(tmp_path / "home")) == 1
    assert not (folder.root / ".dagster").exists()


def test_an_outage_is_retried_and_exits_3(folder, pla):
    declare(folder, "orders")
    result = pla("run", "--format", "json", "--lake", str(folder.write("a_file", "") / "lake"))
    assert (result.exit_code, statuses(result), result.stderr.count("(retry)")) == (3, {"orders": "error"}, 2)


def test_ctrl_c_ends_the_run_and_exits_130(folder, pla, monkeypatch):
    declare(folder, "orders")
    monkeypatch.setattr("pla_dagster.zones.chain.run_step", lambda *_: os.kill(os.getpid(), signal.SIGINT))
    result = pla("run")
    assert (result.exit_code, result.stdout) == (130, "")
    assert "Traceback" not in result.stderr
    assert [run.is_finished for run in recorded_runs(folder.root / ".dagster")] == [True]


def test_a_broken_dagster_yaml_is_named(folder, pla):
    declare(folder, "orders")
    file = folder.write("dagster.yaml", "telemetri: {}")
    result = pla("run")
    assert result.exit_code == 2
    assert f"{file} is not a valid Dagster configuration" in result.stderr


def step(outcome="written", **rows):
    return Report(TableRef("zone", "orders"), outcome, "", Accounting(**rows))


LANDED, SAME = step(read=10, published=10), step("unchanged")
JUDGED = step(read=10, published=9, quarantined=1)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([LANDED, JUDGED, step(read=9, published=7, superseded=2), step()], ("published", 10, 7, 1, 2, 0, 0)),
        ([SAME, SAME, SAME, SAME], ("unchanged", 0, 0, 0, 0, 0, 0)),
        ([LANDED, step("failed", read=15, quarantined=2, withheld=13)], ("failed", 15, 0, 2, 0, 0, 13)),
        ([LANDED, InfrastructureError()], ("error", 10, 0, 0, 0, 0, 10)),
        ([LANDED, JUDGED, step("failed")], ("failed", 10, 0, 1, 0, 0, 9)),
        ([LANDED, JUDGED, step(read=50, published=48, superseded=2), step()], ("published", 51, 48, 1, 2, 0, 0)),
        ([SAME, SAME, step(read=9, published=9), step()], ("published", 9, 9, 0, 0, 0, 0)),
    ],
    ids=["load", "rerun", "pending batch", "outage", "failed cast", "silver rebuilt", "silver catches up"],
)
def test_the_summary_adds_up(folder, steps, expected):
    folder.declare("orders", "id int")
    assert (
        line(folder.load().tables["orders"], dict(zip(("bronze", "copper", "silver", "gold"), steps, strict=False)), 0)[
            1:8
        ]
        == expected
    )
