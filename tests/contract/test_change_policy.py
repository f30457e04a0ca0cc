"""Which changes the policy lets through."""

import pytest

from tests.support.changes import (
    PATH,
    POLICY,
    B,
    C,
    D,
    R,
    catalog,
    field,
    gold,
    silver,
    sources,
    table,
    text,
    text_of,
)


def approved(version="2.0.0", by="ana", role="central"):
    return {"approvals": [{"version": version, "role": role, "by": by}]}


def signed(*consumers, version="2.0.0"):
    return {"sign_offs": [{"version": version, "consumer": consumer, "by": "bo"} for consumer in consumers]}


def policy(**keys):
    return {"change_policy": POLICY | keys}


def on(day):
    return {"effective_date": day}


NO_POLICY, V2 = {"change_policy": None}, {"version": "2.0.0"}
BREAKS = field(type="bigint")
IN_ORDER = BREAKS | V2 | approved() | on("2030-01-31")
REMOVES = IN_ORDER | {"x": False}
ANNOUNCED = V2 | approved() | on("2030-04-01")
BY_CONSUMERS = policy(breaking_changes_require="consumer_sign_off")
APPROVAL = "approvals: - {version: 2.0.0, role: central,"
NOTICE = "effective_date: 2030-01-31"
# Over a contract of version 1.0.0 with two consumers and a full policy: before, after, and how each fix starts.
POLICY_CASES = {
    "in order": ({}, IN_ORDER, []),
    "nothing done": ({}, BREAKS, ["version: 2.0.0", APPROVAL, NOTICE]),
    "only reported": (NO_POLICY | {"version": None}, NO_POLICY | {"version": None, "x": False}, []),
    "a version alone is held to": (NO_POLICY, NO_POLICY | BREAKS | {"version": "1.9.0"}, ["version: 2.0.0"]),
    "a policy needs a version": ({"version": None}, {"version": None, "min_rows": 1}, ["version: 1.0.0"]),
    "a patch is too small": ({}, {"version": "1.0.1", "min_rows": 1}, ["version: 1.1.0"]),
    "versions are numbers": ({"version": "1.9.0"}, {"version": "1.10.0", "min_rows": 1}, []),
    "descriptive": ({}, field(description="An x"), []),
    "going down": ({}, {"version": "0.9.0"}, ["version: 1.0.0"]),
    "dropped": (NO_POLICY, NO_POLICY | {"version": None}, ["version: 1.0.0"]),
    "an old approval": ({}, IN_ORDER | approved("1.0.0"), [APPROVAL]),
    "another role": ({}, IN_ORDER | approved(role="me"), [APPROVAL]),
    "a day short": ({}, IN_ORDER | on("2030-01-30"), [NOTICE]),
    "waiving the policy": ({}, BREAKS | V2 | NO_POLICY, [APPROVAL, NOTICE]),
    "waiving it beforehand": ({}, NO_POLICY | {"version": "1.1.0"}, ["approvals: - {version: 1.1.0"]),
    "a longer period counts at once": (
        {},
        IN_ORDER | policy(notification_period="31d"),
        ["effective_date: 2030-02-01"],
    ),
    "all sign off": ({}, IN_ORDER | on(None) | signed("a", "b"), []),
    "one signs off": ({}, IN_ORDER | on(None) | signed("a"), [NOTICE]),
    "old sign-offs": ({}, IN_ORDER | on(None) | signed("a", "b", version="1.0.0"), [NOTICE]),
    "nobody to sign off": ({"consumers": []}, IN_ORDER | on(None) | {"consumers": []}, [NOTICE]),
    "dropping a consumer": (
        BY_CONSUMERS,
        BY_CONSUMERS | IN_ORDER | signed("a") | {"consumers": ["a"]},
        ["sign_offs: - {version: 2.0.0, consumer: b,"],
    ),
    "brought forward": (ANNOUNCED, ANNOUNCED | on("2030-01-02"), ["effective_date: 2030-03-02"]),
    "the date taken out": (ANNOUNCED | on("2030-01-05"), ANNOUNCED | on(None), ["effective_date: 2030-01-05"]),
    "brought forward by all": (ANNOUNCED, ANNOUNCED | on(None) | signed("a", "b"), []),
    "put off": (ANNOUNCED | on("2030-01-02"), ANNOUNCED | on("2030-01-03"), []),
    "slipped in": (
        ANNOUNCED | on("2030-01-05"),
        ANNOUNCED | on("2030-01-05") | BREAKS,
        ["version: 3.0.0", "approvals: - {version: 3.0.0", NOTICE],
    ),
    "never deprecated": ({}, REMOVES, ["deprecated: 2030-01-01"]),
    "deprecated long enough": (field(deprecated="2029-12-02"), REMOVES, []),
    "deprecated too lately": (field(deprecated="2029-12-03"), REMOVES, ["effective_date: 2030-02-01"]),
    "sign-offs keep the deprecation": (field(deprecated="2030-01-01"), REMOVES | signed("a", "b"), ["effective_date"]),
    "deprecated for ever": (field(deprecated="9999-12-31"), REMOVES, ["effective_date: 9999-12-31"]),
    "a column of Gold": (gold("id, x", x={"deprecated": "2029-01-01"}), IN_ORDER | gold("id") | field(), []),
    "a column of Gold, undeprecated": (gold("id, x"), IN_ORDER | gold("id") | field(), ["deprecated"]),
    "deprecating": ({}, field(deprecated="2030-01-01"), []),
    "backdated": ({}, field(deprecated="2029-12-31"), ["deprecated: 2030-01-01"]),
    "moved back": ({"deprecated": "2029-06-01"}, {"deprecated": "2029-01-01"}, ["deprecated: 2029-06-01"]),
    "loosened": (field(classification="confidential"), {"version": "1.1.0"}, ["approvals: - {version: 1.1.0"]),
    "loosened and approved": (field(classification="confidential"), {"version": "1.1.0"} | approved("1.1.0"), []),
    "a pasted approval": ({}, IN_ORDER | approved(by="<NAME>"), [APPROVAL]),
    "dropped by its author": ({}, field(classification="restricted"), ["approvals: - {version: 1.0.0"]),
    "hashed by its author": ({}, field(classification="pii"), ["approvals: - {version: 1.0.0"]),
    "hashed and approved": ({}, field(classification="pii") | approved("1.0.0"), []),
    "hashed under a spent approval": (
        approved("1.0.0"),
        field(classification="pii") | approved("1.0.0"),
        ["version: 1.1.0", "approvals: - {version: 1.1.0"],
    ),
    "made confidential": ({}, field(classification="confidential"), []),
    "a new table that lowers": (None, gold("x", x={"classification": "public", "reason": "Harmless"}), ["approvals"]),
    "lowered with a reason": (
        gold("id"),
        gold("id, x", x={"classification": "public", "reason": "Harmless"}) | {"version": "1.1.0"},
        ["approvals"],
    ),
    "a table removed": ({}, None, [APPROVAL, "deprecated: 2030-01-01"]),
    "a table removed too soon": (approved() | {"deprecated": "2029-11-03"}, None, ["deprecated"]),
    "a table removed in order": (approved() | {"deprecated": "2029-11-02"}, None, []),
    "a new table": (None, {}, []),
}


