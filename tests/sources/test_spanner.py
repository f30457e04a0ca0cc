import pickle
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pytest

from pla_dagster.errors import InfrastructureError, InvalidError, ViolationError
from pla_dagster.sources.tables.protocol import Window
from tests.sources.reading import CANARY, records
from tests.sources.tables import ids, opened, refused, rows
from tests.support.postgres import free_port
from tests.support.spanner import CONFIG

INSTANT, TEXT, NUMERIC = pa.timestamp("us", "UTC"), pa.string(), pa.decimal128(38, 9)
JSON = '{"a":0.10000000000000000001,"b":[12345678901234567890123]}'
TYPES = [
    ("BOOL", False, pa.bool_(), False),
    ("INT64", "9223372036854775807", pa.int64(), 2**63 - 1),
    ("FLOAT32", "-Infinity", pa.float32(), float("-inf")),
    ("FLOAT64", 0.1 + 0.2, pa.float64(), 0.1 + 0.2),
    ("NUMERIC", "9" * 29 + ".000000001", NUMERIC, Decimal("9" * 29 + ".000000001")),
    ("NUMERIC", "1e-9", NUMERIC, Decimal("0.000000001")),
    ("STRING", "", TEXT, ""),
    ("JSON", JSON, TEXT, JSON),
    ("JSON", "null", TEXT, "null"),
    ("BYTES", "/wA=", pa.binary(), b"\xff\0"),
    ("PROTO", "", pa.binary(), b""),
    ("ENUM", "2", pa.int64(), 2),
    ("INTERVAL", "P1M2DT3.5S", TEXT, "P1M2DT3.5S"),
    ("DATE", "0001-01-01", pa.date32(), date.min),
    ("TIMESTAMP", "9999-12-31T23:59:59.999999999Z", INSTANT, datetime.max.replace(tzinfo=UTC)),
    ("TIMESTAMP", "0001-01-01T00:00:00Z", INSTANT, datetime.min.replace(tzinfo=UTC)),
    ("ARRAY<INT64>", [], pa.list_(pa.int64()), []),
    ("ARRAY<BYTES>", ["AQ==", None], pa.list_(pa.binary()), [b"\1", None]),
]


def table(name="t", **config):
    return opened("cloud-spanner", **CONFIG | {"table": name, **config})


def fill(spanner, count):
    spanner.put("t", {"id": "INT64", "note": "STRING"}, [(str(n), f"{n:50}") for n in range(count)])


def test_types_are_exact(spanner):
    spanner.put("t", {f"c{n}": case[0] for n, case in enumerate(TYPES)}, [[c[1] for c in TYPES], [None] * len(TYPES)])
    with table() as reader:
        assert [column.type for column in reader.pieces(reader.headers, None)[0].columns] == [c[2] for c in TYPES]
        assert rows(reader) == [[case[3] for case in TYPES], [None] * len(TYPES)]
        assert rows(reader, ["c1", "c0"]) == [[2**63 - 1, False], [None, None]]


def test_windows_and_greatest(spanner):
    columns = {"id": "INT64", "at": "TIMESTAMP", "day": "DATE", "n": "NUMERIC", "e": "ENUM", "a": "ARRAY<DATE>"}
    cursors = [(str(n), f"2026-01-01T00:00:00.00000{n}5Z", f"2026-01-0{n + 1}", str(n), "1", []) for n in (1, 2, 3)]
    spanner.put("t", columns, [*cursors, ("4", None, None, None, None, None)])
    instant = datetime(2026, 1, 1, 9, tzinfo=timezone(timedelta(hours=9)))
    values = {"at": lambda n: instant.replace(microsecond=n), "day": lambda n: date(2026, 1, 1 + n), "n": Decimal}
    with table() as reader:
        assert list(map(reader.cursor_kind, reader.headers)) == ["number", "instant", "date", "number", None, None]
        for column, value in values.items():
            assert reader.greatest(Window(column, nulls=True)) == value(3)
            assert reader.greatest(Window(column, high=value(2))) == value(2)
            assert reader.greatest(Window(column, value(4))) is None
            assert ids(reader, Window(column, value(2), value(3))) == [2, 3]
            assert ids(reader, Window(column, value(3), nulls=True)) == [3, 4]
            assert ids(reader, Window(column)) == [1, 2, 3]
        assert repr(reader.greatest(Window("id"))) == "Decimal('4')"
        assert ids(reader, Window("id", Decimal("1.5"), Decimal("1e30"))) == [2, 3, 4]
    assert spanner.queries[-1].sql == "SELECT `id` FROM `t` AS pla_source WHERE `id` >= @low AND `id` <= @high"
    assert dict(spanner.queries[-1].params) == {"low": "2", "high": str(2**63 - 1)}


