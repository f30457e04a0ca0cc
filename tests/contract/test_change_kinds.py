"""What kind each change is, what it reaches, and how it is told."""

import dataclasses

import pytest

from pla_dagster.contract.changes.columns import COLUMN_KINDS, SILVER_KINDS, STATED_KINDS
from pla_dagster.contract.changes.derived import DERIVATION_KINDS
from pla_dagster.contract.changes.fields import FIELD_KINDS
from pla_dagster.contract.changes.rules import RULE_KINDS
from pla_dagster.contract.changes.tables import DELETES_KINDS, TABLE_KINDS
from pla_dagster.contract.changes.terms import LATENESS
from pla_dagster.contract.models import Dataset, Deletes
from pla_dagster.contract.table import BoundRule, Column, Derivation, Field, SilverField, StatedColumn, Table
from tests.support.changes import (
    PATH,
    POLICY,
    UNITY,
    B,
    C,
    D,
    R,
    catalog,
    computed,
    field,
    gold,
    rule,
    silver,
    sources,
    table,
    text,
    text_of,
)
from tests.support.project import contract


@pytest.mark.parametrize(
    ("compared", "kinds"),
    [
        (Table, TABLE_KINDS),
        (Field, FIELD_KINDS),
        (SilverField, SILVER_KINDS),
        (BoundRule, RULE_KINDS),
        (StatedColumn, STATED_KINDS),
        (Column, COLUMN_KINDS),
        (Derivation, DERIVATION_KINDS),
    ],
)
def test_every_attribute_has_a_decided_kind(compared, kinds):
    assert {field.name for field in dataclasses.fields(compared)} == set(kinds)


def test_every_key_of_deletes_and_delivery_has_a_decided_kind():
    assert (set(Deletes.model_fields), set(Dataset.model_fields)) == (set(DELETES_KINDS), {"name", *LATENESS})


# The contract before and after, the kind of that change, and the kind of its reverse.
KIND_CASES = {
    "a field": ({"x": False}, {}, C, B),
    "a restricted field": ({"x": False}, field(classification="restricted"), C, C),
    "a wider type": ({}, field(type="bigint"), B, B),
    "not null": ({}, field(nullable=False), C, B),
    "a key": ({}, field(primary_key=True), B, B),
    "unique": ({}, field(unique=True), C, B),
    "allowed values": ({}, field(allowed_values=[1]), C, B),
    "fewer allowed values": (field(allowed_values=[1, 2]), field(allowed_values=[1]), C, B),
    "reordered allowed values": (field(allowed_values=[1, 2]), field(allowed_values=["2", "01"]), D, D),
    "a higher min": (field(min=9), field(min=10), C, B),
    "a max": ({}, field(max=1), C, B),
    "an earlier max": (field(type="date", max="2030-01-02"), field(type="date", max="2030-01-01"), C, B),
    "a pattern": (text(), text(pattern="a"), C, B),
    "normalising": (text(), text(normalise="lower"), B, B),
    "a source name": ({}, field(source_name="Ex"), C, C),
    "a description": ({}, field(description="An x"), D, D),
    "confidential": ({}, field(classification="confidential"), R, C),
    "pii": ({}, field(classification="pii"), R, B),
    "restricted": ({}, field(classification="restricted"), R, C),
    "a rule": ({}, rule(), C, B),
    "a warning": ({}, rule(severity="warning"), C, C),
    "a graver rule": (rule(severity="warning"), rule(), C, B),
    "a tighter bound of a rule": (rule(), rule(**{"with": {"min": 6}}), C, B),
    "a rule's name": (rule(), {"rules": [{"rule": "row_count", "name": "enough", "with": {"min": 5}}]}, D, D),
    "less tolerance": ({"tolerance": "2%"}, {"tolerance": "1%"}, C, B),
    "another unit of tolerance": ({"tolerance": "2%"}, {"tolerance": 1}, B, B),
    "min_rows": ({}, {"min_rows": 1}, C, B),
    "allow_empty": ({}, {"allow_empty": True}, B, C),
    "the mode": ({}, {"mode": "incremental"}, B, B),
    "a consumer": ({}, {"consumers": ["a"]}, D, C),
    "a policy": ({}, {"change_policy": POLICY}, D, C),
    "history": ({}, {"silver": {"history": True}}, C, B),
    "deletes": ({}, {"silver": {"deletes": {"detect": "reconcile"}}}, B, B),
    "order_by": ({}, silver(order_by=["x"]), B, B),
    "partitions": ({}, silver(partition_by=["x"]), C, C),
    "a further name": ({}, {"gold": {"destination": UNITY}}, C, B),
    "an export": ({}, {"silver": {"destination": {"format": "parquet"}}}, C, B),
    "a computed column": ({}, computed("x + 1"), C, B),
    "an expression": (computed("x + 1"), computed("x + 2"), B, B),
    "an expression's layout": (computed("x + 1"), computed("x+1"), D, D),
    "a stated class": (computed("x"), computed("x", classification="confidential"), R, C),
    "a query like the default": ({}, gold("id, x"), D, D),
    "a query's layout": (gold("id, x"), gold("t.id,\n `x` -- the x\n"), D, D),
    "a column of Gold": (gold("id"), gold("id, x"), C, B),
    "a column under DISTINCT": (gold("distinct id"), gold("distinct id, x"), B, B),
    "a measure": (gold("id", "group by 1"), gold("id, sum(x) as s", "group by 1"), C, B),
    "a formula": (gold("sum(x) as s"), gold("avg(x) as s"), B, B),
    "a filter": (gold("id"), gold("id", "where x > 0"), B, B),
    "a path elsewhere": (sources(dev=PATH, prd=PATH), sources(dev=PATH, prd={"path": "b.csv"}), D, D),
    "a spelling elsewhere": (sources(dev=PATH, prd=PATH), sources(dev=PATH, prd={**PATH, "decimal": ","}), C, C),
    "an environment": (sources(dev=PATH), sources(dev=PATH, prd=PATH), D, B),
}


