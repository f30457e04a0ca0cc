"""Where the embedded engine reads SQL otherwise than Spark, pla corrects it or warns."""

from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from pla_dagster.contract.portability import differences
from pla_dagster.contract.sql import typed_query
from pla_dagster.contract.table import Column, TableRef
from pla_dagster.lake.engine import Engine

FIELDS = ("id int key", "amount decimal(9,2)", "rate double", "day date", "at timestamp")
ROWS = "id,amount,rate,day,at\n1,2.55,0.25,2026-01-01,2026-01-01 10:00\n2,9.99,0.75,2026-01-02,2026-01-02 10:00\n"
NET = "case when id = 2 then 0 else amount end"
UNION = "select id as a, 0 as b from silver.t where id = 1 union all select amount, rate from silver.t where id = 1"


@pytest.mark.parity
def test_a_case_keeps_its_widest_branch(project):
    computed = [{"silver_name": "net", "expression": NET}, {"silver_name": "at_", "expression": "if(id = 2, day, at)"}]
    columns = [{"source_name": "id"}, {"source_name": "amount"}, *computed]
    gold = {"sql": f"select sum({NET}) as total, max(named_struct('a', {NET})) as most from silver.t"}
    project.declare("t", *FIELDS, silver={"schema_config": {"columns": columns}}, gold=gold)
    project.deliver("t", ROWS)
    project.passes("t")
    assert project.rows("silver.t", "net", "at_") == [
        (0, datetime(2026, 1, 2, tzinfo=UTC)),
        (Decimal("2.55"), datetime(2026, 1, 1, 10, tzinfo=UTC)),
    ]
    assert project.rows("gold.t") == [(Decimal("2.55"), {"a": Decimal("2.55")})]
    assert project.sql(f"select {NET} as n, {NET} as n from silver.t where id = 1") == [(Decimal("2.55"),) * 2]


def test_a_case_is_not_cut_down_to_a_declared_type(project):
    columns = [{"source_name": "id"}, {"silver_name": "net", "expression": NET, "datatype": "int"}]
    project.declare("t", *FIELDS, silver={"schema_config": {"columns": columns}})
    project.deliver("t", ROWS)
    assert "net is not a valid int" in project.fails("t").message


@pytest.mark.parametrize("gold", [{"sql": UNION}, {"transform": "steps:build"}], ids=["sql", "python"])
def test_a_union_keeps_its_widest_branch(project, gold):
    body = "one = t.where('id = 1'); return one.selectExpr('id a', '0 b').union(one.select('amount', 'rate'))"
    project.write("steps.py", f"def build(t):\n    {body}\n")
    project.declare("t", *FIELDS, gold=gold)
    project.deliver("t", ROWS)
    project.passes("t")
    assert project.rows("gold.t") == [(1, 0), (Decimal("2.55"), 0.25)]


BUSIEST = "select max(n) as most from (select day, count(*) as n from silver.t group by day)"


@pytest.mark.parametrize("gold", [{"sql": BUSIEST}, {"transform": "steps:build"}], ids=["sql", "python"])
def test_counts_are_aggregated_when_each_file_holds_one_group(project, gold):
    project.write("steps.py", "def build(t):\n    return t.groupBy('day').count().selectExpr('max(count) as most')\n")
    project.declare("t", "id int key", "day date", silver={"schema_config": {"partition_by": ["day"]}}, gold=gold)
    project.deliver("t", "id,day\n1,2026-01-01\n2,2026-01-01\n3,2026-01-02\n")
    project.passes("t")
    assert project.rows("gold.t") == project.sql(BUSIEST) == [(2,)]


def test_subqueries_see_every_row(project):
    project.declare("t", *FIELDS)
    project.deliver("t", ROWS)
    project.passes("t")
    assert project.sql(
        "select id, (select count(*) from silver.t b where b.id = a.id + 1) as next from silver.t a "
        "where exists (select 1 from silver.t c where c.day = a.day) and id in (select id from gold.t) order by id"
    ) == [(1, 1), (2, 0)]


