"""A derived column is as sensitive as its inputs, unless its contract raises it, or lowers it with a reason."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from pla_dagster.contract.problems import Finding, KeyPath
from pla_dagster.contract.scalars import Classification, is_below
from pla_dagster.contract.table import Column, SilverField, StatedColumn

Stated = SilverField | StatedColumn


def check_stated(stated: Stated, inherited: Classification, at: KeyPath, *, is_hash: bool) -> Iterator[Finding]:
    """A refused lowering does not stop runs: an input that has just become more sensitive must still be protected."""
    name, wanted = stated.name, stated.classification
    if wanted is None:
        if stated.reason:
            yield Finding((*at, "reason"), f"'{name}': `reason` goes with `classification`")
    elif is_hash:
        message = (
            f"'{name}' holds a hash of pii, which still tells people apart, so it stays pii; remove `classification`"
        )
        yield Finding((*at, "classification"), message, stops=False)
    elif is_below(wanted, inherited) and not stated.reason:
        message = f"'{name}' comes from {inherited} data and stays so; to lower it to {wanted}, say why in `reason`"
        yield Finding((*at, "classification"), message, stops=False)


def as_stated(columns: Sequence[Column], statements: Sequence[Stated], hashes: Collection[str]) -> tuple[Column, ...]:
    """`hashes` are the lower-case names of the columns that hold one."""
    by_name = {stated.name.lower(): stated for stated in statements}

    def restated(column: Column) -> Column:
        stated = by_name.get(column.name.lower())
        if stated is None:
            return column
        column = replace(column, description=stated.description or column.description)
        if stated.classification is None or column.name.lower() in hashes:
            return column
        if not is_below(stated.classification, column.classification):
            return replace(column, classification=stated.classification)
        return replace(column, classification=stated.classification, reason=stated.reason) if stated.reason else column

    return tuple(map(restated, columns))
