import csv
import io
import random

import pytest

from pla_dagster.errors import InvalidError

VALID = {
    "email": ["a@b.co", "o'brien+tag@mail.example.com", "josé@exemplo.com.br", " a@b.co "],
    "cpf": ["123.456.789-09", "12345678909", "000.000.001-91", "529.982.247-25"],
    "cnpj": ["11.222.333/0001-81", "11222333000181", "12.ABC.345/01DE-35", "12ABC34501DE35", "00.000.000/0001-91"],
    "uuid": ["123e4567-E89B-12d3-a456-426614174000"],
}
INVALID = {
    "email": [
        "a",
        "a@b",
        "a@@b.co",
        "a b@c.co",
        "a..b@c.co",
        "a@-b.co",
        "a@b.co\nx",
        "a@b.co,c@d.co",
        "a" * 300 + "@b.co",
    ],
    "cpf": [
        "123.456.789-00",
        "12345678990",
        "111.111.111-11",
        "1234567890",
        "123456789090",
        "12345678a09",
        "١٢٣٤٥٦٧٨٩٠٩",
    ],
    "cnpj": ["11.222.333/0001-82", "12.ABC.345/01DE-36", "12.abc.345/01de-35", "00000000000000", "12ABC34501DE3", "-"],
    "uuid": ["123e4567e89b12d3a456426614174000"],
}


def with_check_digits(text, greatest_weight):
    """As the tax office words it, which is not how the SQL computes it."""
    for _ in range(2):
        rest = sum((ord(c) - 48) * (2 + n % (greatest_weight - 1)) for n, c in enumerate(reversed(text))) % 11
        text += str(0 if rest < 2 else 11 - rest)
    return text


def check(report, name):
    return next(each for each in report.checks if each.name == name)


@pytest.mark.parity
def test_the_shipped_rules_over_a_row(project):
    rng, cases = (
        random.Random(5),
        [(rule, value, cases is VALID) for cases in (VALID, INVALID) for rule in cases for value in cases[rule]],
    )
    for rule, alphabet, length, weight in [("cpf", "0123456789", 9, 11), ("cnpj", "0123456789ABCXYZ", 12, 9)] * 60:
        good = with_check_digits("".join(rng.choices(alphabet, k=length)), weight)
        cases += [(rule, good, True), (rule, f"{good[:-2]}{(int(good[-2:]) + rng.randrange(1, 100)) % 100:02d}", False)]
    text = io.StringIO()
    writer = csv.DictWriter(text, ["id", *VALID])
    writer.writeheader()
    writer.writerows({"id": n, rule: value} for n, (rule, value, _) in enumerate(cases))
    project.declare("t", "id int", *({"field": r, "type": "string", "rules": [r]} for r in VALID), tolerance="100%")
    project.deliver("t", text.getvalue())
    project.passes("t", "copper")
    assert [cases[n] for n in project.column("copper.t", "id")] == [case for case in cases if case[2]]


def test_rules_see_clear_values_take_arguments_as_text_and_state_what_a_null_means(project):
    nasty = "it's \\ ${x} :column -- `"
    project.library(
        differs={"parameters": {"column": "column", "from": "string"}, "sql": ":column <> :from -- a remark"},
        long={"sql": "length(card) > 7 and email like '%@%'", "nulls": "fail"},
    )
    rules = [
        {"rule": "differs", "with": {"column": "note", "from": nasty}},
        "long",
        {"rule": "not_before", "with": {"column": "high", "other": "low"}},
        {"rule": "required_when", "with": {"column": "note", "other": "low", "equals": 9}, "name": "nines"},
        {"rule": "length", "with": {"column": "note", "max": 30}},
    ]
    fields = ("note string", "card string restricted", "email string pii", "low int", "high int")
    project.declare("t", *fields, rules=rules, tolerance=6)
    good = "canary-1,canary@x"
    rows = [f",{good},1,", f"{nasty},{good},1,1", "a,,canary@x,1,1", f"a,{good},2,1", f",{good},9,9", f"a,{good},x,1"]
    project.deliver("t", "\n".join(["note,card,email,low,high", *rows, f"{'a' * 31},{good},1,1"]))
    project.passes("t", "copper")
    broken = ("differs(note)", "long", "not_before(high, low)", "nines")
    assert project.column("quarantine.t", "_reasons") == [
        *([f"breaks the rule {name}"] for name in broken),
        ["low is not a valid int"],
        ["breaks the rule length(note)"],
    ]
    assert [len(email) for email in project.column("copper.t", "email")] == [64]


