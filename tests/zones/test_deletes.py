import shutil
from datetime import timedelta

import pytest

from pla_dagster.errors import InfrastructureError, InvalidError
from pla_dagster.lake.engine import Engine
from pla_dagster.zones.deletes import trail
from pla_dagster.zones.deletes.operations import missing_keys

FLAG = {"detect": "flag", "column": "op", "values": ["D"]}


def feed(project, mode="incremental", order_by=("seq",), **deletes):
    silver = {"schema_config": {"order_by": list(order_by)}, "deletes": FLAG | deletes}
    project.declare("t", "id int key", "v string required", "seq int", "op string", mode=mode, silver=silver)
    files = iter(range(100))

    def send(*rows):
        name = f"{next(files):02}.csv" if mode == "incremental" else "a.csv"
        project.deliver("t", "\n".join(["id,v,seq,op", *rows, ""]), name)
        project.passes("t")
        return project.rows("gold.t", "id", "v")

    return send


def check(project, name):
    silver = next(report for report in reversed(project.reports) if report.table.zone == "silver")
    return next(check for check in silver.checks if check.name == name)


def ids(project):
    return [key for (key,) in project.rows("gold.t", "id")]


def reconciled(project, postgres, keys=3, *fields, **deletes):
    postgres.execute(
        "CREATE TABLE t (id int, email text, n int);"
        f"INSERT INTO t SELECT n, 'canary' || n, n FROM generate_series(1, {keys}) n"
    )
    fields = fields or ("id int key", "n int")
    project.declare_postgres("t", *fields, cursor="n", silver={"deletes": {"detect": "reconcile", **deletes}})
    project.passes("t")


def test_a_flagged_key_is_absent_until_the_source_makes_it_anew(project):
    send = feed(project)
    assert send("1,a,1,I", "2,b,1,I") == [(1, "a"), (2, "b")]
    assert send("1,,3,D", "9,,5,D") == [(2, "b")]
    assert send("1,late,2,U", "9,never held,4,I") == [(2, "b")]
    project.passes("t", rebuild=True)
    assert project.sql("select id from copper.t__current") == [(2,)]
    assert send("1,anew,4,I") == [(1, "anew"), (2, "b")]
    assert project.trail("t", "id", "seq", "_status", "_decided_by") == [
        (1, 3, "removed", "contract"),
        (9, 5, "removed", "contract"),
    ]


def test_a_file_that_is_sent_again_or_withdrawn_revives_nothing(embedded):
    send = feed(embedded)
    send("1,a,5,I", "2,b,5,I")
    assert send("1,,5,D", "2,,5,D", "2,same second,5,I") == [(2, "same second")]
    assert send("1,a,5,I") == [(2, "same second")]
    embedded.deliver("t", "id,v,seq,op\n", "01.csv")
    embedded.passes("t")
    assert embedded.rows("gold.t") == []


@pytest.mark.parametrize("order_by", [(), ("seq",)], ids=["no order", "null order"])
def test_a_delete_with_no_order_goes_by_arrival(embedded, order_by):
    send = feed(embedded, order_by=order_by)
    assert send("1,a,1,I", "1,,,D", "2,,,D", "2,b,1,I") == [(2, "b")]
    assert send("1,c,1,I", "2,,,D") == [(1, "c")]


def test_a_soft_delete_in_every_snapshot_is_one_entry_until_it_is_undone(embedded):
    send = feed(embedded, mode="full", order_by=())
    assert send("1,a,,D", "2,b,,") == [(2, "b")]
    assert send("1,a,,D", "2,c,,") == [(2, "c")]
    assert send("1,a,,", "2,c,,") == [(1, "a"), (2, "c")]
    assert send("1,a,,D", "2,c,,") == [(2, "c")]
    assert embedded.trail("t", "id") == [(1,), (1,)]


def test_a_row_missing_at_the_source_is_deleted_for_good(project, postgres):
    reconciled(project, postgres, 3, "email string key pii", "id int", "n int")
    postgres.execute("DELETE FROM t WHERE id = 2")
    project.passes("t")
    assert ids(project) == [1, 3]
    project.passes("t", rebuild=True)
    assert ids(project) == [1, 3]
    assert project.trail("t", "n", "_status", "_found_by") == [(2, "removed", "reconcile")]


