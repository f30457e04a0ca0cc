"""A Python function as a source."""

import itertools
import shutil
import textwrap
from datetime import UTC, date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from pla_dagster.errors import InfrastructureError, InvalidError
from pla_dagster.lake import health
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.layout import Lake
from pla_dagster.sources.python import results, spool
from pla_dagster.sources.python.cursors import DeclaredCursor
from pla_dagster.zones.status import table_status
from tests.support.kills import dies_by_sigkill

IMPORTS = "import datetime as dt, json, pathlib\nfrom decimal import Decimal\nimport pandas as pd, pyarrow as pa\n"
FEED = """
def rows(cursor):
    here = pathlib.Path(__file__).parent
    with (here / "calls").open("a") as calls:
        print(repr(cursor), file=calls)
    yield from json.loads((here / "rows.json").read_text())
"""


def declare(folder, code, *fields, cursor=None, lookback=None, source=None, **options):
    folder.write("feed.py", IMPORTS + textwrap.dedent(code))
    bronze = {"filter": {"column": cursor, **({"lookback": lookback} if lookback else {})}} if cursor else {}
    source, mode = {"function": "feed:rows", **(source or {})}, "incremental" if cursor else "full"
    folder.declare("t", *fields, fmt="python", source=source, mode=mode, bronze=bronze, **options)


def feed(folder, *rows):
    folder.write("rows.json", str([{"id": key, "at": at} for key, at in rows]).replace("'", '"'))


def calls(folder):
    return (folder.root / "calls").read_text().splitlines()


def test_dicts_pandas_and_arrow_give_the_same_exact_rows(project, monkeypatch):
    monkeypatch.setattr(spool, "_FILE_BYTES", 1)
    monkeypatch.setenv("SHOP_TOKEN", "s3cret")
    code = """
    def row(key):
        at = dt.datetime(2026, 1, 1, 9, 0, 0, 1)
        return {"ID": key, "price": Decimal("1.005"), "share": 1e-7, "local": at, "at": at.replace(tzinfo=dt.UTC),
                "day": dt.date(2026, 3, 4), "doc": {"n": Decimal("1.10")}, "tags": [1, None], "blob": b"\\0\\xff",
                "flag": True, "n": 3, "extra": "canary"}
    def rows(token):
        assert token == "Bearer s3cret"
        yield row(2**53 + 1)
        yield pd.DataFrame([row(2), {"ID": 3}]).astype({"day": "datetime64[ns]"}).set_index("ID")
        yield pa.Table.from_pylist([row(4)])
        yield [{"ID": 5, "day": "04/03/2026"}, {"ID": 6, "n": object()}, {"ID": 7, "n": 1.5}]
    """
    inner = {"field": "inner", "source_name": "doc.n", "type": "decimal(3,2)"}
    fields = ("id bigint key", "price decimal(20,4)", "share double", "local timestamp", "at timestamp", "day date")
    source = {"arguments": {"token": "Bearer ${SHOP_TOKEN}"}, "timezone": "America/Sao_Paulo"}
    more = (inner, "tags array<int>", "blob binary", "flag boolean", "n int")
    declare(project, code, *fields, *more, source=source | {"date_format": "dd/MM/yyyy"}, tolerance="2")
    warnings = project.passes("t")["copper"].warnings
    at, day = datetime(2026, 1, 1, 9, 0, 0, 1, UTC), date(2026, 3, 4)
    full = (Decimal("1.005"), 1e-7, at.replace(hour=12), at, day, Decimal("1.10"), [1, None], b"\0\xff", True, 3)
    sparse = [(3, *[None] * 10), (5, *[None] * 4, day, *[None] * 5)]
    assert project.rows("gold.t") == [(2, *full), sparse[0], (4, *full), sparse[1], (2**53 + 1, *full)]
    assert project.rows("quarantine.t", "_position") == [(6,), (7,)]
    assert any("'extra' is not declared, and is not read" in warning for warning in warnings)
    assert not (project.lake / "bronze/t__spool").exists()


