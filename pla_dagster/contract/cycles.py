"""Orders contracts by what they read."""

from collections.abc import Callable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter


def order_without_cycles(reads: Mapping[str, set[str]], refuse: Callable[[str, Sequence[str]], None]) -> list[str]:
    """Each member of a cycle is refused, and then counts as reading nothing."""
    graph = dict(reads)
    while True:
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            cycle = error.args[1]
        for name in set(cycle):
            refuse(name, cycle)
            graph[name] = set()
