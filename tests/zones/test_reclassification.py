import hashlib
import hmac

import pytest

from pla_dagster.contract.normalising import normalised
from pla_dagster.contract.table import ZONES
from pla_dagster.errors import InfrastructureError
from tests.support.invariants import files_holding
from tests.zones.test_protection import classifications, hashed

EXPORT = {"destination": {"format": "parquet"}}
FLAGGED = {"history": True, "deletes": {"detect": "flag", "column": "op", "values": ["D"]}}


def in_the_clear(project, word="canary"):
    return sorted(
        {"/".join(file.split("/")[:2]) for file in files_holding(project.lake, word) if "bronze/" not in file}
    )


def people(project, classification, **silver):
    project.catalog(email={"type": "string", "classification": classification})
    fields = ({"field": "email", "primary_key": True}, "n int", "op string")
    project.declare("t", *fields, mode="incremental", tolerance=1, silver=EXPORT | FLAGGED | silver, **EXPORT)
    project.declare("u", "id int", gold={"sql": "select email as who from gold.t", **EXPORT})


@pytest.fixture
def published(embedded):
    people(embedded, "internal")
    embedded.deliver("u", "id\n1\n")
    embedded.deliver("t", "email,n,op\ncanary1,1,I\ncanary2,2,I\ncanary2,,D\ncanary3,x,I\n")
    embedded.run_all()
    return embedded


def test_one_entry_reaches_every_table_export_and_old_version(published):
    assert in_the_clear(published) == [
        *("copper/t", "deletes/t", "exports/copper", "exports/gold", "exports/silver", "gold/t", "gold/u"),
        *("quarantine/t", "silver/t", "silver/t__history"),
    ]
    people(published, "pii")
    published.run_all()
    assert in_the_clear(published) == []
    assert (len(published.rows("gold.u")), classifications(published, "gold.u")) == (1, {"who": "pii"})


def test_a_batch_that_fails_does_not_keep_the_others_in_the_clear(published):
    published.deliver("t", "email,n,op\ncanary4,x,I\ncanary5,x,I\n", "b.csv")
    published.fails("t")
    people(published, "pii")
    published.fails("t")
    assert in_the_clear(published) == []
    assert [row[1:] for row in published.ledger("table_name", "status") if row[0] > 2] == [
        ("t", "PASSED"),
        ("t", "FAILED"),
    ]


def test_a_class_applies_though_the_rule_that_comes_with_it_fails(published):
    published.catalog(email={"type": "string", "classification": "pii", "rules": ["email"]})
    assert "breaks the rule email(email)" in published.fails("t").message
    assert in_the_clear(published) == []
    verdicts = len(published.ledger())
    published.fails("t")
    assert len(published.ledger()) == verdicts + 1


def test_a_class_applies_though_the_source_is_gone_and_one_attempt_breaks_off(embedded, monkeypatch):
    embedded.declare("t", "email string", gold=EXPORT)
    source = embedded.deliver("t", "email\ncanary\n")
    embedded.passes("t")
    source.unlink()
    embedded.declare("t", "email string pii", gold=EXPORT)
    with monkeypatch.context() as outage:
        outage.setattr("pla_dagster.zones.destinations.replace_export", lambda *_: 1 / 0)
        with pytest.raises(InfrastructureError):
            embedded.run("t")
    assert in_the_clear(embedded) == ["exports/gold"]
    assert "no file matches" in embedded.fails("t").message
    assert in_the_clear(embedded) == []


@pytest.mark.parametrize("is_discarded", [False, True])
def test_a_table_that_never_passed_is_protected_in_quarantine(embedded, is_discarded):
    embedded.deliver("t", "email,n\ncanary,x\n")
    embedded.declare("t", "email string", "n int")
    embedded.fails("t")
    if is_discarded:
        embedded.get_past("t", "discard")
    embedded.declare("t", "email string restricted", "n int")
    embedded.run("t")
    assert in_the_clear(embedded) == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["email string"], []),
        (["who struct<city:string,email:string>"], ["who struct<city:string>"]),
        (
            [{"field": "x", "type": "string", "source_name": "email"}],
            [{"field": "x", "type": "string", "source_name": "n"}],
        ),
    ],
    ids=["dropped", "narrowed", "repointed"],
)
def test_what_a_field_no_longer_holds_leaves_the_old_versions_too(embedded, before, after):
    embedded.deliver("t", '{"n": 1, "email": "canary", "who": {"city": "Rio", "email": "canary"}}', "a.jsonl")
    for fields in (before, after):
        embedded.declare("t", *fields, "n int", fmt="jsonl")
        embedded.passes("t")
    assert in_the_clear(embedded) == []


