"""The fixed costs of `pla run`: over many small tables, and with nothing new."""

import json
from dataclasses import replace
from pathlib import Path

import yaml

from benchmarks.chain import ROWS, sales_file, with_pla
from benchmarks.estate import write_estate
from benchmarks.harness import BIN, PLA, Bench, BenchError, Finding, Side, Taken, timed
from benchmarks.sales import HASH_KEY

_TABLES = 850
_KEYS = 1_000_000
_RUN = ("run", "--engine", "embedded", "--format", "json")
_KEY = {"PLA_HASH_KEY": HASH_KEY}
_WITHOUT_AN_ENGINE = (
    "import sys; sys.modules.update(pyspark=None, pysail=None); from pla_dagster.cli.main import main; main()"
)
"""The command, in a process where importing either fails."""


def _checked(taken: Taken, expected: dict[str, str]) -> Taken:
    statuses = {line["contract"]: line["status"] for line in json.loads(taken.output)}
    if wrong := statuses.items() ^ expected.items():
        raise BenchError(f"these statuses are missing or unexpected: {sorted(wrong)[:20]}")
    return replace(taken, answer=statuses)


def _estate(contracts: int) -> Side:
    """The first contract fails, which must stop those that read it and no other."""

    def side(folder: Path) -> Taken:
        broken, *others = write_estate(folder, contracts)
        file = folder / "data" / broken.domain / f"{broken.name}.csv"
        file.write_text(file.read_text().replace(",1.10,", ",oops,", 1))
        expected = {each.name: "blocked" if broken.name in each.reads else "published" for each in others}
        return _checked(timed([PLA, *_RUN], folder, _KEY, status=1), {broken.name: "failed"} | expected)

    return side


def tables(bench: Bench) -> None:
    few, many = bench.sized(_TABLES // 10), bench.sized(_TABLES // 10) * 10
    work, beside = f"{many} small tables, one failing", f"{few} of them"
    small, large = bench.around(beside, _estate(few), {work: _estate(many)})
    bench.findings.append(Finding(work, large[work], beside, small, reach=11, most_bytes=4 * 10**9))


def _again(bench: Bench, work: str, name: str, load: Side, env: dict[str, str]) -> None:
    def side(folder: Path) -> Taken:
        load(folder)
        return _checked(timed([BIN / "python", "-c", _WITHOUT_AN_ENGINE, *_RUN], folder, env), {name: "unchanged"})

    bench.findings.append(Finding(*bench.race({f"Nothing new in {work}; no engine": side}, rounds=1).popitem()))


def _load_reconciled(folder: Path, env: dict[str, str]) -> Taken:
    owners = dict.fromkeys(("table_description", "table_source_owner", "table_datalake_owner"), "benchmark")
    source = {"format": "postgres", "dynamic_configs": {"url": "${DB_URL}", "table": "orders"}}
    ingestion = {
        "bronze": {"source": {"dev": source}, "filter": {"column": "id", "lookback": "1000"}},
        "copper": {"schema": [{"field": "id", "type": "bigint", "primary_key": True}]},
        "silver": {"deletes": {"detect": "reconcile"}},
    }
    (folder / "contracts" / "tables").mkdir(parents=True)
    contract = {"metadata": {**owners, "ingestion_mode": "incremental"}, "ingestion": ingestion}
    (folder / "contracts" / "tables" / "orders.yaml").write_text(yaml.safe_dump(contract))
    return timed([PLA, *_RUN], folder, env)


def idle(bench: Bench) -> None:
    import pytest

    from tests.support.postgres import running_postgres

    rows, keys = bench.sized(ROWS), bench.sized(_KEYS)
    _again(bench, f"a file of {rows:,} rows", "sales", with_pla(sales_file(bench, rows)), _KEY)
    try:
        with running_postgres() as database:
            database.execute(f"CREATE TABLE orders AS SELECT generate_series(1, {keys})::bigint AS id")
            env, work = {"DB_URL": database.url}, f"{keys:,} reconciled keys of PostgreSQL"
            _again(bench, work, "orders", lambda folder: _load_reconciled(folder, env), env)
    except pytest.skip.Exception as missing:
        raise BenchError(str(missing)) from None
