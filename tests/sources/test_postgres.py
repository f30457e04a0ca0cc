import json
import pickle
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pytest

from pla_dagster.errors import InfrastructureError, InvalidError, ViolationError
from pla_dagster.sources.tables.protocol import Window
from tests.sources.reading import CANARY, records
from tests.sources.tables import ids, opened, read, refused, rows
from tests.support.postgres import PASSWORD, free_port

INSTANT = pa.timestamp("us", "UTC")
TEXT = pa.string()
TYPES = [
    ("boolean", "true", pa.bool_(), True),
    ("smallint", "-32768", pa.int16(), -32768),
    ("bigint", "9223372036854775807", pa.int64(), 2**63 - 1),
    ("real", "-Infinity", pa.float32(), float("-inf")),
    ("float8", "0.30000000000000004", pa.float64(), 0.1 + 0.2),
    ("numeric(38,10)", "9" * 28 + ".0000000001", pa.decimal128(38, 10), Decimal("9" * 28 + ".0000000001")),
    ("numeric(39,0)", "9" * 39, TEXT, "9" * 39),
    ("numeric", "1e-20", TEXT, "0.00000000000000000001"),
    ("money", "1234.5", TEXT, "1234.50"),
    ("price", "1.5", pa.decimal128(6, 2), Decimal("1.50")),
    ("text", '\ufeffa,"b"\r\n\\.\n\\N é', TEXT, '\ufeffa,"b"\r\n\\.\n\\N é'),
    ("text", "", TEXT, ""),
    ("char(3)", "a", TEXT, "a  "),
    ("bytea", r"\xff00", pa.binary(), b"\xff\0"),
    ("bytea", "", pa.binary(), b""),
    ("date", "0001-01-01", pa.date32(), date.min),
    ("timestamptz", "1900-01-01 00:00:00.000001-03", INSTANT, datetime(1900, 1, 1, 3, 0, 0, 1, UTC)),
    ("timestamptz", "9999-12-31 23:59:59.999999Z", INSTANT, datetime.max.replace(tzinfo=UTC)),
    ("timestamp", "2026-03-04 05:06:07.500", TEXT, "2026-03-04T05:06:07.5"),
    ("time", "24:00", TEXT, "24:00:00"),
    ("interval", "1 month 2 days 3.5 seconds", TEXT, "P1M2DT3.5S"),
    ("uuid", "A" * 32, TEXT, "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"),
    ("jsonb", '{"a": 0.10000000000000000001}', TEXT, '{"a": 0.10000000000000000001}'),
    ("mood", "glad", TEXT, "glad"),
    ("int[]", "{}", pa.list_(pa.int32()), []),
    ("text[]", r'{"{a","",NULL,"NULL","b,\"\\"}', pa.list_(TEXT), ["{a", "", None, "NULL", 'b,"\\']),
    ("price[]", "{1,NULL}", pa.list_(pa.decimal128(6, 2)), [Decimal(1), None]),
    ("bytea[]", r'{"\\x01"}', pa.list_(pa.binary()), [b"\1"]),
    ("timestamptz[]", '{"2026-01-01 00:00+09"}', pa.list_(INSTANT), [datetime(2025, 12, 31, 15, tzinfo=UTC)]),
]


def table(name="t", **config):
    return opened("postgres", **{"url": "${TEST_DB_URL}", "table": name, **config})


@pytest.fixture
def guest(postgres, monkeypatch):
    """The name of a login without privileges, which TEST_DB_URL now names."""
    name = f"guest_{postgres.name}"
    postgres.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
    monkeypatch.setenv("TEST_DB_URL", postgres.url_of(name))
    return name


def test_types_are_exact_whatever_the_settings(postgres, monkeypatch):
    postgres.execute("CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN price AS numeric(6,2)")
    postgres.execute(f"CREATE TABLE t ({', '.join(f'c{n} {case[0]}' for n, case in enumerate(TYPES))})")
    postgres.execute(f"INSERT INTO t VALUES ({', '.join(['%s'] * len(TYPES))})", [case[1] for case in TYPES])
    postgres.execute("INSERT INTO t DEFAULT VALUES")
    for setting in ("DateStyle = 'German'", "extra_float_digits = -5", "bytea_output = escape", "array_nulls = off"):
        postgres.execute(f"ALTER DATABASE {postgres.name} SET {setting}")
    monkeypatch.setenv("PGTZ", "America/Sao_Paulo")
    monkeypatch.setenv("PGCLIENTENCODING", "LATIN1")
    with table() as reader:
        assert [column.type for column in reader.pieces(reader.headers, None)[0].columns] == [c[2] for c in TYPES]
        assert rows(reader) == [[case[3] for case in TYPES], [None] * len(TYPES)]
        assert rows(reader, ["c1", "c0"]) == [[-32768, True], [None, None]]


