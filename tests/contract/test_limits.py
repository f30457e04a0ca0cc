"""Contracts at each limit and past it, and those that once ended in a stack trace or a hang."""

import json

import pytest

from pla_dagster import limits
from pla_dagster.contract.document import parse_document
from pla_dagster.errors import InvalidError
from tests.support.fuzzing import hang_guard
from tests.support.project import contract

FIELDS = ("id int key", "qty int", "email string pii")


@pytest.fixture(autouse=True)
def _no_hang():
    with hang_guard():
        yield


def aliases(first, each, count):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} {each.replace('#', f'*a{n}')}\n" for n in range(count))


YAML = {
    "doubling": (aliases("x", "[#, #]", 40), "aliases unfold into more than 500,000 values"),
    "long text": (aliases("x" * 100_000, "[#, #]", 9), "aliases unfold into more than 32,000,000 characters"),
    "long key": (aliases("{? " + "x" * 100_000 + " : a}", "[#, #]", 9), "more than 32,000,000 characters"),
    "deep": ("[" * 52 + "]" * 52, "nested more than 50 levels deep"),
    "deep through aliases": (aliases("x", "[[[[#]]]]", 300), "nested more than 50 levels deep"),
    "repeats": ("k: a\n" * 100_000, "the rest of the file is not read"),
}


@pytest.mark.parametrize("case", YAML)
def test_yaml_past_a_limit(case):
    text, message = YAML[case]
    document = parse_document(text, "a.yaml")
    assert document.content is None
    assert message in document.problems[-1].message


def test_yaml_at_the_limits(monkeypatch):
    assert parse_document(aliases("x", "[#]", limits.YAML_DEPTH - 1), "").problems == []
    monkeypatch.setattr(limits, "YAML_VALUES", 4)
    assert parse_document("[a, b, c]", "").content == ["a", "b", "c"]
    assert "limit of 4 keys and values" in parse_document("[a, b, c, d]", "").problems[0].message


def test_a_file_past_the_limit_stops_no_other_contract(folder):
    folder.declare("t", *FIELDS)
    with folder.write_contract("large", "sql: silver.t").open("ab") as file:
        file.truncate(1 << 32)
    assert [problem.message for problem in folder.load("t").problems] == ["larger than the limit of 8 MiB"]
    assert list(folder.load().tables) == ["t"]


def test_only_so_many_errors_of_one_file_are_explained(folder):
    folder.write_contract("t", "".join(f"k{n}: a\n" for n in range(5000)))
    assert len(problems := folder.problems()) == 501
    assert any("only the first 500 of 5,002 errors are shown" in each for each in problems)


@pytest.mark.parametrize(("extra", "messages"), [(0, []), (1, ["schema: 2,001 entries, and the limit is 2,000"])])
def test_the_number_of_fields(folder, extra, messages):
    fields = (f"c{n} int" for n in range(limits.FIELDS - 1 + extra))
    folder.write_contract("t", json.dumps(contract("t", "id int key", *fields)))
    assert [problem.message for problem in folder.load().problems] == messages


def selected(expression):
    return f"select {expression} as x from silver.t"


def nested(opening, closing, count):
    return selected(opening * count + "qty" + closing * count)


def united(count):
    return " union all ".join(["select email from silver.t"] * count)


def steps(count):
    later = "".join(f", s{n + 1} as (select email from s{n})" for n in range(count))
    return f"with s0 as (select email from silver.t){later} select email from s{count}"


SQL = {
    "long": (selected(" " * 1_000_000 + "qty"), "longer than the limit of 1,000,000 characters"),
    "brackets": (nested("(", ")", 111), "more than the limit of 100 levels deep"),
    "case": (nested("case when true then ", " end", 111), "more than the limit of 100 levels deep"),
    "signs": (nested("not ", "", 5000), "nested too deep"),
    "types": (selected("cast(qty as " + "array<" * 20_000), "nested too deep"),
    "chain": (nested("", " + 1", 1100), "more than the limit of 1,000 operators"),
    "unions": (united(1100), "more than the limit of 1,000 operators or UNIONs"),
    "from": ("select " + "from " * 20_000, "more than the limit of 2,000 FROM, JOIN and WITH"),
    "joins": (selected("1") + " join silver.t" * 40, "takes too long to read"),
    "structs": (nested("struct(", ")", 40), "takes too long to read"),
    "doubling": (selected("qty as a0" + "".join(f", a{n} + a{n} as a{n + 1}" for n in range(40)) + ", 1"), "too long"),
    "digits": (selected(f"round(qty / 1.0, {'9' * 5000})"), "a number of 5,000 digits fits no type"),
    "steps": (steps(300), "nested too deep"),
}


