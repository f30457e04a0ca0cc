"""Bronze from JSON Lines files that grow. No engine starts."""

import gzip
import json
import random
from datetime import UTC, datetime

import pytest

from pla_dagster.errors import InvalidError
from pla_dagster.sources.messages.envelopes import message_of
from pla_dagster.zones.arrivals import waiting

NOW = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.fixture
def stream(folder):
    folder.declare_stream("t", "id int")
    return folder


def lines(*numbers):
    return b"".join(b'{"id": %d}\n' % n for n in numbers)


def landed(stream):
    return [json.loads(payload)["id"] for payload in stream.column("bronze.t", "payload")]


def waits(stream):
    return waiting(stream.settings, stream.load().tables["t"], 1)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_that_is_read_at_any_point_of_its_writing_gives_each_line_once(stream, pack, monkeypatch):
    monkeypatch.setattr("pla_dagster.zones.streams.folder.FETCH_LINES", 5)
    text = "\ufeff" + "".join(f'{{"id": {n}, "in": {{"é": "}}"}}}}\r\n' + "\n" * (n == 3) for n in range(12))
    content = pack(text.encode())
    for end in [1, *sorted(random.Random(1).sample(range(2, len(content)), 8)), len(content)]:
        stream.deliver("t", content[:end], "a.jsonl")
        assert (waits(stream) is not None) == (stream.step("t", "bronze").outcome == "written")
        assert waits(stream) is None
    assert landed(stream) == list(range(12))
    assert stream.column("bronze.t", "_position") == [1, 2, 3, 4, *range(6, 14)]


def test_a_last_line_without_its_break_counts_once_it_is_a_whole_object(stream):
    stream.deliver("t", b'{"id": 1}\n{"id": 2')
    assert stream.step("t", "bronze").warnings == ("data/t/a.csv ends in half a line, which waits for its line break",)
    for content, expected in ((b'{"id": 1}\n{"id": 23}', [1, 23]), (lines(1, 23, 4), [1, 23, 4])):
        stream.deliver("t", content)
        assert (stream.step("t", "bronze").warnings, landed(stream)) == ((), expected)
    assert stream.column("bronze.t", "_position") == [1, 2, 3]


def test_a_rotated_file_is_known_by_what_it_holds(stream):
    stream.deliver("t", lines(1, 2), "now.jsonl")
    stream.step("t", "bronze")
    stream.deliver("t", lines(1, 2, 3), "old.jsonl")
    stream.deliver("t", lines(4), "now.jsonl")
    assert "old.jsonl begins with all that data/t/now.jsonl held" in stream.step("t", "bronze").warnings[0]
    (stream.root / "data/t/old.jsonl").rename(stream.root / "data/t/older.jsonl")
    assert waits(stream) is None
    assert [len(stream.step("t", "bronze").warnings) for _ in range(2)] == [1, 0]
    assert landed(stream) == [1, 2, 3, 4]


PACKED = gzip.compress(lines(1, 2, 3))


@pytest.mark.parametrize(
    "moments",
    [
        [{"log": lines(1, 2), "log.1": b""}, {"log": lines(4), "log.1": lines(1, 2, 3)}],
        [{"log": lines(1, 2)}, {"log": lines(4), "log.1.gz": PACKED[:15]}, {"log.1.gz": PACKED}],
        [{"log": lines(1, 2)}, {"log": b""}, {"log": lines(4)}, {"log.1": lines(1, 2, 3)}],
        [{"log": lines(1, 2)}, {"log": lines(4), "log.1": lines(1, 2, 3), "log.1.gz": PACKED}],
    ],
    ids=["over an empty file", "half packed", "moved in later", "beside its archive"],
)
def test_no_way_of_rotating_doubles_a_line(stream, moments):
    for files in moments:
        for name, content in files.items():
            stream.deliver("t", content, name)
        stream.step("t", "bronze")
    assert (sorted(landed(stream)), stream.step("t", "bronze").warnings) == ([1, 2, 3, 4], ())


def test_a_file_of_another_kind_is_named_and_stops_no_other(stream):
    assert stream.step("t", "bronze").message == "nothing to load yet from data/t/*"
    kinds = {"UTF-8": "{}".encode("utf-16"), "Parquet": b"PAR1\0\n", "carriage": b"{}\r{}", "a zip": b"PK\3\4"}
    for number, content in enumerate([*kinds.values(), lines(2)]):
        stream.deliver("t", content, f"{number}.jsonl")
    warnings = stream.step("t", "bronze").warnings
    assert [words for words, warning in zip(kinds, warnings, strict=True) if words not in warning] == []
    assert (landed(stream), waits(stream)) == ([2], None)


@pytest.mark.parametrize(
    ("line", "payload", "error"),
    [
        ('{"messageId": "m", "data": "/wA="}', b"\xff\0", None),
        ('{"messageId": "m", "payload": {"a": 1.10}}', b'{"a":1.10}', None),
        ('{"messageId": "m", "payload": "text"}', b"text", None),
        ('{"messageId": "m", "payload": {}, "sender": "an event of its own"}', None, None),
        ('{"messageId": "m", "data": {"a": 1}}', None, None),
        ('{"messageId": "m", "data": "é"}', None, "`data` is not base64"),
        ('{"messageId": "m", "attributes": {"user": "ana"}, "payl', None, "line cannot be parsed"),
        ('{"messageId": null, "data": ""}', None, "`messageId` is empty"),
        ('{"messageId": "m", "data": "", "publishTime": "noon"}', None, "`publishTime` is not a time"),
        ('{"messageId": "m", "data": "", "attributes": {"a": {}}}', None, "`attributes` is not an object of texts"),
    ],
)
def test_a_line_is_an_envelope_or_else_is_kept_whole(line, payload, error):
    message = message_of(line.encode(), "a.jsonl", 1, NOW)
    assert (message.id == "m", message.payload) == (payload is not None, payload or line.encode())
    assert error in message.error if error else message.error is None


def test_a_loaded_stream_cannot_become_a_batch(stream):
    stream.deliver("t", lines(1))
    stream.step("t", "bronze")
    stream.declare("t", "id int", fmt="jsonl", mode="incremental")
    for zone in ("bronze", "copper"):
        with pytest.raises(InvalidError, match="cannot change its kind"):
            stream.step("t", zone)
