from datetime import UTC, datetime, timedelta

import pytest

from pla_dagster.errors import InvalidError
from pla_dagster.lake.layout import Lake
from pla_dagster.zones import in_force
from pla_dagster.zones.consumption import lags
from pla_dagster.zones.status import table_status, unseen_inputs
from tests.support.invariants import files_holding
from tests.zones.test_protection import classifications

IN_USD = """
select sale.id, sale.email, sale.amount * rate.usd as usd
from copper.sales__current as sale join silver.rates as rate on rate.currency = sale.currency
"""
TOTAL = "select sum(usd) as usd from silver.revenue"
HEADER = "id,email,amount,currency,op\n"
FLAG = {"deletes": {"detect": "flag", "column": "op", "values": ["D"], "max_share": "100%"}}


def declare_sales(project, email="pii", version="1.0.0", silver=FLAG):
    fields = ("id int key", f"email string {email}", "amount int confidential", "currency string", "op string")
    project.declare("sales", *fields, mode="incremental", silver=silver, version=version)


def company(project, email="pii", **consumes):
    declare_sales(project, email)
    project.declare("rates", "currency string key", "usd int")
    project.deliver("rates", "currency,usd\nEUR,2\nUSD,1\n")
    project.deliver("sales", HEADER + "1,ann.lee@example.com,10,EUR,I\n2,bob.ray@example.com,5,USD,I\n")
    project.consume("revenue", "sales", silver={"sql": IN_USD, "primary_key": ["id"]}, gold={"sql": TOTAL}, **consumes)
    project.run_all()
    return project


def lag(project):
    found = lags(Lake(str(project.lake)), project.load().subscriptions)
    return [(each.subscription.consumer, each.last_processed_seq, each.runs) for each in found]


def test_two_domains_follow_one_copper_through_updates_and_deletes(project):
    company(project).consume("plain", "sales", domain="audit")
    project.deliver("sales", HEADER + "1,ann.lee@example.com,20,EUR,U\n2,,,,D\n3,cy@example.com,7,USD,I\n", "b.csv")
    project.passes("sales")
    assert lag(project) == [("plain", None, 2), ("revenue", 1, 1)]

    assert project.passes("revenue")["silver"].facts["last_processed_seq"] == 2
    project.passes("plain")

    assert project.rows("silver.revenue", "id", "usd") == [(1, 40), (3, 7)]
    assert (project.rows("gold.revenue"), project.rows("gold.plain", "id", "amount")) == ([(47,)], [(1, 20), (3, 7)])
    assert classifications(project, "silver.revenue") == {"id": "internal", "email": "pii", "usd": "confidential"}
    assert project.sql("select id from silver.revenue where email = 'cy@example.com'") == [(3,)]
    assert lag(project) == [("plain", 2, 0), ("revenue", 2, 0)]
    noted = "select consumer, source_table, contract_version, last_processed_seq from finance._domain_metadata"
    assert project.sql(noted) == [("revenue", "sales", "1.0.0", 2)]
    assert {report.outcome for report in project.passes("revenue").values()} == {"unchanged"}


def test_a_failed_run_is_never_consumed(embedded):
    company(embedded).deliver("sales", HEADER + "3,cy@example.com,7,USD,I\n4,di@example.com,lots,USD,I\n", "b.csv")
    embedded.fails("sales")

    assert unseen_inputs(embedded.settings, embedded.load().tables["revenue"], "silver") is None
    assert embedded.passes("revenue", rebuild=True)["silver"].facts["last_processed_seq"] == 1
    assert (embedded.rows("gold.revenue"), lag(embedded)) == ([(25,)], [("revenue", 1, 0)])


def test_a_change_that_keeps_failing_at_the_producer_does_not_reach_the_consumer(embedded):
    embedded.deliver("sales", "id,currency\n1,EUR\n1,USD\n")
    embedded.declare("sales", "id int key", "currency string", mode="incremental")
    embedded.consume("plain", "sales")
    embedded.passes("sales", through="copper")
    for change in (["currency string key"], ["currency string", "absent string"]):
        embedded.declare("sales", "id int key", *change, mode="incremental", min_rows=9)
        embedded.fails("sales")

        embedded.step("plain", "silver")
        assert embedded.rows("silver.plain") == [(1, "USD")]


def test_a_run_that_passes_during_the_build_is_neither_read_nor_noted(embedded, monkeypatch):
    from pla_dagster.zones import derived

    company(embedded).deliver("sales", HEADER + "3,cy@example.com,7,USD,I\n", "b.csv")
    compute = derived.compute

    def overtaken(job):
        embedded.passes("sales", through="silver")
        return compute(job)

    with monkeypatch.context() as race:
        race.setattr(derived, "compute", overtaken)
        embedded.step("revenue", "silver", rebuild=True)

    assert (embedded.rows("silver.revenue", "id"), lag(embedded)) == ([(1,), (2,)], [("revenue", 1, 1)])
    assert table_status(embedded.settings, embedded.load().tables["revenue"]).behind[0] == "silver"


