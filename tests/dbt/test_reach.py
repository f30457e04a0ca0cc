"""Kills, classification, deletes and erasure, in the tables of a dbt consumer."""

import itertools
import shutil

import pytest

from pla_dagster.contract.table import TableRef
from pla_dagster.errors import InvalidError
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.layout import open_lake
from pla_dagster.lake.models import open_models
from pla_dagster.zones.dbt.build import Build, Model
from pla_dagster.zones.dbt.session import Session
from pla_dagster.zones.dbt.state import owes_purge
from tests.dbt.test_consumer_files import pla
from tests.support.dbt import declare_orders, deliver, shop
from tests.support.invariants import CANARY, files_holding
from tests.support.kills import Killed, kill_after_write

MODELS = (
    Model(TableRef("silver", "shop_orders"), "select id, amount, email from copper.orders__current"),
    Model(TableRef("gold", "shop_total"), "select sum(amount) as total from silver.shop_orders"),
)


def build(folder, models=MODELS):
    """What the adapter does for dbt, without dbt."""
    project = folder.load("shop")
    engine = Engine(project.settings)
    with open_models(open_lake(project.settings.lake), "shop", engine) as step:
        current = Build(Session(project, project.dbt_consumers["shop"], engine), step, is_forced=False)
        for model in models:
            if not current.keep(model):
                current.write(model)
        current.publish("files", {})


def outside_bronze(folder, word):
    return {file.rpartition("/")[0].removesuffix("/_delta_log") for file in files_holding(folder.lake, word)} - {
        "bronze/orders"
    }


def test_a_reclassified_field_and_an_old_key_leave_every_file(embedded, monkeypatch):
    consumer = shop(embedded, email="internal")
    build(embedded)
    declare_orders(embedded)
    embedded.passes("orders", "silver")
    lake = open_lake(str(embedded.lake))
    assert (outside_bronze(embedded, CANARY), owes_purge(lake, "shop")) == ({"silver/shop_orders"}, True)
    build(embedded)
    assert (outside_bronze(embedded, CANARY), owes_purge(lake, "shop")) == (set(), False)

    old_hash = consumer.rows("silver.shop_orders")[0][2]
    monkeypatch.setenv("PLA_HASH_KEY", "another key")
    embedded.passes("orders", "silver")
    build(embedded)
    assert outside_bronze(embedded, old_hash) == set()
    assert embedded.sql("select id from silver.shop_orders where email = 'ana.canary@example.test'") == [(1,)]


@pytest.mark.long
def test_a_delete_is_hard_only_once_it_has_left_the_models_files(embedded):
    consumer = shop(embedded)
    build(embedded)
    gone = consumer.rows("silver.shop_orders")[1][2]
    deliver(embedded, "b", "2,,,D")
    embedded.passes("orders", "silver")
    embedded.maintain()
    assert embedded.trail("orders", "_status") == [("removed",)]
    build(embedded)
    assert "silver.shop_orders" in [kept.table for kept in embedded.maintain().tables]
    assert embedded.trail("orders", "_status") == [("hard-deleted",)]
    assert ("silver/shop_orders" in outside_bronze(embedded, gone), consumer.rows("gold.shop_total")) == (
        False,
        [(10,)],
    )


@pytest.mark.long
def test_a_model_that_reads_another_too_early_is_not_published(embedded):
    consumer = shop(embedded)
    build(embedded)
    deliver(embedded, "b", "3,30,cy.canary@example.test,I")
    embedded.passes("orders", "silver")
    with pytest.raises(InvalidError, match=r"name other models with ref\(\)"):
        build(embedded, MODELS[::-1])
    assert (len(consumer.rows("silver.shop_orders")), consumer.processed) == (2, {"orders": 1})


