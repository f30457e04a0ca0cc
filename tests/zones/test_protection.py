import hashlib
import hmac

import pytest

from pla_dagster.errors import InvalidError
from tests.support.invariants import files_holding

EMAIL = "canary@example.test"


def hashed(key, value):
    return hmac.new(key.encode(), value.encode(), hashlib.sha256).hexdigest()


def classifications(project, table):
    return {f.name: f.metadata.get("classification") for f in project.delta(table).schema().fields if f.name[0] != "_"}


def test_protected_values_stay_in_bronze(project, monkeypatch):
    monkeypatch.setenv("PLA_HASH_KEY", "a-secret-key")
    project.declare("t", "id int", "email string pii", "card string restricted", "pay int confidential", tolerance=3)
    rows = [f"1, {EMAIL} ,canary-card,5", "2,,,", f"x,{EMAIL},canary-card,5", f"4,{EMAIL}", f"5,{EMAIL},canary,1,1"]
    project.deliver("t", "\n".join(["id,email,card,pay", *rows]))
    project.passes("t")
    digest = hashed("a-secret-key", EMAIL)
    assert project.rows("gold.t") == [(1, digest, 5), (2, None, None)]
    assert project.column("quarantine.t", "email") == [digest, None, None]
    for zone in ("copper", "quarantine", "silver", "gold"):
        assert classifications(project, f"{zone}.t") == {"id": "internal", "email": "pii", "pay": "confidential"}
    assert {file.split("/")[0] for file in files_holding(project.lake, "canary")} == {"bronze"}
    assert files_holding(project.lake, "a-secret-key") == []


def test_pii_is_checked_in_the_clear_and_hashed_in_one_spelling(project, monkeypatch):
    key = "k" * 100
    monkeypatch.setenv("PLA_HASH_KEY", key)
    born = {"field": "born", "type": "date", "classification": "pii", "min": "1900-01-01"}
    project.declare("t", born, "pay decimal(9,2) pii", tolerance=2)
    project.deliver("t", "born,pay\n13/02/1990,100.00\n1990-02-13,0.50\n1800-01-01,\ncanary,\n")
    project.passes("t")
    assert project.column("silver.t", "born") == [hashed(key, "1990-02-13")] * 2
    assert project.column("silver.t", "pay") == [hashed(key, "100"), hashed(key, "0.5")]
    assert project.column("quarantine.t", "born") == [hashed(key, "1800-01-01"), hashed(key, "canary")]


def test_one_value_joins_across_tables_under_the_key_that_dev_makes(project):
    project.declare("people", "email string key pii", "town string")
    sql = "select town, email as who from silver.orders join gold.people using (email)"
    project.declare("orders", "email string pii", gold={"sql": sql})
    project.deliver("people", f"email,town\n{EMAIL},Rio\n")
    project.deliver("orders", f"email\n{EMAIL}\n")
    project.run_all()
    key = project.lake / "_pla" / "dev_hash_key"
    assert project.rows("gold.orders") == [("Rio", hashed(key.read_text(), EMAIL))]
    assert classifications(project, "gold.orders") == {"town": "internal", "who": "pii"}
    assert key.stat().st_mode & 0o077 == 0


def test_outside_dev_a_missing_key_is_an_error(project):
    file = project.declare("t", "email string pii")
    file.write_text(file.read_text().replace("dev:", "prd:"))
    project.env = "prd"
    project.deliver("t", f"email\n{EMAIL}\n")
    with pytest.raises(InvalidError, match="set PLA_HASH_KEY"):
        project.run("t")


def test_a_changed_key_never_mixes_two_hashes(project, monkeypatch):
    project.declare("t", "email string pii", mode="incremental")
    for key in ("old", "new"):
        monkeypatch.setenv("PLA_HASH_KEY", key)
        project.deliver("t", f"email\n{EMAIL}\n", f"{key}.csv")
        project.passes("t")
    assert project.rows("gold.t") == [(hashed("new", EMAIL),)] * 2


def test_a_file_without_a_header_does_not_show_its_first_row(project):
    project.declare("t", "id int", "email string pii")
    project.deliver("t", f"1,{EMAIL}\n2,{EMAIL}\n")
    assert "header: false" in project.fails("t").message


def test_a_field_that_becomes_protected_leaves_every_old_version(embedded):
    embedded.declare("u", "id int", gold={"sql": "select email from silver.t"})
    embedded.deliver("u", "id\n1\n")
    embedded.deliver("t", "id,email,cpf\n1,canary,canary\nx,canary,canary\n")
    for email, cpf in (("internal", "internal"), ("pii", "restricted")):
        embedded.declare("t", "id int", f"email string {email}", f"cpf string {cpf}", tolerance=1)
        embedded.run_all()
    assert {file.split("/")[0] for file in files_holding(embedded.lake, "canary")} == {"bronze"}


def test_gold_does_not_join_hashes_of_two_keys(embedded, monkeypatch):
    embedded.declare("t", "email string pii")
    embedded.declare(
        "u", "email string pii", gold={"sql": "select count(*) as n from silver.t join silver.u using (email)"}
    )
    for name in "tu":
        embedded.deliver(name, "email\ncanary\n")
    embedded.run_all()
    monkeypatch.setenv("PLA_HASH_KEY", "another")
    embedded.passes("t")
    with pytest.raises(InvalidError, match="different keys; run `pla run"):
        embedded.step("u", "gold")
    embedded.passes("u")
    assert embedded.rows("gold.u") == [(1,)]