def governed(keys):
    return {} if keys is None else {"t": table(**{"version": "1.0.0", "consumers": ["a", "b"], **policy(), **keys})}


@pytest.mark.parametrize("case", POLICY_CASES)
def test_policy(compare, case):
    old, new, expected = POLICY_CASES[case]
    fixes = [" ".join(failure.fix.split()) for failure in compare(governed(old), governed(new))["t"].failures]
    assert len(fixes) == len(expected), fixes
    assert all(map(str.startswith, fixes, expected)), fixes


@pytest.mark.parametrize(("by", "failures"), [("ana", 0), ("eve", 1)])
def test_a_pull_request_cannot_add_its_own_approver(compare, by, failures):
    old = governed(NO_POLICY) | {"platform.yaml": {**policy(), "approvers": {"central": ["ana"]}}}
    new = governed(NO_POLICY | IN_ORDER | approved(by=by)) | {
        "platform.yaml": {"approvers": {"central": ["ana", "eve"]}}
    }
    reviews = compare(old, new)
    assert (len(reviews["t"].failures), reviews[None].file) == (failures, "contracts/platform.yaml")


def test_a_protected_source_column_under_a_new_name_needs_approval(compare):
    old = governed(text(classification="confidential"))
    new = governed(text(classification="confidential") | {"version": "1.1.0"})
    new["t"]["ingestion"]["copper"]["schema"].append({"field": "y", "type": "string", "source_name": "X"})
    assert [failure.fix[:9] for failure in compare(old, new)["t"].failures] == ["approvals"]


