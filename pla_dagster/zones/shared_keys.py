"""Finds the rows that share a key, from the key's hash alone, so that no other row is sorted or held in memory.

A hash only ever puts too many rows together. Whatever is decided about them compares the keys themselves.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING

from pla_dagster.contract.datatypes import FLOATS, is_nested
from pla_dagster.lake import quoting
from pla_dagster.lake.frames import expression, joined
from pla_dagster.lake.step import Step
from pla_dagster.zones.silver_rows import column_types

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

FEW_ROWS = 250_000
"""So many are sooner sorted whole than searched first."""
KEYS_AT_ONCE = 8_000_000
ROWS_AT_ONCE = 4_000_000
"""What the embedded engine, which keeps a query's state in memory, is given to count and to sort."""


@dataclass(frozen=True)
class Part:
    holds: str
    """The condition for a row to be in this part. Each row is in one, with all others of its key."""
    suspects: "DataFrame"
    """Those of its rows whose key may be shared."""


@dataclass(frozen=True)
class SharedKeys:
    parts: Sequence[Part]
    """Empty if no key is shared."""
    is_searched: bool = True
    """If not, every row is a suspect."""


def _slices(step: Step, hashed: str, size: int, at_once: int) -> list[str]:
    count = ceil(size / at_once) if step.engine.is_embedded else 1
    return [f"pmod({hashed}, {count}) = {number}" for number in range(count)] if count > 1 else ["true"]


def sortable_slices(step: Step, hashed: str, size: int) -> list[str]:
    """Conditions that part about `size` rows by a hash, so that the engine can sort each part."""
    return _slices(step, hashed, size, ROWS_AT_ONCE)


def key_hash(rows: "DataFrame", keys: Sequence[str]) -> str | None:
    """SQL that is equal for equal keys. None if no part of the key can be hashed."""
    types = column_types(rows)
    # Equal floats can differ in their bits.
    plain = [key for key in keys if types[key.lower()] not in FLOATS and not is_nested(types[key.lower()])]
    return f"xxhash64({', '.join(map(quoting.name, plain))})" if plain else None


def _search(step: Step, rows: "DataFrame", hashed: str, size: int) -> Iterator[Part]:
    hashes = rows.selectExpr(f"{hashed} AS __shared")
    counts = [
        hashes.where(holds).groupBy("__shared").count() for holds in _slices(step, "__shared", size, KEYS_AT_ONCE)
    ]
    shared = step.set_aside([each.where("count > 1") for each in counts])
    if not (suspected := shared.selectExpr("sum(count)").collect()[0][0]):
        return
    slices = (sortable_slices(step, each, suspected) for each in (hashed, "__shared"))
    for holds, holds_hash in zip(*slices, strict=True):
        # The embedded engine holds a join's left side in memory, unless it knows the right one to be smaller.
        found = joined(shared.where(holds_hash).select("__shared"), rows, f"__shared = {hashed}").drop("__shared")
        yield Part(holds, step.set_aside([found]))


def shared_keys(step: Step, rows: "DataFrame", keys: Sequence[str], size: int) -> SharedKeys:
    """Within `step.setting_aside`. `rows` are about `size`, and have only the columns that are asked of suspects."""
    hashed = key_hash(rows, keys) if keys and size > FEW_ROWS else None
    if hashed is None:
        return SharedKeys([Part("true", rows)], is_searched=False)
    return SharedKeys(list(_search(step, rows, hashed, size)))


def surplus_rows(rows: "DataFrame", columns: Sequence[str]) -> int:
    """How many have the same values in these quoted columns as a row before them."""
    # Not `count(*)`, which the embedded engine may take from the log and then fail to sum.
    groups = rows.groupBy(*columns).agg(expression(rows, "sum(1) - 1 AS __surplus"))
    return int(groups.selectExpr("sum(__surplus)").collect()[0][0] or 0)
