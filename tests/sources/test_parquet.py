import datetime as dt
import gzip
import io
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pla_dagster.errors import ViolationError
from tests.sources.reading import plan, positions, records, table

INSTANT = pa.timestamp("us", "UTC")
TEXT = pa.string()
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
ID = uuid.UUID(int=5)
LABEL = pa.dictionary(pa.int8(), TEXT)


def parquet(array, **options):
    pq.write_table(pa.table({"x": array}), out := io.BytesIO(), **options)
    return out.getvalue()


CASES = [
    (pa.int8(), -1, pa.int8(), -1),
    (pa.uint8(), 255, pa.int16(), 255),
    (pa.uint32(), 2**32 - 1, pa.int64(), 2**32 - 1),
    (pa.uint64(), 2**64 - 1, pa.decimal128(20, 0), Decimal(2**64 - 1)),
    (pa.float16(), 1.5, pa.float32(), 1.5),
    (LABEL, "a", TEXT, "a"),
    (pa.large_string(), "a", TEXT, "a"),
    (pa.string_view(), "a", TEXT, "a"),
    (pa.binary(2), b"ab", pa.binary(), b"ab"),
    (pa.date64(), dt.date(9999, 12, 31), pa.date32(), dt.date(9999, 12, 31)),
    (pa.timestamp("ns", "America/Sao_Paulo"), -1, INSTANT, EPOCH - dt.timedelta(microseconds=1)),
    (pa.timestamp("ms", "UTC"), 1000, INSTANT, EPOCH + dt.timedelta(seconds=1)),
    (pa.timestamp("ns"), 10, TEXT, "1970-01-01T00:00:00.00000001"),
    (pa.timestamp("us"), 10**7, TEXT, "1970-01-01T00:00:10"),
    (pa.time64("us"), dt.time(10, 30), TEXT, "10:30:00"),
    (pa.duration("ms"), -100_500, TEXT, "-PT100.5S"),
    (pa.decimal256(20, 2), Decimal("1.10"), pa.decimal128(20, 2), Decimal("1.10")),
    (pa.decimal256(50, 40), Decimal("1e-40"), TEXT, "0." + "0" * 39 + "1"),
    (pa.null(), None, TEXT, None),
    (pa.large_list(pa.uint8()), [1, None], pa.list_(pa.int16()), [1, None]),
    (pa.list_(pa.uint8(), 2), [1, 2], pa.list_(pa.int16()), [1, 2]),
    (
        pa.struct([pa.field("a b", pa.uint8(), nullable=False), ("A_b", pa.list_(LABEL))]),
        {"a b": 1, "A_b": ["x"]},
        pa.struct([("a_b", pa.int16()), ("A_b_2", pa.list_(TEXT))]),
        {"a_b": 1, "A_b_2": ["x"]},
    ),
    (
        pa.list_(pa.map_(pa.uint8(), pa.time32("ms"))),
        [None, [(1, dt.time(1))]],
        pa.list_(pa.map_(pa.int16(), TEXT)),
        [None, [(1, "01:00:00")]],
    ),
]


@pytest.mark.parametrize(("source", "value", "stored", "right"), CASES, ids=[str(case[0]) for case in CASES])
def test_types(tmp_path, source, value, stored, right):
    data = parquet(pa.array([value, None, value], source), row_group_size=2)
    (piece,) = plan(tmp_path, data, "parquet")
    assert piece.columns[0].type == stored
    assert table(piece) == [["x"], [right], [None], [right]]
    assert positions(piece) == [1, 2, 3]


def test_uuid_in_a_gzipped_file(tmp_path):
    data = gzip.compress(parquet(pa.array([ID.bytes, None], pa.uuid()), store_schema=False))
    assert table(plan(tmp_path, data, "parquet")[0]) == [["x"], [str(ID)], [None]]


def test_int96_is_an_instant_at_any_depth(tmp_path):
    last = dt.datetime(9999, 12, 31, tzinfo=dt.UTC)
    array = pa.array([{"n": 1, "at": [last]}], pa.struct([("n", pa.int8()), ("at", pa.list_(INSTANT))]))
    data = parquet(array, use_deprecated_int96_timestamps=True, store_schema=False)
    assert table(plan(tmp_path, data, "parquet")[0]) == [["x"], [{"n": 1, "at": [last]}]]


@pytest.mark.parametrize(
    ("data", "file_format", "cause"),
    [
        (parquet([1])[:-9], "parquet", "truncated"),
        (b"PAR1" + bytes(20) + parquet([1])[24:], "parquet", "damaged"),
        (parquet(pa.array([b"\xff"]).view(TEXT)), "parquet", "damaged"),
        (b"a,b\n", "parquet", "not a Parquet file"),
        (parquet([1]), "csv", "`format: parquet`"),
    ],
    ids=range(5),
)
def test_refusals(tmp_path, data, file_format, cause):
    with pytest.raises(ViolationError, match=cause):
        records(plan(tmp_path, data, file_format)[0])
