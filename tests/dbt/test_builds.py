"""Real dbt, with no Dagster."""

import csv
import json
import shutil
from collections import defaultdict
from decimal import Decimal

import pytest

from pla_dagster.contract.table import TableRef
from pla_dagster.errors import InvalidError
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.layout import Lake
from pla_dagster.zones.dbt.build import Build
from pla_dagster.zones.reading import Snapshot
from tests.conftest import copy_example
from tests.support.dbt import ORDERS, Domain, declare_orders, deliver, shop
from tests.support.invariants import CANARY, files_holding
from tests.test_example import current_sales


def classes(folder, table):
    columns = Snapshot(Lake(str(folder.lake)), {}).columns(TableRef(*table.split(".")))
    return {column.name: column.classification for column in columns}


@pytest.mark.long
def test_a_build_reads_one_passed_run_and_records_it(project, monkeypatch):
    consumer = shop(project)
    deliver(project, "b", "1,11,ana.canary@example.test,U", "2,,,D", "3,30,cy.canary@example.test,I")
    project.passes("orders", "silver")
    consumer.model("silver.late", f"select id from {ORDERS} where email != 'ana.canary@example.test'")
    write = Build.write

    def write_while_a_run_passes(build, model):
        if not (project.root / "data/orders/c.csv").exists():
            deliver(project, "c", "4,40,di.canary@example.test,I")
            project.passes("orders", "copper")
        return write(build, model)

    monkeypatch.setattr(Build, "write", write_while_a_run_passes)
    consumer.builds()
    assert (consumer.rows("gold.shop_total"), consumer.rows("silver.late")) == ([(41,)], [(3,)])
    assert project.sql("select id from silver.shop_orders where email = 'cy.canary@example.test'") == [(3,)]
    assert classes(project, "silver.shop_orders") == {"id": "internal", "amount": "internal", "email": "pii"}
    assert (consumer.processed, project.ledger()[-1]) == ({"orders": 2}, (3,))
    assert consumer.waiting


@pytest.mark.long
def test_a_build_follows_the_next_run_and_then_has_nothing_to_do(project, monkeypatch):
    consumer = shop(project)
    consumer.builds()
    deliver(project, "b", "2,,,D", "3,30,cy.canary@example.test,I")
    project.passes("orders", "silver")
    consumer.builds()
    assert (consumer.rows("gold.shop_total"), consumer.processed, consumer.waiting) == ([(40,)], {"orders": 2}, None)
    commits = project.record("shop").commits
    with monkeypatch.context() as patch:
        patch.setattr(Engine, "spark", property(lambda _: pytest.fail("the engine was asked for")))
        assert "Nothing is new" in consumer.builds()
    assert project.record("shop").commits == commits


@pytest.mark.long
def test_only_a_whole_build_that_succeeds_publishes(embedded):
    consumer = shop(embedded)
    consumer.write("tests/never.sql", "select * from {{ ref('shop_total') }}")
    assert "Nothing was published" in consumer.fails()
    assert (consumer.processed, list(embedded.lake.glob("*/shop_*"))) == ({}, [])
    (consumer.directory / "tests/never.sql").unlink()
    consumer.builds()

    deliver(embedded, "b", "3,666,cy.canary@example.test,I")
    embedded.passes("orders", "silver")
    consumer.fails()
    consumer.fails("--fail-fast")
    for rehearsal in (["run"], ["build", "--exclude", "no_beast"], ["build", "--empty"]):
        succeeded, said = consumer.dbt(*rehearsal)
        assert (succeeded, "rehearsal" in said) == (True, True), said
    untested = {"method": "resource_type", "value": "model", "indirect_selection": "empty"}
    selectors = consumer.write(
        "selectors.yml", {"selectors": [{"name": "untested", "default": True, "definition": untested}]}
    )
    assert "rehearsal" in consumer.builds()
    selectors.unlink()
    assert [row[0] for row in consumer.rows("silver.shop_orders")] == [1, 2]
    assert (consumer.rows("gold.shop_total"), consumer.processed) == ([(30,)], {"orders": 1})
    assert consumer.dbt("test")[0]
    assert consumer.dbt("debug", "--connection")[0]

    deliver(embedded, "c", "3,6,cy.canary@example.test,U")
    embedded.passes("orders", "silver")
    consumer.builds("--threads", "4")
    assert (consumer.rows("gold.shop_total"), consumer.processed) == ([(36,)], {"orders": 3})


