"""Contracts for real files, with no setting that detection can do without."""

import json
from decimal import Decimal

import pytest


def test_northwind(project, shared):
    def source(name):
        return {"path": str(shared / "data/northwind" / f"{name}.csv"), "null_values": ["NULL"]}

    project.declare(
        "customers", "customer_id string key", "postal_code string", "region string", source=source("customers")
    )
    orders = ("order_id int key", "shipped_date date", "freight decimal(9,2)", "ship_country string")
    project.declare("orders", *orders, source=source("orders"))
    lines = (
        "order_id int key",
        "product_id int key",
        "unit_price decimal(9,2)",
        "quantity int",
        "discount decimal(3,2)",
    )
    sql = """
        select ship_country, count(distinct order_id) as orders, sum(unit_price * quantity * (1 - discount)) as net
        from silver.lines join silver.orders using (order_id) group by ship_country
    """
    project.declare("lines", *lines, source=source("order_details"), gold={"sql": sql})
    reports = project.run_all()
    assert {name: chain["silver"].row_count for name, chain in reports.items()} == {
        "orders": 830,
        "lines": 2155,
        "customers": 91,
    }
    assert sum(net for (net,) in project.rows("gold.lines", "net")) == Decimal("1265793.0395")
    assert ("Brazil", 83, Decimal("106925.7765")) in project.rows("gold.lines")
    assert sum(freight for (freight,) in project.rows("gold.orders", "freight")) == Decimal("64942.69")
    assert ("ANATR", "05021", None) in project.rows("gold.customers")


@pytest.mark.parametrize(
    ("file", "column", "rows", "total"),
    [
        ("Liquidacao_EmpenhosImpactados", "Valor Liquidado (R$)", 90, "215857.77"),
        ("ItemEmpenho", "Valor Atual", 83, "38841631.80000"),
        ("Pagamento_EmpenhosImpactados", "Valor Pago (R$)", 0, "0"),
    ],
)
def test_brazilian_federal_spending(project, shared, file, column, rows, total):
    value = {"field": "valor", "source_name": column, "type": "decimal(18,5)", "nullable": False}
    path = shared / "data/br-cgu" / f"20250101_Despesas_{file}.csv"
    project.declare("t", "codigo_empenho string required", value, source={"path": str(path)})
    project.passes("t")
    values = [value for (value,) in project.rows("gold.t", "valor")]
    assert (len(values), sum(values)) == (rows, Decimal(total))


def test_csv_spectrum_lands_as_its_json(project, shared):
    files = sorted((shared / "data/csv-spectrum/csvs").glob("*.csv"))
    assert len(files) == 11
    for file in files:
        expected = json.loads((shared / "data/csv-spectrum/json" / f"{file.stem}.json").read_bytes())
        project.declare(file.stem, *(f"{name} string" for name in expected[0]), source={"path": str(file)})
        project.passes(file.stem, "bronze")
        records = sorted(project.records(f"bronze.{file.stem}"), key=lambda record: record["_position"])
        assert [{k: v for k, v in record.items() if k[0] != "_"} for record in records] == expected, file.name


def test_currency_codes(project, shared):
    sql = "select count(distinct alphabetic_code) as active from silver.t where withdrawal_date is null"
    fields = ("alphabetic_code string", "withdrawal_date string")
    project.declare("t", *fields, source={"path": str(shared / "data/iso4217/codes-all.csv")}, gold={"sql": sql})
    assert project.passes("t")["silver"].row_count == 449
    assert project.rows("gold.t") == [(178,)]
