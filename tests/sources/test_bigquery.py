import socket
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pytest

from pla_dagster.errors import InfrastructureError, InvalidError
from pla_dagster.orchestration.bigquery import bigquery_client
from pla_dagster.sources.tables.protocol import Window
from tests.sources.reading import CANARY, records
from tests.sources.tables import ids, opened, refused, rows
from tests.support.bigquery import DATASET, PROJECT
from tests.support.postgres import free_port

INSTANT, WALL, TEXT = pa.timestamp("us", "UTC"), pa.timestamp("us"), pa.string()
NUMERIC, BIGNUMERIC = pa.decimal128(38, 9), pa.decimal256(76, 38)
NOON = datetime(2026, 3, 4, 12, 0, 0, 500_000, UTC).replace(tzinfo=None)
WIDE = "9" * 38 + "." + "0" * 37 + "1"
SAME = [
    (pa.bool_(), True),
    (pa.int64(), 2**63 - 1),
    (NUMERIC, Decimal("9" * 29 + ".000000001")),
    (TEXT, '{"a":0.10000000000000000001}'),
    (pa.binary(), b"\xff\0"),
    (pa.date32(), date.min),
    (INSTANT, datetime.max.replace(tzinfo=UTC)),
    (pa.list_(pa.int64()), [1, 2]),
]
TYPES = [
    *((datatype, value, datatype, value) for datatype, value in SAME),
    (BIGNUMERIC, Decimal(WIDE), TEXT, WIDE),
    (BIGNUMERIC, Decimal(100), TEXT, "100"),
    (pa.decimal256(20, 2), Decimal("1.50"), pa.decimal128(20, 2), Decimal("1.50")),
    (WALL, NOON, TEXT, "2026-03-04T12:00:00.5"),
    (pa.time64("us"), time(1, 2, 3), TEXT, "01:02:03"),
    (pa.month_day_nano_interval(), (1, 2, 3_500_000_000), TEXT, "P1M2DT3.5S"),
    (
        pa.list_(pa.struct({"at": WALL})),
        [{"at": NOON}],
        pa.list_(pa.struct({"at": TEXT})),
        [{"at": "2026-03-04T12:00:00.5"}],
    ),
]


def table(name="t", **config):
    return opened(
        "bigquery", client=bigquery_client, **{"project_id": PROJECT, "dataset_id": DATASET, "table": name} | config
    )


def test_types_are_exact(bigquery):
    bigquery.put("t", pa.table({f"c{n}": pa.array([case[1], None], case[0]) for n, case in enumerate(TYPES)}))
    with table() as reader:
        assert [column.type for column in reader.pieces(reader.headers, None)[0].columns] == [c[2] for c in TYPES]
        assert rows(reader) == [[case[3] for case in TYPES], [None] * len(TYPES)]
        assert rows(reader, ["c1", "c0"]) == [[2**63 - 1, True], [None, None]]


def test_windows_and_greatest(bigquery):
    instant = datetime(2026, 1, 1, 9, tzinfo=timezone(timedelta(hours=9)))
    values = {
        "at": (INSTANT, lambda n: instant.replace(microsecond=n)),
        "wall": (WALL, lambda n: NOON.replace(microsecond=n)),
        "the` day\\": (pa.date32(), lambda n: date(2026, 1, 1 + n)),
        "n": (NUMERIC, Decimal),
        "big": (BIGNUMERIC, lambda n: Decimal(10**35 + n)),
    }
    cursors = {name: pa.array([*map(value, (1, 2, 3)), None], kind) for name, (kind, value) in values.items()}
    bigquery.put("t", pa.table({"id": [1, 2, 3, 4], **cursors, "f": [0.5] * 4, "a": [[1]] * 4}))
    with table() as reader:
        kinds = list(map(reader.cursor_kind, reader.headers))
        assert kinds == ["number", "instant", "wall clock", "date", "number", "number", None, None]
        for column, (_, value) in values.items():
            assert reader.greatest(Window(column, nulls=True)) == value(3)
            assert reader.greatest(Window(column, high=value(2))) == value(2)
            assert reader.greatest(Window(column, value(4))) is None
            assert ids(reader, Window(column, value(2), value(3))) == [2, 3]
            assert ids(reader, Window(column, value(3), nulls=True)) == [3, 4]
            assert ids(reader, Window(column, value(8))) == []
        assert repr(reader.greatest(Window("id"))) == "Decimal('4')"
        assert ids(reader, Window("id", Decimal("1.5"))) == [2, 3, 4]
    options = bigquery.sessions[-1].read_options
    assert (options.selected_fields, options.row_restriction) == (["id"], "`id` >= CAST('2' AS INT64)")