def test_a_value_that_does_not_fit_makes_its_record_unparsed(postgres):
    postgres.execute("CREATE TABLE t (id int, n numeric(5,2), i timestamptz, w timestamp, d date, a int[], ds date[])")
    unfit = [("n", "NaN"), ("i", "infinity"), ("w", "-infinity"), ("d", "10000-01-01"), ("d", "0044-03-15 BC")]
    unfit += [("a", "{{1},{2}}"), ("a", "[0:0]={1}"), ("ds", "{2026-01-01,infinity}")]
    postgres.execute("INSERT INTO t (id, ds) VALUES (0, '{2026-01-01}')")
    for column, value in unfit:
        postgres.execute(f"INSERT INTO t (id, {column}) VALUES (1, %s)", [value])
    with table() as reader:
        good, *bad = read(reader)
    assert (good["cells"][-1], good["_raw"], good["_error"]) == ([date(2026, 1, 1)], None, None)
    for record, (column, value) in zip(bad, unfit, strict=True):
        assert record["cells"] == [None] * 7
        assert json.loads(record["_raw"]) == dict.fromkeys(reader.headers) | {"id": "1", column: value}
        assert f"'{column}'" in record["_error"]
        assert value not in record["_error"]


def test_windows_and_greatest(postgres):
    postgres.execute(
        "CREATE TABLE t (id int, at timestamptz, wall timestamp, day date, n numeric, f float8);"
        "INSERT INTO t SELECT g, '2026-01-01Z'::timestamptz + g * '1 us'::interval,"
        " '2026-01-01'::timestamp + g * '1 us'::interval, '2026-01-01'::date + g, g FROM generate_series(1, 3) g;"
        "INSERT INTO t VALUES (4, NULL, NULL, NULL, NULL), (5, 'infinity', 'infinity', '10000-01-01', 'NaN')"
    )
    instant = datetime(2026, 1, 1, 9, tzinfo=timezone(timedelta(hours=9)))
    values = {
        "at": lambda n: instant.replace(microsecond=n),
        "wall": lambda n: instant.replace(hour=0, microsecond=n, tzinfo=None),
        "day": lambda n: date(2026, 1, 1 + n),
        "n": Decimal,
    }
    with table() as reader:
        kinds = [reader.cursor_kind(header) for header in reader.headers]
        assert kinds == ["number", "instant", "wall clock", "date", "number", None]
        for column, value in values.items():
            assert reader.greatest(Window(column, nulls=True)) == value(3)
            assert reader.greatest(Window(column, high=value(2))) == value(2)
            assert reader.greatest(Window(column, value(4))) is None
            assert ids(reader, Window(column, value(2), value(3))) == [2, 3]
            assert ids(reader, Window(column, value(3), nulls=True)) == [3, 4, 5]
            assert ids(reader, Window(column)) == [1, 2, 3, 5]
            assert ids(reader, Window(column, value(8), value(9))) == []
        assert ids(reader, Window("id", Decimal("1.5"), Decimal("3.5"))) == [2, 3]
        assert ids(reader, Window("id", Decimal(-1), Decimal("1e30"))) == [1, 2, 3, 4, 5]
        assert isinstance(reader.greatest(Window("id")), Decimal)


@pytest.mark.parametrize(("name", "is_split"), [("t", True), ("parted", True), ("stored", True), ("seen", False)])
def test_every_piece_is_of_the_same_moment(postgres, monkeypatch, name, is_split):
    monkeypatch.setattr("pla_dagster.sources.tables.postgres.PIECE_BYTES", 64 << 10)
    monkeypatch.setattr("pla_dagster.sources.tables.postgres_copy.BATCH_BYTES", 4 << 10)
    postgres.execute(
        "CREATE TABLE t AS SELECT generate_series(1, 5000) id; CREATE VIEW seen AS TABLE t;"
        "CREATE MATERIALIZED VIEW stored AS TABLE t; CREATE TABLE parted (id int) PARTITION BY RANGE (id);"
        "CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (900);"
        "CREATE TABLE high PARTITION OF parted DEFAULT; INSERT INTO parted TABLE t; ANALYZE t, parted, stored"
    )
    with table(name) as reader:
        for changed in ("t", "parted"):
            postgres.execute(f"DELETE FROM {changed} WHERE id < 99; UPDATE {changed} SET id = id + 7")
        assert (len(reader.pieces(["id"], None)) > 1) == is_split
        assert ids(reader) == list(range(1, 5001))
        assert reader.greatest(Window("id")) == 5000
        assert len(reader.pieces(["id"], Window("id", Decimal(4990)))) == 1