def test_a_changed_hash_key_or_contract_keeps_tombstones_in_force(embedded, postgres, monkeypatch):
    reconciled(embedded, postgres, 3, "email string key pii", "id int", "n int")
    postgres.execute("DELETE FROM t WHERE id = 2")
    embedded.passes("t")
    monkeypatch.setenv("PLA_HASH_KEY", "another")
    with pytest.raises(InvalidError, match="keys cannot be compared"):
        embedded.step("t", "silver", rebuild=True)
    embedded.declare_postgres("t", "email string key pii", "id bigint", "n int", cursor="n")
    embedded.passes("t")
    assert (ids(embedded), len(embedded.trail("t"))) == ([1, 3], 1)


def test_a_row_that_is_put_back_unchanged_returns_or_is_reported(embedded, postgres):
    reconciled(embedded, postgres)
    postgres.execute("DELETE FROM t WHERE id > 1")
    embedded.passes("t")
    postgres.execute("INSERT INTO t (id, n) VALUES (2, 2), (3, 3)")
    embedded.passes("t")
    assert (ids(embedded), check(embedded, "source_keys").rows) == ([1, 3], 1)
    table = embedded.load().tables["t"]
    assert missing_keys(embedded.settings, table, Engine(embedded.settings)).to_pylist() == [{"id": 2}]
    embedded.passes("t", start="1")
    assert (ids(embedded), check(embedded, "source_keys").passed) == ([1, 2, 3], True)


def test_an_empty_or_failed_listing_deletes_nothing(embedded, postgres):
    reconciled(embedded, postgres)
    postgres.execute("TRUNCATE t")
    embedded.passes("t")
    assert "nothing deleted" in check(embedded, "source_keys").message
    postgres.execute("DROP TABLE t; CREATE VIEW t AS SELECT 1 / (n - 2) AS id, n FROM generate_series(1, 3) n")
    assert embedded.fails("t").message.startswith("postgres:t: the server could not compute")
    assert (embedded.step("t", "silver").outcome, ids(embedded)) == ("unchanged", [1, 2, 3])


def test_a_deleted_key_frees_its_unique_value_in_the_same_run(embedded, postgres):
    reconciled(embedded, postgres, 2, "id int key", "email string unique pii", "n int")
    postgres.execute("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3, 'canary1', 3)")
    embedded.passes("t")
    assert ids(embedded) == [2, 3]


def test_more_than_max_share_stops_silver_until_it_is_settled(embedded, postgres):
    reconciled(embedded, postgres, 10, max_share="20%")
    postgres.execute("DELETE FROM t WHERE id < 3")
    embedded.passes("t")
    postgres.execute("DELETE FROM t WHERE id < 6; INSERT INTO t (id, n) VALUES (11, 11)")
    for _ in range(2):
        assert "3 deletes at once is more than `max_share`" in embedded.fails("t").message
    assert (check(embedded, "pending_deletes").blocks, ids(embedded)) == (True, list(range(3, 11)))
    postgres.execute("INSERT INTO t (id, n) VALUES (3, 3)")
    assert embedded.decide("t", "rejected", 4) == 1
    assert "1 delete at once" in embedded.fails("t").message
    assert embedded.decide("t", "approved") == 1
    embedded.passes("t")
    assert ids(embedded) == [3, 4, *range(6, 12)]
    assert embedded.trail("t", "id", "_status", "_decided_by")[2:] == [
        (3, "withdrawn", "source"),
        (4, "rejected", "ana"),
        (5, "removed", "ana"),
    ]


def test_a_grace_period_approves_when_it_is_over(embedded, postgres, monkeypatch):
    reconciled(embedded, postgres, grace_period="1d")
    postgres.execute("DELETE FROM t WHERE id = 2")
    embedded.passes("t")
    pending = check(embedded, "pending_deletes")
    assert (ids(embedded), pending.passed, pending.blocks, pending.rows) == ([1, 2, 3], False, False, 1)
    monkeypatch.setattr(trail, "parse_duration", lambda _: timedelta())
    embedded.passes("t")
    assert (ids(embedded), embedded.trail("t", "_decided_by")) == ([1, 3], [("grace period",)])