@pytest.mark.parametrize("kind", ["TABLE", "VIEW", "EXTERNAL"])
def test_every_piece_is_of_the_same_moment(bigquery, monkeypatch, kind):
    monkeypatch.setenv("DATASET", DATASET)
    bigquery.put("t", pa.table({"id": range(12)}), kind)
    with table(dataset_id="${DATASET}") as reader:
        bigquery.put("t", pa.table({"id": range(20)}), kind)
        assert (ids(reader), reader.greatest(Window("id"))) == ([*range(12)], 11)
        assert ids(reader, Window("id", Decimal(10))) == [10, 11]
        first, _, _ = reader.pieces(["id"], None)
        assert [len(batch) for batch in first.read()] == [2, 2]
        assert [record["cells"] for record in records(first)] == [[0], [1], [2], [3]]
        assert DATASET not in repr(first)
    assert sum(sql.startswith("SELECT *") for sql in bigquery.queries) == (kind != "TABLE")


def test_a_broken_stream_is_resumed_without_doubling_a_row(bigquery):
    bigquery.put("t", pa.table({"id": range(18)}))
    bigquery.fail("session", "UNAVAILABLE", times=1)
    bigquery.fail("part", "UNAVAILABLE", spare=2, times=2)
    with table() as reader:
        assert ids(reader) == [*range(18)]


@pytest.mark.parametrize(
    ("step", "status", "kind", "message"),
    [
        ("table", "notFound", InvalidError, "no such dataset, table or view"),
        ("table", "accessDenied", InfrastructureError, "access was denied"),
        ("table", "backendError", InfrastructureError, "is down"),
        ("job", "quotaExceeded", InfrastructureError, "quota"),
        ("job", "invalidQuery", InvalidError, "job history"),
        ("job", "SILENCE", InfrastructureError, "no answer within 1s"),
        ("session", "UNAUTHENTICATED", InfrastructureError, "refused the login"),
        ("part", "FAILED_PRECONDITION", InfrastructureError, "snapshot has expired"),
        ("part", "SILENCE", InfrastructureError, "no answer within 1s"),
    ],
)
def test_failures_are_short_and_quote_nothing(bigquery, step, status, kind, message):
    bigquery.put("t", pa.table({"id": [1]}))
    bigquery.fail(step, status)
    with refused(kind, f"bigquery:shop.t: .*{message}"), table(timeout="1s") as reader:
        rows(reader)


def test_a_server_that_is_down_or_silent(bigquery, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for port in (free_port(), silent.getsockname()[1]):
            monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", f"http://127.0.0.1:{port}")
            with refused(InfrastructureError, "is down.*did not answer"), table(timeout="1s"):
                pass


def test_what_cannot_be_read_is_refused(bigquery, monkeypatch):
    bigquery.put("t", pa.table({"a": pa.array([[]], pa.list_(pa.month_day_nano_interval()))}))
    with table() as reader, refused(InvalidError, "'a' holds an INTERVAL inside"):
        rows(reader)
    monkeypatch.setenv("PROJECT", CANARY)
    for config in ({"name": "../t"}, {"name": "t$2026"}, {"name": "t*"}, {"project_id": "${PROJECT}"}):
        with refused(InvalidError, "must be one bare name"), table(**config):
            pass
    monkeypatch.delenv("BIGQUERY_STORAGE_EMULATOR_HOST")
    with refused(InvalidError, "set both"), table():
        pass


def test_without_an_emulator_the_client_is_that_of_dagsters_resource(monkeypatch):
    from google.auth.credentials import AnonymousCredentials
    from google.auth.exceptions import DefaultCredentialsError

    def none_found(**_):
        raise DefaultCredentialsError(CANARY)

    for name in ("BIGQUERY_EMULATOR_HOST", "BIGQUERY_STORAGE_EMULATOR_HOST"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("google.auth.default", lambda **_: (AnonymousCredentials(), "another-project"))
    assert bigquery_client(PROJECT).project == PROJECT
    monkeypatch.setattr("google.auth.default", none_found)
    with refused(InfrastructureError, "no valid credentials"), table():
        pass