@pytest.mark.parametrize("case", SQL)
def test_sql_past_a_limit(folder, case):
    sql, message = SQL[case]
    folder.write_contract("t", json.dumps(contract("t", *FIELDS, gold={"sql": sql})))
    (problem,) = folder.problems()
    assert message in problem


AT_THE_LIMIT = {
    "brackets": (nested("abs(", ")", limits.SQL_NESTING), [(2,)]),
    "chain": (nested("", " + 1", limits.SQL_CHAIN), [(1002,)]),
    "unions": (united(limits.SQL_CHAIN), None),
}


@pytest.mark.long
@pytest.mark.parametrize("case", AT_THE_LIMIT)
def test_sql_at_a_limit_runs(folder, case, monkeypatch):
    sql, rows = AT_THE_LIMIT[case]
    folder.declare("t", *FIELDS, gold={"sql": sql})
    folder.deliver("t", "id,qty,email\n1,2,a@example.test\n")
    # Once, as in a run. Tracing this SQL again for each zone would use up the guard against hangs.
    loaded = folder.load()
    monkeypatch.setattr(folder, "load", lambda *_: loaded)
    folder.passes("t")
    assert folder.rows("gold.t") == (rows or folder.rows("silver.t", "email") * limits.SQL_CHAIN)


def test_a_consumers_sql_that_cannot_be_parsed(folder):
    folder.declare("t", *FIELDS)
    folder.consume("c", "t", silver={"sql": "select ] from copper.t"})
    (problem,) = folder.problems()
    assert "sql: not valid SQL near ']'" in problem


RULES = {
    "comments": ({"sql": "/* " * 100_000}, "an unclosed quote or comment"),
    "quotes": ({"sql": "\\'" * 100_000}, "an unclosed quote or comment"),
    "let": ({"let": {"a": "x" * 1_000_000}, "sql": ":a " * 30_000}, "it has over 100,000 characters"),
}


@pytest.mark.parametrize("case", RULES)
def test_a_rule_that_would_take_without_end(folder, case):
    rule, message = RULES[case]
    folder.write("contracts/rules.yaml", json.dumps({"rules": {"r": {"description": "A rule", **rule}}}))
    (problem,) = folder.problems()
    assert message in problem


def test_a_rule_that_fails_whatever_the_rows_hold_is_named(folder):
    folder.library(
        quoted={"description": "A rule", "sql": "'qty' < 0"}, sound={"description": "A rule", "sql": "qty > 0"}
    )
    folder.declare("t", *FIELDS, rules=[{"rule": "sound"}, {"rule": "quoted"}])
    folder.deliver("t", "id,qty,email\n1,2,\n")
    (warning,) = folder.problems()
    assert "the rule quoted: `'qty' < 0`: text is compared with a number" in warning
    with pytest.raises(InvalidError, match="the rule quoted fails whatever a row holds"):
        folder.run("t")


def test_types_that_the_embedded_engine_finds_unfit_only_as_it_runs(folder):
    folder.declare("t", *FIELDS, gold={"sql": "select id from silver.t where qty or true"})
    folder.deliver("t", "id,qty,email\n1,2,\n")
    with pytest.raises(InvalidError, match=r"Gold's SQL in .*t.yaml: .*Int32 OR Boolean"):
        folder.run("t")


@pytest.mark.parametrize(("pattern", "bad"), [("([a-z]+_?)+", "a" * 60 + "X"), ("(?!tmp)([a-z])+", "tmpa")])
def test_a_naming_pattern_with_a_repeated_group(folder, pattern, bad):
    folder.platform(naming={"columns": {"pattern": pattern, "example": "good"}})
    folder.declare("t", "id int key", f"{bad} int")
    assert {problem.message.split("'")[1] for problem in folder.load().problems} == {bad}


def test_an_encoding_for_host_names(folder):
    folder.declare("t", *FIELDS, source={"encoding": "idna"})
    assert "'idna' is not a text encoding" in folder.problems()[0]
