import pyarrow.parquet as pq
import pytest

from pla_dagster.errors import InvalidError, ViolationError
from pla_dagster.zones.quarantine import reasons
from pla_dagster.zones.status import table_status

DECISION = ("status", "decision", "decided_by", "decision_reason")


def listed(project):
    return [tuple(each)[1:] for each in reasons(project.settings, project.load().tables["t"])]


def status(project):
    found = table_status(project.settings, project.load().tables["t"])
    return found.verdict, found.pending_batches, found.behind


@pytest.fixture
def stuck(embedded):
    """Batch 1 is published; 2 is bad and restates its file; 3 is good, and waits behind it."""
    export = {"destination": {"format": "parquet"}}
    embedded.declare("t", "id int key", "n int", mode="incremental", tolerance=1, bronze=export)
    for file, rows in (("a.csv", "1,1\n2,x"), ("a.csv", "1,9\n3,x\n,x"), ("b.csv", "5,5")):
        embedded.deliver("t", f"id,n\n{rows}\n", file)
        embedded.run("t")
    return embedded


def test_reasons_are_counted_by_what_waits_and_what_was_tolerated(stuck):
    assert listed(stuck) == [
        ("failed", 2, "n is not a valid int", 2, "data/t/a.csv:3"),
        ("failed", 2, "id is missing", 1, "data/t/a.csv:4"),
        ("tolerated", None, "n is not a valid int", 1, "data/t/a.csv:3"),
    ]


def test_the_good_rows_are_published_once_and_the_tolerance_holds_again(stuck):
    stuck.deliver("t", "id,n\n6,x\n7,x\n", "c.csv")
    stuck.step("t", "bronze")
    assert stuck.get_past("t", "publish") == "2 rows published, and 2 left in quarantine"
    assert stuck.ledger(*DECISION)[-1] == (4, "PASSED", "publish", "ana", "agreed with billing")
    assert stuck.fails("t").message.startswith("2 of 2 rows broke the contract")
    stuck.get_past("t", "discard")
    stuck.passes("t")
    assert stuck.rows("gold.t") == [(1, 9), (5, 5)]


def test_a_discarded_batch_is_as_if_it_had_held_nothing(stuck):
    with pytest.raises(InvalidError, match="the batches 2, 3 wait, and some may be good"):
        stuck.get_past("t", "discard")
    with pytest.raises(InvalidError, match="batch 1 is not one that failed and waits"):
        stuck.get_past("t", "discard", 1)
    assert stuck.get_past("t", "discard", 2) == "3 rows of batch 2 discarded; they stay in Bronze"
    assert stuck.ledger(*DECISION, "deleted_count")[-1] == (4, "FAILED", "discard", "ana", "agreed with billing", 3)
    assert sorted(pq.read_table(stuck.lake / "exports/bronze/t")["id"].to_pylist()) == ["1", "2", "5"]
    assert stuck.passes("t")["bronze"].outcome == "unchanged"
    assert stuck.rows("gold.t") == [(1, 1), (5, 5)]
    stuck.deliver("t", "id,n\n1,9\n")
    stuck.passes("t")
    assert stuck.rows("gold.t") == [(1, 9), (5, 5)]


def test_after_discarding_all_the_last_pass_stands(stuck):
    stuck.get_past("t", "discard", every=True)
    copper = stuck.passes("t")["copper"]
    assert (copper.outcome, copper.facts["status"], status(stuck)) == ("unchanged", "PASSED", ("PASSED", (), ()))
    assert not any(check.blocks for check in copper.checks)
    for action in ("publish", "discard"):
        with pytest.raises(InvalidError, match="no FAILED verdict"):
            stuck.get_past("t", action)


def test_discarding_a_full_load_goes_back_to_the_one_that_passed(embedded):
    embedded.declare("t", "id int", "n int")
    embedded.deliver("t", "wrong,n\n1,1\n")
    embedded.fails("t")
    assert listed(embedded)[0][2].startswith("data/t/a.csv: the column 'id' is missing")
    embedded.get_past("t", "discard")
    assert (embedded.run("t")["copper"].message, status(embedded)) == ("every batch was discarded", (None, (), ()))
    for rows in ("1,1", "x,1", "2,1\ny,1"):
        embedded.deliver("t", f"id,n\n{rows}\n")
        embedded.run("t")
    assert embedded.get_past("t", "discard") == "3 rows of batch 3, 4 discarded; they stay in Bronze"
    embedded.passes("t")
    assert (embedded.rows("gold.t"), listed(embedded)) == ([(1, 1)], [])
    with pytest.raises(InvalidError, match="batch 1 was not discarded, or a later one has passed since"):
        embedded.get_past("t", "restore", 1)
    embedded.declare("t", "id int", "n int", tolerance=1)
    assert embedded.get_past("t", "restore", 4) == "batch 4 counts again, and the verdict is PASSED"
    embedded.passes("t")
    assert embedded.rows("gold.t") == [(2, 1)]