def test_each_rule_has_its_own_tolerance_and_a_warning_rejects_nothing(embedded):
    embedded.library(positive={"sql": "n > 0", "tolerance": "50%"}, small={"sql": "n < 10", "severity": "warning"})
    embedded.declare("t", "n int", rules=["positive", {"rule": "small", "tolerance": 1}])
    embedded.deliver("t", "n\n-1\n-2\n3\n11\n")
    copper = embedded.passes("t")["copper"]
    assert (check(copper, "rules").rows, check(copper, "rule_warnings").passed, copper.warnings) == (2, True, ())
    embedded.deliver("t", "n\n11\n12\n")
    assert embedded.passes("t")["copper"].warnings == ("breaks the rule small: 2 of 2 rows, not rejected for it",)
    assert embedded.rows("gold.t") == [(11,), (12,)]
    embedded.deliver("t", "n\n-1\n-2\n3\n")
    failed = embedded.fails("t")
    assert failed.message.startswith("2 of 3 rows broke the rule positive, and its `tolerance: 50%` allows 1")
    assert [each.name for each in failed.checks if each.blocks] == ["rules"]
    embedded.deliver("t", "n\n-1\nx\n3\n4\n")
    failed = embedded.fails("t")
    assert failed.message.startswith("1 of 4 rows broke the contract, and `tolerance: 0` allows 0")
    assert [each.name for each in failed.checks if each.blocks] == ["types"]


def test_a_rule_that_cannot_be_evaluated_is_no_pass_and_quotes_no_value(project):
    project.library(
        numeric={"sql": "cast(email as int) > 0"},
        ratio={"over": "table", "sql": "sum(n) / (count(*) - 1)", "min": 0},
        fine={"sql": "n > 0"},
    )
    project.deliver("t", "n,email\n1,canary\n")
    for severity in ("error", "warning"):
        rules = [{"rule": name, "severity": severity} for name in ("numeric", "ratio", "fine")]
        project.declare("t", "n int", "email string pii", rules=rules)
        copper = project.run("t", "copper")["copper"]
        result = check(copper, "rules" if severity == "error" else "rule_warnings")
        assert (result.passed, result.blocks, copper.outcome == "failed") == (False, *[severity == "error"] * 2)
        assert [line.split(";")[0] for line in result.message.splitlines()] == [
            "the rule numeric: not evaluated, because it met a value that cannot be cast",
            "the rule ratio: not evaluated, because it met a division by zero",
        ]


def test_sql_that_the_engine_cannot_plan_is_an_invalid_contract(embedded):
    embedded.library(mine={"sql": "no_such_function(n)"})
    embedded.declare("t", "n int", rules=["mine"])
    embedded.deliver("t", "n\n1\n")
    with pytest.raises(InvalidError, match=r"the rule mine: .*no_such_function"):
        embedded.run("t")
    assert embedded.record("t").of("verdict") == []


def test_rules_over_many_rows(project):
    rules = [
        {"rule": "row_count", "with": {"min": 1, "max": 2}},
        {"rule": "row_count", "with": {"min": 4}, "over": "load", "name": "enough"},
        {"rule": "null_share", "with": {"column": "email", "max_percent": 33.3}},
        {"rule": "control_total", "with": {"column": "n", "total": "0.62"}, "tolerance": "0.01"},
        {"rule": "control_total", "with": {"column": "n", "total": "0.61"}, "tolerance": "0.01", "name": "near"},
        {"rule": "control_total", "with": {"column": "pay", "total": 1}},
        {"rule": "stated_total", "with": {"column": "n", "total": "total"}},
    ]
    fields = ("id int key", "n decimal(9,2)", "total decimal(9,2)", "email string pii", "pay int confidential")
    project.declare("t", *fields, rules=rules, tolerance=9)
    header = "id,n,total,email,pay\n"
    project.deliver("t", header + "1,0.10,0.30,canary,777\n2,0.20,0.30,,777\n")
    project.deliver("t", header + "3,5.00,9.00,canary,777\n3,0.30,9.00,canary,777\n", "b.csv")
    project.deliver("t", header + "x,1.00,1.00,canary,777\n", "c.csv")
    assert check(project.fails("t"), "rules").message.splitlines() == [
        "the rule row_count: 3 is above 2",
        "the rule null_share(email): 33.333333333 is above 33.3",
        "the rule control_total(n): 0.6 is below 0.62 by more than 0.01",
        "the rule control_total(pay): the measure is above its bound",
        "the rule stated_total(n, total): the measure is below its bound in data/t/b.csv, "
        "there is nothing to measure, or to compare with in data/t/c.csv",
    ]


