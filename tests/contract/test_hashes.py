"""What `pla validate` says of SQL over hashed columns."""

import pytest

FIELDS = ("id int key", "email string pii", "age int pii", "born date pii", "town string")

FINE = [
    "select distinct email, age from silver.t where email is not null and isnull(age)",
    "select email, count(*) as n, count(distinct age, born) as m from silver.t group by all having n > 1 order by n",
    "select town, count(email) as email from silver.t group by town order by email",
    "select a.id from silver.t a join copper.t b on a.email = b.email join silver.t c on c.age <=> a.age",
    "select id from silver.t where email in (select email from copper.t) and exists (select age from copper.t)",
    "select first(email, true) as a, any_value(age) as b, max_by(email, id) as c, size(collect_set(age)) + 1 as d"
    " from silver.t",
    "select row_number() over (partition by email order by id) as n, lag(email) over (order by id) as e from silver.t",
    "select coalesce(email, 'none') as e, if(id > 1, email, null) as f, cast(age as string) as g from silver.t",
    "with c as (select town, count(email) as email from silver.t group by 1) select sum(email) as n from c",
    "select email from silver.t union all select null union all select email from copper.t",
    "select id from (select id, town as email from silver.t) where email like 'R%'",
    "select email, count(*) as n from silver.t group by rollup(email)",
    "select email from silver.t group by grouping sets ((email), (email, town), ())",
]
REFUSED = [
    ("select id from silver.t where email like '%@example.test'", "email", "LIKE"),
    ("select id from silver.t where age > 17", "age", "comparison by size"),
    ("select id from silver.t where age between 1 and 2", "age", "BETWEEN"),
    ("select age + 1 as a from silver.t", "age", "arithmetic"),
    ("select sum(age) as a from silver.t", "age", "sum()"),
    ("select avg(distinct age) as a from silver.t", "age", "avg()"),
    ("select lower(email) as a from silver.t", "email", "lower()"),
    ("select cast(age as int) as a from silver.t", "age", "a cast"),
    ("select id from silver.t where age", "age", "a condition"),
    ("select id from silver.t where email = town", "email", "never equals a clear value"),
    ("select id from silver.t where email = lower('A')", "email", "never equals a clear value"),
    ("select id from silver.t where town in (select email from copper.t)", "email", "never equals a clear value"),
    ("select id from silver.t natural join (select town as email from copper.t)", "email", "never equals a clear"),
    ("select id from silver.t where age = born", "age", "never equals a hashed date"),
    ("select id from silver.t where age = 'canary'", "age", "must be a value of type int"),
    ("select id from silver.t where email = 7", "email", "must be quoted text"),
    ("select 'canary' as a, email = a as b from silver.t", "email", "in the comparison itself"),
    ("with c(x) as (select born from silver.t) select year(x) as y from c", "born", "a date function"),
    ("select length(e) as n from silver.t lateral view explode(array(email)) v as e", "email", "length()"),
    ("select * from (select id, email from silver.t) pivot (count(id) for email in ('a'))", "email", "IN"),
]
DOUBTED = [
    ("select max(age) as a from silver.t", "age", "max() follows the order of the hashes"),
    ("select id from silver.t order by email", "email", "ORDER BY"),
    ("select email from silver.t order by 1", "email", "ORDER BY"),
    ("select rank() over (order by age) as a from silver.t", "age", "ORDER BY"),
    ("select md5(concat(email, town)) as a from silver.t", "email", "concat() gets the hash"),
    ("select coalesce(email, town) as a from silver.t", "email", "some of each"),
    ("select email from silver.t union select town from silver.t", "email", "some of each"),
]


@pytest.mark.parametrize("sql", FINE)
def test_what_holds_for_a_hash_is_accepted(folder, sql):
    folder.declare("t", *FIELDS, gold={"sql": sql})
    assert folder.problems() == []


@pytest.mark.parametrize(
    ("severity", "sql", "column", "words"),
    [("error", *case) for case in REFUSED] + [("warning", *case) for case in DOUBTED],
)
def test_any_other_use_names_the_column_and_no_value(folder, severity, sql, column, words):
    folder.declare("t", *FIELDS, gold={"sql": sql})
    (problem,) = folder.problems()
    assert f"{severity}: sql: '{column}' is a hash of pii" in problem
    assert words in problem
    assert "canary" not in problem


def test_a_hash_is_followed_through_silver_and_other_golds(folder):
    columns = [
        {"source_name": "id"},
        {"source_name": "email", "silver_name": "Mail"},
        {"silver_name": "known", "expression": "email is not null"},
        {"silver_name": "contact", "expression": "coalesce(Mail, 'none')"},
    ]
    folder.declare("t", *FIELDS, silver={"schema_config": {"columns": columns}})
    folder.declare("u", "id int", gold={"sql": "select contact as who, known from gold.t"})
    folder.declare("v", "id int", gold={"sql": "select upper(who) as a, cast(known as int) as b from gold.u"})
    (problem,) = folder.problems()
    assert problem.startswith("contracts/tables/test/v.yaml")
    assert "'who' is a hash of pii, so upper()" in problem


@pytest.mark.parametrize(
    ("column", "words"),
    [
        ({"expression": "email like '%@example.test'"}, "error: expression: 'email' is a hash of pii, so LIKE"),
        ({"expression": "age", "datatype": "int"}, "error: 'c' is a hash of pii, so it is a string"),
        ({"expression": "email || town"}, "warning: expression: 'email' is a hash of pii, so ||"),
    ],
)
def test_silvers_expressions_are_held_to_the_same(folder, column, words):
    folder.declare("t", *FIELDS, silver={"schema_config": {"columns": [{"silver_name": "c", **column}]}})
    (problem,) = folder.problems()
    assert words in problem
