import pytest

from tests.support.changes import POLICY, B, C, D, table, text_of

CURRENT = "from copper.t__current"
LOWERED = {"n": {"classification": "public", "reason": "A count."}}


def consumer(silver=None, gold=None, **consumes):
    zones = {"consumes": {"table": "copper.t", **consumes}, "silver": silver or {}, "gold": gold or {}}
    return {"metadata": {"table_description": "A consumer", "table_datalake_owner": "finance"}, "ingestion": zones}


def python(function="json:loads", **keys):
    return consumer(gold={"transform": function, **keys})


@pytest.mark.parametrize(
    ("old", "new", "kind", "loosens"),
    [
        (consumer({"sql": f"select id {CURRENT}"}), consumer({"sql": f"select id, x {CURRENT}"}), C, False),
        (consumer(), consumer({"sql": f"select id {CURRENT}"}), B, False),
        (consumer(), consumer({"sql": f"select id, x {CURRENT} where x > 0"}), B, False),
        (consumer(), consumer({"sql": f"select id, x {CURRENT}"}), D, False),
        (consumer({"primary_key": ["id"]}), consumer(), B, False),
        (consumer(), consumer(latency_tolerance="2h"), D, False),
        (consumer(), python(), B, False),
        (python(), python("json:dumps"), "unknown", False),
        (python(), python(columns=LOWERED), C, True),
        (python(columns={"n": {"classification": "confidential"}}), python(), C, True),
    ],
)
def test_a_consumers_change_has_its_kind(compare, old, new, kind, loosens):
    review = compare({"t": table(), "c": old}, {"t": table(), "c": new})["c"]

    assert (review.kind, any(change.loosens for change in review.changes)) == (kind, loosens)


def test_changed_code_is_not_called_invalid_and_shows_what_it_rebuilds(compare):
    text = text_of(compare({"t": table(), "c": python()}, {"t": table(), "c": python("json:dumps")}))

    assert ("What Python gives is not compared" in text, "Rebuilds" in text, "invalid" in text) == (True, True, False)


def test_a_consumers_owner_signs_off_without_being_listed(compare):
    terms = {"version": "2.0.0", "change_policy": {**POLICY, "breaking_changes_require": "consumer_sign_off"}}
    old = {"t": table(**{**terms, "version": "1.0.0"}), "c": consumer()}
    signed = [{"version": "2.0.0", "consumer": "finance", "by": "ana"}]

    review = compare(old, {**old, "t": table({"type": "bigint"}, **terms)})["t"]
    assert "sign-off of `2.0.0` from `finance`" in review.failures[0].message
    assert {("silver.c", ("x",)), ("gold.c", ("x",))} <= {(str(each.table), each.columns) for each in review.reaches}
    assert compare(old, {**old, "t": table({"type": "bigint"}, sign_offs=signed, **terms)})["t"].failures == []