def test_a_row_is_neither_rounded_by_the_codes_precision_nor_changed_by_the_next(embedded):
    code = """
    import decimal
    decimal.getcontext().prec = 3
    def rows():
        row = {"paid": 1234567.89, "doc": {}}
        for n in (1, 2):
            row["doc"]["share"] = Decimal(n) / 3
            yield row
    """
    declare(embedded, code, "paid decimal(9,2)", {"field": "share", "source_name": "doc.share", "type": "string"})
    embedded.passes("t", "copper")

    assert embedded.rows("copper.t") == [(Decimal("1234567.89"), "0.333"), (Decimal("1234567.89"), "0.667")]
    assert str(Decimal(1) / 16384) == "0.00006103515625"
    assert embedded.step("t", "bronze").outcome == "unchanged"


@pytest.mark.parametrize(
    ("statement", "kind"),
    [
        ("return pa.RecordBatchReader.from_batches(pa.schema([]), pages())", InfrastructureError),
        ("raise ExceptionGroup('tasks', [TimeoutError()])", InfrastructureError),
        ("raise ExceptionGroup('tasks', [TimeoutError(), KeyError()])", InvalidError),
        ("raise asyncio.CancelledError('can' + 'ary')", InvalidError),
    ],
)
def test_an_exception_keeps_its_kind_through_a_reader_or_tasks(folder, statement, kind):
    pages = "import asyncio\ndef pages():\n    raise ConnectionError('can' + 'ary')\n    yield\n"
    declare(folder, f"{pages}def rows():\n    {statement}\n", "id int")
    with pytest.raises(kind, match=r"raised \w+ at feed\.py") as raised:
        folder.step("t", "bronze")
    assert "canary" not in str(raised.value)


def test_an_incremental_load_gets_the_cursor_and_lands_each_row_once(embedded, monkeypatch):
    declare(embedded, FEED, "id int", "at timestamp", cursor="at", lookback="10min", tolerance="1")
    rows = [(1, "2026-01-01T09:00:00Z"), (2, "2026-01-01T07:05:00-03:00"), (3, "soon"), (9, "2999-01-01T00:00:00Z")]
    feed(embedded, *rows)
    embedded.passes("t", "copper")
    feed(embedded, *rows, (4, "2026-01-01T10:00:00Z"))
    assert embedded.passes("t", "copper")["bronze"].accounting.read == 1
    assert embedded.rows("copper.t", "id") == [(1,), (2,), (4,), (9,)]
    assert table_status(embedded.settings, embedded.load().tables["t"]).cursor == "2026-01-01T10:05:00+00:00"
    monkeypatch.setattr(Engine, "spark", property(lambda _: pytest.fail("an engine was asked for")))
    assert embedded.step("t", "bronze").outcome == "unchanged"
    assert calls(embedded) == ["None", *[repr(datetime(2026, 1, 1, 9, 55, tzinfo=ZoneInfo("UTC")))] * 2]


@pytest.mark.long
def test_a_key_that_the_function_no_longer_gives_is_deleted_and_a_backfill_finds_old_rows(embedded):
    declare(embedded, FEED, "id int key", "at int", cursor="at", silver={"deletes": {"detect": "reconcile"}})
    feed(embedded)
    embedded.step("t", "bronze")
    feed(embedded, (1, 10), (2, 20), (3, 30))
    embedded.passes("t")
    feed(embedded, (1, 10), (3, 30), (4, 40), (5, 5), (6, 1))
    embedded.passes("t")
    assert embedded.rows("gold.t", "id") == [(1,), (3,), (4,)]
    embedded.passes("t", start="4", end="10")
    assert embedded.rows("gold.t", "id") == [(1,), (3,), (4,), (5,)]
    assert calls(embedded) == ["None"] * 4


