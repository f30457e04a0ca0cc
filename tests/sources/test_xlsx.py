import datetime as dt
import io
import zipfile

import openpyxl
import pytest

from pla_dagster.errors import ViolationError
from tests.sources.reading import CANARY, plan, positions, records, table

DATA = [["id", "name"], [1, "a"]]
TABLE = [["id", "name"], ["1", "a"]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def edited(data, old, new):
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(out := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return out.getvalue()


@pytest.mark.parametrize(
    ("value", "right", "typed"),
    [
        (3.0, "3", True),
        (1.1 * 3, "3.3", True),
        (1e-7, "0.0000001", True),
        (1e21, "1000000000000000000000", True),
        (1234567890123456, "1234567890123456", True),
        (dt.date(2026, 2, 1), "2026-02-01", True),
        (dt.datetime.fromisoformat("2026-02-01T10:30"), "2026-02-01T10:30:00", True),
        (dt.time(10, 30), "10:30:00", True),
        (dt.timedelta(hours=30), "30:00:00", True),
        (True, "true", False),
        (" 007", " 007", False),
        (None, "", False),
        ("#DIV/0!", "#DIV/0!", False),
    ],
)
def test_cells(tmp_path, value, right, typed):
    (piece,) = plan(tmp_path, workbook(s=[["a", "b"], ["x", value]]), "xlsx")
    (record,) = records(piece)
    assert (record["cells"], record["_typed"]) == (["x", right], [1] if typed else [])


def test_an_id_beyond_a_float_keeps_its_digits(tmp_path):
    data = edited(workbook(s=[["id"], [777]]), b">777<", b">9007199254740993<")
    assert table(plan(tmp_path, data, "xlsx")[0]) == [["id"], ["9007199254740993"]]


def test_a_formula_without_a_result_is_not_an_empty_cell(tmp_path):
    (record,) = records(plan(tmp_path, workbook(s=[["a", "b"], [1, "=A2*2"]]), "xlsx")[0])
    assert record["_raw"] == "1\t=A2*2"
    assert "formula" in record["_error"]


@pytest.mark.parametrize(("result", "is_stored"), [(b"", False), (b"<v></v>", True)])
def test_a_text_formula_may_give_nothing_but_must_have_a_result(tmp_path, result, is_stored):
    cell = b'<c r="B2" t="str"><f>A2</f>' + result + b"</c>"
    data = edited(workbook(s=[["a", "b"], [1, 777]]), b'<c r="B2" t="n"><v>777</v></c>', cell)
    (record,) = records(plan(tmp_path, data, "xlsx")[0])
    assert record["cells"] == (["1", ""] if is_stored else [None, None])


def test_a_later_header_in_another_order_does_not_swap_values(tmp_path):
    (piece,) = plan(tmp_path, workbook(s=[*DATA, ["ID", "Name"], ["name", "id"], ["b", 2]]), "xlsx")
    with pytest.raises(ViolationError, match="row 4 repeats the header in another order"):
        records(piece)


@pytest.mark.parametrize("expected", [(), ("ID", "Name")])
def test_titles_margins_and_blank_rows(tmp_path, expected):
    rows = [[], ["Report"], [], [None, "id", "name"], [None, 1, "a"], [], [None, 2, "#N/A"]]
    (piece,) = plan(tmp_path, workbook(s=rows), "xlsx", expected=expected)
    assert table(piece) == [*TABLE, ["2", "#N/A"]]
    assert positions(piece) == [5, 7]
    assert piece.detected == {"sheet": "s", "skip_rows": "3"}


@pytest.mark.parametrize(
    ("sheets", "options"),
    [
        ({"empty": [], "s": DATA}, {}),
        ({"hidden": [["x"]], "s": DATA}, {}),
        ({"notes": [["name"], ["x"]], "s": DATA}, {"expected": ("id", "name")}),
        ({"other": [["id", "name"]], "s": DATA}, {"sheet": "S"}),
        ({"s": [["title"], [1, "a"]]}, {"header": False, "columns": ("id", "name"), "skip_rows": 1}),
    ],
)
def test_the_table_is_found(tmp_path, sheets, options):
    assert table(plan(tmp_path, workbook(**sheets), "xlsx", **options)[0]) == TABLE


def test_an_empty_workbook(tmp_path):
    assert plan(tmp_path, workbook(s=[]), "xlsx") == []


@pytest.mark.parametrize(
    ("data", "file_format", "options", "cause"),
    [
        (workbook(a=DATA, b=DATA), "xlsx", {"expected": ("id",)}, "a, b; declare `sheet`"),
        (workbook(orders=DATA), "xlsx", {"sheet": "order"}, "did you mean 'orders'"),
        (workbook(s=[[1, CANARY]]), "xlsx", {"expected": ("id",)}, "`header: false`"),
        (workbook(s=DATA), "csv", {}, "`format: xlsx`"),
        (workbook(s=DATA)[:-99], "xlsx", {}, "truncated"),
        (edited(workbook(s=DATA), b"</sheetData>", b""), "xlsx", {}, "damaged"),
        (b"id,name\n", "xlsx", {}, "`format: csv`"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "xlsx", {}, "password"),
        (edited(workbook(s=[["day"], [dt.date(2026, 1, 1)]]), b">46023<", b">-1e18<"), "xlsx", {}, "####"),
    ],
    ids=range(9),
)
def test_refusals(tmp_path, data, file_format, options, cause):
    with pytest.raises(ViolationError, match=cause) as caught:
        plan(tmp_path, data, file_format, **options)
    assert CANARY not in str(caught.value)
