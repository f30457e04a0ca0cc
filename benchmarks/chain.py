"""The large chain, CSV to Gold: beside its baselines, at ten times the size, and for a small change."""

import json
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

from benchmarks.harness import BIN, PLA, Bench, BenchError, Finding, Side, Taken, timed
from benchmarks.sales import HASH_KEY, answer, write_change, write_project, write_sales

ROWS = 5_000_000
_BASELINES = Path(__file__).with_name("baselines")
_KEY = {"PLA_HASH_KEY": HASH_KEY}
_DUCKDB = ("duckdb==2.0.1", *(f"{name}=={version(name)}" for name in ("deltalake", "pyarrow")))
_PEERS = {
    "DuckDB with delta-rs": ("duckdb", _DUCKDB, 1.5),
    "dlt": ("dlt", ("dlt[deltalake]==1.31.0", *_DUCKDB), 1),
    "LakeLogic": ("lakelogic", ("lakelogic[duckdb,delta]==1.84.0",), 1),
}


def sales_file(bench: Bench, rows: int) -> Path:
    return bench.kept(f"sales-{rows}.csv", partial(write_sales, rows=rows))


def _run(project: Path, engine: str = "embedded") -> Taken:
    taken = timed([PLA, "run", "--engine", engine, "--format", "json"], project, _KEY)
    return replace(taken, answer=answer(project / ".lake" / "dev", "sales"))


def with_pla(source: Path, engine: str = "embedded") -> Side:
    def side(folder: Path) -> Taken:
        write_project(folder)
        (folder / "data" / "sales.csv").hardlink_to(source)
        return _run(folder, engine)

    return side


def _baseline(python: Path, name: str, source: Path, env: dict[str, str] | None = None) -> Side:
    def side(folder: Path) -> Taken:
        taken = timed([python, _BASELINES / f"with_{name}.py", source, folder / "lake"], folder, _KEY | (env or {}))
        return replace(taken, answer=answer(folder / "lake"))

    return side


def embedded(bench: Bench) -> None:
    rows = bench.sized(ROWS)
    source, sides = sales_file(bench, rows), {}
    for title, (name, requirements, _) in _PEERS.items():
        sides[title] = _baseline(bench.python_with(name, requirements), name, source)
    taken = bench.race({"pla": with_pla(source), **sides})
    for title, (*_, reach) in _PEERS.items():
        bench.findings.append(Finding(f"{rows:,} rows, embedded", taken["pla"], title, taken[title], reach))


def spark(bench: Bench) -> None:
    from pla_dagster.lake.spark import spark_config

    rows = bench.sized(ROWS)
    source = sales_file(bench, rows)
    # The script starts from the same jars, so that neither side waits for a download.
    jars = {"DELTA_JARS": spark_config({})["spark.driver.extraClassPath"]}
    plain = _baseline(BIN / "python", "pyspark", source, jars)
    bench.compare(f"{rows:,} rows, Spark", with_pla(source, "spark"), "PySpark with Delta", plain, 1.1)


def growth(bench: Bench) -> None:
    few, many = bench.sized(ROWS), bench.sized(ROWS * 10)
    name, requirements, _ = _PEERS["DuckDB with delta-rs"]
    source = sales_file(bench, many)
    # Two sizes cannot agree with each other, so DuckDB vouches for the large one's answer.
    sides = {"pla": with_pla(source), "DuckDB": _baseline(bench.python_with(name, requirements), name, source)}
    work, beside = f"{many:,} rows, embedded", f"{few:,} rows"
    small, large = bench.around(beside, with_pla(sales_file(bench, few)), sides)
    bench.findings.append(Finding(work, large["pla"], beside, small, reach=12, most_bytes=4 * 10**9))
    bench.findings.append(Finding(work, large["pla"], "DuckDB with delta-rs", large["DuckDB"]))


def _after_start_up(project: Path) -> Taken:
    """The time of the four steps, in a process whose engine has been started and has made a first write."""
    taken = timed([BIN / "python", Path(__file__).with_name("warm_run.py")], project, _KEY)
    return replace(taken, seconds=json.loads(taken.output), answer=answer(project / ".lake" / "dev", "sales"))


def change(bench: Bench) -> None:
    rows = bench.sized(ROWS)
    source, changed = sales_file(bench, rows), bench.kept(f"change-{rows}.csv", partial(write_change, rows=rows))

    def both_at_once(folder: Path) -> Taken:
        write_project(folder, "incremental")
        (folder / "data" / "1.csv").hardlink_to(source)
        (folder / "data" / "2.csv").hardlink_to(changed)
        return _after_start_up(folder)

    def change_alone(folder: Path) -> Taken:
        write_project(folder, "incremental")
        (folder / "data" / "1.csv").hardlink_to(source)
        before = _run(folder)
        (folder / "data" / "2.csv").hardlink_to(changed)
        after = _after_start_up(folder)
        if after.answer == before.answer:
            raise BenchError("the change changed nothing")
        return after

    bench.compare(f"A change to 1% of {rows:,} rows", change_alone, "The full load", both_at_once, 0.2)