def test_a_publish_cannot_break_what_consumers_rely_on(embedded):
    embedded.declare("t", "id int key", "code string unique", mode="incremental")
    for file, row in (("a.csv", "1,a"), ("b.csv", "2,a")):
        embedded.deliver("t", f"id,code\n{row}\n", file)
        message = embedded.run("t")["copper"].message
    assert message.endswith("To go on without mending: `pla quarantine discard t --reason …`.")
    with pytest.raises(ViolationError, match="current rows share a value that must be unique"):
        embedded.get_past("t", "publish")
    assert embedded.ledger("status") == [(1, "PASSED"), (2, "FAILED")]


def test_a_replay_follows_a_mended_rule_and_revives_no_deleted_key(embedded):
    deletes = {"deletes": {"detect": "flag", "column": "op", "values": ["D"]}}
    embedded.library(small={"sql": "n < 5"})
    embedded.declare(
        "t", "id int key", "n int", "op string", mode="incremental", rules=["small"], tolerance=3, silver=deletes
    )
    embedded.deliver("t", "id,n,op\n1,7,I\n2,7,I\n2,,D\n3,70,I\n")
    embedded.passes("t")
    assert embedded.get_past("t", "replay").startswith("no row of a published batch can leave")
    embedded.library(small={"sql": "n < 10"})
    assert embedded.get_past("t", "replay") == "2 rows left quarantine, and 1 stay"
    embedded.passes("t")
    assert embedded.rows("gold.t") == [(1, 7, "I")]
    assert embedded.ledger("decision") == [(1, None), (2, "replay")]


def test_a_backfill_reads_discarded_rows_again_and_a_lookback_does_not(embedded, postgres):
    postgres.execute("create table t (id int, n text, seq int); insert into t values (1, '1', 1)")
    embedded.declare_postgres("t", "id int key", "n int", "seq int", cursor="seq", lookback=10)
    embedded.passes("t")
    postgres.execute("insert into t values (null, '2', 2), (3, '3', 3)")
    embedded.fails("t")
    embedded.get_past("t", "discard")
    postgres.execute("insert into t values (4, '4', 4)")
    embedded.passes("t")
    assert embedded.rows("gold.t", "id") == [(1,), (4,)]
    embedded.passes("t", start="3")
    assert embedded.rows("gold.t", "id") == [(1,), (3,), (4,)]


def test_drift_fails_new_batches_only_where_the_contract_says_so(embedded):
    embedded.declare("t", "id int", mode="incremental")
    embedded.deliver("t", "id,cpf\n1,canary\n")
    embedded.passes("t")
    embedded.declare("t", "id int", mode="incremental", drift="fail")
    embedded.passes("t", rebuild=True)
    embedded.deliver("t", "id,cpf\n2,canary\n", "b.csv")
    failed = embedded.fails("t")
    assert failed.message.startswith(
        "data/t/b.csv: the column 'cpf' is not declared, and stays in Bronze (`drift: fail`)"
    )
    assert [check.name for check in failed.checks if check.blocks] == ["drift"]
    embedded.declare("t", "id int", "cpf string restricted", mode="incremental", drift="fail")
    embedded.passes("t")
    assert embedded.rows("gold.t") == [(1,), (2,)]


def test_what_was_accepted_is_those_rows_and_no_allowance_for_others(embedded):
    embedded.deliver("t", "code\na\nb\n")
    embedded.declare("t", {"field": "code", "type": "string", "allowed_values": ["a"]})
    embedded.fails("t")
    embedded.get_past("t", "publish")
    (values,) = (check for check in embedded.passes("t", rebuild=True)["copper"].checks if check.name == "values")
    assert values.message == "1 of 2 rows quarantined, within the tolerance or as was accepted before"
    embedded.declare("t", {"field": "code", "type": "string", "allowed_values": ["b"]})
    assert embedded.fails("t").message.startswith("1 of 2 rows broke the contract")