def test_without_a_copper_schema_silvers_column_holds_the_date(compare):
    def declared(*names, **keys):
        columns = [{"source_name": name, "datatype": "int", "deprecated": "2029-01-01"} for name in names]
        content = governed(silver(*columns) | keys)
        del content["t"]["ingestion"]["copper"]["schema"]
        return content

    assert compare(declared("id", "x"), declared("id", **IN_ORDER))["t"].failures == []


def messages(review):
    return [change.text for change in review.changes]


def reader(sql, **columns):
    return table(False, name="u", gold={"sql": sql, "columns": columns}, version="1.0.0")


def test_a_type_that_changes_upstream_breaks_each_contract_that_publishes_it(compare):
    selects = "x, max(x) as most, count(x) as n, cast(x as string) as held, x is null as lacks"
    readers = {
        "u": reader(f"select {selects} from silver.t group by x"),
        "v": table(False, name="v", gold={"sql": "with c as (select * from gold.u) select x, n from c"}),
    }
    for was, now in (({}, {"type": "bigint"}), ({"type": "string", "classification": "pii"}, {"type": "string"})):
        reviews = compare({"t": table(was), **readers}, {"t": table(now), **readers})
        broken = {name: [each.column for each in reviews[name].changes if each.kind == B] for name in readers}
        assert broken == {"u": ["x", "most"], "v": ["x"]}
        assert [failure.fix for failure in reviews["u"].failures] == ["version: 2.0.0"]


def test_a_change_upstream_waits_for_the_day_that_its_reader_announces(compare):
    def failures(day):
        query = {"name": "u", "gold": {"sql": "select x from silver.t"}, **policy()}
        old = {"t": table(version="1.0.0"), "u": table(version="1.0.0", **query)}
        new = {"t": table(**BREAKS | V2 | on(day)), "u": table(**V2 | approved() | on("2030-01-31"), **query)}
        return [(name, each.fix) for name, review in compare(old, new).items() for each in review.failures]

    assert (failures(None), failures("2030-01-31")) == ([("t", NOTICE)], [])


JOINED = "select a.id, count(*) as n from silver.t a left join copper.t b on a.id = b.id {} group by a.id, b.id"
PLAIN, FILTERED = JOINED.format(""), JOINED.format("where a.x is not null and a.id > 0")
CTE = "with c as (select {} from silver.t) select * from c"
BOTH = "select {0} from silver.t union {1} select {0} from copper.t"
QUERY_CASES = {
    "an alias": (PLAIN, PLAIN.replace("b.", "z.").replace(" b ", " z "), D),
    "outer": (PLAIN, PLAIN.replace("left", "left outer"), D),
    "the order of groups": (PLAIN, PLAIN.replace("a.id, b.id", "b.id, 1"), D),
    "a final order": (PLAIN, PLAIN + " order by n", D),
    "count(1)": (PLAIN, PLAIN.replace("*", "1"), D),
    "a column through a CTE": (CTE.format("id"), CTE.format("id, x"), C),
    "a column through UNION ALL": (BOTH.format("id", "all"), BOTH.format("id, x", "all"), C),
    "a column through UNION": (BOTH.format("id", ""), BOTH.format("id, x", ""), B),
    "a column under a CTE's DISTINCT": (CTE.format("distinct id"), CTE.format("distinct id, x"), B),
    "a formula in a CTE": (CTE.format("id"), CTE.format("x as id"), B),
    "an inner join": (PLAIN, PLAIN.replace("left ", ""), B),
    "the other table's column": (PLAIN, PLAIN.replace("select a.id", "select b.id"), B),
    "a count of values": (PLAIN, PLAIN.replace("*", "b.x"), B),
    "an order under LIMIT": (PLAIN + " order by n limit 1", PLAIN + " order by n desc limit 1", B),
    "the order of a rollup": (PLAIN + " with rollup", PLAIN.replace("a.id, b.id", "b.id, a.id") + " with rollup", B),
    "a first aggregate": (CTE.format("1 as one"), CTE.format("1 as one, count(*) as n"), B),
    "a generator": (CTE.format("id"), CTE.format("id, explode(array(1, 2)) as n"), B),
}