@pytest.mark.long
def test_a_kill_after_any_write_publishes_all_or_nothing(embedded, tmp_path):
    consumer = shop(embedded, email="internal")
    build(embedded)
    declare_orders(embedded)
    deliver(embedded, "b", "3,30,cy.canary@example.test,I")
    embedded.passes("orders", "silver")
    shutil.copytree(embedded.lake, tmp_path / "before")
    models, seen = (*MODELS, Model(TableRef("gold", "shop_new"), "select 1 as one")), set()
    for number in itertools.count(1):
        embedded.lake = shutil.copytree(tmp_path / "before", tmp_path / f"lake{number}")
        with pytest.MonkeyPatch.context() as patch:
            kill_after_write(patch, number)
            try:
                build(embedded, models)
                break
            except Killed:
                pass
        found = len(consumer.rows("silver.shop_orders")), *consumer.rows("gold.shop_total")[0]
        seen.add((*found, consumer.processed["orders"]))
        build(embedded, models)
        assert (consumer.rows("gold.shop_total"), consumer.rows("gold.shop_new")) == ([(60,)], [(1,)])
        assert (consumer.processed, outside_bronze(embedded, CANARY)) == ({"orders": 2}, set())
    assert seen == {(2, 30, 1), (3, 60, 1), (3, 60, 2)}


@pytest.mark.long
def test_an_erasure_rebuilds_the_models_or_else_drops_them(embedded):
    consumer = shop(embedded)
    consumer.model("gold.shop_one", "select 1 as one")
    consumer.builds()
    (_, _, ana), (_, _, bo) = consumer.rows("silver.shop_orders")
    assert embedded.erase("orders", "1", action="dry_run")["gold.shop_total"].action == "would rebuild"
    receipt = embedded.erase("orders", "email=ana.canary@example.test")
    assert (receipt["silver.shop_orders"].action, receipt["silver.shop_orders"].traces) == ("rebuilt", [])
    assert (files_holding(embedded.lake, ana), consumer.rows("gold.shop_total")) == ([], [(20,)])

    broken = consumer.model("gold.broken", "select {{ ref('nothing') }}")
    receipt = embedded.erase("orders", "2")
    actions = [receipt[table].action for table in ("silver.shop_orders", "gold.shop_total", "gold.shop_one")]
    assert (actions, files_holding(embedded.lake, bo)) == (["dropped", "dropped", "purged"], [])
    broken.unlink()
    assert consumer.waiting
    consumer.builds()
    assert (consumer.rows("silver.shop_orders"), consumer.waiting) == ([], None)


@pytest.mark.long
def test_a_consumer_builds_in_a_bucket(folder, bucket):
    folder.lake = f"{bucket.url}/lake"
    consumer = shop(folder)
    build(folder)
    build(folder, MODELS[:1])
    assert (len(consumer.rows("silver.shop_orders")), consumer.processed) == (2, {"orders": 1})
    assert not open_lake(folder.lake).holds_files(f"{folder.lake}/gold/shop_total")


@pytest.mark.long
def test_a_consumer_whose_file_is_gone_is_warned_of_until_it_is_retired(embedded):
    consumer, warning = shop(embedded, email="internal"), "the dbt models of shop may still hold"
    build(embedded)
    (embedded.root / "contracts/consumers/shop.yaml").unlink()
    assert warning not in pla(embedded, "run", "orders").stderr
    declare_orders(embedded)
    assert warning in pla(embedded, "run", "orders").stderr

    shutil.rmtree(embedded.lake / "_pla/commits/shop")
    for model in MODELS:
        shutil.rmtree(embedded.lake / model.ref.zone / model.ref.name)
        (embedded.lake / f"_pla/models/{model.ref}").unlink()
    assert (warning in pla(embedded, "run", "orders").stderr, outside_bronze(embedded, CANARY)) == (False, set())
    heir = shop(embedded, "ads")
    heir.model("gold.shop_total", "select 7 as total")
    heir.builds()
    assert consumer.rows("gold.shop_total") == [(7,)]
