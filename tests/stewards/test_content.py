import pytest

from pla_dagster.stewards.build import build_site
from tests.stewards.company import HOSTILE, delivered
from tests.support.dbt import Consumer


def built(project):
    site = build_site(project.load(), project.root / ".catalog").parent
    return {table["name"]: table for table in delivered(site, "catalog")["tables"]}


def zone(table, name):
    return next(each for each in table["zones"] if each["zone"] == name)


def column(tables, place):
    zone_name, table, name = place.split(".")
    return next(each for each in zone(tables[table], zone_name)["columns"] if each["name"] == name)


def everything(project):
    return "".join(file.read_text() for file in (project.root / ".catalog/data").iterdir())


@pytest.fixture(scope="module")
def tables(company):
    return {table["name"]: table for table in delivered(company.root / ".catalog", "catalog")["tables"]}


def test_those_who_subscribe_are_among_a_tables_consumers(folder):
    folder.declare("orders", "id int", consumers=["finance-team", "audit"])
    folder.consume("revenue", "orders")
    Consumer(folder, "shop")

    assert built(folder)["orders"]["consumers"] == ["finance-team", "audit", "shop-team"]


def test_each_contract_has_its_status(tables):
    assert {name: table["status"] for name, table in tables.items()} == {
        "__proto__": "INVALID",
        "constructor": "NOT RUN",
        "customers": "NOT RUN",
        "orders": "FAILED",
        "regions": "PASSED",
        "stores": "NOT RUN",
    }
    assert tables["constructor"]["description"] == HOSTILE
    assert tables["constructor"]["not_yet_effective"]


@pytest.mark.parametrize(
    ("place", "classification", "form", "inputs"),
    [
        ("bronze.orders.e_mail", "pii", None, None),
        ("copper.orders.email", "pii", "hashed", ["bronze.orders.e_mail"]),
        ("copper.orders.card", "restricted", "dropped", ["bronze.orders.card"]),
        ("gold.orders.email", "pii", "hashed", ["silver.orders.email"]),
        ("gold.orders.visits", "pii", "from_hash", ["silver.orders.email"]),
        ("gold.orders.spent", "internal", None, ["silver.orders.amount"]),
        ("gold.customers.buyer", "pii", "hashed", ["gold.orders.email"]),
    ],
)
def test_a_column_has_its_class_form_and_inputs(tables, place, classification, form, inputs):
    found = column(tables, place)
    assert (found["class"], found.get("form"), found.get("inputs")) == (classification, form, inputs)


def test_a_zone_names_its_further_places(tables):
    assert [copy["name"] for each in tables["orders"]["zones"] for copy in each["copies"]] == [
        "quarantine.orders",
        "copper.orders__current",
        "exports/copper/orders",
        "shop.checked_orders",
        "silver.orders__history",
        "deletes.orders",
    ]


def test_verdicts_have_their_counts_and_broken_rules(company):
    verdicts = delivered(company.root / ".catalog", "quality-orders")["verdicts"]
    assert [(v["status"], v["published_count"], v["violation_count"], v["broken"]) for v in verdicts] == [
        ("PASSED", 2, 1, [{"rule": "amount is above the maximum", "rows": 1}]),
        ("FAILED", 0, 2, [{"rule": "units is below the minimum 1", "rows": 2}]),
    ]


def test_a_check_names_what_broke_and_quotes_nothing_of_the_source(company):
    checks = delivered(company.root / ".catalog", "quality-orders")["checks"]
    messages = {check["name"]: check.get("message") for check in checks}
    assert messages["rule_warnings"] == "the rule control_total(units): does not hold"
    assert messages["drift"] == "the source has columns that are not declared"


def test_no_value_secret_or_sensitive_bound_is_written(company, tables):
    text = everything(company)
    assert [word for word in ("SECRET", "77710", "77711", ": 7771", "<", str(company.root)) if word in text] == []
    assert column(tables, "copper.orders.amount")["withheld"] == ["min", "max"]
    assert column(tables, "copper.orders.units")["min"] == "1"


@pytest.mark.parametrize(
    ("field", "options"),
    [
        ({"type": "int", "allowed_values": ["it's SECRET"]}, {}),
        ({"type": "string", "allowed_values": "SECRET"}, {}),
        ({"type": "string", "allowed_values": ["SECRET"], "normalise": "lower"}, {}),
        ({"type": "int", "min": 77712, "max": 77711}, {}),
        ({"type": "date", "min": "SECRET"}, {}),
        ({"type": "string", "rules": [{"rule": "length", "with": {"max": "SECRET"}}]}, {}),
        ({"type": "string", "rules": [{"rule": "length", "with": "SECRET"}]}, {}),
        ({"type": "int"}, {"gold": {"sql": "select id from silver.orders where pay = 'SECRET'"}}),
        ({"type": "int"}, {"fmt": "postgres", "source": "postgresql://me:SECRET@host/db"}),
        ({"type": "int"}, {"fmt": "postgresql://me:SECRET@host/db", "source": {}}),
    ],
)
def test_an_error_quotes_no_value(folder, field, options):
    folder.declare("orders", "id int", {"field": "pay", "classification": "pii", **field}, **options)
    table = built(folder)["orders"]
    assert table["status"] == "INVALID"
    assert table["problems"][0]["place"].startswith("contracts/tables/test/orders.yaml:")
    assert [word for word in ("SECRET", "77711", "77712") if word in everything(folder)] == []


def test_an_error_keeps_the_names_that_help(folder):
    folder.declare("orders", "id int", tolerence="1")
    assert built(folder)["orders"]["problems"][0]["message"] == "unknown key 'tolerence'; did you mean 'tolerance'?"


def test_a_hash_stays_one_when_only_the_gold_of_its_contract_is_invalid(folder):
    folder.declare("people", "email string pii", gold={"sql": "select missing from silver.people"})
    folder.declare("report", "id int", gold={"sql": "select email from silver.people"})
    assert column(built(folder), "gold.report.email")["form"] == "hashed"


def test_a_gold_over_an_invalid_contract_has_no_columns(folder):
    folder.declare("broken", "id itn")
    folder.declare("report", "id int", gold={"sql": "select id from silver.broken"})
    assert zone(built(folder)["report"], "gold")["columns"] == []
