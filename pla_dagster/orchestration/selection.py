"""Which assets a run holds. Needs no Dagster."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from pla_dagster.contract.project import Project
from pla_dagster.contract.table import TableRef


def with_followers(project: Project, refs: Sequence[TableRef]) -> list[TableRef]:
    """These, and the tables that are derived from them unless they are paused."""
    return [*refs, *(ref for ref in project.following(refs) if not project.tables[ref.name].paused)]


def chains(project: Project, names: Collection[str]) -> list[TableRef]:
    return with_followers(project, [TableRef(zone, name) for name in names for zone in project.tables[name].zones])


def contracts_of(project: Project, refs: Collection[TableRef]) -> list[str]:
    """Those that decide what these steps write."""
    return sorted({name for ref in refs for name in (ref.name, *project.tables[ref.name].needs)})


def connected_groups(project: Project, refs: Collection[TableRef]) -> list[list[TableRef]]:
    """The smallest runs that keep the order: contracts share one only where a query or a list reaches across them."""
    members: dict[str, list[TableRef]] = defaultdict(list)
    for ref in refs:
        members[ref.name].append(ref)
    group_of = {name: {name} for name in members}
    selected = set(refs)
    for ref in refs:
        for read in project.upstream(ref):
            if read in selected and group_of[read.name] is not group_of[ref.name]:
                merged = group_of[ref.name] | group_of[read.name]
                group_of.update(dict.fromkeys(merged, merged))
    groups = {min(group): group for group in group_of.values()}
    return [[ref for name in sorted(group) for ref in members[name]] for _, group in sorted(groups.items())]
