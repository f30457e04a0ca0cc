"""A literal that is compared with `pii` gives the answer that it would give in the clear."""

import pytest

from pla_dagster.errors import InvalidError

EMAIL = "canary@example.test"
TYPED = [
    ("string", " São ", "' São'"),
    ("string", "o'hara", r"'o\'hara'"),
    ("int", "-007", "-7"),
    ("int", "30", "'30'"),
    ("bigint", "9007199254740993", "9007199254740993L"),
    ("decimal(9,2)", "0.50", ".5"),
    ("decimal(9,2)", "100.00", "1e2"),
    ("decimal(9,0)", "100", "100.0BD"),
    ("boolean", "yes", "true"),
    ("date", "1990-02-13", "date '1990-02-13'"),
    ("date", "1990-02-13", "cast('1990-02-13' as date)"),
    ("timestamp", "2026-01-02T10:00:00.5Z", "timestamp'2026-01-02 07:00:00.5-03:00'"),
    ("binary", "ab", "X'6162'"),
]
QUERIES = [
    "select id from {t} where email <> 'b' and true",
    "select id from {t} where not email <=> 'a' -- é",
    "select id from {t} where ('a') = email or age in (40, 50, null)",
    "select id, case email when 'a' then 'a' when 'b' then 'x' end from {t}",
    "select id, nullif(email, 'a') is null, coalesce(email, '') = '', coalesce(email, '') = 'b' from {t}",
    "with c(n, who) as (select id, email from {t}) select n from (select n, who as w from c) where w='a'or w='z'",
    "select id from (select id, email from {t} union all select -id, email from {t}) where email = 'b'",
    "select id from {t} x where exists (select 1 from {t} y where y.id = x.id and y.email = 'a')",
    "select 1 where 'a' in (select email from {t})",
    "select email = 'a' as is_a, count(*) from {t} group by email = 'a' order by email = 'a'",
    "select count(*) from {t} group by email having email = 'a'",
    "select array_contains(collect_set(email), 'a') from {t}",
    "select count(*) from (select email from {t} except select 'a')",
]


def test_a_literal_of_every_type_is_hashed_as_copper_hashes_the_field(project):
    tests = ", ".join(f"c{n} = {literal} as is{n}" for n, (_, _, literal) in enumerate(TYPED))
    fields = [f"c{n} {datatype} pii" for n, (datatype, _, _) in enumerate(TYPED)]
    project.declare("t", *fields, gold={"sql": f"select {tests} from silver.t"})
    lines = ([f"c{n}" for n in range(len(TYPED))], [cell for _, cell, _ in TYPED])
    project.deliver("t", "\n".join(map(",".join, lines)))
    project.passes("t")
    assert project.rows("gold.t") == [(True,) * len(TYPED)]


def test_a_query_answers_as_it_does_in_the_clear(embedded, caplog):
    for name, classification in (("clear", "internal"), ("hashed", "pii")):
        embedded.declare(name, "id int", f"email string {classification}", f"age int {classification}")
        embedded.deliver(name, "id,email,age\n1,a,30\n2,b,40\n3,,\n")
        embedded.passes(name)
    for query in QUERIES:
        clear, hashed = (sorted(embedded.sql(query.format(t=f"gold.{name}")), key=repr) for name in ("clear", "hashed"))
        assert hashed == clear != [], query
    digest = embedded.column("silver.hashed", "email")[0]
    assert embedded.sql(f"select id from copper.hashed where email = '{digest}'") == [(1,)]
    assert embedded.sql("select id from bronze.hashed where email = 'a'") == [("1",)]
    assert embedded.sql("select distinct length(email) from silver.hashed where age = 30") == [(64,)]
    assert "'email' is a hash of pii, so length()" in caplog.text


def test_literals_follow_the_key_through_silver_and_other_golds(embedded, monkeypatch):
    computed = {"schema_config": {"columns": [{"silver_name": "is_them", "expression": f"email = '{EMAIL}'"}]}}
    embedded.declare("t", "id int key", "email string pii", silver=computed, gold={"sql": "select * from silver.t"})
    sql = f"select count_if(email = '{EMAIL}') as a, count_if(is_them = true) as b from gold.t"
    embedded.declare("u", "id int", gold={"sql": sql})
    embedded.deliver("t", f"id,email\n1,{EMAIL}\n2,other\n")
    embedded.deliver("u", "id\n1\n")
    for key in ("old", "new"):
        monkeypatch.setenv("PLA_HASH_KEY", key)
        assert embedded.run_all()["u"]["gold"].outcome == "written"
        assert embedded.rows("gold.u") == [(1, 1)]
    assert embedded.sql(f"select id from copper.t__current where email = '{EMAIL}'") == [(1,)]
    with monkeypatch.context() as changed:
        changed.setenv("PLA_HASH_KEY", "another")
        with pytest.raises(InvalidError, match=r"gold\.t was hashed with another key"):
            embedded.step("u", "gold", rebuild=True)
        with pytest.raises(InvalidError, match="the hash key has changed"):
            embedded.step("t", "silver", rebuild=True)


def test_a_literal_is_not_hashed_as_a_type_that_the_table_was_not_built_with(embedded):
    embedded.declare("t", "zip string pii")
    embedded.declare("u", "id int", gold={"sql": "select zip from silver.t"})
    embedded.deliver("t", "zip\n007\n")
    embedded.deliver("u", "id\n1\n")
    embedded.passes("t")
    embedded.declare("t", "zip int pii")
    embedded.passes("u")
    with pytest.raises(InvalidError, match="has been run as it now stands"):
        embedded.sql("select 1 from silver.t where zip = '007'")
    # It was built under the contract that had passed.
    assert embedded.sql("select 1 from gold.u where zip = '007'") == [(1,)]
    embedded.write_contract("t", "metadata: {}")
    embedded.step("u", "gold", rebuild=True)
    with pytest.raises(InvalidError, match="has been run as it now stands"):
        embedded.sql("select 1 from gold.u where zip = '007'")
    embedded.declare("t", "zip string pii")
    embedded.passes("u")
    assert embedded.sql("select 1 from gold.u where zip = '007'") == [(1,)]
