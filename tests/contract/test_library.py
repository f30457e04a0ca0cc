import pytest

from pla_dagster.contract.library import check_library, shipped_rules
from pla_dagster.contract.rule_sql import filled

FIELDS = ("n int", "pay int confidential", "email string pii", "card string restricted")


def test_the_shipped_rules_pass_the_checks_of_a_projects_own():
    assert len(shipped_rules()) > 10
    assert list(check_library(shipped_rules())) == []


def test_a_colon_is_a_parameter_only_outside_text_names_and_comments():
    sql = """:a + ':a' + "\\":a" + `:a` + x::a + :ab /* :a */ -- :a"""
    assert filled(sql, {"a": "1"}) == "1" + sql[2:]


@pytest.mark.parametrize(
    ("definition", "words"),
    [
        ({"sql": "n >"}, "not valid SQL"),
        ({"sql": "n > 0; drop table t"}, "exactly one statement"),
        ({"sql": "n in (select id from silver.u)"}, "no subquery"),
        ({"sql": "sum(n) > 0"}, "one row at a time"),
        ({"sql": "n > :limt", "parameters": {"limit": "int"}}, "':limt' is not a parameter; did you mean 'limit'?"),
        ({"sql": "n > 0", "parameters": {"limit": "int"}}, "does not use ':limit'"),
        ({"sql": "n > :x", "parameters": {"x": {"type": "int", "default": "a"}}}, "'a' is not a value of type int"),
        ({"sql": "n > :previous_rows"}, "':previous_rows' is not a parameter"),
        ({"sql": "n > 0", "tolerance": "0.5"}, "neither a count of rows"),
        ({"sql": "count(*)", "over": "table"}, "bound it with `min`, `max` or `equals`"),
        ({"sql": "count(*)", "over": "table", "min": 1, "equals": 2}, "either `equals`, or `min` and `max`"),
        ({"sql": "m > 0"}, "unknown column 'm'"),
        ({"sql": "n + 1"}, "must be a condition"),
        ({"sql": "sum(n) > 1", "over": "table", "min": 1}, "must be a number"),
        ({"sql": "n", "over": "table", "min": 1}, "'n' must stand in an aggregate"),
        ({"sql": "count(card)", "over": "table", "min": 1}, "only a rule over a row can read it"),
        ({"sql": "max(length(email))", "over": "table", "min": 1}, "would see the hash"),
        ({"sql": "count_if(email = 'a')", "over": "table", "min": 1}, "pii can only be counted"),
        (
            {
                "sql": ":z",
                "let": {
                    "a": "n",
                    **{
                        b: f":{a} + :{a}"
                        for a, b in zip("abcdefghijklmnopqrstuvwxy", "bcdefghijklmnopqrstuvwxyz", strict=True)
                    },
                },
            },
            "over 100,000 characters",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_rule_that_cannot_work_is_refused(folder, definition, words):
    folder.library(mine=definition)
    folder.declare("t", *FIELDS, rules=["mine"])
    folder.declare("u", "id int")
    assert words in "\n".join(folder.problems())
    assert list(folder.load().tables) == ["u"]


@pytest.mark.parametrize(
    ("use", "words"),
    [
        ("emial", "no rule 'emial' in contracts/rules.yaml; did you mean 'email'?"),
        ("email", "it needs `with: {column: …}`"),
        ({"rule": "email", "with": {"column": "mail"}}, "'mail' is not a field; did you mean 'email'?"),
        ({"rule": "email", "with": {"column": "email", "strict": 1}}, "no parameter 'strict'"),
        ({"rule": "email", "with": {"column": "email"}, "over": "table"}, "cannot be over a table"),
        ({"rule": "length", "with": {"column": "email", "max": "1) or (true"}}, "is not a value of type int"),
        ("row_count", "it could never fail; set max or min under `with`"),
        ({"rule": "volume_change", "over": "file"}, "no earlier run to compare with"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_use_that_cannot_work_is_refused(folder, use, words):
    folder.declare("t", *FIELDS, rules=[use])
    (problem,) = folder.problems()
    assert words in problem


def test_a_contract_cannot_soften_a_rule_of_the_catalog(folder):
    folder.catalog(email={"rules": ["email"]})
    folder.declare(
        "t", {"field": "email", "type": "string", "rules": ["email", {"rule": "email", "severity": "warning"}]}
    )
    rules = [(rule.name, rule.severity) for rule in folder.load().tables["t"].rules]
    assert rules == [("email(email)", "error"), ("email(email) #2", "warning")]


def test_a_projects_rule_wins_over_a_shipped_one_and_is_warned_of_what_differs_by_engine(folder):
    folder.library(email={"parameters": {"column": "column"}, "sql": r":column rlike '\\w+@example[.]com'"})
    folder.declare("t", {"field": "email", "type": "string", "rules": ["email"]})
    assert "example" in folder.load().tables["t"].rules[0].sql
    assert "differ between engines" in folder.problems()[0]
