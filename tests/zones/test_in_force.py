from datetime import date

import pytest

from pla_dagster.errors import InvalidError
from pla_dagster.zones import in_force
from tests.support.invariants import files_holding
from tests.zones.test_protection import classifications

COMING = {"version": "2.0.0", "effective_date": "2999-01-01"}


@pytest.fixture
def first(embedded):
    embedded.catalog(n={"type": "int"})
    embedded.library(positive={"sql": "n > 0"})
    gold = {
        "sql": "select id, email, n from silver.t",
        "columns": {"n": {"classification": "public", "reason": "Known."}},
    }
    fields = ("id int key", "email string", {"field": "n"})
    embedded.declare("t", *fields, version="1.0.0", rules=["positive"], tolerance=1, mode="incremental", gold=gold)
    embedded.deliver("t", "id,email,n\n1,secret1,1\n")
    embedded.passes("t")
    return embedded


def test_the_recorded_version_runs_until_the_day(first, monkeypatch):
    first.catalog(n={"type": "string"})
    first.library()
    first.declare("t", "id int key", {"field": "n"}, mode="incremental", **COMING)
    first.deliver("t", "id,email,n\n2,secret2,2\n3,secret3,-3\n", "b.csv")
    warnings = first.passes("t")["copper"].warnings
    assert warnings == ("version 2.0.0 takes effect on 2999-01-01; until then the recorded 1.0.0 runs",)
    assert first.rows("gold.t") == [(1, "secret1", 1), (2, "secret2", 2)]
    monkeypatch.setattr(in_force, "today", lambda: date(2999, 1, 1))
    first.passes("t")
    assert first.rows("gold.t") == [(1, "1"), (2, "2"), (3, "-3")]
    assert first.ledger("contract_version") == [(1, "1.0.0"), (2, "1.0.0"), (3, "2.0.0")]
    assert len(list((first.lake / "bronze" / "t__contract").iterdir())) == 1


@pytest.mark.parametrize("where", ["contract", "catalog"])
def test_a_tighter_class_applies_at_once(first, where):
    renamed = {"field": "contact", "source_name": "email", "type": "string", "classification": "pii"}
    if where == "catalog":
        first.catalog(n={"type": "int"}, email={"classification": "pii"})
    gold = {"columns": {"id": {"classification": "confidential"}, "n": {"classification": "internal"}}}
    first.declare("t", "id int key", "n int", *[renamed] * (where == "contract"), gold=gold, **COMING)
    first.passes("t")
    assert classifications(first, "gold.t") == {"id": "confidential", "email": "pii", "n": "internal"}
    assert {file.split("/")[0] for file in files_holding(first.lake, "secret1")} == {"bronze"}
    assert first.ledger("contract_version")[-1] == (2, "1.0.0")


def test_a_class_that_the_recorded_version_cannot_run_under_says_so(first):
    first.declare("t", "id int restricted", "n int", **COMING)
    with pytest.raises(InvalidError, match=r"cannot be a key or unique.*Bring `effective_date` forward"):
        first.run("t")


def test_a_new_table_has_no_consumer_to_wait_for(embedded):
    embedded.deliver("t", "id,n\n1,2\n")
    for fields in (["id int"], ["id int", "n int"]):
        embedded.declare("t", *fields, **COMING)
        embedded.passes("t")
        assert len(embedded.rows("gold.t")[0]) == len(fields)


def test_a_raised_field_is_hashed_as_in_the_tables_that_do_not_wait(first):
    first.catalog(n={"type": "int"}, email={"classification": "pii", "normalise": "upper"})
    first.declare("t", "id int key", **COMING)
    first.declare("u", "email string")
    first.deliver("u", "email\nSecret1\n")
    first.run_all()
    assert first.rows("gold.t", "email") == first.rows("gold.u")


def test_a_version_that_failed_can_be_put_off_and_a_moved_source_mended_meanwhile(first):
    first.declare("t", "id int key", "email int", version="2.0.0", mode="incremental")
    first.fails("t")
    first.declare("t", "id int key", "email int", mode="incremental", source={"path": "moved/*"}, **COMING)
    first.write("moved/b.csv", "id,email,n\n2,secret2,2\n")
    first.passes("t")
    assert first.rows("gold.t", "email") == [("secret1",), ("secret2",)]
