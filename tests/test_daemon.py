"""The example company under the real Dagster daemon, with its sales as a stream. Nobody launches a run."""

import re
import shutil
import sys
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import dagster as dg
import pytest
import yaml

from pla_dagster.contract.table import TableRef
from pla_dagster.lake.layout import Lake
from pla_dagster.zones.reading import Snapshot
from tests.conftest import ROOT, copy_example
from tests.support.processes import running, wait_for


def as_staging(folder, topic):
    """Outside dev, sensors start on. The crons go, so that only sensors can have launched what ran."""
    folder.env = "stg"
    (folder.root / "contracts/tables/shop/shop_events.yaml").unlink()
    terms = folder.root / "contracts/boundaries/sales_transactions.yaml"
    terms.write_text(re.sub(r" +(refresh_cadence|delivery_time):.*\n", "", terms.read_text()))
    for file in folder.root.glob("contracts/tables/*/*.yaml"):
        content = yaml.safe_load(file.read_text())
        content.pop("workflow", None)
        if bronze := content["ingestion"].get("bronze"):
            bronze["source"] = {"stg": bronze["source"]["dev"]}
        if file.stem == "sales_transactions":
            content["metadata"]["ingestion_type"] = "streaming"
            bronze["source"] = {"stg": {"format": "pubsub", "dynamic_configs": topic.config}}
        file.write_text(yaml.safe_dump(content, sort_keys=False))


@contextmanager
def daemon(folder, home):
    home.mkdir()
    shutil.copy(ROOT / "dagster.yaml", home)
    settings = {"PLA_ENV": "stg", "PLA_ENGINE": "embedded", "PLA_LAKE": str(folder.lake), "DAGSTER_HOME": str(home)}
    command = [Path(sys.executable).with_name("dagster-daemon"), "run", "-w", ROOT / "workspace.yaml"]
    with dg.DagsterInstance.from_config(str(home)) as instance, running(command, folder.root, **settings) as process:
        yield instance, process


def sale(number, amount, day=5):
    return {
        "transaction_id": f"T2601{number:04d}",
        "business_unit": "NA",
        "amount": amount,
        "currency": "USD",
        "transaction_date": "2026-01-05",
        "recognition_policy": "ASC606",
        "customer_email": f"buyer{number}@example.com",
        "card_number": "0000",
        "updated_at": f"2026-01-{day:02d}T10:00:00Z",
    }


@pytest.mark.long
def test_published_messages_reach_gold_finance_and_sales(folder, pubsub, tmp_path, monkeypatch):
    monkeypatch.setenv("PLA_HASH_KEY", "a key for this test")
    topic = pubsub.topic()
    copy_example(folder.root, dbt=True)
    as_staging(folder, topic)
    for name in ("business_units", "currencies", "exchange_rates", "group_companies", "customers"):
        folder.passes(name)
    columns = {"sales_transactions": "revenue_usd", "finance_revenue": "gross_usd", "sales_by_segment": "bookings"}

    def totals():
        assert (process.poll(), [run.job_name for run in instance.get_runs() if run.is_failure]) == (None, [])
        published = Snapshot(Lake(str(folder.lake)), {})
        if all(published.written(TableRef("gold", name)) for name in columns):
            return [folder.sql(f"select sum({column}) from gold.{name}")[0][0] for name, column in columns.items()]
        return None

    with daemon(folder, tmp_path / "home") as (instance, process):
        for messages, total in (([sale(1, "100.00"), sale(2, "20.50")], "120.50"), ([sale(1, "70.00", 9)], "90.50")):
            topic.publish(*messages)
            wait_for(lambda total=total: totals() == [Decimal(total)] * 3, seconds=600, every=5)
        wait_for(lambda: all(run.is_finished for run in instance.get_runs()))
        runs = instance.get_runs()

    def launchers(table):
        own = [run for run in runs if dg.AssetKey(table.split(".")) in run.asset_selection]
        return {run.tags.get("dagster/sensor_name") for run in own}

    assert {run.status.value for run in runs} == {"SUCCESS"}
    assert launchers("copper.sales_transactions") == launchers("silver.finance_revenue") == {"streams_follow_arrivals"}
    assert launchers("gold.sales_by_segment") == {"dbt_follows_ledger"}
    for domain in ("finance", "sales"):
        noted = f"select last_processed_seq from {domain}._domain_metadata where source_table = 'sales_transactions'"
        assert folder.sql(noted) == [(2,)]