def test_every_piece_is_of_the_same_moment_in_any_process(spanner, monkeypatch):
    monkeypatch.setattr("pla_dagster.sources.tables.spanner_query.BATCH_BYTES", 100)
    fill(spanner, 12)
    with table() as reader:
        fill(spanner, 20)
        assert (ids(reader), ids(reader), reader.greatest(Window("id"))) == ([*range(12)], [*range(12)], 11)
        first, _, _ = reader.pieces(reader.headers, None)
        assert [len(batch) for batch in first.read()] == [2, 2]
        worker = "import pickle, sys; print([b[0].to_pylist() for b in pickle.load(sys.stdin.buffer)()])"
        done = subprocess.run([sys.executable, "-c", worker], input=pickle.dumps(first.read), capture_output=True)
    assert done.stdout == b"[[0, 3, 6, 9]]\n", done.stderr


def test_what_the_service_does_not_partition_is_read_whole(spanner):
    fill(spanner, 4)
    spanner.partitions = 0
    with table() as reader:
        assert ids(reader) == [0, 1, 2, 3]
        spanner.fail("partition", "INVALID_ARGUMENT", message="Query is not root partitionable")
        assert ids(reader) == [0, 1, 2, 3]


def test_names_are_quoted(spanner):
    name = "a` FROM x; -- \\"
    spanner.put(f"sales.{name}", {name: "INT64"}, [["1"]])
    with table(f"sales.{name}") as reader:
        assert (rows(reader, [name], Window(name, Decimal(1))), reader.greatest(Window(name))) == ([[1]], 1)


@pytest.mark.parametrize("spare", [0, 2, 3, 5, 7])
def test_a_broken_stream_is_resumed_without_doubling_a_row(spanner, spare):
    fill(spanner, 4)
    spanner.partitions = 1
    with table() as reader:
        spanner.fail("part", "UNAVAILABLE", spare=spare, times=1)
        assert rows(reader) == [[n, f"{n:50}"] for n in range(4)]


def test_a_stream_that_cannot_be_resumed_fails(spanner, monkeypatch):
    monkeypatch.setattr("pla_dagster.sources.tables.spanner_query._HELD_BYTES", 1)
    fill(spanner, 9)
    with table() as reader, refused(InfrastructureError, "is down"):
        spanner.fail("part", "UNAVAILABLE", spare=5, times=1)
        rows(reader)


@pytest.mark.parametrize(
    ("step", "status", "kind", "message"),
    [
        ("session", "UNAUTHENTICATED", InfrastructureError, "refused the login"),
        ("query", "PERMISSION_DENIED", InfrastructureError, "access was denied.*databaseReader"),
        ("partition", "INVALID_ARGUMENT", InvalidError, "answered InvalidArgument"),
        ("part", "FAILED_PRECONDITION", InfrastructureError, "snapshot has expired"),
        ("part", "OUT_OF_RANGE", ViolationError, "could not compute a row"),
        ("session", "SILENCE", InfrastructureError, "no answer within 1s"),
    ],
)
def test_failures_are_short_and_quote_nothing(spanner, step, status, kind, message):
    fill(spanner, 1)
    spanner.fail(step, status)
    with refused(kind, f"cloud-spanner:t: .*{message}"), table(timeout="1s") as reader:
        rows(reader)


def test_a_stream_that_falls_silent_times_out(spanner):
    fill(spanner, 9)
    with table(timeout="1s") as reader, refused(InfrastructureError, "no answer within 1s"):
        spanner.fail("part", "SILENCE", spare=4)
        rows(reader)


def test_what_is_missing_or_cannot_be_read(spanner, monkeypatch):
    spanner.put("t", {"id": "INT64", "s": "ARRAY<STRUCT>"}, [("1", [])])
    monkeypatch.setenv("DATABASE", CONFIG["database_id"])
    with table(database_id="${DATABASE}") as reader:
        pieces = reader.pieces(["id"], None)
        assert (records(pieces[0])[0]["cells"], CONFIG["database_id"] in repr(pieces)) == ([1], False)
        with refused(InvalidError, "'s' has the type STRUCT"):
            rows(reader)
    with refused(InvalidError, "no such table"), table("other"):
        pass
    with refused(InfrastructureError, "no such instance or database"), table(database_id="other"):
        pass
    monkeypatch.setenv("DATABASE", CANARY)
    with refused(InvalidError, "`database_id` must be a bare id"), table(database_id="${DATABASE}"):
        pass
    spanner.dialect = "POSTGRESQL"
    with refused(InvalidError, "PostgreSQL dialect"), table():
        pass
    monkeypatch.setenv("SPANNER_EMULATOR_HOST", f"127.0.0.1:{free_port()}")
    with refused(InfrastructureError, "is down"), table(timeout="1s"):
        pass