@pytest.mark.parametrize("case", KIND_CASES)
def test_kinds(compare, case):
    one, other, forward, back = KIND_CASES[case]
    one, other = {"t": table(**one)}, {"t": table(**other)}
    assert (compare(one, other)["t"].kind, compare(other, one)["t"].kind) == (forward, back)


@pytest.mark.parametrize(
    ("key", "was", "now", "kind"),
    [
        ("refresh_cadence", "daily", "weekly", B),
        ("delivery_time", "06:00 UTC", "05:00 America/Sao_Paulo", B),
        ("latency_tolerance", "1h", "30min", C),
    ],
)
def test_delivery_terms(compare, key, was, now, kind):
    def files(value):
        own = table()
        terms = {"producer": "p", "dataset": {"name": "copper.t", key: value}, **own["ingestion"]["copper"]}
        own["ingestion"]["copper"] = {"contract": "t.yaml"}
        return {"t": own, "boundaries/t.yaml": {"terms": terms}}

    review = compare(files(was), files(now))["t"]
    assert (review.kind, review.file) == (kind, "contracts/boundaries/t.yaml")


def test_a_moved_file_keeps_its_name_and_another_spelling_is_no_change(compare):
    reviews = compare({"t": table(), "u": table()}, {"tables/shop/t.yaml": table(), "u": table({"type": "INTEGER"})})
    assert {name: review.kind for name, review in reviews.items()} == {"t": D}


def test_shared_files_show_in_each_contract_that_they_reach(compare):
    def files(classification, least):
        return {
            "t": table(version="1.0.0", change_policy=POLICY),
            "u": table(False, name="u", rules=[{"rule": "big", "with": {"column": "id"}}]),
            "catalog.yaml": {"fields": {"x": {"classification": classification}}},
            "rules.yaml": {"rules": {"big": {"parameters": {"column": "column"}, "sql": f":column > {least}"}}},
        }

    reviews = compare(files("internal", 1), files("pii", 0))
    assert [(each.changes[0].kind, each.changes[0].origin, each.failures) for each in reviews.values()] == [
        (R, "contracts/catalog.yaml", []),
        (B, "contracts/rules.yaml", []),
    ]
    assert text_of(reviews).splitlines()[4] == "### Tighter classification: applies at once"