def test_a_row_made_anew_while_its_delete_waited_takes_the_place_of_the_old(embedded):
    send = feed(embedded, approval="operator")
    send("1,old,9,I", "1,,,D")
    assert send("1,anew,1,I") == [(1, "old")]
    embedded.decide("t", "approved", 1)
    embedded.passes("t")
    assert embedded.rows("gold.t", "v") == [("anew",)]


def snapshots(project, **deletes):
    silver = {"schema_config": {"order_by": ["seq"]}, "deletes": {"detect": "reconcile", **deletes}}
    project.declare("t", "id int key", "seq int", tolerance=1, silver=silver)

    def send(*rows):
        project.deliver("t", "\n".join(["id,seq", *rows, ""]))
        project.passes("t")
        return ids(project)

    return send


def test_a_snapshot_keeps_a_missing_row_until_its_delete_is_approved(project):
    send = snapshots(project, approval="operator")
    send("1,1", "2,1", "3,1")
    assert send("1,1") == [1, 2, 3]
    project.decide("t", "approved", 1)
    assert send("1,2") == [1, 3]


def test_an_old_snapshot_revives_nothing_but_an_operator_can(embedded):
    send = snapshots(embedded)
    send("1,1", "2,1", "3,1")
    assert send("1,1") == [1]
    assert send("1,1", "2,1", "3,2") == [1, 3]
    assert check(embedded, "source_keys").rows == 1
    embedded.decide("t", "rejected", 1)
    embedded.passes("t")
    assert ids(embedded) == [1, 2, 3]
    with pytest.raises(InvalidError, match=r"cannot be approved: 2 \(removed\), 7 \(unknown\)"):
        embedded.decide("t", "approved", 1, 2, 7)


@pytest.mark.parametrize(("broken", "entries"), [("2,x", 0), ("2,1,ragged", 1)])
def test_a_rejected_row_is_back_once_it_is_mended(embedded, broken, entries):
    send = snapshots(embedded)
    send("1,1", "2,1")
    assert send("1,1", broken) == [1]
    assert (send("1,1", "2,1"), len(embedded.trail("t"))) == ([1, 2], entries)


def test_a_lost_trail_is_not_started_anew(folder):
    feed(folder)("1,a,1,I", "1,,2,D")
    shutil.rmtree(folder.lake / "deletes/t")
    with pytest.raises(InfrastructureError, match="restore it"):
        folder.run("t")


@pytest.mark.parametrize("source", ["table", "files"])
def test_a_new_key_does_not_put_a_live_row_under_an_old_tombstone(embedded, postgres, source):
    postgres.execute("CREATE TABLE t (id int, code text, n int)")
    silver = {"deletes": {"detect": "reconcile"}}
    for rows, key in (([(1, "A"), (2, "B")], "id"), ([(1, "A"), (3, "B")], "id"), ([(1, "A"), (3, "B")], "code")):
        fields = (f"id int {'key' * (key == 'id')}", f"code string {'key' * (key == 'code')}")
        if source == "table":
            postgres.execute(f"TRUNCATE t; INSERT INTO t VALUES {', '.join(str((*row, row[0])) for row in rows)}")
            embedded.declare_postgres("t", *fields, "n int", cursor="n", silver=silver)
        else:
            embedded.declare("t", *fields, silver=silver)
            embedded.deliver("t", "id,code\n" + "".join(f"{number},{code}\n" for number, code in rows))
        embedded.passes("t")
    assert ids(embedded) == [1, 3]


def test_a_failed_batch_passes_once_its_row_is_deleted_at_the_source(embedded, postgres):
    reconciled(embedded, postgres, 1, "id int key", "email string required pii", "n int")
    postgres.execute("INSERT INTO t VALUES (2, NULL, 2), (3, 'canary', 3)")
    embedded.fails("t")
    postgres.execute("DELETE FROM t WHERE id = 2")
    embedded.passes("t")
    assert ids(embedded) == [1, 3]