@pytest.mark.parametrize("case", QUERY_CASES)
def test_only_what_is_provably_harmless_in_a_query_passes(compare, case):
    was, now, kind = QUERY_CASES[case]
    review = compare({"t": table(gold={"sql": was})}, {"t": table(gold={"sql": now})})["t"]
    assert review.kind == kind
    assert not {"is computed in another way", "`sql` changed, and gives the same rows"} <= set(messages(review))


@pytest.mark.parametrize(
    ("was", "now", "kind"),
    [
        (FILTERED, JOINED.format("where a.id > 0"), R),
        (FILTERED, FILTERED.replace("is not null", "is null"), R),
        (FILTERED, PLAIN, B),
        (FILTERED, FILTERED.replace("left ", ""), B),
        (FILTERED, FILTERED.replace("a.x is not null", "b.id > 5"), B),
        (FILTERED, FILTERED.replace("a.id > 0", "a.id > 0 and b.x is null"), B),
        ("select a.id from silver.t a left join copper.t b on a.x = b.x", "select id from silver.t", R),
    ],
)
def test_a_tighter_class_excuses_only_the_clauses_that_name_its_column(compare, was, now, kind):
    new = {"t": table(), "u": reader(now), **catalog(classification="pii")}
    assert compare({"t": table(), "u": reader(was)}, new)["u"].kind == kind


def test_pointing_a_field_at_a_protected_entry_needs_approval(compare):
    entries = {"catalog.yaml": {"fields": {"secret": {"classification": "restricted"}}}}
    review = compare(governed({}) | entries, governed(field(catalog="secret")) | entries)["t"]
    assert [failure.fix[:9] for failure in review.failures] == ["approvals"]


def test_a_new_contract_over_a_protected_source_needs_the_platforms_approval(compare):
    old = {"t": table({"classification": "pii"}, **sources(dev=PATH)), "platform.yaml": policy()}
    own = policy(breaking_changes_require="me") | approved("1.0.0", role="me")
    review = compare(old, old | {"u": table(name="u", version="1.0.0", **sources(dev=PATH), **own)})["u"]
    assert [failure.fix for failure in review.failures] == [
        "approvals:\n  - {version: 1.0.0, role: central, by: <NAME>}"
    ]


def test_a_lowered_column_is_said_to_keep_its_class(compare):
    files = {"t": table(), "u": reader("select x from silver.t", x={"classification": "public", "reason": "Harmless"})}
    review = compare(files, files | catalog(classification="confidential"))["u"]
    assert messages(review) == ["keeps its stated class `public`, though its inputs are now `confidential`"]
    assert review.failures == []


def test_the_catalogs_source_name_is_one_change(compare):
    review = compare({"t": table()} | catalog(type="int"), {"t": table()} | catalog(type="int", source_name=["EX"]))[
        "t"
    ]
    assert [(each.text, each.origin) for each in review.changes] == [
        ("`source_name` `x` → `x`, `EX`", "contracts/catalog.yaml")
    ]


def test_guardrails_are_reported_with_those_that_loosen(compare):
    strict = {
        "environments": {"prd": {"allow": {"formats": ["csv"], "projects": []}}},
        "naming": {"tables": {"pattern": "[a-z]+", "example": "t"}},
    }
    loose = {
        "environments": {"prd": {"allow": {"formats": ["csv", "json"]}}},
        "approved_overwrites": {"t": {"by": "ana", "reason": "Small"}},
    }
    loosened = compare({"platform.yaml": strict}, {"platform.yaml": loose})
    assert text_of(loosened).splitlines()[2] == "`contracts/platform.yaml` changed, and **loosens 4 guardrails**."
    tightened = compare({"platform.yaml": loose}, {"platform.yaml": strict})[None]
    assert [change.loosens for change in tightened.changes] == [False] * 4
