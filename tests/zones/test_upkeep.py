import pytest

from pla_dagster.lake import delta
from tests.support.invariants import files_holding

DELETES = {"deletes": {"detect": "flag", "column": "op", "values": ["D"]}}


def load(project, *files):
    for number, rows in enumerate(files):
        project.deliver("t", f"id,name,op\n{rows}\n", f"{number}.csv")
        project.passes("t")


def holders(project, word):
    return {file.split("/")[0] for file in files_holding(project.lake, word) if "_delta_log" not in file}


def test_upkeep_changes_no_row_and_runs_go_on_after_it(project):
    project.declare("t", "id int key", "name string", "op string", mode="incremental", silver=DELETES)
    load(project, "1,Zebedee,\n2,Bo,", "1,,D")
    assert project.maintain(seconds=3600).hard_deleted == {"t": 0}
    assert holders(project, "Zebedee") == {"bronze", "copper", "silver", "gold"}
    result = project.maintain()
    assert (result.hard_deleted, holders(project, "Zebedee")) == ({"t": 1}, {"bronze", "copper"})
    assert {kept.files_after for kept in result.tables if kept.table in ("bronze.t", "copper._contract_metadata")} == {
        1
    }
    assert project.trail("t", "_status") == [("hard-deleted",)]
    assert {report.outcome for report in project.passes("t").values()} == {"unchanged"}
    load(project, "1,Zebedee,\n2,Bo,", "1,,D", "3,Cy,")
    assert project.reports[-2].accounting.read == 1
    assert project.rows("gold.t", "name") == [("Bo",), ("Cy",)]


def test_the_version_that_the_ledger_names_outlasts_any_retention(embedded):
    embedded.declare("t", "id int", "name string", "op string", mode="incremental")
    load(embedded, "1,a,", "2,b,", "3,c,")
    for _ in range(2):
        embedded.maintain()
    first, *_, last = (version for _, version in embedded.ledger("copper_version"))
    location = str(embedded.lake / "copper/t")
    assert delta.query(delta.open_table(location, last)).num_rows == 3
    with pytest.raises(Exception, match=r"(?i)version|log"):
        delta.open_table(location, first)


def test_a_delete_is_not_hard_while_another_contracts_gold_still_holds_the_row(embedded):
    embedded.declare("t", "id int key", "name string", "op string", mode="incremental", silver=DELETES)
    embedded.declare("u", "id int", gold={"sql": "select name from gold.t"})
    embedded.deliver("u", "id\n1\n")
    load(embedded, "1,Zebedee,")
    embedded.passes("u")
    load(embedded, "1,Zebedee,", "1,,D")
    assert embedded.maintain().hard_deleted == {"t": 0}
    embedded.passes("u")
    assert embedded.maintain().hard_deleted == {"t": 1}
