"""The derived tables that hold, or once held, something of a contract. The lake is asked, since contracts change."""

from collections import defaultdict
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


def dependants_of(records: Mapping[str, Record], name: str) -> list[TableRef]:
    """Each after those that it reads."""
    ever: dict[TableRef, set[TableRef]] = defaultdict(set)
    for each, record in records.items():
        for commit in (commit for commit in record.commits if commit.is_derived):
            ever[TableRef(commit.target, each)].update(ref.stored for ref in inputs_of(commit))
    reached = {TableRef("copper", name), TableRef("silver", name)}
    found: list[TableRef] = []
    while new := [ref for ref, reads in ever.items() if ref not in found and not reached.isdisjoint(reads)]:
        found += new
        reached.update(new)
    last = {ref: written for ref in found if (written := records[ref.name].written(ref.zone))}
    graph = {ref: [read for read in inputs_of(commit) if read in last] for ref, commit in last.items()}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError:
        # Two of them swapped places, and only one has been built since.
        return list(last)
