import json
import shutil

import pytest

from pla_dagster.errors import InvalidError
from pla_dagster.zones import lookups


def listed(name, datatype="string", of="codes.code", **keys):
    return {"field": name, "type": datatype, "reference_data": of, **keys}


def codes(project, *values):
    project.declare("codes", "code string", allow_empty=True)
    project.deliver("codes", "\n".join(["code", *values]))
    project.passes("codes", through="copper")


def sales(project, **options):
    project.declare("t", "id int key", listed("code"), mode="incremental", **options)


@pytest.mark.parity
def test_a_code_that_the_list_repeats_neither_doubles_nor_loses_a_row(project):
    codes(project, *["EUR"] * 38, " USD ")
    sales(project, tolerance=2)
    project.deliver("t", "id,code\n1,EUR\n2, USD\n3,\n4,eur\n5,XXX\n")
    (check,) = (each for each in project.passes("t", "copper")["copper"].checks if each.name == "reference_data")
    assert project.rows("copper.t") == [(1, "EUR"), (2, "USD"), (3, None)]
    assert (check.passed, check.blocks, check.rules) == (False, False, {"code is not in codes.code": 2})


def test_only_the_last_list_that_passed_counts_and_the_ledger_names_it(embedded):
    codes(embedded, "EUR")
    embedded.deliver("codes", "code,name\nEUR,Euro\nUSD,Dollar\nragged\n")
    embedded.fails("codes")
    sales(embedded)
    embedded.deliver("t", "id,code\n1,USD\n")
    assert "code is not in codes.code: 1 row" in embedded.fails("t").message
    codes(embedded, "EUR", "USD")
    embedded.passes("t")
    rows = [row for row in embedded.ledger("table_name", "status", "list_versions") if row[1] == "t"]
    assert [(status, json.loads(versions)["codes"]["run_seq"]) for *_, status, versions in rows] == [
        ("FAILED", 1),
        ("PASSED", 3),
    ]


def test_an_empty_list_is_an_error_of_its_own(embedded):
    sales(embedded, tolerance="100%")
    embedded.deliver("t", "id,code\n1,EUR\n")
    embedded.declare("codes", "code string")
    with pytest.raises(InvalidError, match="which has never passed; run `pla run codes` first"):
        embedded.run("t")
    for values in ([], ['" "']):
        codes(embedded, *values)
        assert embedded.fails("t").message.startswith("the list codes.code is empty")
    assert embedded.record("t").current("quarantine") is None


def test_a_validated_field_without_a_list_says_how_to_name_one(embedded):
    embedded.declare("t", {"field": "unit", "type": "string", "master_data_validated": True})
    embedded.deliver("t", "unit\nEU\n")
    with pytest.raises(InvalidError, match="name one with `master_data: <contract>"):
        embedded.run("t")


def test_a_rebuild_keeps_each_rows_verdict_and_a_replay_frees_what_the_list_now_has(project, monkeypatch):
    # Two misses are collected, and three are left to the engine.
    monkeypatch.setattr(lookups, "_MOST_COLLECTED", 2)
    codes(project, "DEM")
    sales(project, tolerance=2)
    project.deliver("t", "id,code\n1,DEM\n2,EUR\n3,XXX\n")
    project.passes("t", "copper")
    codes(project, "EUR")
    project.maintain()
    project.deliver("t", "id,code\n4,DEM\n5,EUR\n", "b.csv")
    project.passes("t", "copper")
    project.catalog(code={"source_name": "CD_IN_ANOTHER_SOURCE"})
    assert project.passes("t", "copper")["copper"].outcome == "written"
    assert project.rows("copper.t") == [(1, "DEM"), (5, "EUR")]
    assert project.get_past("t", "replay") == "1 row left quarantine, and 2 stay"
    assert project.rows("copper.t") == [(1, "DEM"), (2, "EUR"), (5, "EUR")]
    assert project.rows("quarantine.t", "id") == [("3",), ("4",)]


def test_without_its_kept_misses_a_table_is_looked_up_afresh(embedded):
    codes(embedded, "EUR")
    sales(embedded, tolerance=1)
    for mended in (False, True):
        embedded.deliver("t", "id,code\n1,EUR\n2,USD\n")
        embedded.passes("t")
        shutil.rmtree(embedded.lake / "bronze" / "t__unlisted")
        codes(embedded, "EUR", *["USD"] * mended)
        embedded.passes("t")
        assert len(embedded.rows("silver.t")) == 1 + mended


def test_a_master_is_its_current_rows_and_a_delete_needs_no_listed_value(embedded):
    flagged = {"mode": "incremental", "silver": {"deletes": {"detect": "flag", "column": "op", "values": ["D"]}}}
    embedded.declare("units", "id int key", "tag string", "op string", **flagged)
    embedded.deliver("units", "id,tag,op\n1,old,I\n2,b,I\n1,new,U\n2,,D\n")
    fields = (listed("unit", "bigint", "units.id"), listed("tag", of="units.tag"))
    embedded.declare("t", "id int key", *fields, "op string", tolerance=2, **flagged)
    embedded.deliver("t", "id,unit,tag,op\n1,1,new,I\n2,2,new,I\n3,1,old,I\n4,1,new,I\n4,2,gone,D\n")
    embedded.run_all()
    assert embedded.rows("silver.t", "id") == [(1,)]
    assert embedded.column("quarantine.t", "_reasons") == [["unit is not in units.id"], ["tag is not in units.tag"]]


def test_values_are_compared_as_the_list_holds_them(project):
    people = {"field": "cpf", "type": "string", "classification": "pii", "normalise": "digits"}
    project.declare("people", people, "rate decimal(38,10)", "town string")
    project.deliver("people", "cpf,rate,town\n123.456.789-09,1.5,Rio\n")
    project.passes("people", "copper")
    fields = (
        listed("cpf", of="people.cpf", classification="restricted"),
        listed("rate", "decimal(38,1)", "people.rate"),
        listed("town", of="people.town", classification="pii", normalise="lower"),
    )
    project.declare("t", "id int", *fields, tolerance=1)
    project.deliver("t", "id,cpf,rate,town\n1,12345678909,1.5,RIO\n2,canary 1,15.0,canary\n")
    project.passes("t", "copper")
    assert project.rows("copper.t", "id") == [(1,)]
    assert [len(reasons) for reasons in project.column("quarantine.t", "_reasons")] == [3]


def test_hashes_of_another_key_are_not_taken_for_misses(embedded, monkeypatch):
    embedded.declare("people", "email string key pii")
    embedded.declare("t", listed("email", of="people.email", classification="pii"), mode="incremental")
    for name in ("people", "t"):
        embedded.deliver(name, "email\ncanary\n")
    embedded.passes("people")
    monkeypatch.setenv("PLA_HASH_KEY", "another")
    with pytest.raises(InvalidError, match="hashed under another key"):
        embedded.run("t")
    embedded.run_all()
    assert embedded.rows("gold.t") == embedded.rows("gold.people")