@pytest.mark.long
def test_a_failed_run_is_never_read_and_the_version_must_serve(embedded):
    consumer = shop(embedded)
    deliver(embedded, "b", "3,thirty,cy.canary@example.test,I", "4,40,di.canary@example.test,I")
    embedded.fails("orders")
    consumer.builds()
    assert (consumer.rows("gold.shop_total"), consumer.processed, consumer.waiting) == ([(30,)], {"orders": 1}, None)

    declare_orders(embedded, version="1.0.1", tolerance="1")
    embedded.passes("orders", "silver")
    consumer.builds()
    assert (consumer.rows("gold.shop_total"), consumer.processed) == ([(70,)], {"orders": 3})

    declare_orders(embedded, version="2.0.0", tolerance="1")
    deliver(embedded, "c", "5,50,ed.canary@example.test,I")
    embedded.passes("orders", "silver")
    assert "is written for version 1.0.0 of copper.orders" in consumer.fails()
    assert (consumer.rows("gold.shop_total"), consumer.processed) == ([(70,)], {"orders": 3})


@pytest.mark.long
def test_a_changed_project_is_something_new(embedded):
    consumer = shop(embedded)
    consumer.model("gold.spare", "select 1 as one")
    consumer.builds()
    silver = embedded.record("shop").written("silver.shop_orders")
    consumer.model("silver.big", f"{{{{ config(materialized='ephemeral') }}}} select * from {ORDERS} where amount > 10")
    consumer.model(
        "gold.shop_total",
        """{{ config(partition_by='id') }}
        select id, count(email) * {{ var('factor', 1) }} as buyers, max(email) as email
        from {{ ref('big') }} group by id""",
    )
    lowered = {"config": {"meta": {"classification": "public", "reason": "A count"}}}
    given = [{"input": "ref('big')", "format": "sql", "rows": "select 7 as id, 'x' as email"}]
    unit = {"name": "counts", "model": "shop_total", "given": given, "expect": {"rows": [{"id": 7}]}}
    copied = {"input": "source('copper', 'orders')", "rows": [{"id": 5, "amount": 3}]}
    other = {"name": "copies", "model": "shop_orders", "given": [copied], "expect": {"rows": [{"amount": 3}]}}
    columns = [{"name": "buyers", **lowered}, {"name": "email", **lowered}]
    properties = {"models": [{"name": "shop_total", "columns": columns}], "unit_tests": [unit, other]}
    consumer.write("models/models.yml", properties)
    (consumer.directory / "models/gold/spare.sql").unlink()
    assert consumer.waiting
    assert "holds a hash of pii" in consumer.builds()
    assert classes(embedded, "gold.shop_total") == {"id": "internal", "buyers": "public", "email": "pii"}
    assert embedded.record("shop").written("silver.shop_orders") == silver
    assert not (embedded.lake / "gold/spare").exists()
    with pytest.raises(InvalidError, match=r"unknown table gold\.spare"):
        consumer.rows("gold.spare")

    shutil.rmtree(embedded.lake / "silver/shop_orders")
    consumer.builds("--vars", "{factor: 5}")
    assert embedded.sql("select id, buyers from gold.shop_total") == [(2, 5)]
    assert len(consumer.rows("silver.shop_orders")) == 2
    other["expect"]["rows"] = [{"amount": 4}]
    consumer.write("models/models.yml", properties)
    assert "actual differs from expected" in consumer.fails()

    assert consumer.dbt("docs", "generate")[0]
    catalog = json.loads((consumer.directory / "target/catalog.json").read_text())
    assert catalog["nodes"]["model.shop.shop_total"]["columns"]["buyers"]["type"] == "bigint"


