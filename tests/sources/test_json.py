import json
import random

import pytest

from pla_dagster.errors import ViolationError
from pla_dagster.sources.files import text
from tests.sources.reading import CANARY, plan, positions, records, table


@pytest.mark.parametrize(
    ("data", "expected", "right"),
    [
        ("[]", ("a",), [[]]),
        ('{"data": []}', ("a",), [[]]),
        ('[{"b":" x"},{"a":"","b":null}]', (), [["b", "a"], [" x", None], [None, ""]]),
        ('\ufeff{"a":true}\r\n', (), [["a"], ["true"]]),
        ('[{"a":"é"}]'.encode("utf-16"), (), [["a"], ["é"]]),
        ('[{"a": {"b": [1.10, "\\u00e9", null]}}]', ("a.b",), [["a"], ['{"b":[1.10,"é",null]}']]),
        ('{"n":2,"rows":[{"a":1},{"a":2}],"tags":[1]}', (), [["a"], ["1"], ["2"]]),
        ('{"links":[{"x":1}],"rows":[{"a":1}]}', ("a",), [["a"], ["1"]]),
        ('{"a":"ok","rows":[{"a":1,"b":2}]}', ("a", "b"), [["a", "b"], ["1", "2"]]),
        ('{"id":1,"rows":[{"id":2}]}', ("id", "rows"), [["id", "rows"], ["1", '[{"id":2}]']]),
        ('{"id":1,"rows":[{"x":2}]}', ("id",), [["id", "rows"], ["1", '[{"x":2}]']]),
        ('[{"a":1},7,{"a":1,"a":2}]', (), [["a"], ["1"], "not a JSON object", "an object repeats a key"]),
        ('[{"a":"\\ud83d\\ude00"},{"\\ud83d":1}]', (), [["a"], ["😀"], "a string holds half of a surrogate pair"]),
    ],
)
def test_documents(tmp_path, data, expected, right):
    (piece,) = plan(tmp_path, data, "json", expected=expected)
    assert table(piece) == right


def test_numbers_keep_their_spelling_and_are_marked(tmp_path):
    (piece,) = plan(tmp_path, '{"a":9007199254740993,"b":"1.000","c":1.10,"d":-1E+400,"e":false}', "jsonl")
    (record,) = records(piece)
    assert record["cells"] == ["9007199254740993", "1.000", "1.10", "-1E+400", "false"]
    assert record["_typed"] == [0, 2, 3]


def test_bad_lines_are_kept_raw(tmp_path):
    deep = '{"a":' + "[" * 300 + "]" * 300 + "}"
    bad = [f'{{"a":{CANARY}}}', "[1]", '{"a":1} x', '{"a":{"b":1,"b":2}}', deep, "[" * 100_000]
    (piece,) = plan(tmp_path, "\r\n".join(['{"a":"\u2028"}', "", *bad, '{"a":2}']), "jsonl")
    found = records(piece)
    assert [record["_raw"] for record in found] == [None, *bad, None]
    assert [record["cells"] for record in found] == [["\u2028"], *[[None]] * len(bad), ["2"]]
    assert found[1]["_error"] == "invalid JSON at column 6"
    assert positions(piece) == [1, 3, 4, 5, 6, 7, 8, 9]


@pytest.mark.parametrize("block", [5, 1 << 20])
@pytest.mark.parametrize(
    ("data", "file_format", "cause"),
    [
        (f'[\n{{"a":1}},\n{{"a":{CANARY}}}]', "json", "line 3, column 6"),
        ('[{"a":1}', "json", "line 1, column 9: the file is cut off"),
        (f'[{{"a":"{CANARY}', "json", "line 1, column 7: unterminated string"),
        ('[{"a":1},]', "json", "column 10"),
        ('{"a":1}\n{"a":2}', "json", "`format: jsonl`"),
        ('[\n{"a":1}\n]', "jsonl", "`format: json`"),
        ("a,b\n1,2", "json", "`format`"),
        ("a,b\n1,2", "jsonl", "`format`"),
        (f'[{{"{CANARY}":1}}]', "json", "none of its keys"),
        ('{"x":[{"a":1}],"y":[{"a":2}]}', "json", "more than one place"),
    ],
)
def test_refusals(tmp_path, monkeypatch, block, data, file_format, cause):
    monkeypatch.setattr(text, "BLOCK_BYTES", block)
    with pytest.raises(ViolationError, match=f"^input: .*{cause}") as caught:
        plan(tmp_path, data, file_format, expected=("a",))
    assert CANARY not in str(caught.value)


@pytest.mark.parametrize("seed", range(20))
def test_a_document_may_be_cut_into_chunks_anywhere(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(text, "BLOCK_BYTES", rng.randrange(1, 50))
    rows = [{"a": rng.random(), "b": "".join(rng.choices('x"\\😀\n],', k=20))} for _ in range(30)]
    document = {"count": 10**30, "rows": rows} if seed % 2 else rows
    data = json.dumps(document, indent=rng.choice([None, 2]), ensure_ascii=rng.random() < 0.5)
    (piece,) = plan(tmp_path, data, "json")
    assert table(piece) == [["a", "b"], *([repr(row["a"]), row["b"]] for row in rows)]