def test_a_table_that_is_refilled_while_the_reader_opens_does_not_look_empty(postgres):
    postgres.execute("CREATE TABLE t AS SELECT 1 id")

    def load():
        with table() as reader:
            return ids(reader)

    with ThreadPoolExecutor() as pool, postgres.connect() as writer:
        writer.execute("TRUNCATE t; INSERT INTO t VALUES (2)")
        loading = pool.submit(load)
        while not loading.done() and not postgres.execute("SELECT 1 FROM pg_locks WHERE NOT granted"):
            time.sleep(0.01)
    assert loading.result() == [2]


def test_names_are_quoted(postgres):
    column = "a\"; DROP TABLE t; -- %s {0} 'é\\"
    quoted = column.replace('"', '""')
    postgres.execute(f'CREATE SCHEMA "My.s"; CREATE TABLE "My.s"."{quoted}" AS SELECT 1 "{quoted}"')
    with table(f'"My.s".{column}') as reader:
        assert rows(reader, [column], Window(column, Decimal(1))) == [[1]]
        assert reader.greatest(Window(column)) == 1


def test_an_abandoned_piece_leaves_no_connection_and_shows_no_secret(postgres, caplog):
    postgres.execute("CREATE VIEW t AS SELECT generate_series(1, 1000000000) id, repeat('x', 1000) filler")
    with table() as reader:
        (piece,) = reader.pieces(reader.headers, None)
        batches = piece.read()
        assert next(batches).nbytes < 8 << 20
        batches.close()
    assert PASSWORD not in repr(piece) + repr(reader)
    deadline = time.monotonic() + 10
    while postgres.execute("SELECT 1 FROM pg_stat_activity WHERE application_name = 'pla'"):
        assert time.monotonic() < deadline
    assert caplog.text == ""
    with refused(InfrastructureError, "postgres:t: the snapshot is gone"):
        records(piece)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://{user}:${{PW}}@127.0.0.1:{port}/{db}",
        "postgresql://{user}@127.0.0.1:{port}/{db}?password=${{PW}}",
        "host=127.0.0.1 port={port} dbname={db} password=${{PW}} user={user}",
    ],
)
def test_a_password_may_hold_any_character_and_travels_with_the_piece(postgres, guest, monkeypatch, url):
    password = "p@ss/ w'rd%41&\\"
    postgres.execute(f"ALTER ROLE {guest} PASSWORD $${password}$$")
    postgres.execute(f"CREATE TABLE t AS SELECT 1 id; GRANT SELECT ON t TO {guest}")
    monkeypatch.setenv("PW", password)
    with table(url=url.format(user=guest, port=postgres.port, db=postgres.name)) as reader:
        sent = pickle.dumps(reader.pieces(["id"], None)[0])
        monkeypatch.delenv("PW")
        assert records(pickle.loads(sent))[0]["cells"] == [1]


def test_privileges_and_row_security_hide_nothing(postgres, guest):
    postgres.execute("CREATE TABLE t AS SELECT generate_series(1, 2) id, 0 wage")
    with refused(InvalidError, "postgres:t: the login may not read it"), table():
        pass
    postgres.execute(f"GRANT SELECT (id) ON t TO {guest}")
    with table() as reader:
        assert (reader.headers, ids(reader)) == (("id", "wage"), [1, 2])
        with refused(InvalidError, "may not read"):
            reader.pieces(reader.headers, None)
    postgres.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY one ON t USING (id = 1)")
    with refused(InvalidError, "row-level security"), table():
        pass
    with table(allow_row_security=True) as reader:
        assert ids(reader) == [1]


def test_failures_are_short_and_quote_nothing(postgres, monkeypatch):
    postgres.execute(f"CREATE TABLE orders AS SELECT '{CANARY}' a; CREATE VIEW t AS SELECT a::int FROM orders")
    with refused(InvalidError, "postgres:Order: .*no such table.*'public.orders'"), table("Order"):
        pass
    with refused(ViolationError, "SQLSTATE 22P02"), table() as reader:
        rows(reader)
    for url, kind, message in [
        (postgres.url_of("pla", CANARY.replace("@", "%40")), InfrastructureError, "refused the login"),
        (postgres.url + "_other", InfrastructureError, "no such database"),
        (postgres.url.replace(str(postgres.port), str(free_port())), InfrastructureError, "is down"),
        (f"mysql:{PASSWORD}", InvalidError, "`url` is not like"),
        ("", InvalidError, "variable TEST_DB_URL"),
    ]:
        monkeypatch.setenv("TEST_DB_URL", url)
        with refused(kind, message), table():
            pass


def test_a_slow_or_silent_server_times_out(postgres):
    postgres.execute("CREATE VIEW t AS SELECT 1 id FROM pg_sleep(60)")
    with table(timeout="1s") as reader, refused(InfrastructureError, "no answer within 1s"):
        rows(reader)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://127.0.0.1:{silent.getsockname()[1]}/db"
        with refused(InfrastructureError, "did not answer in time"), table(url=url, timeout="1s"):
            pass
