import gzip
import io
import zipfile

import pytest

from pla_dagster.errors import InfrastructureError, ViolationError
from tests.sources.reading import plan, records, table

CSV = b"a,b\n1,2\n"


def zipped(members):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return out.getvalue()


def with_entry_byte(offset, value):
    data = bytearray(zipped({"a.csv": CSV}))
    data[data.index(b"PK\x01\x02") + offset] = value
    return bytes(data)


def test_gzip_is_known_by_content(tmp_path):
    (piece,) = plan(tmp_path, gzip.compress(CSV) + gzip.compress(b"3,4\n"))
    assert table(piece) == [["a", "b"], ["1", "2"], ["3", "4"]]


def test_each_member_is_a_piece(tmp_path):
    members = {"d/": "", "d/10.csv": "c;d\n3;4", "d/2.csv.gz": gzip.compress(CSV), "empty.csv": ""}
    litter = {"__MACOSX/d/x.csv": "x", ".DS_Store": "x", "readme.pdf": "%PDF-", "README.txt": "Hello"}
    first, second = plan(tmp_path, zipped(members | litter))
    assert (first.name, table(first)) == ("input/d/2.csv.gz", [["a", "b"], ["1", "2"]])
    assert (second.name, table(second)) == ("input/d/10.csv", [["c", "d"], ["3", "4"]])
    assert first.detected["skipped"] == "README.txt, readme.pdf, empty.csv (empty)"


@pytest.mark.parametrize("file_format", ["csv", "json", "jsonl", "parquet", "xlsx"])
@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf", b"\r\n \n", gzip.compress(b""), zipped({})], ids=range(5))
def test_no_content_gives_no_piece(tmp_path, data, file_format):
    assert plan(tmp_path, data, file_format, expected=("a",)) == []


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gzip.compress(CSV * 99)[:-5], "truncated"),
        (zipped({"a.csv": CSV})[:-30], "truncated"),
        (with_entry_byte(8, 1), "encrypted"),
        (with_entry_byte(10, 9), "compression method"),
        (with_entry_byte(16, 0), "damaged"),
        (zipped({"a.json": "[]"}), "no csv file, only a.json"),
        (zipped({"a.zip": zipped({"a.csv": CSV})}), "archive inside an archive"),
    ],
    ids=range(7),
)
def test_refusals(tmp_path, data, cause):
    with pytest.raises(ViolationError, match=cause):
        plan(tmp_path, data)


@pytest.mark.parametrize("started", [False, True])
def test_a_file_that_changes_after_planning_is_not_a_verdict(tmp_path, started):
    (piece,) = plan(tmp_path, CSV)
    batches = piece.read()
    if started:
        next(batches)
    (tmp_path / "input").write_bytes(CSV + b"3,4\n")
    with pytest.raises(InfrastructureError, match="input changed"):
        list(batches)


def test_a_file_that_goes_after_planning(tmp_path):
    (piece,) = plan(tmp_path, CSV)
    (tmp_path / "input").unlink()
    with pytest.raises(InfrastructureError, match="Cannot read input"):
        records(piece)
