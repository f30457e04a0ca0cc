"""Messages on their way to Gold."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from pla_dagster.zones.arrivals import waiting
from pla_dagster.zones.json_values import BROKEN, TEXT, Extraction, extract
from tests.contract.test_samples import inline_samples
from tests.support.invariants import files_holding


def send(project, *messages):
    """Each is a bare line, or (id, second of its publishing, payload)."""

    def line(message):
        if isinstance(message, str):
            return message
        name, second, payload = message
        at = f"2030-01-01T00:00:{second:02d}Z"
        return json.dumps({"messageId": name, "publishTime": at, "attributes": {"a.b": name}, "payload": payload})

    file = project.root / "data/t/a.jsonl"
    project.write(file, (file.read_text() if file.exists() else "") + "".join(line(m) + "\n" for m in messages))


def field(name, source_name, datatype="string", **keys):
    return {"field": name, "source_name": source_name, "type": datatype, **keys}


def test_fields_come_from_every_part_and_bad_messages_stop_nothing(project):
    project.declare_stream(
        "t",
        "id int key",
        field("amount", ["payload.total.net", "net"], "decimal(38,2)"),
        "day date",
        "at timestamp",
        "tags array<int>",
        "email string pii",
        field("tag", "attributes.a.b"),
        field("millis", "publishTimestampInMillis", "bigint"),
        silver={"schema_config": {"columns": [{"silver_name": "twice", "expression": "id * 2", "datatype": "int"}]}},
    )
    big = '{"id": 1, "total": {"net": 12345678901234567890.10}, "day": "2030-02-01", "tags": [1], "email": "canary"}'
    undeclared = {"new": 1, "canary@example.test": 1}
    send(project, ("m1", 1, big), ("m2", 2, {"id": 2, "net": "5", "at": "2030-02-01T10:00+0100", **undeclared}))
    project.step("t", "bronze")
    send(project, ("m1", 1, big))
    send(project, '{"id": 3, "day": "01/02/2030"}', '{"id": 4, "net": "1,234"}', '{"email": "canary"', "[1]", "{}")
    send(project, '{"id": 5, "id": 6}', '{"id": 7, "total": "canary"}', ("m3", 3, ""))
    copper = project.passes("t")["copper"]
    assert project.rows("gold.t", "id", "amount", "day", "tags", "tag", "millis", "twice") == [
        (1, Decimal("12345678901234567890.10"), date(2030, 2, 1), [1], "m1", 1_893_456_001_000, 2),
        (2, Decimal(5), None, None, "m2", 1_893_456_002_000, 4),
    ]
    assert project.column("copper.t", "at") == [None, datetime(2030, 2, 1, 9, tzinfo=UTC)]
    assert [reason.partition(",")[0] for (reason,) in project.column("quarantine.t", "_reasons")] == [
        "day is not a valid date",
        "amount is not a valid decimal(38",
        "the payload cannot be parsed: invalid JSON at column 19",
        "the payload cannot be parsed: not a JSON object",
        "id is missing",
        "the payload cannot be parsed: an object repeats a key",
        "amount is not a valid decimal(38",
        "id is missing",
    ]
    assert copper.message == "PASSED: 2 rows published, 8 quarantined, 1 redelivered"
    assert copper.warnings == (
        "8 messages quarantined; `pla quarantine list t` says why",
        "a key that is no plain name is not declared, and stays in Bronze",
        "the key 'new' is not declared, and stays in Bronze",
    )


@pytest.mark.parametrize(
    ("written", "datatype", "expected"),
    [
        ("1.5" + "0" * 80, "decimal(5,2)", Decimal("1.5")),
        ("9" * 36 + ".000000", "decimal(38,2)", Decimal("9" * 36)),
        ("0e40", "decimal(5,2)", 0),
        ("3.4028235e38", "float", 2.0**128 - 2.0**104),
        ("1e39", "float", None),
    ],
)
def test_a_number_inside_a_nested_value_is_exact_or_refused(written, datatype, expected):
    rows = pa.record_batch({"a": [f"[{written}]"]})
    (found,) = extract([Extraction("a", (), f"array<{datatype}>")], [rows])
    assert found.to_pydict()["a_value"] == [None if expected is None else [expected]]
    assert found.to_pydict()["a_kind"] == [BROKEN if expected is None else TEXT]


@pytest.mark.long
def test_redeliveries_are_dropped_across_batches_and_the_last_published_wins(project, monkeypatch):
    monkeypatch.setattr("pla_dagster.zones.streams.compaction.EVERY_WRITES", 2)
    project.declare_stream("t", "id int key", "v string")
    late, early, bad = ("m2", 2, {"id": 1, "v": "late"}), ("m1", 1, {"id": 1, "v": "early"}), ("m3", 3, "no JSON")
    send(project, late, late, bad)
    project.passes("t", "copper")
    send(project, early, late, bad, ("m2", 4, {"id": 2, "v": "an id that is used again"}))
    assert project.passes("t")["copper"].message == "PASSED: 2 rows published, 0 quarantined, 2 redelivered"
    assert project.rows("gold.t") == [(1, "late"), (2, "an id that is used again")]
    assert project.ledger("row_count", "violation_count", "superseded_count") == [(1, 3, 1, 1), (2, 4, 0, 2)]
    assert (project.record("t").current("copper").action, len(project.delta("copper.t").file_uris())) == ("upkeep", 1)


@pytest.mark.long
def test_bronze_shows_the_declared_columns_and_loses_nothing_when_they_change(project):
    def declare(**shown):
        bronze = {"destination": {"destination_columns_schema": shown}}
        project.declare_stream("t", field("raw", "payload", "binary"), bronze=bronze)

    declare(payload="string", attributes="map<string,string>", message_id="string", id="int")
    send(project, ("m1", 1, {"id": 1}), '{"messageId": "m2", "data": "/w=="}')
    project.passes("t", "silver")
    assert project.rows("bronze.t", "message_id", "payload", "attributes", "id") == [
        ("m1", '{"id":1}', [("a.b", "m1")], 1),
        ("m2", None, [], None),
    ]
    declare(MessageID="string", publishTimestampInMillis="bigint")
    send(project, ("m1", 1, {"id": 1}), ("m3", 3, "no JSON"))
    project.passes("t")
    assert project.rows("bronze.t", "MessageID", "payload", "attributes", "publishTimestampInMillis")[0] == (
        ("m1", b'{"id":1}', '{"a.b": "m1"}', 1_893_456_001_000)
    )
    assert project.rows("gold.t") == [(b"no JSON",), (b'{"id":1}',), (b"\xff",)]
    assert project.delta("bronze.t").metadata().partition_columns == ["dt_ingestion"]


@pytest.mark.long
def test_an_erased_subject_leaves_payloads_of_any_shape_and_stays_out(project):
    project.declare_stream("t", "id int key", field("email", "user.email", classification="pii"))
    own = ("m1", 1, {"id": 1, "user": {"email": "josé@example.test"}})
    send(project, own, ("m2", 2, {"id": 2, "user": {"email": "bo@example.test"}}), '{"email": "josé@example.test", ')
    send(project, '{"id": 3, "user": "josé@example.test"}')
    project.passes("t")
    receipt = project.erase("t", "email=josé@example.test")
    assert (receipt["bronze.t"].rows, [line.traces for line in receipt.values() if line.traces]) == (3, [])
    send(project, own, ("m4", 4, {"id": 4}))
    assert project.passes("t")["copper"].accounting.deleted == 1
    assert (project.rows("gold.t", "id"), files_holding(project.lake, "jos")) == ([(2,), (4,)], [])


@pytest.mark.long
def test_a_tolerance_stops_the_stream_and_a_discarded_message_may_come_again(embedded):
    embedded.declare_stream("t", "id int", tolerance=0)
    send(embedded, ("m1", 1, {"id": 1}), "no JSON")
    assert "`tolerance: 0` allows 0" in embedded.fails("t").message
    embedded.get_past("t", "discard")
    send(embedded, ("m1", 1, {"id": 1}))
    embedded.passes("t")
    assert embedded.rows("gold.t") == [(1,)]


@pytest.mark.long
def test_a_replay_frees_a_message_once_and_a_mended_line_counts_as_new(embedded):
    embedded.declare("codes", "code string key")
    embedded.deliver("codes", "code\na\n")
    embedded.declare_stream("t", field("code", "in.code", master_data="codes.code"))
    send(embedded, '{"in": {"code": "a"}}', "no JSON", *[("m1", 1, {"in": {"code": "b"}})] * 2)
    embedded.run_all()
    embedded.deliver("codes", "code\na\nb\n")
    embedded.passes("codes", "copper")
    assert embedded.get_past("t", "replay") == "1 row left quarantine, and 1 stay"
    file = embedded.root / "data/t/a.jsonl"
    file.write_text(file.read_text().replace("no JSON", '{"in": {"code": "b"}}'))
    embedded.run_all()
    assert embedded.column("silver.t", "code") == ["a", "b", "b"]


@pytest.mark.long
def test_the_published_sample_runs_as_it_stands_against_googles_fake(project, pubsub, shared):
    topic, name = "projects/prd-project/topics/topic-name", "projects/prd-project/subscriptions/subscription-name"
    pubsub.publisher.create_topic(name=topic)
    pubsub.subscriber.create_subscription(name=name, topic=topic)
    sample = inline_samples(shared)[1]
    # Spark would keep its checkpoint in the sample's bucket.
    project.write_contract("t", sample if project.engine == "embedded" else sample.replace("gs://", ""))
    project.env = "prd"
    sent = [{"data": b"\xff\0"}, {"attributes": {"only": "é"}}]
    ids = pubsub.publisher.publish(topic=topic, messages=sent).message_ids
    assert waiting(project.settings, project.load().tables["t"], 5)
    project.passes("t")
    (day,) = set(project.column("bronze.t", "dt_ingestion"))
    assert project.rows("gold.t") == [(each, day) for each in sorted(ids)]
    assert project.rows("bronze.t", "payload", "attributes") == [(b"", '{"only": "é"}'), (b"\xff\0", "{}")]
    assert max(project.column("bronze.t", "publishTime")) < datetime.now(UTC)
    assert waiting(project.settings, project.load().tables["t"], 5) is None


@pytest.mark.long
def test_no_value_of_any_type_stops_the_stream(folder):
    types = ["tinyint", "decimal(5,2)", "float", "boolean", "date", "timestamp", "binary", "string", "array<timestamp>"]
    types += ["map<int,decimal(5,2)>", "struct<a:float>"]
    names = {f"f{n}": datatype for n, datatype in enumerate(types)}
    fields = [field(name, name, datatype) for name, datatype in names.items()]
    folder.declare_stream("t", *fields, bronze={"destination": {"destination_columns_schema": names}})
    values = ["1e999999999", "1e-999999999", "9" * 5000, "NaN", "-Infinity", "-0", "true", "null", '""', '"\\u0000"']
    values += ['"\\ud800"', '"٣"', '"0000-00-00"', '"0001-01-01T00:00:00+14:00"', '"9999-12-31T23:59:59-14:00"']
    values += ["[" * 5000, "[" * 190 + "]" * 190, '{"1": 1, "01": 2}', '{"": null}']
    values += ["0e40", "1." + "0" * 50]
    shapes = ("%s", "[%s]", '{"a": %s}', '{"1": %s}')
    lines = [f'{{"{name}": {shape % value}}}' for name in names for value in values for shape in shapes]
    send(folder, *lines)
    accounting = folder.passes("t")["copper"].accounting
    assert accounting.published + accounting.quarantined == len(lines)
    assert len(folder.rows("gold.t", "f5", "f8")) == accounting.published