def test_a_new_field_leaves_the_old_versions_to_their_readers(embedded):
    embedded.deliver("t", "n,m\n1,2\n")
    for fields in ([], ["m int"]):
        embedded.declare("t", "n int", *fields)
        embedded.passes("t")
    assert [embedded.record("t").purged(zone) for zone in ZONES] == [None] * 4


@pytest.mark.parametrize("fields", [["cpf string"], []], ids=["its normalise rejects a row", "it is dropped"])
def test_a_class_applies_while_the_change_that_brings_it_fails(embedded, fields):
    embedded.declare("t", "cpf string", "n int", mode="incremental")
    embedded.deliver("t", "cpf,n\ncanary1,1\ncanary,2\n")
    embedded.passes("t")
    embedded.deliver("t", "cpf,n\ncanary3,x\n", "b.csv")
    embedded.catalog(cpf={"classification": "pii", "normalise": "digits"})
    embedded.declare("t", *fields, "n int", mode="incremental")
    embedded.fails("t")
    assert (in_the_clear(embedded), embedded.rows("gold.t", "n")) == ([], [(1,), (2,)])


def test_a_source_that_is_gone_holds_back_neither_a_class_in_quarantine_nor_a_new_key(embedded, monkeypatch):
    monkeypatch.setenv("PLA_HASH_KEY", "old")
    for name, classification, n in (("t", "internal", "x"), ("u", "pii", "1")):
        embedded.declare(name, f"email string {classification}", "n int")
        source = embedded.deliver(name, f"email,n\ncanary,{n}\n")
        embedded.run(name)
        source.unlink()
    monkeypatch.setenv("PLA_HASH_KEY", "new")
    embedded.catalog(email={"classification": "pii"})
    for name in "tu":
        embedded.fails(name)
    assert (in_the_clear(embedded), embedded.rows("gold.u")) == ([], [(hashed("new", "canary"), 1)])


def test_what_a_contract_no_longer_keeps_up_is_protected_too(published):
    published.catalog(email={"classification": "pii"})
    published.declare("t", "email string key", "n int", "op string", mode="incremental", tolerance=1)
    published.declare("u", "id int")
    published.run_all()
    assert in_the_clear(published) == []


def test_a_changed_description_rebuilds_nothing(embedded):
    embedded.declare("t", {"field": "n"})
    embedded.deliver("t", "n\n1\n")
    for words, outcome in (("Some words.", "written"), ("Others.", "unchanged")):
        embedded.catalog(n={"type": "int", "description": words})
        assert {report.outcome for report in embedded.passes("t").values()} == {outcome}


def test_a_rotated_key_leaves_no_old_hash_and_keeps_deletes_and_erasures(embedded, monkeypatch):
    monkeypatch.setenv("PLA_HASH_KEY", "old")
    people(embedded, "pii", schema_config={"order_by": ["n"]})
    embedded.deliver("u", "id\n1\n")
    embedded.deliver("t", "email,n,op\ncanary1,1,I\ncanary2,1,I\ncanary2,5,D\ncanary3,1,I\n")
    embedded.run_all()
    embedded.erase("t", "canary3")
    monkeypatch.setenv("PLA_HASH_KEY", "new")
    monkeypatch.setenv("PLA_HASH_KEY_PREVIOUS", "old")
    embedded.deliver("t", "email,n,op\ncanary2,2,U\ncanary3,2,U\n", "b.csv")
    embedded.run_all()
    assert embedded.rows("gold.u") == [(hashed("new", "canary1"),)]
    assert files_holding(embedded.lake, hashed("old", "canary1")) == []