@pytest.mark.long
def test_what_the_lake_cannot_keep_is_refused_by_name_and_without_a_value(embedded):
    consumer = shop(embedded, email="confidential")
    wrong = {
        "silver.more": ("{{ config(materialized='incremental') }}", "more.sql: it cannot be incremental"),
        "silver.looks": ("{{ config(materialized='view') }}", "looks.sql: it is materialized as 'view'"),
        "silver.mart": ("{{ config(schema='marts') }}", "mart.sql: its schema must be silver or gold"),
        "silver.there": ("{{ config(location_root='elsewhere') }}", "`location_root` would have no effect"),
        "gold.orders": ("", "a contract or a consumer is named 'orders' too"),
        "silver.clear": ("", "clear.sql: the classification of 'one' must be one of public, internal, confidential;"),
        "silver.brief": ("{{ config(materialized='ephemeral') }}", "brief.sql: it is ephemeral, so a `classification`"),
    }
    files = [consumer.model(table, f"{config} select 1 as one") for table, (config, _) in wrong.items()]
    files.append(consumer.write("seeds/codes.csv", "code\n1\n"))
    stated = [
        {"name": name, "columns": [{"name": "one", "config": {"meta": {"classification": wanted}}}]}
        for name, wanted in (("clear", "pii"), ("brief", "confidential"))
    ]
    files.append(consumer.write("models/models.yml", {"models": stated}))
    said = consumer.fails()
    assert [message for _, message in [*wrong.values(), ("", "seeds are not loaded")] if message not in said] == []

    for file in files:
        file.unlink()
    wrong = {
        "raw": ("select * from bronze.orders", "bronze.orders is neither a source nor a built model of shop"),
        "log": ("select * from copper.orders", "copper.orders is no source of shop"),
        "typo": (f"select amont from {ORDERS}", "did you mean 'amount'"),
        "cast": (f"select cast(email as int) as n from {ORDERS}", "met a value that cannot be cast"),
        "parts": ("{{ config(partition_by='one') }} select 1 as one", "`partition_by` names every column"),
        "hook": ("{{ config(pre_hook='drop table silver.orders') }} select 1 as one", "dbt can only query the lake"),
    }
    for name, (sql, _) in wrong.items():
        consumer.model(f"silver.bad_{name}", sql)
    said = consumer.fails()
    assert [message for _, message in wrong.values() if message not in said] == []
    assert (CANARY in said, files_holding(consumer.directory, CANARY), consumer.processed) == (False, [], {})
    # For the invariants, which allow the canary in Bronze alone.
    declare_orders(embedded)
    embedded.passes("orders", "silver")


@pytest.mark.long
def test_two_domains_go_their_own_ways_and_keep_their_own_tables(embedded):
    first, second = shop(embedded), shop(embedded, "ads")
    first.builds()
    taken = second.model("gold.shop_total", "select 0 as total")
    assert "gold.shop_total belongs to the consumer shop" in second.fails()
    taken.unlink()
    deliver(embedded, "b", "3,30,cy.canary@example.test,I")
    embedded.passes("orders", "silver")
    second.builds()
    assert (first.rows("gold.shop_total"), first.processed) == ([(30,)], {"orders": 1})
    assert (second.rows("gold.ads_total"), second.processed) == ([(60,)], {"orders": 2})


@pytest.mark.long
def test_the_examples_sales_match_the_raw_files(folder):
    copy_example(folder.root, dbt=True)
    for name in ("business_units", "currencies", "customers", "sales_transactions"):
        folder.passes(name, "silver")
    consumer = Domain(folder, "sales", folder.root / "dbt_project")
    assert "Published 3 models" in consumer.builds()

    with (folder.root / "data/customer_changes.csv").open() as file:
        latest = {row["customer_id"]: row for row in sorted(csv.DictReader(file), key=lambda row: row["changed_at"])}
    segments = {row["email"].lower(): row["segment"] for row in latest.values() if row["operation"] != "D"}
    expected = defaultdict(Decimal)
    for sale in current_sales():
        expected[segments.get(sale["customer_email"].lower(), "unregistered"), sale["currency"]] += Decimal(
            sale["amount"]
        )
    totals = folder.sql("select segment, currency, sum(bookings) from gold.sales_by_segment group by 1, 2")
    assert {(segment, currency): total for segment, currency, total in totals} == expected
    assert {segment for segment, _ in expected} == {"standard", "key_account", "unregistered"}
    assert consumer.processed == {"sales_transactions": 1, "customers": 1}
