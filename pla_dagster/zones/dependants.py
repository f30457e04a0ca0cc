"""The Gold tables that hold, or once held, something of a contract. The lake is asked, since contracts change."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from pla_dagster.contract.table import TableRef
from pla_dagster.lake.layout import Lake
from pla_dagster.lake.record import Commit, Record


def all_records(lake: Lake) -> dict[str, Record]:
    folder = lake.commit_record("")
    names = {file.removeprefix(folder).partition("/")[0] for file in lake.files(folder.rstrip("/"))}
    return {name: Record(lake, name) for name in sorted(names)}


def inputs_of(commit: Commit) -> list[TableRef]:
    return [TableRef(*name.split(".")) for name in commit.inputs]


def dependent_golds(records: Mapping[str, Record], name: str) -> list[str]:
    """Each after the Golds that it reads."""
    ever = {each: {r for c in record.of("gold") for r in inputs_of(c)} for each, record in records.items()}
    found: list[str] = []
    while new := [
        each
        for each, refs in ever.items()
        if each not in found
        and any(ref.name in found if ref.zone == "gold" else ref.stored.name == name for ref in refs)
    ]:
        found += new
    last = {each: written for each in found if (written := records[each].written("gold"))}
    graph = {each: {r.name for r in inputs_of(c) if r.zone == "gold" and r.name in last} for each, c in last.items()}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError:
        # Two Golds swapped places, and only one has been built since.
        return list(last)
