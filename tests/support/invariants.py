"""What must hold for any lake, whatever has been done to it."""

import shutil

import pyarrow.parquet as pq

from pla_dagster.errors import InvalidError
from pla_dagster.lake import delta
from pla_dagster.zones.batches import ERASED, live_pieces
from pla_dagster.zones.deletes.trail import IN_FORCE
from pla_dagster.zones.overwriting import OVERWRITTEN
from pla_dagster.zones.status import table_status
from pla_dagster.zones.verdicts import History

CANARY = "canary"
"""Tests put this word in protected values only."""


def _places(records):
    return sorted((record["_batch"], record["_piece"], record["_position"]) for record in records)


def files_holding(root, word):
    found = []
    for file in root.rglob("*"):
        if file.is_file():
            is_parquet = file.suffix == ".parquet"
            content = repr(pq.ParquetFile(file).read().to_pydict()).encode() if is_parquet else b""
            if word.encode() in content + file.read_bytes():
                found.append(file.relative_to(root).as_posix())
    return found


def _check_ledger(project, name, history):
    rows = sorted(
        (r for r in project.records("copper._contract_metadata") if r["table_name"] == name), key=lambda r: r["run_seq"]
    )
    assert [row["run_seq"] for row in rows] == [verdict.ledger.run_seq for verdict in history.verdicts]
    assert [row["run_seq"] for row in rows] == list(range(1, len(rows) + 1))
    for row in rows:
        parts = ("published", "violation", "superseded", "deleted", "withheld")
        assert row["row_count"] == sum(row[f"{part}_count"] for part in parts)
        assert all(row[f"{part}_count"] >= 0 for part in parts)
        if row["status"] == "FAILED":
            assert (row["published_count"], row["copper_version"]) == (0, None)
    if passed := [row for row in rows if row["status"] == "PASSED"]:
        named = delta.open_table(str(project.lake / "copper" / name), passed[-1]["copper_version"])
        assert _places(delta.query(named).to_pylist()) == _places(project.records(f"copper.{name}"))


def _check_every_row_is_accounted_for(project, table, history):
    live = live_pieces(history.batches)
    landed = project.records(f"bronze.{table.name}")
    overwritten = project.record(table.name).noted(OVERWRITTEN)
    kept = history.batches[overwritten.detail["before"] - 1 :] if overwritten else history.batches
    assert len(landed) == sum(batch.rows for batch in kept)
    if table.streaming:
        # Of each message, the first delivery that was not discarded.
        latest_first = sorted((r for r in landed if _places([r])[0][:2] in live), key=lambda r: _places([r]))[::-1]
        landed = list({r["_delivery"] or id(r): r for r in latest_first}.values())
    bronze = [place for place in _places(r for r in landed if r["_error"] != ERASED) if place[:2] in live]
    copper, silver = project.records(f"copper.{table.name}"), project.records(f"silver.{table.name}")
    assert len(set(bronze)) == len(bronze)
    assert _places(copper + project.records(f"quarantine.{table.name}")) == bronze
    trail = project.records(f"deletes.{table.name}") if project.record(table.name).current("deletes") else []
    targets = [((e["_row_batch"], e["_row_piece"], e["_row_position"]), e["_status"] in IN_FORCE) for e in trail]
    assert set(_places(silver)) <= {*_places(copper), *(place for place, in_force in targets if not in_force)}
    assert set(_places(silver)).isdisjoint(place for place, in_force in targets if in_force)
    if keys := [column.name for column in table.silver if column.primary_key]:
        assert len({tuple(record[key] for key in keys) for record in silver}) == len(silver)
    else:
        assert len(silver) == len(copper)


def _check_history(project, table):
    versions = sorted(project.records(f"silver.{table.name}__history"), key=lambda version: version["_valid_from"])
    names = [column.name for column in table.silver if column.source or column.expression]
    current = [tuple(version[name] for name in names) for version in versions if version["_is_current"]]
    assert sorted(map(repr, current)) == sorted(map(repr, project.rows(f"silver.{table.name}", *names)))
    ends = {}
    for version in versions:
        assert version["_is_current"] == (version["_valid_to"] is None)
        if version["_valid_to"] != version["_valid_from"]:
            key = tuple(version[column.name] for column in table.silver if column.primary_key)
            assert key not in ends or ends[key] <= version["_valid_from"]
            ends[key] = version["_valid_to"]


def _check_rerun_and_rebuild(project, name):
    def writes():
        # A contract whose description has changed is recorded, and that is no write.
        return [commit for commit in project.record(name).commits if commit.target != "contract"]

    before = writes()
    assert {project.step(name, zone).outcome for zone in ("copper", "silver")} == {"unchanged"}
    assert writes() == before
    # On Spark this would double the time of every test; test_engines.py rebuilds there.
    if project.engine == "embedded":
        tables = [f"silver.{name}", *[f"silver.{name}__history"] * project.in_force().tables[name].history]
        before = [sorted(map(repr, project.records(table))) for table in tables]
        for zone in ("copper", "quarantine", "silver"):
            shutil.rmtree(project.lake / zone / name)
        assert {project.step(name, zone).outcome for zone in ("copper", "silver")} == {"written"}
        assert [sorted(map(repr, project.records(table))) for table in tables] == before


def check_invariants(project):
    if not project.lake.is_dir():
        return
    assert [f for f in files_holding(project.lake, CANARY) if not f.startswith(("bronze/", "exports/bronze/"))] == []
    assert CANARY not in repr(project.reports)
    try:
        tables = project.in_force().tables
    except InvalidError:
        return
    for name, table in tables.items():
        history = History.of(project.record(name))
        if not history.verdicts:
            continue
        _check_ledger(project, name, history)
        if (
            history.published
            and table.source
            and not table.derived_silver
            and not {"copper", "silver"} & set(table_status(project.settings, table).behind)
        ):
            _check_every_row_is_accounted_for(project, table, history)
            if table.history:
                _check_history(project, table)
            _check_rerun_and_rebuild(project, name)
