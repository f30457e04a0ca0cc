"""Finance's own logic, named by contracts/tables/finance/finance_revenue.yaml."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf

FIRST_MONTH = 4
"""The fiscal year starts in April, and is named after the calendar year in which it ends."""


def fiscal_quarter(day: Column) -> Column:
    shifted = sf.add_months(day, 13 - FIRST_MONTH)
    return sf.concat(sf.lit("FY"), sf.year(shifted).cast("string"), sf.lit("-Q"), sf.quarter(shifted).cast("string"))


def revenue_by_fiscal_quarter(sales: DataFrame) -> DataFrame:
    def total(counts: Column) -> Column:
        return sf.sum(sf.when(counts, sf.col("amount_usd")).otherwise(0)).cast("decimal(18,2)")

    within_group = sf.col("is_intercompany")
    return (
        sales.withColumn("fiscal_quarter", fiscal_quarter(sf.col("recognised_on")))
        .groupBy("fiscal_quarter", "business_unit")
        .agg(
            total(sf.lit(True)).alias("gross_usd"),
            total(within_group).alias("eliminated_usd"),
            total(~within_group).alias("revenue_usd"),
            sf.count(sf.when(sf.col("amount_usd").isNull(), 1)).alias("sales_without_rate"),
        )
    )
