import json


def test_sql_prints_exact_json(pla):
    query = """select cast(0.00000010 as decimal(38,8)) as d, date'2024-02-29' as day, cast('NaN' as double) as f,
        x'00ff' as b, array(1.50) as a, map('k', 1) as m, cast(null as int) as n"""
    assert json.loads(pla("sql", "-", "--format", "json", input=query).stdout) == [
        {"d": "0.00000010", "day": "2024-02-29", "f": "NaN", "b": "00ff", "a": ["1.50"], "m": {"k": 1}, "n": None}
    ]
    assert pla("sql", "select 1 as one where false", "--format", "json").stdout == "[]\n"


def test_a_cell_cannot_steer_the_terminal(folder, pla):
    folder.declare("notes", "id int", "text string")
    folder.deliver("notes", 'id,text\n1,"a\x1b[2J\nb\u202e"\n20,日本\n3,\n')
    folder.passes("notes")
    assert pla("sql", "select text, id from gold.notes order by id").stdout.splitlines() == [
        "text               id",
        "-----------------  --",
        r"a\x1b[2J\nb\u202e   1",
        "NULL                3",
        "日本               20",
    ]


def test_status_shows_each_contract(folder, pla):
    folder.declare("orders", "id int")
    folder.deliver("orders", "id\n1\nx\n")
    folder.fails("orders")
    folder.declare("new", "id int")
    folder.write_contract("broken", "metdata: {}")
    result = pla("status", "--format", "json")
    assert result.exit_code == 0
    assert [
        (row["contract"], row["verdict"], row["bronze"], row["quarantine"], row["pending_batches"])
        for row in json.loads(result.stdout)
    ] == [("broken", "INVALID", None, None, None), ("new", None, None, None, []), ("orders", "FAILED", 2, 1, [1])]
    assert [line.split()[:3] for line in pla("status", "orders").stdout.splitlines()[2:3]] == [
        ["orders", "FAILED", "1"]
    ]