@pytest.mark.parametrize(
    ("code", "kind", "words"),
    [
        ("def rows():\n yield {'id': 1}\n int('ann@' + str(1))", InvalidError, "raised ValueError at feed.py:6 (its"),
        ("def rows():\n yield {'id': 1}\n raise TimeoutError", InfrastructureError, "TimeoutError at feed.py:6"),
        ("def rows(): pass", InvalidError, "feed:rows gave a NoneType in place of rows"),
        ("def rows(): return {'id': [1]}", InvalidError, "gave a dict in place of rows"),
        ("def rows(): return [(1,)]", InvalidError, "in place of rows"),
        ("def rows(url): pass", InvalidError, "feed:rows() does not fit the function: missing a required argument"),
    ],
)
def test_a_function_that_fails_lands_nothing(folder, monkeypatch, code, kind, words):
    monkeypatch.setattr(spool, "_FILE_BYTES", 1)
    monkeypatch.setattr(results, "_DICT_ROWS", 1)
    declare(folder, code, "id int")
    with pytest.raises(kind) as raised:
        folder.step("t", "bronze")
    assert words in str(raised.value)
    assert "ann@" not in str(raised.value)
    assert not list(folder.lake.glob("bronze/*"))


def test_a_missing_column_is_a_violation_and_what_a_kill_left_is_removed(folder):
    declare(folder, "def rows(): return [{'id': 1, 'emial': 'a'}]", "id int", "email string")
    assert "gave no column 'email'; did you mean 'emial'?" in folder.fails("t").message
    left = folder.write(".lake/dev/bronze/t__spool/0.arrows", "rows in the clear")
    folder.step("t", "copper")
    assert not left.exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"source": {"function": "feed:row"}}, "feed.py has no function 'row'; did you mean 'rows'?"),
        ({"source": {"function": "feed.rows"}}, "'feed.rows' is not a function; write it like"),
        ({"source": {"arguments": {"api_key": "hunter2"}}}, "'api_key' holds a secret"),
        ({"source": {"arguments": {"url": "https://a:hunter2@b/c"}}}, "'url' holds a secret"),
        ({"source": {"arguments": {"cursor": "1"}}}, "'cursor' is the name under which"),
        ({"cursor": "id"}, "'id' is string; declare a function's cursor as"),
    ],
)
def test_validation_runs_no_code(folder, options, words):
    declare(folder, "raise SystemExit\ndef rows(): ...", "id string", **options)
    (problem,) = folder.problems()
    assert words in problem
    assert "hunter2" not in problem


def test_a_local_cursor_stays_before_the_hour_that_comes_twice():
    goes_on_from, latest = DeclaredCursor("at", "instant", "America/New_York").read(b"2026-11-01 01:50:00")
    assert (goes_on_from, latest) == (
        datetime(2026, 11, 1, 4, 50, tzinfo=UTC),
        datetime(2026, 11, 1, 6, 50, tzinfo=UTC),
    )


@pytest.mark.long
def test_a_sigkill_after_each_write_loses_and_doubles_nothing(embedded, tmp_path):
    declare(embedded, FEED, "id int", "at int", cursor="at", lookback="5")
    feed(embedded, (1, 10))
    embedded.passes("t", "bronze")
    feed(embedded, (1, 10), (2, 8), (2, 8), (3, 11))
    before = embedded.lake
    for number in itertools.count(1):
        embedded.lake = shutil.copytree(before, tmp_path / f"lake{number}")
        if not dies_by_sigkill(embedded, "bronze", number):
            break
        assert (embedded.lake / "bronze/t__spool").exists()
        embedded.passes("t", "bronze")
        assert embedded.rows("bronze.t", "id") == [("1",), ("2",), ("2",), ("3",)]
        assert not (embedded.lake / "bronze/t__spool").exists()
    assert number > 2


@pytest.mark.long
def test_the_lake_may_be_in_a_bucket(folder, bucket):
    folder.lake = f"{bucket.url}/lake"
    declare(folder, "def rows(): raise KeyError", "id int")
    with pytest.raises(InvalidError):
        folder.step("t", "bronze")
    lake = Lake(folder.lake)
    assert [(note.zone, note.state) for note in health.read(lake)["t"]] == [("bronze", "invalid")]
    declare(folder, "def rows(): return [{'id': 1}]", "id int")
    folder.passes("t", "copper")
    assert folder.rows("copper.t") == [(1,)]
    assert (lake.files(f"{folder.lake}/bronze/t__spool"), health.read(lake)) == ([], {})