@pytest.mark.parametrize("classification", ["pii", "restricted"])
def test_what_a_tighter_class_forces_is_never_blocked(compare, classification):
    terms = {"version": "1.0.0", "change_policy": POLICY}

    def reader(sql):
        return table(False, name="u", gold={"sql": sql}, **terms)

    own = silver({"silver_name": "y", "datatype": "int", "expression": "x + 1"}, order_by=["x"], partition_by=["x"])
    old = {"t": table(**own, **terms), "u": reader("select id, x + 1 as z from silver.t where x > 0")}
    new = {"t": table(**terms), "u": reader("select id from silver.t"), **catalog(classification=classification)}
    assert [(review.kind, review.failures) for review in compare(old, new).values()] == [(R, [])] * 2


def test_a_tighter_class_excuses_no_other_change(compare):
    new = contract("t", "id bigint key", "x int pii", version="1.0.0")
    assert [each.fix for each in compare({"t": table(version="1.0.0")}, {"t": new})["t"].failures] == ["version: 2.0.0"]


def test_reach_and_rebuilds_flow_across_contracts(compare):
    def reader(name, sql):
        return table(False, name=name, gold={"sql": sql}, consumers=[f"{name}-readers"])

    others = {
        "sums": reader("sums", "select id, sum(x) as total from copper.t__current group by id"),
        "report": reader("report", "select id, total * 2 as twice from gold.sums"),
        "filtered": reader("filtered", "select id from silver.t where x > 0"),
        "ids": reader("ids", "select a.id from silver.t a join silver.checked b on a.id = b.x"),
        "checked": table({"reference_data": "t.x"}, name="checked"),
    }
    (review,) = compare({"t": table({"min": 0}), **others}, {"t": table(), **others}).values()
    assert {str(each.table): (each.columns, each.consumers) for each in review.reaches} == {
        "silver.t": (("x",), ()),
        "gold.t": (("x",), ()),
        "copper.checked": (("x",), ()),
        "gold.filtered": (("*",), ("filtered-readers",)),
        "gold.report": (("twice",), ("report-readers",)),
        "gold.sums": (("total",), ("sums-readers",)),
    }
    rebuilt = "copper.t silver.t gold.t gold.filtered gold.ids gold.report gold.sums"
    assert [str(each.table) for each in review.rebuilds] == rebuilt.split()


@pytest.mark.parametrize(
    ("new", "rebuilt"),
    [
        ({"tolerance": 1}, {}),
        (computed("x"), {"silver": (), "gold": ()}),
        (
            sources(dev=PATH, prd={**PATH, "delimiter": ";"}),
            dict.fromkeys(("bronze", "copper", "silver", "gold"), ("prd",)),
        ),
    ],
)
def test_rebuilds_follow_the_data_hash(compare, new, rebuilt):
    both = sources(dev=PATH, prd=PATH)
    review = compare({"t": table(**both)}, {"t": table(**both | new)})["t"]
    assert {each.table.zone: each.environments for each in review.rebuilds} == rebuilt


def test_values_of_a_sensitive_field_are_never_shown(compare):
    def secret(n, classification):
        rules = [{"rule": "length", "with": {"max": f"77{n}"}}]
        x = {"type": "string", "allowed_values": [f"77{n}"], "pattern": f"77{n}", "rules": rules}
        y = {"field": "y", "type": "int", "min": f"77{n}", "classification": classification}
        return {"t": contract("t", {"field": "x", "classification": classification, **x}, y)}

    for classes in (("internal", "confidential"), ("pii", "internal")):
        assert "77" not in text_of(compare(secret(1, classes[0]), secret(2, classes[1])))
    assert "772" in text_of(compare(secret(1, "internal"), secret(2, "internal")))


def test_a_contracts_text_stays_text(compare):
    output = text_of(compare({"t": table()}, {"t": table(consumers=["@all | <b>`x`</b>\n# y\x1b\u202e"])}))
    assert "- Consumers: `` @all | <b>`x`</b>\\n# y\\x1b\\u202e ``" in output.splitlines()


def test_many_contracts_fit_in_a_comment(compare):
    (review,) = compare({"t": table(version="1.0.0")}, {"t": table(False, version="1.0.0")}).values()
    alike = {n: dataclasses.replace(review, name=f"t{n}") for n in range(850)}
    assert "### 850 contracts `1.0.0`: breaking" in text_of(alike)
    output = text_of({n: dataclasses.replace(each, versions=(f"{n}.0.0", None)) for n, each in alike.items()})
    assert len(output.encode()) < 65_536
    assert "broken** in 850" in output
    assert output.endswith("`--format json` has them all.")
