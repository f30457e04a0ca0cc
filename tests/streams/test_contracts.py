"""What validation and `pla diff` say of a stream."""

import pytest

from tests.support.project import contract
from tests.support.pubsub_script import CONFIG

RAW = {"field": "raw", "source_name": "payload", "type": "string"}


def field(source_name, **keys):
    return {"field": "x", "source_name": source_name, "type": "string", **keys}


@pytest.mark.parametrize(
    ("outer", "inner", "result"),
    [
        ("payload", field("email", classification="pii"), "restricted"),
        ("payload", field("payload.card.number", classification="restricted"), "restricted"),
        ("payload.user", field("User.email", classification="pii"), "restricted"),
        ("attributes", field("attributes.user", classification="pii"), "restricted"),
        ("payload", field(["attributes.user", "user"], classification="pii"), "restricted"),
        ("payload", field("amount", classification="confidential"), "confidential"),
        ("payload", field("attributes.user", classification="pii"), "internal"),
        ("user.name", field("payload.user.email", classification="pii"), "internal"),
    ],
)
def test_no_field_carries_a_more_sensitive_one_out_of_bronze(folder, outer, inner, result):
    folder.declare_stream("t", "id int", {**RAW, "source_name": outer}, inner)
    assert folder.load().tables["t"].field_named("raw").classification == result
    assert ["'raw' would carry 'x'" in problem for problem in folder.problems()] == [True] * (result == "restricted")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shown": {"messageId": "int"}}, "error: 'messageId' can be shown as string, not as int"),
        ({"shown": {"dt_ingestion": "string"}}, "can be shown as date"),
        ({"shown": {"_batch": "int"}}, "cannot name a column"),
        ({"shown": {"a": "int", "A": "int"}}, "only in case"),
        ({"source": {"encoding": "cp1252"}}, "a stream's files are UTF-8"),
        ({"field": "message_id string"}, "warning: 'message_id' reads the message's `messageId`"),
    ],
)
def test_what_is_refused_or_doubtful(folder, options, words):
    bronze = {"destination": {"destination_columns_schema": options.get("shown", {})}}
    folder.declare_stream("t", options.get("field", "id int"), bronze=bronze, source=options.get("source"))
    (problem,) = folder.problems()
    assert words in problem


def test_two_tables_cannot_share_a_subscription(folder):
    for name, subscription in (("a", "s"), ("b", "s"), ("c", "own")):
        folder.declare_stream(name, "id int", fmt="pubsub", source=CONFIG | {"subscription_id": subscription})
    assert ["pulls from the subscription 's' too" in problem for problem in folder.problems()] == [True, True]
    assert list(folder.load().tables) == ["c"]


def stream(*fields, **options):
    content = contract("t", "id int key", *fields, mode="incremental", fmt="jsonl", **options)
    return {"t": {**content, "metadata": {**content["metadata"], "ingestion_type": "streaming"}}}


def test_diff_knows_a_streams_defaults_and_its_raw_payload(compare):
    def changes(old, new):
        return [(change.kind, change.key, change.loosens) for change in compare(old, new)["t"].changes]

    assert changes(stream(tolerance=5), stream()) == [("breaking", "tolerance", False)]
    assert changes(stream(), stream(silver={"schema_config": {"order_by": ["id"]}})) == [
        ("breaking", "order_by", False)
    ]
    assert ("compatible", "source_name", True) in changes(stream("email string pii"), stream(RAW))
    batch = {"t": contract("t", "id int key", mode="incremental", fmt="jsonl")}
    assert ("breaking", "streaming", False) in changes(batch, stream())
