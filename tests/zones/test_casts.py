"""One table of spellings, for every engine."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from pla_dagster.contract.date_formats import date_layout
from pla_dagster.contract.patterns import portable_pattern
from pla_dagster.lake.engine import Engine
from pla_dagster.lake.quoting import text
from pla_dagster.zones.casts import dates
from pla_dagster.zones.casts.convert import Style, convert
from pla_dagster.zones.casts.numbers import NumberStyle
from pla_dagster.zones.projection import Projection

pytestmark = pytest.mark.parity
BAD = "violation"
DOT, COMMA = Style(NumberStyle(".")), Style(NumberStyle(","))
DETECTED = Style(date=dates.DateStyle((*dates.UNAMBIGUOUS, dates.DAY_FIRST)))
SAO_PAULO = Style(date=dates.DateStyle(timezone="America/Sao_Paulo"))


def declared(written):
    return Style(date=dates.DateStyle((date_layout(written),)))


def utc(written):
    return datetime.fromisoformat(written).replace(tzinfo=UTC)


def decimals(cases):
    return {written: value if value in (BAD, None) else Decimal(value) for written, value in cases.items()}


TABLES = {
    "int": ("int", DOT, None, {
        "1": 1, " +007 ": 7, "-0": 0, "1.0": 1, "1e3": 1000, "1,234": 1234, "1 234": 1234, "\u22125": -5,
        "-2147483648": -2147483648, "": None, " \t": None, "abc": BAD, "1.9": BAD, "2147483648": BAD, "1e-1": BAD,
        "12,34": BAD, "0x10": BAD, "1d": BAD, "\u0661": BAD, "1_000": BAD, "1\n2": BAD, "-": BAD, "NULL": BAD,
    }),
    "bigint": ("bigint", DOT, None, {
        "9007199254740993": 9007199254740993, "9223372036854775808": BAD, "1.23457E+15": BAD, "1e+15": 10**15,
    }),
    "decimal": ("decimal(18,2)", DOT, None, decimals({
        "9999999999999999.99": "9999999999999999.99", "1.500": "1.50", "1.005": BAD, "10000000000000000": BAD,
        "1e3": "1000", "1.5E-1": "0.15", "-25e-2": "-0.25", "1e-3": BAD, "1e999": BAD, ".5": "0.5", "5.": "5",
        "-.5": "-0.5", "1,234,567.8": "1234567.8", "1'234.5": "1234.5", "1,5": BAD, ".": BAD, "$5": BAD, "NaN": BAD,
        "1." + "0" * 60: "1", "0" * 60 + "1.5": "1.5", "9" * 60: BAD, "0e0": "0", "0,123": BAD,
    })),
    "decimal comma": ("decimal(18,2)", COMMA, None, decimals({
        "5440,71": "5440.71", "1.234,56": "1234.56", "-0,50": "-0.5", "1.000": "1000", "1\u00a0234,5": "1234.5",
        "1.5": BAD, "1,5E+3": "1500",
    })),
    "widest decimal": ("decimal(38,0)", DOT, None, decimals({"9" * 38: "9" * 38, "1" + "0" * 38: BAD, "5.0": "5"})),
    "half up": ("decimal(4,2)", DOT, "half_up", decimals({
        "1.005": "1.01", "-1.005": "-1.01", "1.00499999": "1", "99.995": BAD, "1e-9": "0",
    })),
    "half even": ("decimal(4,2)", DOT, "half_even", decimals({
        "2.345": "2.34", "2.355": "2.36", "2.34501": "2.35", "-2.3450": "-2.34", "2.5": "2.5",
    })),
    "half even, whole": ("decimal(4,0)", DOT, "half_even", decimals({"2.5": "2", "3.5": "4", ".5": "0", "2.51": "3"})),
    "down": ("decimal(4,2)", DOT, "down", decimals({"1.999": "1.99", "-1.999": "-1.99", "7": "7"})),
    "double": ("double", DOT, None, {"0.1": 0.1, "1e22": 1e22, "1d": BAD, "NaN": BAD, "inf": BAD, "1e999": BAD}),
    "float": ("float", DOT, None, {"0.5": 0.5, "1e39": BAD}),
    "boolean": ("boolean", DOT, None, {"TRUE": True, " n ": False, "1": True, "on": BAD, "2": BAD, "": None}),
    "date": ("date", DETECTED, None, {
        "2026-02-13": date(2026, 2, 13), "2025-02-30": BAD, "1996-07-04 00:00:00.000": date(1996, 7, 4),
        "2026-02-13 10:00:00": BAD, "2026/2/3": date(2026, 2, 3), "20260213": date(2026, 2, 13), "2026": BAD,
        "1/2/2026": date(2026, 2, 1), "13.02.2026 00:00": date(2026, 2, 13), "02/13/2026": BAD, "13/02/26": BAD,
        "13-Feb-2026": date(2026, 2, 13), "September 3, 2026": date(2026, 9, 3), "3 Marvel 2026": BAD,
        "0001-01-01": date(1, 1, 1), "9999-12-31": date(9999, 12, 31), "0000-01-01": BAD, "today": BAD, "46066": BAD,
    }),
    "timestamp": ("timestamp", DETECTED, None, {
        "2026-02-13 10:00:00": utc("2026-02-13 10:00"), "2026-02-13": utc("2026-02-13"),
        "2026-02-13T10:00:00.123456789Z": utc("2026-02-13 10:00:00.123456"),
        "2026-02-13T10:00:00-03:00": utc("2026-02-13 13:00"), "2026-02-13 10:00:00+0530": utc("2026-02-13 04:30"),
        "2026-02-13 10:00:00.5-03": utc("2026-02-13 13:00:00.5"), "2026-02-13 10:00 UTC": utc("2026-02-13 10:00"),
        "13/02/2026 12:05 AM": utc("2026-02-13 00:05"), "13/02/2026 1:05:07 pm": utc("2026-02-13 13:05:07"),
        "13/02/2026 13:05 PM": BAD, "2026-02-13 24:00:00": BAD, "2026-02-13 23:59:60": BAD, "10:00:00": BAD,
        "9999-12-31 23:59:59.999999": utc("9999-12-31 23:59:59.999999"), "now": BAD,
        "9999-12-31T23:59:59-14:00": BAD, "0001-01-01T00:00:00+00:01": BAD, "0001-01-01": utc("0001-01-01"),
    }),
    "local time": ("timestamp", SAO_PAULO, None, {
        "2026-02-13 10:00:00": utc("2026-02-13 13:00"), "2026-02-13T10:00:00Z": utc("2026-02-13 10:00"),
        "2026-02-13": utc("2026-02-13 03:00"), "9999-12-31 23:59:59": BAD, "9999-12-31T23:59:59-14:00": BAD,
        # The clocks skipped the first of these hours, and showed the second twice.
        "2018-11-04 00:30:00": utc("2018-11-04 03:30"), "2018-02-17 23:30:00": utc("2018-02-18 01:30"),
    }),
    "declared": ("date", declared("MM/dd/yy"), None, {
        "01/02/26": date(2026, 1, 2), "1/2/69": date(1969, 1, 2), "13/02/26": BAD, "2026-01-02": date(2026, 1, 2),
    }),
    "declared, packed": ("timestamp", declared("%d%m%Y %I.%M%p"), None, {
        "01022026 03.15PM": utc("2026-02-01 15:15"), "1022026 03.15PM": BAD,
    }),
}  # fmt: skip


def evaluate(project, values, source, target, style, rounding=None):
    rows = ", ".join(f"({index}, {value})" for index, value in enumerate(values))
    frame = Engine(project.settings).spark.sql(f"SELECT * FROM VALUES {rows} AS t(n, v)").repartition(1)
    projection = Projection()
    cast = convert(projection, "v", source, target, style, rounding)
    result = projection.apply(frame).selectExpr("n", f"{cast.value} AS value", f"{cast.failed or 'false'} AS failed")
    return [BAD if row["failed"] else row["value"] for row in result.toArrow().sort_by("n").to_pylist()]


@pytest.mark.parametrize("name", TABLES)
def test_text(project, name):
    target, style, rounding, cases = TABLES[name]
    found = evaluate(project, map(text, cases), "string", target, style, rounding)
    assert dict(zip(cases, found, strict=True)) == cases


@pytest.mark.parametrize(
    ("source", "target", "cases"),
    [
        (
            "double",
            "string",
            {"1e10": "10000000000", "1e-7": "0.0000001", "2.5": "2.5", "'-inf'": "-Infinity", "null": None},
        ),
        ("double", "decimal(18,2)", {"0.1": Decimal("0.1"), "1e10": 10**10, "1.005": BAD, "'NaN'": BAD, "null": None}),
        ("decimal(20,8)", "int", {"5": 5, "0": 0, "5.5": BAD, "3000000000": BAD}),
        ("timestamp", "date", {"'2026-02-13'": date(2026, 2, 13), "'2026-02-13 00:00:01'": BAD}),
        ("timestamp", "string", {"'2026-02-13 10:00:00.5'": "2026-02-13T10:00:00.500000Z"}),
        ("int", "boolean", {"1": True, "0": False, "2": BAD}),
        ("binary", "string", {"X'c3a9'": "é", "X'ff'": BAD}),
    ],
)
def test_typed_values(project, source, target, cases):
    found = evaluate(project, [f"CAST({value} AS {source})" for value in cases], source, target, COMMA)
    assert dict(zip(cases, found, strict=True)) == cases


def test_patterns_and_literals_mean_the_same_everywhere(project):
    cases = [
        (r"\d+", "123", True), (r"\d+", "\u0661", False), (r"\w+", "é", False), (r"\p{L}+", "é", True),
        ("a|b", "ab", False), ("^a$", "a\n", False), ("a.b", "a\rb", True), ("(?i)é", "É", True),
        (r"[\w.-]+@x\.com", "a.b-c@x.com", True), ("[a&&b]", "&", True), ("[[a]", "[", True), ("[]a]", "]", True),
        (r"[^\D]", "5", True), ("a{b}", "a{b}", True), (r"\$\{x\}'\\", "${x}'\\", True), (r"[\d-]{2}", "1-", True),
    ]  # fmt: skip
    selected = [
        f"{text(value)} RLIKE {text(portable_pattern(pattern))} AS c{n}" for n, (pattern, value, _) in enumerate(cases)
    ]
    found = Engine(project.settings).spark.sql(f"SELECT {', '.join(selected)}").first()
    assert [(pattern, value, result) for (pattern, value, _), result in zip(cases, found, strict=True)] == cases
