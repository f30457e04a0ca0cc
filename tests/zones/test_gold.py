from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from pla_dagster.errors import InvalidError
from pla_dagster.zones.status import unseen_inputs

JOIN = """
with priced as (
  select silver.sales.currency, amount * rate as usd
  from silver.sales join `gold`.`rates` r on r.currency = sales.currency
)
select currency as Currency, sum(usd) as usd, count(*) as n, 'silver.sales ${x}' as label from priced group by currency;
"""


@pytest.fixture
def joined(project):
    project.declare("rates", "currency string key public", "rate decimal(9,2)")
    project.declare("sales", "currency string public", "amount decimal(9,2) confidential", gold={"sql": JOIN})
    project.deliver("rates", "currency,rate\nEUR,2\n")
    project.deliver("sales", "currency,amount\nEUR,1.25\nEUR,1\n")
    return project


def test_sql_joins_other_contracts_and_follows_a_change_in_them(joined):
    report = joined.run_all()["sales"]["gold"]
    assert joined.rows("gold.sales") == [("EUR", Decimal("4.5"), 2, "silver.sales ${x}")]
    assert [(c.name, c.classification) for c in report.columns[:2]] == [("Currency", "public"), ("usd", "confidential")]
    sales = joined.load().tables["sales"]
    assert unseen_inputs(joined.settings, sales) is None
    joined.deliver("rates", "currency,rate\nEUR,4\n")
    joined.passes("rates")
    assert unseen_inputs(joined.settings, sales)
    assert [report.outcome for report in joined.run("sales").values()] == ["unchanged"] * 3 + ["written"]
    assert joined.rows("gold.sales", "usd") == [(9,)]


def test_an_input_that_was_never_built_names_the_command(joined):
    with pytest.raises(InvalidError, match="run `pla run rates` first"):
        joined.run("sales")


def test_technical_columns_stop_at_gold(project):
    project.declare("t", "v int", gold={"sql": "select distinct * from silver.t"})
    project.deliver("t", "v\n1\n1\n")
    project.passes("t")
    assert project.records("gold.t") == [{"v": 1}]
    project.declare("t", "v int", gold={"sql": "select *, _position as line, null as nothing from silver.t"})
    project.passes("t")
    assert project.rows("gold.t") == [(1, 2, None), (1, 3, None)]
    assert list(project.records("gold.t")[0]) == ["v", "line", "nothing"]


def test_sql_that_fails_on_the_data_leaves_gold_as_it_was(project):
    project.declare("t", "v int")
    project.deliver("t", "v\n0\n")
    project.passes("t")
    project.declare("t", "v int", gold={"sql": "select 1 div v as inverse from silver.t"})
    assert "met a division by zero; write try_divide" in project.fails("t").message
    assert project.sql("select * from gold.t") == [(0,)]


def test_a_mistake_in_a_query_is_told_in_the_querys_own_names(embedded):
    embedded.declare("t", "id int", "email string", gold={"sql": "select id, email from silver.t group by id"})
    embedded.declare("broken", "id datetime")
    embedded.deliver("t", "id,email\n1,a\n")
    with pytest.raises(InvalidError, match="Gold's SQL: 'email' is neither in GROUP BY nor in an aggregate"):
        embedded.run("t")
    for sql, cause in [
        ("select id, count(*) from silver.t", "'id' is neither in GROUP BY"),
        ("select id from silver.t group by id having email > 'a'", "neither in GROUP BY"),
        ("select t.emial from silver.t", "unknown column 'emial'; did you mean 'email'"),
        ("select cast(email as int) from silver.t", "cannot be cast; declare the type in Copper"),
        ("select * from silver.broken", "its contract is invalid"),
    ]:
        with pytest.raises(InvalidError, match=cause):
            embedded.sql(sql)


def exported(project, zone, *columns):
    table = pq.read_table(project.lake / "exports" / zone / "t")
    return sorted(zip(*(table[name].to_pylist() for name in columns), strict=True))


def test_the_parquet_folder_holds_the_rows_that_count(project):
    as_parquet = {"destination": {"format": "parquet"}}
    project.declare("t", "id int", mode="incremental", bronze=as_parquet)
    for file, content, expected in [
        ("a.csv", "id\n1\n", [("1",)]),
        ("b.csv", "id\n2\n", [("1",), ("2",)]),
        ("a.csv", "id\n3\n", [("2",), ("3",)]),
    ]:
        project.deliver("t", content, file)
        project.passes("t", "bronze")
        assert exported(project, "bronze", "id") == expected
    project.deliver("t", "id,note\n4,new\n", "c.csv")
    project.passes("t", "bronze")
    assert exported(project, "bronze", "id", "note") == [("2", None), ("3", None), ("4", "new")]


def test_the_parquet_folder_of_a_full_load_is_its_latest_snapshot(project):
    as_parquet = {"destination": {"format": "parquet"}}
    project.declare("t", "id int", bronze=as_parquet, gold=as_parquet, allow_empty=True)
    for content, expected in [("id\n1\n2\n", [1, 2]), ("id\n", []), ("id\n3\n", [3])]:
        project.deliver("t", content)
        project.passes("t")
        assert exported(project, "bronze", "id") == [(str(value),) for value in expected]
        assert exported(project, "gold", "id") == [(value,) for value in expected]
    project.declare("t", "id int", bronze=as_parquet, allow_empty=True)
    project.passes("t")
    assert not (project.lake / "exports/gold/t").exists()


def test_a_query_knows_the_further_names_and_only_reads(project):
    project.declare(
        "t", "id int", gold={"destination": {"unity": {"schema_unity": "shop", "table_unity": "TB_ORDERS"}}}
    )
    project.deliver("t", "id\n1\n")
    with pytest.raises(InvalidError, match="has not been built"):
        project.sql("select * from gold.t")
    project.passes("t")
    assert project.sql("select id, status from shop.tb_orders, copper._contract_metadata") == [(1, "PASSED")]
    for sql, cause in [
        ("select * from glod.t", r"did you mean 'gold\.t'"),
        ("delete from gold.t", "expected a SELECT"),
        ("select nope from gold.t", "nope"),
        ("select * from t", "<zone>.<name>"),
    ]:
        with pytest.raises(InvalidError, match=cause):
            project.sql(sql)
