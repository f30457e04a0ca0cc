import hashlib
import hmac

import pyarrow.parquet as pq
import pytest

from pla_dagster.errors import InvalidError
from pla_dagster.lake import delta
from tests.support.invariants import files_holding

SUBJECT = "canary@example.test"
PARQUET = {"destination": {"format": "parquet"}}


def traces(receipt):
    return [trace for line in receipt.values() for trace in line.traces]


def test_a_subject_is_nowhere_afterwards_and_stays_out(project, monkeypatch):
    monkeypatch.setenv("PLA_HASH_KEY", "k")
    hashed = hmac.new(b"k", SUBJECT.encode(), hashlib.sha256).hexdigest()
    silver = {"history": True, "schema_config": {"partition_by": ["name"]}, **PARQUET}
    fields = ("id int key", "email string pii", "name string", "n int")
    project.declare("t", *fields, mode="incremental", tolerance=9, bronze=PARQUET, silver=silver, gold=PARQUET)
    rows = f"1,old@example.test,Zebedee,1\n1,{SUBJECT},Zebedee,2\n2, {SUBJECT} ,Zebedee,x\n3,{SUBJECT},Zebedee,1,ragged"
    project.deliver("t", f"id,email,name,n\n{rows}\n4,bo,Bo,1\n5,other,ragged\n")
    project.passes("t")
    assert files_holding(project.lake, hashed)
    receipt = project.erase("t", f"email={SUBJECT}")
    counts = {table: line.rows for table, line in receipt.items() if line.rows}
    assert counts == {"bronze.t": 4, "copper.t": 2, "quarantine.t": 2, "silver.t": 1, "silver.t__history": 2}
    assert traces(receipt) == []
    project.deliver("t", f"id,email,name,n\n1,,Zebedee,3\n6,{SUBJECT},Zebedee,1\n7,cy,Cy,1\n", "b.csv")
    assert project.passes("t")["copper"].accounting.deleted == 2
    for word in (SUBJECT, hashed, "Zebedee", "old@example.test"):
        assert files_holding(project.lake, word) == []
    assert list(project.lake.rglob("*Zebedee*")) == []
    assert project.rows("gold.t", "id") == [(4,), (7,)]
    assert sorted(pq.read_table(project.lake / "exports/bronze/t")["id"].to_pylist(), key=str) == ["4", "7", None]


def people(project, **options):
    project.declare("t", "id int key", "name string", **options)
    project.deliver("t", "id,name\n007,Zebedee\n70,Bo\n")
    project.passes("t")


def test_a_dry_run_counts_and_changes_nothing(embedded):
    people(embedded)
    before = len(embedded.record("t").commits)
    lines = embedded.erase("t", "7", action="dry_run")
    assert {table: line.rows for table, line in lines.items()} == {
        "bronze.t": 1, "quarantine.t": 0, "copper.t": 1, "silver.t": 1, "gold.t": None
    }  # fmt: skip
    assert len(embedded.record("t").commits) == before


def test_every_gold_that_ever_read_it_is_rebuilt_or_dropped(embedded):
    people(embedded)
    queries = {"u": "silver.t", "v": "gold.u", "gone": "copper.t", "once": "silver.t"}
    for name, source in queries.items():
        embedded.declare(name, "id int", gold={"sql": f"select name from {source}"})
        embedded.deliver(name, "id\n1\n")
    embedded.run_all()
    embedded.declare("once", "id int")
    embedded.passes("once")
    (embedded.root / "contracts/tables/test/gone.yaml").unlink()
    receipt = embedded.erase("t", "7")
    assert [receipt[f"gold.{name}"].action for name in queries] == ["rebuilt", "rebuilt", "dropped", "rebuilt"]
    assert (files_holding(embedded.lake, "Zebedee"), embedded.rows("gold.v")) == ([], [("Bo",)])


def test_the_ledger_names_a_version_that_still_opens_and_a_failed_copper_is_no_obstacle(embedded):
    people(embedded)
    embedded.deliver("t", "id,name\n7,Zebedee\nx,Cy\n")
    embedded.fails("t")
    embedded.erase("t", "id=7")
    (_, version), _ = embedded.ledger("copper_version")
    assert delta.query(delta.open_table(str(embedded.lake / "copper/t"), version))["name"].to_pylist() == ["Bo"]
    assert files_holding(embedded.lake, "Zebedee") == []


