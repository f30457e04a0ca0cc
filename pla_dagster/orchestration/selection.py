"""Which assets a run holds. Needs no Dagster."""

from collections import defaultdict
from collections.abc import Collection

from pla_dagster.contract.project import Project
from pla_dagster.contract.table import ZONES, TableRef


def chains(project: Project, names: Collection[str]) -> list[TableRef]:
    """All zones of these contracts, and the Golds that follow them unless they are paused."""
    whole = [TableRef(zone, name) for name in names for zone in ZONES]
    followers = project.followers(set(names))
    return whole + [TableRef("gold", name) for name in followers if not project.tables[name].paused]


def connected_groups(project: Project, refs: Collection[TableRef]) -> list[list[TableRef]]:
    """The smallest runs that keep the order: contracts share one only where a Gold or a list reaches across them."""
    members: dict[str, list[TableRef]] = defaultdict(list)
    for ref in refs:
        members[ref.name].append(ref)
    group_of = {name: {name} for name in members}
    selected = set(refs)
    for name in members:
        table = project.tables[name]
        lists = table.lists if TableRef("copper", name) in selected else []
        for read in (*table.gold_inputs, *(TableRef("copper", each) for each in lists)):
            if read.stored in selected and group_of[read.stored.name] is not group_of[name]:
                merged = group_of[name] | group_of[read.stored.name]
                group_of.update(dict.fromkeys(merged, merged))
    groups = {min(group): group for group in group_of.values()}
    return [[ref for name in sorted(group) for ref in members[name]] for _, group in sorted(groups.items())]
