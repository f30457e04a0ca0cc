from datetime import UTC, datetime

import pytest

from pla_dagster.errors import InvalidError


def day(number):
    return number and datetime(2026, 1, number, tzinfo=UTC)


def versions(project, *columns):
    records = sorted(project.records("silver.t__history"), key=lambda r: (r["id"], r["_valid_from"], r["_batch"]))
    return [tuple(record[name] for name in columns) for record in records]


def test_versions_take_their_place_in_time_also_around_a_delete(project):
    silver = {
        "history": True,
        "schema_config": {"order_by": ["at"]},
        "deletes": {"detect": "flag", "column": "gone", "values": ["true"]},
    }
    gold = {
        "sql": "select v from silver.t__history where _valid_from <= date'2026-01-02' and _valid_to > date'2026-01-02'"
    }
    project.declare(
        "t", "id int key", "v string", "at date", "gone boolean", mode="incremental", silver=silver, gold=gold
    )
    files = (
        "1,a,2026-01-01,\n1,c,2026-01-03,\n1,,2026-01-05,true",
        "1,b,2026-01-02,\n1,c,2026-01-03,\n1,d,2026-01-08,",
    )
    for number, rows in enumerate(files):
        project.deliver("t", f"id,v,at,gone\n{rows}\n", f"{number}.csv")
        project.passes("t")
    assert versions(project, "v", "_valid_from", "_valid_to", "_deleted") == [
        ("a", day(1), day(2), False),
        ("b", day(2), day(3), False),
        ("c", day(3), day(5), True),
        ("d", day(8), None, False),
    ]
    assert project.rows("gold.t") == [("b",)]


def test_a_key_that_a_table_loses_and_gets_back_has_a_gap(embedded, postgres):
    postgres.execute("CREATE TABLE t (id int, n date DEFAULT '2026-01-01'); INSERT INTO t VALUES (1), (2)")
    silver = {"history": True, "deletes": {"detect": "reconcile"}}
    embedded.declare_postgres("t", "id int key", "n date", cursor="n", silver=silver)
    for change in ("SELECT 1", "DELETE FROM t WHERE id = 1", "INSERT INTO t VALUES (1)"):
        postgres.execute(change)
        embedded.passes("t")
    first, second, _ = versions(embedded, "_valid_from", "_valid_to", "_deleted")
    assert day(1) == first[0] < first[1] < second[0]
    assert (first[2], second[1:]) == (True, (None, False))


def test_snapshots_make_a_version_only_of_what_changed_and_outlast_a_new_contract(project):
    project.declare("t", "id int key", "v string", silver={"history": True})
    for rows in ("1,a\n2,canary\n3,x", "1,b\n3,x"):
        project.deliver("t", f"id,v\n{rows}\n")
        project.passes("t")
    project.declare("t", "id bigint key", "v string pii", silver={"history": True})
    project.deliver("t", "id,v\n1,b\n2,canary\n3,x\n")
    project.passes("t")
    assert versions(project, "id", "_batch", "_is_current", "_deleted") == [
        (1, 1, False, False),
        (1, 2, True, False),
        (2, 1, False, True),
        (2, 3, True, False),
        (3, 1, True, False),
    ]


def test_history_must_be_asked_for(folder):
    folder.declare("t", "id int key")
    with pytest.raises(InvalidError, match=r"needs `silver\.history: true`"):
        folder.sql("select * from silver.t__history")
    folder.declare("u", "id int", silver={"history": True}, gold={"sql": "select id from silver.t__history"})
    assert [problem.partition("error: ")[2] for problem in folder.problems()] == [
        "history is kept by key, but no column is `primary_key`",
        "sql: silver.t__history needs `silver.history: true` in t",
    ]