def test_a_hold_outlasts_a_new_hash_key_until_it_is_lifted(embedded, postgres, monkeypatch):
    postgres.execute("CREATE TABLE t (id bigint, n int); INSERT INTO t VALUES (12345678901, 1), (2, 1)")
    embedded.declare_postgres("t", "id bigint key", "n int", cursor="n", silver={"deletes": {"detect": "reconcile"}})
    monkeypatch.setenv("PLA_HASH_KEY", "first")
    embedded.passes("t")
    postgres.execute("INSERT INTO t VALUES (3, 1)")
    embedded.passes("t")
    embedded.maintain()
    assert traces(embedded.erase("t", "12345678901")) == []
    monkeypatch.setenv("PLA_HASH_KEY", "second")
    with pytest.raises(InvalidError, match="PLA_HASH_KEY_PREVIOUS"):
        embedded.run("t")
    with monkeypatch.context() as patch:
        patch.setenv("PLA_HASH_KEY_PREVIOUS", "first")
        assert all(check.passed for check in embedded.passes("t")["silver"].checks)
    embedded.passes("t", start="0")
    assert files_holding(embedded.lake, "12345678901") == []
    embedded.erase("t", "12345678901", action="lift")
    embedded.passes("t")
    assert embedded.rows("gold.t", "id") == [(2,), (3,), (12345678901,)]


def test_json_and_a_renamed_column_are_searched_too(embedded):
    email = {"field": "email", "source_name": "user.email", "type": "string"}
    embedded.declare(
        "t", email, {"field": "n", "type": "int", "optional": True}, fmt="jsonl", mode="incremental", tolerance=9
    )
    lines = (
        '{"user": {"email": "zé@example.test"}}',
        '{"user": {"note": "hi\\nz\\u00e9@example.test"',
        '{"user": {"email": "b"}}',
    )
    embedded.deliver("t", "\n".join(lines), "a.jsonl")
    embedded.passes("t")
    embedded.deliver("t", '{"n": 1, "mail": "zé@example.test"}', "b.jsonl")
    embedded.fails("t")
    receipt = embedded.erase("t", "email=zé@example.test")
    assert (receipt["bronze.t"].rows, traces(receipt), files_holding(embedded.lake, "example.test")) == (3, [], [])


def test_a_row_that_has_passed_to_someone_else_stays_and_a_broken_one_is_still_a_violation(embedded):
    embedded.declare("t", "id int key", "owner string", mode="incremental")
    for file, rows in (("a.csv", "1,Zebedee\n2,Zebedee"), ("b.csv", "1,Cy")):
        embedded.deliver("t", f"id,owner\n{rows}\n", file)
        embedded.passes("t")
    embedded.erase("t", "owner=Zebedee")
    embedded.deliver("t", "id,owner\n1,Di\n", "c.csv")
    embedded.passes("t")
    embedded.deliver("t", "id,owner\n3,Bo,Zebedee\n", "d.csv")
    assert "cannot be parsed" in embedded.fails("t").message
    assert (embedded.rows("gold.t"), files_holding(embedded.lake, "Zebedee")) == ([(1, "Di")], [])


def test_a_field_that_no_load_has_read_is_refused(folder, postgres):
    postgres.execute("CREATE TABLE t (id int, name text)")
    folder.declare_postgres("t", "id int key")
    folder.passes("t", "bronze")
    folder.declare_postgres("t", "id int key", "name string")
    with pytest.raises(InvalidError, match="has not been loaded yet"):
        folder.erase("t", "name=Zebedee")


def test_the_scan_finds_what_is_left_also_in_compacted_files(embedded):
    embedded.declare("t", "email string key", "note string", mode="incremental")
    for file, row in (("a.csv", "zed@example.test,"), ("b.csv", "bo@example.test,ask\\nzed@example.test.")):
        embedded.deliver("t", f"email,note\n{row}\ncy@example.test,\n", file)
        embedded.passes("t")
    embedded.maintain()
    found = traces(embedded.erase("t", "zed@example.test"))
    assert {trace.split("/")[-3] for trace in found if trace.endswith("the column note")} == {
        "bronze", "copper", "silver", "gold"
    }  # fmt: skip


@pytest.mark.parametrize(
    ("keys", "cause"),
    [(["x"], "is no int"), (["nme=a"], "did you mean 'name'"), (["name= "], "empty"), (["1", "id=2"], "one subject")],
)
def test_a_wrong_key_is_refused(folder, keys, cause):
    folder.declare("t", "id int key", "name string")
    with pytest.raises(InvalidError, match=cause):
        folder.erase("t", *keys)
