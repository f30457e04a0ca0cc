"""A project of many contracts: validating it, loading it into Dagster whole and split, and running one of them.

Every figure is cold: pla keeps nothing of a project from one process to the next.
"""

import json
import re
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from benchmarks.estate import DOMAINS, Member, split_by_domain, write_estate
from benchmarks.harness import BIN, PLA, Bench, BenchError, Finding, Taken, timed
from benchmarks.sales import HASH_KEY

CONTRACTS, MANY_MORE = 850, 8000
_BASELINES = Path(__file__).with_name("baselines")
_LOAD = Path(__file__).with_name("load_location.py")
_DEFINITIONS = "pla_dagster.definitions"


def _estate(bench: Bench, contracts: int) -> Path:
    return bench.kept(f"estate-{contracts}", partial(write_estate, contracts=contracts))


def _validate(bench: Bench, contracts: int, reach: float | None = 4) -> None:
    project = _estate(bench, contracts)

    def ours(_: Path) -> Taken:
        taken = timed([PLA, "validate"], project)
        found = re.fullmatch(r"([\d,]+) contracts?: 0 errors, 0 warnings\n", taken.output)
        return replace(taken, answer=found and int(found[1].replace(",", "")))

    def parsing(_: Path) -> Taken:
        taken = timed([BIN / "python", _BASELINES / "with_yaml.py"], project)
        return replace(taken, answer=int(taken.output))

    bench.compare(f"pla validate, {contracts:,} contracts", ours, "CSafeLoader", parsing, reach)


def validate(bench: Bench) -> None:
    _validate(bench, bench.sized(CONTRACTS))


def _load(project: Path, module: str, attribute: str = "defs") -> Taken:
    taken = timed(
        [BIN / "python", _LOAD, module, attribute], project, {"PYTHONPATH": f"{_BASELINES.parents[1]}:{_BASELINES}"}
    )
    seconds, shape = taken.output.splitlines()
    return replace(taken, seconds=float(seconds), answer=json.loads(shape))


def _location(bench: Bench, contracts: int, reach: float | None = 1.3, rounds: int | None = None) -> Taken:
    project, work = _estate(bench, contracts), f"Loading the code location, {contracts:,} contracts"

    def ours(_: Path) -> Taken:
        taken = _load(project, _DEFINITIONS)
        (project / "shape.json").write_text(json.dumps(taken.answer))
        return taken

    bench.compare(work, ours, "Bare Dagster", lambda _: _load(project, "with_dagster"), reach, rounds)
    return bench.findings[-1].ours


def location(bench: Bench) -> None:
    _location(bench, bench.sized(CONTRACTS))


def _solitary(members: list[Member]) -> str:
    """One that reads no other contract and that none reads, so that it can be alone in a project."""
    read = {name for member in members for name in member.reads}
    return [member.name for member in members if not member.reads and member.name not in read][-1]


def one_of_many(bench: Bench) -> None:
    contracts = bench.sized(CONTRACTS)
    with TemporaryDirectory() as scratch:
        name = _solitary(write_estate(Path(scratch), contracts))

    def run(folder: Path, only: list[str] | None) -> Taken:
        write_estate(folder, contracts, only=only)
        taken = timed([PLA, "run", name], folder, {"PLA_HASH_KEY": HASH_KEY})
        gold = QueryBuilder().register("gold", DeltaTable(folder / ".lake/dev/gold" / name))
        rows = gold.execute("select * from gold").read_all()
        return replace(taken, answer=sorted(map(str, pa.table(rows).to_pylist())) or None)

    among, alone = partial(run, only=None), partial(run, only=[name])
    bench.compare(f"pla run NAME among {contracts:,} contracts", among, "Alone in its project", alone, 1.2)


def _write_split(root: Path, contracts: int) -> None:
    write_estate(root, contracts)
    split_by_domain(root)


def split(bench: Bench) -> None:
    """Many more contracts in one code location, and in one for each domain. Together those must be the same graph."""
    contracts = bench.sized(MANY_MORE)
    _validate(bench, contracts, reach=None)
    whole = _location(bench, contracts, reach=None, rounds=1)
    project = bench.kept(f"estate-{contracts}-split", partial(_write_split, contracts=contracts))
    parts = [_load(project, _DEFINITIONS, name) for name in ("defs", *(f"defs_{domain}" for domain in DOMAINS[1:]))]

    def assets(*loaded: Taken) -> Counter[str]:
        shapes = (json.loads(taken.output.splitlines()[1]) for taken in loaded)
        return Counter(json.dumps(asset) for shape in shapes for asset in shape["assets"])

    if assets(*parts) != assets(whole):
        raise BenchError("the code locations do not hold each asset of the whole project exactly once")
    slowest = max(parts, key=lambda taken: taken.seconds)
    together = Taken(sum(taken.seconds for taken in parts), sum(taken.peak_bytes for taken in parts))
    for which, taken in {"The slowest of": slowest, "The sum of": together}.items():
        work = f"{which} {len(parts)} code locations, {contracts:,} contracts"
        bench.findings.append(Finding(work, taken, "One code location", whole))
