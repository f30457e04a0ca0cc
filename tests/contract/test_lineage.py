import pytest

from pla_dagster.contract.sql import output_columns
from pla_dagster.contract.table import Column, TableRef

SCHEMAS = {
    TableRef("silver", "a"): [
        Column("Id", "int", "public"),
        Column("pay", "int", "confidential"),
        Column("tags", "array<string>", "pii"),
        Column("home", "struct<city:string>", "confidential"),
    ],
    TableRef("silver", "b"): [Column("id", "int", "public"), Column("name", "string", "internal")],
}


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select ID as x from silver.a", "public"),
        ("select id + pay as x from silver.a", "confidential"),
        ("select case when pay > 0 then id end as x from silver.a", "confidential"),
        ("with c as (select pay as p, id from silver.a) select max(p) as x from c", "confidential"),
        ("select id as x from silver.b union all select pay from silver.a", "confidential"),
        ("select (select max(pay) from silver.a) as x from silver.b", "confidential"),
        ("select rank() over (order by pay) as x from silver.a", "confidential"),
        ("select tag as x from silver.a lateral view explode(tags) t as tag", "pii"),
        ("select explode(tags) as x from silver.a", "pii"),
        ("select home.city as x from silver.a", "confidential"),
        ("select to_json(struct(*)) as x from silver.a", "pii"),
        ("select name as x from silver.a join silver.b using (id)", "internal"),
        ("select count(*) as x from silver.a", "internal"),
        ("select x from (select id, pay from silver.a) t(y, x)", "confidential"),
        ("select x from (select id, pay from silver.a) pivot (sum(pay) for id in (1 as x))", "confidential"),
    ],
)
def test_a_column_is_as_sensitive_as_its_most_sensitive_input(sql, expected):
    assert [(column.name, column.classification) for column in output_columns(sql, SCHEMAS)] == [("x", expected)]
