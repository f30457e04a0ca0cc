import pytest

from pla_dagster.errors import InvalidError
from tests.support.project import contract

BIGQUERY = {"fmt": "bigquery", "source": {"project_id": "side-project", "dataset_id": "d", "table": "t"}}
OVERWRITE = {"bronze": {"destination": {"write_mode": "overwrite"}}}


def refusal(folder):
    (problem,) = folder.load().problems
    assert (problem.severity, folder.load().tables) == ("error", {})
    return problem.message


@pytest.mark.parametrize(
    ("allow", "options", "expected"),
    [
        ({"formats": ["delta", "parquet"]}, {}, "dev does not allow the format csv; use delta or parquet"),
        ({"projects": ["main"]}, BIGQUERY, "dev does not allow the project 'side-project'; use main"),
        ({"behaviours": ["incremental_load"]}, {}, "dev does not allow full_load; set `ingestion_mode: incremental`"),
        ({"behaviours": ["full_load"]}, {"tolerance": "0.1%"}, "dev does not allow tolerance; remove `tolerance`"),
        (
            {"behaviours": ["full_load"]},
            {"rules": [{"rule": "uuid", "with": {"column": "id"}, "tolerance": 1}]},
            "tolerance",
        ),
        ({"behaviours": ["full_load"]}, {"silver": {"deletes": {"detect": "reconcile"}}}, "set `approval: operator`"),
        ({"behaviours": ["full_load"]}, {"gold": {"destination": {"format": "parquet"}}}, "not allow parquet_export"),
        (
            {"behaviours": ["full_load"]},
            {"gold": {"columns": {"id": {"classification": "public", "reason": "Known."}}}},
            "not allow lowered_classification",
        ),
        ({"paths": ["in/{env}/{domain}/{name}/*"]}, {}, "the path 'data/t/*'; write it as in/dev/test/t/*"),
        ({"paths": ["data/*"]}, {}, "the path 'data/t/*'"),
        ({"paths": ["data/**"]}, {"source": {"path": "data/../secret/*"}}, "with no '..'"),
    ],
)
def test_each_refusal_says_both_ways_to_mend_it(folder, allow, options, expected):
    folder.platform(environments={"dev": {"allow": allow}})
    folder.declare("t", "id string key", **options)
    assert expected in refusal(folder)
    assert refusal(folder).endswith(
        f"add it to `environments.dev.allow.{next(iter(allow))}` in contracts/platform.yaml"
    )


def test_what_the_lists_name_is_allowed(folder):
    allow = {"formats": ["csv"], "projects": [], "behaviours": ["full_load"], "paths": ["x", "data/{name}/**"]}
    folder.platform(environments={"dev": {"allow": allow}, "prd": {"allow": {"formats": []}}})
    folder.declare("t", "id int", tolerance="0%")
    assert folder.problems() == []


def test_productions_refusal_shows_in_dev_and_stops_only_production(folder):
    folder.platform(environments={"prd": {"allow": {"formats": ["delta"]}}})
    content = contract("t", "id int")
    sources = content["ingestion"]["bronze"]["source"]
    sources["prd"] = dict(sources["dev"])
    folder.write_contract("t", content)
    assert [(problem.severity, list(folder.load().tables)) for problem in folder.load().problems] == [("error", ["t"])]
    folder.env = "prd"
    assert refusal(folder).startswith("prd does not allow the format csv")


def test_a_refusal_points_into_the_stand_alone_contract(folder):
    folder.platform(environments={"dev": {"allow": {"behaviours": ["full_load"]}}})
    terms = "c:\n  producer: a\n  dataset: {name: copper.t}\n  schema: [{field: id, type: int}]\n  allow_empty: true\n"
    folder.write("contracts/boundaries/c.yaml", terms)
    file = folder.declare("t", contract="c.yaml")
    file.write_text(file.read_text().replace("    schema: []\n", ""))
    assert folder.problems()[0].startswith("contracts/boundaries/c.yaml:5: error: dev does not allow allow_empty")


def test_an_overwrite_needs_approval_and_a_full_load_does_not(folder):
    folder.declare("t", "id int")
    assert folder.problems() == []
    folder.declare("t", "id int", **OVERWRITE)
    assert "add `t: {by: …, reason: …}` to `approved_overwrites`" in refusal(folder)
    folder.platform(approved_overwrites={"t": {"by": "ana", "reason": "The vendor forbids keeping old lists."}})
    assert folder.problems() == []
    folder.declare("t", "id int", mode="incremental", **OVERWRITE)
    assert "built from all of Bronze's batches" in refusal(folder)
    folder.declare("t", "id int key", silver={"history": True}, **OVERWRITE)
    assert "read earlier loads" in refusal(folder)


@pytest.mark.parametrize(
    ("kind", "pattern", "options", "fix"),
    [
        ("tables", "[a-z]+_[a-z]+", {}, "the table 't' does not match [a-z]+_[a-z]+ (`naming.tables` in"),
        ("domains", "[a-z]+_[a-z]+", {}, "name it like 'a_b'"),
        ("workflows", "[a-z]+_[a-z]+", {}, "the workflow 't'"),
        (
            "columns",
            "[a-z_]+",
            {"silver": {"schema_config": {"columns": [{"source_name": "id", "silver_name": "OrderId"}]}}},
            "rename it 'order_id'",
        ),
        ("columns", "[a-z_]+", {"gold": {"sql": "select id as TheId from silver.t"}}, "rename it 'the_id'"),
    ],
)
def test_names_follow_the_platforms_rules(folder, kind, pattern, options, fix):
    folder.platform(naming={kind: {"pattern": pattern, "example": "a_b"}})
    folder.declare("t", "id int", **options)
    assert fix in refusal(folder)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"naming": {"tables": {"pattern": "(", "example": "a"}}}, "not a regular expression"),
        ({"naming": {"tables": {"pattern": "b", "example": "a"}}}, "'a' does not match the pattern"),
        ({"environments": {"dev": {"allow": {"paths": ["{team}/*"]}}}}, "can hold {env}, {domain} and {name}"),
        ({"environments": {"dev": {"allow": {"formats": ["postgress"]}}}}, "did you mean 'postgres'"),
    ],
)
def test_a_guardrail_that_would_not_guard_is_refused(folder, keys, words):
    folder.platform(**keys)
    with pytest.raises(InvalidError) as refused:
        folder.load()
    assert words in str(refused.value)


def test_a_guard_that_a_typo_has_switched_off_is_pointed_out(folder):
    file = folder.platform(
        environments={"prod": {"allow": {"formats": []}}},
        change_policy={"breaking_changes_require": "central_approval"},
        approvers={"central_aproval": ["ana"]},
    )
    file.rename(file.with_suffix(".yml"))
    folder.declare("t", "id int")
    assert [problem.message for problem in folder.load().problems] == [
        "no contract has a source in 'prod'; did you mean 'prd'?",
        "no contract needs the approval of 'central_aproval'; did you mean 'central_approval'?",
    ]
