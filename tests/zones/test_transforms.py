import textwrap

import pytest

from pla_dagster.errors import InvalidError
from tests.zones.test_protection import classifications

PREAMBLE = "from pyspark.sql import Window, functions as F\n\n\ndef build(sales, *others):\n"


def write(project, body, zone="gold", **keys):
    project.write("steps.py", PREAMBLE + textwrap.indent(textwrap.dedent(body), "    "))
    fields = ("id int key", "email string pii", "amount int confidential", "town string public")
    project.declare("sales", *fields, **{zone: {"transform": "steps:build", **keys}})
    project.deliver("sales", "id,email,amount,town\n1,canary@example.com,1234,Rio\n2,b@example.com,6,Rio\n")


def test_a_new_column_is_as_sensitive_as_the_most_sensitive_input_unless_declared(project):
    project.declare("towns", "town string key public", "country string public")
    project.deliver("towns", "town,country\nRio,BR\n")
    body = """
        ranked = sales.join(others[0], "town").withColumn("rank", F.rank().over(Window.orderBy("amount")))
        return ranked.select("country", "amount", "rank", F.col("email").alias("buyer"), (F.col("id") / 2).alias("id"))
    """
    stated = {"rank": {"classification": "internal", "reason": "It shows no amount."}}
    write(project, body, "silver", inputs=["copper.sales__current", "silver.towns"], columns=stated)
    project.run_all()

    assert project.rows("gold.sales", "country", "amount", "rank") == [("BR", 6, 1), ("BR", 1234, 2)]
    assert classifications(project, "gold.sales") == {
        "country": "public",
        "amount": "confidential",
        "rank": "internal",
        "buyer": "pii",
        "id": "pii",
    }
    with pytest.raises(InvalidError, match="'buyer'"):
        project.sql("select rank from gold.sales where buyer = 'b@example.com'")


def test_a_hash_stays_pii_wherever_the_code_puts_it_and_a_checksum_is_none(project):
    body = """
        email = F.when(F.col("id") == 2, F.col("email")).otherwise("none").alias("email")
        checksum = F.sha2("town", 256).alias("checksum")
        return sales.select(email, checksum, F.col("email").alias("buyer"), F.concat("town", "email").alias("town"))
    """
    lowered = {"classification": "public", "reason": "It names nobody."}
    write(project, body, columns={"buyer": lowered, "checksum": dict(lowered)})
    project.passes("sales")

    classes = classifications(project, "gold.sales")
    assert classes == {"email": "pii", "checksum": "public", "buyer": "pii", "town": "pii"}
    for name in ("email", "buyer", "town"):
        with pytest.raises(InvalidError, match=f"'{name}'"):
            project.sql(f"select checksum from gold.sales where {name} = 'none'")


def test_an_edit_of_the_code_rebuilds_and_a_comment_does_not(embedded):
    outcomes = []
    for body in ("return sales", "return sales  # all of them", "return sales.where('id = 2')"):
        write(embedded, body)
        outcomes.append(embedded.passes("sales")["gold"].outcome)

    assert outcomes == ["written", "unchanged", "written"]
    assert embedded.sql("select id from gold.sales where email = 'b@example.com'") == [(2,)]


def test_a_fault_of_the_function_is_named_without_a_value_and_changes_nothing(project):
    write(project, "return sales")
    project.passes("sales")
    for body, said in {
        "return sales.toPandas()": "returned pandas.DataFrame, and must return one PySpark DataFrame",
        "return sales.select('id', 'ID')": "two columns named",
        "return sales.groupBy().sum('amount')": r"cannot store the column name 'sum\(amount\)'",
        "return sales.select('amonut')": "steps:build.*amonut",
        "raise KeyError(sales.agg(F.max('amount')).first()[0])": r"raised KeyError at steps\.py:5",
    }.items():
        write(project, body)
        with pytest.raises(InvalidError, match=said) as refusal:
            project.step("sales", "gold")
        assert "1234" not in str(refusal.value)
    for body, said in {
        "return sales.select((F.col('amount') / (F.col('id') - 1)).alias('n'))": "division by zero",
        "return sales.select(F.udf(lambda n: {}[n])('amount').alias('n'))": "exception in a UDF",
    }.items():
        write(project, body)
        report = project.step("sales", "gold")
        assert (report.outcome, said in report.message, "1234" in report.message) == ("failed", True, False)
    project.write("steps.py", "def build(sales, rates): ...")
    with pytest.raises(InvalidError, match=r"steps:build\(silver\.sales\) does not fit the function: .*'rates'"):
        project.step("sales", "gold")
    assert project.rows("gold.sales", "id", "amount") == [(1, 1234), (2, 6)]