def test_only_a_compatible_version_is_consumed(embedded):
    company(embedded, version="1.0.0")
    for version, row in (("1.0.1", "3,cy@example.com,7,USD,I"), ("2.0.0", "4,di@example.com,9,USD,I")):
        embedded.passes("revenue")
        declare_sales(embedded, version=version)
        embedded.deliver("sales", f"{HEADER}{row}\n", f"{version}.csv")
        embedded.passes("sales")

    with pytest.raises(InvalidError, match=r"written for version 1\.0\.0 of copper\.sales, .* has version 2\.0\.0"):
        embedded.run("revenue")
    assert (embedded.rows("gold.revenue"), lag(embedded)) == ([(32,)], [("revenue", 2, 1)])
    assert "which does not serve 1.0.0" in embedded.problems()[0]
    embedded.consume("revenue", "sales", gold={"sql": "select id from copper.sales__current"}, version="1.0.0")
    with pytest.raises(InvalidError, match="written for version"):
        embedded.step("revenue", "gold")


def test_a_join_that_multiplies_rows_fails_the_key_and_publishes_nothing(embedded):
    company(embedded).declare("rates", "currency string", "usd int")
    embedded.deliver("rates", "currency,usd\nEUR,2\nEUR,3\nUSD,1\n")
    embedded.passes("rates")

    report = embedded.fails("revenue")

    assert [(c.name, c.blocks, c.rules) for c in report.checks] == [("primary_key", True, {"a key that is shared": 2})]
    assert embedded.rows("silver.revenue", "id", "usd") == [(1, 20), (2, 5)]


def test_a_new_order_in_the_producer_reaches_the_consumer(embedded):
    embedded.deliver("sales", HEADER + "1,ann@example.com,10,EUR,I\n1,ann@example.com,4,EUR,U\n")
    embedded.consume("plain", "sales")
    for silver, amount in (({}, 4), ({"schema_config": {"order_by": ["amount"]}}, 10)):
        declare_sales(embedded, silver=silver)
        embedded.run_all()
        assert embedded.rows("gold.plain", "amount") == [(amount,)]


def test_a_field_that_becomes_pii_leaves_the_consumers_old_versions(embedded):
    declare_sales(company(embedded, email="internal"), email="pii")
    embedded.run_all()

    assert {file.partition("/")[0] for file in files_holding(embedded.lake, "ann.lee@")} == {"bronze"}


def test_an_erasure_reaches_the_consumer(embedded):
    receipt = company(embedded, email="internal").erase("sales", "email=ann.lee@example.com")

    assert [(receipt[name].action, receipt[name].traces) for name in ("silver.revenue", "gold.revenue")] == [
        ("rebuilt", [])
    ] * 2
    assert (files_holding(embedded.lake, "ann.lee@"), embedded.rows("gold.revenue")) == ([], [(5,)])


def test_a_delete_is_hard_only_once_it_has_left_the_consumer_too(embedded):
    company(embedded).deliver("sales", HEADER + "2,,,,D\n", "b.csv")
    embedded.passes("sales")
    assert embedded.maintain().hard_deleted == {"sales": 0}

    embedded.passes("revenue")
    assert embedded.maintain().hard_deleted == {"sales": 1}


def test_a_consumers_next_version_waits_for_its_day(embedded, monkeypatch):
    tomorrow = datetime.now(UTC).date() + timedelta(days=1)
    company(embedded).consume("revenue", "sales", top={"terms": {"version": "2.0.0", "effective_date": str(tomorrow)}})
    embedded.passes("revenue")
    assert embedded.rows("gold.revenue") == [(25,)]

    monkeypatch.setattr(in_force, "today", lambda: tomorrow)
    embedded.passes("revenue")
    assert embedded.rows("gold.revenue", "id", "amount") == [(1, 10), (2, 5)]


def test_a_kill_before_the_public_copy_is_mended_by_the_next_run(embedded, monkeypatch):
    company(embedded).deliver("sales", HEADER + "3,cy@example.com,7,USD,I\n", "b.csv")
    embedded.passes("sales")
    with monkeypatch.context() as kill:
        kill.setattr("pla_dagster.zones.derived.publish_consumed", lambda *_: None)
        embedded.passes("revenue")
    assert unseen_inputs(embedded.settings, embedded.load().tables["revenue"], "silver")

    assert embedded.passes("revenue")["silver"].outcome == "unchanged"
    assert lag(embedded) == [("revenue", 2, 0)]


def test_a_contracts_own_silver_can_become_sql_and_back(embedded):
    def declare(silver):
        embedded.declare("notes", "id int key", "author string", mode="incremental", silver=silver)
        embedded.passes("notes")

    embedded.deliver("notes", "id,author\n1,annabel.lee\n2,bob\n2,cy\n3,di\n")
    declare({})
    declare({"sql": "select id * 10 as id, author from copper.notes__current where id < 3"})
    assert embedded.rows("gold.notes") == [(10, "annabel.lee"), (20, "cy")]

    assert embedded.erase("notes", "author=annabel.lee")["silver.notes"].action == "rebuilt"
    assert (embedded.rows("gold.notes"), files_holding(embedded.lake, "annabel")) == ([(20, "cy")], [])

    declare({})
    assert embedded.rows("gold.notes") == [(2, "cy"), (3, "di")]


def test_a_silver_with_recorded_deletes_cannot_become_sql(embedded):
    declare_sales(company(embedded), silver={"sql": "select id from copper.sales__current"})

    with pytest.raises(InvalidError, match="has recorded deletes or history"):
        embedded.step("sales", "silver")
