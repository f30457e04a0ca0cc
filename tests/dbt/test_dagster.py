import json
import time
from importlib.metadata import PackageNotFoundError

import dagster as dg
import pytest
from click.testing import CliRunner

from pla_dagster.cli.main import main
from pla_dagster.lake.engine import Engine
from pla_dagster.zones.dbt import launch as launching
from tests.orchestration.helpers import key, launch, load, materialized, names
from tests.support.dbt import Consumer, declare_orders, deliver, shop
from tests.support.invariants import CANARY, files_holding

MODELS = ["gold.shop_total", "silver.shop_orders"]


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
        yield instance


def pla(folder, *arguments):
    options = ["--project", str(folder.root), "--format", "json"]
    return CliRunner().invoke(main, [*arguments, *options], catch_exceptions=False)


def statuses(result):
    return result.exit_code, {line["contract"]: line["status"] for line in json.loads(result.stdout)}


def no_dbt(patch):
    patch.setattr(launching.subprocess, "run", lambda *_, **__: pytest.fail("dbt was started"))


def test_the_location_loads_without_dbt_and_with_a_wrong_consumer(folder, monkeypatch):
    def absent(name):
        raise PackageNotFoundError(name)

    monkeypatch.setattr(launching, "version", absent)
    declare_orders(folder)
    Consumer(folder, "shop")
    Consumer(folder, "ads", {"table": "copper.nothing"})
    specs = {".".join(spec.key.path): spec for spec in load(folder).resolve_all_asset_specs()}
    assert "pip install 'pla-dagster[dbt]'" in specs["dbt.shop"].description
    assert "unknown table copper.nothing" in specs["dbt.ads"].description
    assert "gold.orders" in specs
    assert "do not apply" in pla(folder, "run", "shop", "--allow-shrink").stderr
    assert statuses(pla(folder, "run", "ads", "shop")) == (2, {"ads": "invalid", "shop": "invalid"})


@pytest.mark.long
def test_a_broken_dbt_project_is_one_loud_asset(folder):
    declare_orders(folder)
    Consumer(folder).model("gold.total", "select * from {{ ref('nothing') }}")
    spec = load(folder).resolve_assets_def(key("dbt.shop")).get_asset_spec()
    assert (spec.group_name, "depends on a node named 'nothing'" in spec.description) == ("INVALID_CONTRACTS", True)


@pytest.mark.long
def test_the_sensor_follows_passed_runs_and_recovers_from_a_failed_build(embedded, instance, monkeypatch):
    consumer, cursor = shop(embedded), None
    load(embedded)
    with monkeypatch.context() as patch:
        no_dbt(patch)
        definitions = load(embedded)
    spec = definitions.resolve_assets_def(key("silver.shop_orders")).specs_by_key[key("silver.shop_orders")]
    assert names(dep.asset_key for dep in spec.deps) == ["copper.orders", "silver.orders"]

    def tick():
        nonlocal cursor
        context = dg.build_sensor_context(instance, cursor, definitions=definitions)
        with monkeypatch.context() as patch:
            no_dbt(patch)
            patch.setattr(Engine, "spark", property(lambda _: pytest.fail("the engine was asked for")))
            result = definitions.resolve_sensor_def("dbt_follows_ledger").evaluate_tick(context)
        cursor = result.cursor
        return [names(request.asset_selection) for request in result.run_requests]

    def checks(result):
        return [(check.check_name, check.passed) for check in result.get_asset_check_evaluations()]

    assert (tick(), tick()) == ([MODELS], [])
    result = launch(definitions, instance, *MODELS)
    assert (result.success, materialized(result), checks(result)) == (True, MODELS, [("no_beast", True)])
    metadata = result.get_asset_materialization_events()[0].materialization.metadata
    facts = ("last_processed_seq (copper.orders)", "lag_runs", "dagster/row_count")
    assert [metadata[fact].value for fact in facts] == [1, 0, 2]
    with monkeypatch.context() as patch:
        no_dbt(patch)
        assert checks(launch(definitions, instance, *MODELS)) == [("no_beast", True)]

    deliver(embedded, "b", "3,many,cy.canary@example.test,I")
    embedded.fails("orders")
    assert tick() == []
    deliver(embedded, "b", "3,666,cy.canary@example.test,I")
    embedded.passes("orders", "silver")
    assert tick() == [MODELS]
    result = launch(definitions, instance, *MODELS)
    assert (result.success, materialized(result), checks(result)) == (False, [], [("no_beast", False)])
    assert (tick(), consumer.processed) == ([], {"orders": 1})
    with monkeypatch.context() as patch:
        later = time.time() + 121
        patch.setattr(time, "time", lambda: later)
        assert tick() == [MODELS]

    deliver(embedded, "c", "3,6,cy.canary@example.test,U")
    embedded.passes("orders", "silver")
    assert tick() == [MODELS]
    assert launch(definitions, instance, "gold.shop_total").success
    assert (consumer.rows("gold.shop_total"), consumer.processed, tick()) == ([(36,)], {"orders": 4}, [])


@pytest.mark.long
def test_pla_run_builds_a_consumer_when_asked_or_when_it_must_let_go_of_something(embedded, monkeypatch):
    consumer = shop(embedded, email="internal")
    assert statuses(pla(embedded, "run", "shop")) == (0, {"shop": "published"})
    deliver(embedded, "b", "3,30,cy.canary@example.test,I")
    with monkeypatch.context() as patch:
        no_dbt(patch)
        assert statuses(pla(embedded, "run", "orders")) == (0, {"orders": "published"})
    declare_orders(embedded)
    assert statuses(pla(embedded, "run", "orders")) == (0, {"orders": "published", "shop": "published"})
    assert {file.split("/")[0] for file in files_holding(embedded.lake, CANARY)} == {"bronze"}
    deliver(embedded, "c", "4,666,di.canary@example.test,I")
    failed = pla(embedded, "run")
    assert statuses(failed) == (1, {"orders": "published", "shop": "failed"})
    assert ("no_beast" in failed.stderr, consumer.rows("gold.shop_total")) == (True, [(60,)])