def test_no_rows_fail_a_count_and_are_no_pass_of_a_share(embedded):
    rules = [
        {"rule": "row_count", "with": {"min": 1}},
        {"rule": "null_share", "with": {"column": "n", "max_percent": 5}},
    ]
    embedded.declare("t", "n int", rules=rules)
    embedded.deliver("t", "n\n")
    assert embedded.fails("t").message.splitlines()[:2] == [
        "the rule row_count: 0 is below 1",
        "the rule null_share(n): there is nothing to measure, or to compare with",
    ]


def test_a_change_in_volume_is_measured_against_the_last_run_that_passed(embedded):
    embedded.declare("t", "n int", mode="incremental", rules=[{"rule": "volume_change", "over": "load"}])

    def load(file, rows):
        embedded.deliver("t", "n\n" + "1\n" * rows, file)
        return check(embedded.run("t")["copper"], "rules")

    first = load("a.csv", 10)
    assert (first.passed, first.blocks) == (False, False)
    assert first.message == "the rule volume_change: not evaluated, because there is no earlier run to compare with"
    assert load("b.csv", 12).passed
    assert load("c.csv", 15).message == "the rule volume_change: 15 is above 12 by more than 20%"
    embedded.get_past("t", "publish")
    rebuilt = check(embedded.passes("t", rebuild=True)["copper"], "rules")
    assert (rebuilt.message, rebuilt.blocks) == ("the rule volume_change: 15 is above 12 by more than 20%", False)
    assert load("d.csv", 18).passed


def test_a_new_rule_over_the_table_is_held_against_the_rows_that_it_already_has(embedded):
    embedded.deliver("t", "n\n1\n")
    embedded.declare("t", "n int", rules=[{"rule": "row_count", "with": {"min": 1}}])
    embedded.passes("t")
    embedded.declare("t", "n int", rules=[{"rule": "row_count", "with": {"min": 2}}])
    message = embedded.fails("t").message
    assert "1 is below 2" in message
    assert message.endswith("To go on without mending: `pla quarantine publish t --reason …`.")


def test_a_new_rule_over_files_is_held_against_earlier_ones_too(embedded):
    embedded.declare("t", "n int", "total int", mode="incremental")
    for file, row in (("a.csv", "1,999"), ("b.csv", "2,2")):
        embedded.deliver("t", f"n,total\n{row}\n", file)
        embedded.passes("t", "copper")
    rule = {"rule": "stated_total", "with": {"column": "n", "total": "total"}}
    embedded.declare("t", "n int", "total int", mode="incremental", rules=[rule])
    assert embedded.fails("t").message.startswith(
        "the rule stated_total(n, total): the measure is below its bound in data/t/a"
    )


def test_rows_that_a_rebuild_admits_are_held_to_the_rules_over_the_table(embedded):
    embedded.deliver("t", "n\n10\n500\n")
    total = {"rule": "control_total", "with": {"column": "n", "total": 10}}
    for most, outcome in ((99, "written"), (999, "failed")):
        embedded.declare("t", {"field": "n", "type": "int", "max": most}, tolerance=1, rules=[total])
        assert embedded.run("t")["copper"].outcome == outcome


def test_other_values_in_the_same_rows_are_held_to_them_too(embedded):
    embedded.deliver("t", "net,qty\n10,1\n")
    total = {"rule": "control_total", "with": {"column": "n", "total": 10}}
    for column, outcome in (("net", "written"), ("qty", "failed")):
        embedded.declare("t", {"field": "n", "type": "int", "source_name": column}, rules=[total])
        assert embedded.run("t")["copper"].outcome == outcome