TABLE = """(select * from values
  (date'2026-03-01', timestamp'2026-03-01 09:00:00', 'o-neil', 1),
  (date'2025-01-01', null, null, 1) as t(d, ts, s, n))"""
COLUMNS = [Column("d", "date"), Column("ts", "timestamp"), Column("s", "string"), Column("n", "int")]
NOON = "timestamp'2026-02-27 12:00:00'"
WARNED = [
    # What is written, what Spark answers, and what the warning advises.
    ("weekday(d)", 6, "pmod(dayofweek(d) + 5, 7)"),
    ("extract(dow from d)", 1, "dayofweek(d)"),
    ("date_part('dow', d)", 1, "dayofweek(d)"),
    (f"timestampdiff(day, {NOON}, ts)", 1, f"datediff(ts, {NOON}) - 1"),
    ("cast(d - date'2026-02-27' as string)", "INTERVAL '2' DAY", None),
    (
        "sum(n) over (order by d range between interval 30 days preceding and current row)",
        1,
        "sum(n) over (order by unix_date(d) range between 30 preceding and current row)",
    ),
    ("rint(2.5)", 2, None),
    ("format_number(0.15, 1)", "0.2", None),
    ("initcap(s)", "O-neil", None),
    ("nvl2(s, 1, 0)", 1, "case when s is not null then 1 else 0 end"),
    ("zeroifnull(0.1)", Decimal("0.1"), "coalesce(0.1, 0)"),
    ("to_json(named_struct('a', 2.50))", '{"a":2.50}', None),
    ("regexp_replace(s, '(o)', '$1x')", "ox-neil", None),
    ("left(s, n - 2)", "", "left(s, greatest(n - 2, 0))"),
    ("size(split(s, ''))", 6, None),
    ("(select percentile_approx(month(d), 0.3) from silver.t)", 1, None),
    ("(select count(*) from (select n from silver.t intersect all select 1))", 1, None),
]


@pytest.mark.parametrize(("sql", "sparks", "advised"), WARNED, ids=[case[0][:30] for case in WARNED])
def test_each_warning_is_due_and_its_advice_holds(folder, engine, sql, sparks, advised):
    spark = Engine(replace(folder.settings, engine=engine)).spark

    def answer(expression):
        return spark.sql(f"select {expression} as v from silver.t order by d desc".replace("silver.t", TABLE)).first()[
            0
        ]

    def warnings(expression):
        query = f"select {expression} as v from silver.t"
        return list(differences(typed_query(query, {TableRef("silver", "t"): COLUMNS})))

    assert len(warnings(sql)) == 1
    assert (answer(sql) == sparks) == (engine == "spark")
    if advised:
        assert (answer(advised), warnings(advised)) == (sparks, [])


def test_a_table_that_was_cut_to_its_first_branch_is_built_again(embedded, monkeypatch):
    columns = [{"silver_name": "net", "expression": NET}]
    embedded.declare("t", *FIELDS, silver={"schema_config": {"columns": columns}})
    embedded.declare("u", *FIELDS, gold={"sql": f"select sum({NET}) as total from silver.u"})
    for name in "tu":
        embedded.deliver(name, ROWS)
    with monkeypatch.context() as earlier:
        earlier.setattr("pla_dagster.contract.data_hashes.widened", lambda content, _: content)
        earlier.setattr("pla_dagster.lake.true_types.is_connect", lambda _: False)
        embedded.run_all()
    assert (embedded.rows("gold.t", "net"), embedded.rows("gold.u")) == ([(0,), (2,)], [(2,)])
    embedded.run_all()
    assert (embedded.rows("gold.t", "net"), embedded.rows("gold.u")) == (
        [(0,), (Decimal("2.55"),)],
        [(Decimal("2.55"),)],
    )