def test_a_stated_class_is_in_deltas_metadata_and_its_change_rewrites_it(embedded):
    embedded.deliver("t", "pay\n5\n")
    for stated, expected in (({}, "confidential"), ({"classification": "public", "reason": "Coarse."}, "public")):
        silver = {"schema_config": {"columns": [{"silver_name": "big", "expression": "pay > 1", **stated}]}}
        embedded.declare("t", "pay int confidential", silver=silver, gold={"columns": {"pay": stated}})
        embedded.passes("t")
        assert classifications(embedded, "silver.t") == {"pay": "confidential", "big": expected}
        assert classifications(embedded, "gold.t") == {"pay": expected, "big": expected}


@pytest.mark.parity
def test_normalising_is_the_same_in_the_engine_and_in_python(project, monkeypatch):
    monkeypatch.setenv("PLA_HASH_KEY", "k")
    steps = {"a": ["digits"], "b": ["alphanumeric", "upper"], "c": ["lower"]}
    values = ["123.456.789-09", "12.abc.345/01de-35", "Straße Ñ_1", "İSTANBUL ΟΔΟΣ 2", "हिन्दी ٣ 3"]
    fields = (
        {"field": name, "type": "string", "classification": "pii", "normalise": each} for name, each in steps.items()
    )
    project.declare("t", *fields, tolerance=1)
    project.deliver("t", "\n".join(["a,b,c", *(f"{v}, {v} ,{v}" for v in values), "n/a,,"]))
    project.passes("t", "copper")
    for name, each in steps.items():
        assert project.column("copper.t", name) == [hashed("k", normalised(value, each)) for value in values]
    assert project.column("copper.t", "a")[0] == hmac.new(b"k", b"12345678909", hashlib.sha256).hexdigest()
    assert project.column("quarantine.t", "_reasons") == [["a has nothing left once it is normalised"]]


def test_two_spellings_of_a_cpf_are_one_person_to_joins_literals_and_erasure(embedded):
    embedded.catalog(cpf={"type": "string", "classification": "pii", "normalise": "digits"})
    embedded.declare("u", {"field": "cpf"})
    sql = "select cpf, n from silver.t join silver.u using (cpf)"
    embedded.declare("t", {"field": "cpf"}, "n int", mode="incremental", tolerance=1, gold={"sql": sql})
    embedded.deliver("u", "cpf\n12345678909\n")
    embedded.deliver("t", "cpf,n\n123.456.789-09,1\n529.982.247-25,2\n123.456.789-09,ragged,row\n")
    embedded.run_all()
    assert embedded.sql("select n from gold.t where cpf = '123 456 789 09'") == [(1,)]
    assert embedded.erase("t", "cpf=12345678909")["bronze.t"].rows == 2
    embedded.deliver("t", "cpf,n\n123456789/09,3\n", "b.csv")
    embedded.passes("t")
    assert (embedded.rows("silver.t", "n"), files_holding(embedded.lake, "789-09")) == ([(2,)], [])
    embedded.erase("t", "cpf=123.456.789-09", action="lift")


def test_an_approved_overwrite_keeps_a_load_until_a_later_one_has_passed(embedded):
    embedded.platform(approved_overwrites={"t": {"by": "ana", "reason": "The licence."}})
    embedded.declare("t", "code string", "n int", bronze={"destination": {"write_mode": "overwrite"}})
    for rows, kept in (("first,1", ["first"]), ("second,x", ["first", "second"]), ("third,3", ["third"])):
        embedded.deliver("t", f"code,n\n{rows}\n")
        embedded.run("t")
        assert embedded.column("bronze.t", "code") == kept
    assert files_holding(embedded.lake / "bronze" / "t", "first") == []
    assert [embedded.step("t", zone).outcome for zone in ZONES] == ["unchanged"] * 4
    embedded.platform(approved_overwrites={})
    embedded.declare("t", "code string", "n int", version="2.0.0", effective_date="2999-01-01")
    embedded.deliver("t", "code,n\nfourth,4\n")
    embedded.passes("t")
    assert embedded.column("bronze.t", "code") == ["third", "fourth"]
