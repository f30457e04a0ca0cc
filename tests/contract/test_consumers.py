import pytest

from pla_dagster.contract.table import TableRef
from pla_dagster.orchestration.selection import chains, connected_groups

CURRENT = "select id from copper.sales__current"


@pytest.fixture
def sales(folder):
    deletes = {"detect": "reconcile"}
    folder.declare("sales", "id int key", "email string pii", "card string restricted", silver={"deletes": deletes})
    folder.write("steps.py", "def build(rows):\n    return rows\n")
    return folder


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"table": "sails"}, "consumes: unknown table copper.sails; did you mean 'copper.sales'"),
        ({"table": "revenue"}, "revenue is a consumer, and has no Copper"),
        ({"silver": {"sql": "select id from copper.sales"}}, "deleted rows; Silver reads copper.sales__current"),
        ({"silver": {"sql": "select id from silver.sales"}}, "this Silver must read copper.sales__current"),
        ({"silver": {"sql": "select card from copper.sales__current"}}, "'card' is restricted"),
        ({"silver": {"sql": f"{CURRENT} union select id from gold.revenue"}}, "a cycle: "),
        ({"silver": {"sql": CURRENT, "transform": "steps:build"}}, "either `sql` or `transform`"),
        ({"silver": {"sql": CURRENT, "inputs": ["silver.sales"]}}, "SQL names its own tables"),
        ({"silver": {"sql": CURRENT, "primary_key": ["di"]}}, "Silver has no column 'di'"),
        ({"silver": {"history": True}}, "unknown key 'history'"),
        ({"gold": {"sql": "select _batch as batch from silver.revenue"}}, "unknown column '_batch'"),
        ({"gold": {"transform": "steps:biuld"}}, "has no function 'biuld'; did you mean 'build'"),
        ({"gold": {"transform": "steps:build", "inputs": ["bronze.sales"]}}, "bronze.sales is unchecked data"),
        ({"gold": {"transform": "steps:build", "columns": {"n": {"classification": "public"}}}}, "say why in `reason`"),
        ({"top": {"workflow": {"schedule": "0 5 * * *"}}}, "unknown key 'schedule'"),
    ],
)
def test_a_consumers_mistake_is_named_and_leaves_the_producer_valid(sales, keys, said):
    sales.consume("revenue", **{"table": "sales", **keys})

    assert [problem for problem in sales.problems() if said in problem and "revenue.yaml" in problem], sales.problems()
    assert "sales" in sales.load().tables


@pytest.mark.parametrize(
    ("silver", "said"),
    [
        ({"sql": CURRENT, "history": True}, "`history` does not go with Silver's `sql`"),
        ({"sql": CURRENT, "deletes": {"detect": "reconcile"}}, "`consumes: {table: copper.sales}`"),
        ({"primary_key": ["id"]}, "`primary_key` goes with `sql` or `transform`"),
    ],
)
def test_what_follows_single_rows_does_not_mix_with_sql(folder, silver, said):
    folder.declare("sales", "id int key", silver=silver)

    assert [said in problem for problem in folder.problems()] == [True]


def test_a_run_of_the_producer_holds_its_consumers_after_its_deletes(sales):
    sales.consume("revenue", "sales")
    sales.consume("resting", "sales", top={"workflow": {"paused": True}})
    sales.declare("other", "id int")
    project = sales.load("sales")
    refs = chains(project, ["sales"])

    assert [str(ref) for ref in refs[4:]] == ["silver.revenue", "gold.revenue"]
    assert connected_groups(project, refs) == [[*refs[4:], *refs[:4]]]
    assert project.upstream(TableRef("silver", "revenue")) == [("copper", "sales"), ("silver", "sales")]
    assert "other" not in project.tables


def test_the_platform_can_forbid_python_to_a_consumer(sales):
    sales.consume("revenue", "sales", gold={"transform": "steps:build"})
    sales.platform(environments={"prd": {"allow": {"behaviours": ["full_load"]}}})

    assert ["prd does not allow transform" in problem for problem in sales.problems()] == [True]
