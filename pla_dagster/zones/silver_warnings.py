"""Silver's warnings of rows that have lost to another of their key, where that may not have been meant."""

from pla_dagster.lake import quoting
from pla_dagster.lake.frames import joined
from pla_dagster.wording import counted
from pla_dagster.zones.deletes.tombstones import same_key, uncovered
from pla_dagster.zones.deletes.trail import IN_FORCE
from pla_dagster.zones.shared_keys import surplus_rows
from pla_dagster.zones.silver_inputs import SilverInputs
from pla_dagster.zones.silver_rows import key_columns


def _outranked(inputs: SilverInputs) -> tuple[str, ...]:
    """A table's later row is usually its true one, so it is worth a word when such a row loses."""
    step, table, keys = inputs.step, inputs.table, key_columns(inputs.table)
    shown = step.read("silver").selectExpr(*(f"{key} AS __key{n}" for n, key in enumerate(keys)), "_batch AS __shown")
    arrivals = uncovered(inputs.arrivals, inputs.entries(IN_FORCE), table)
    later = joined(arrivals, shown, f"{same_key(table)} AND _batch > __shown", "left_semi")
    if not (count := later.select(*keys).distinct().count()):
        return ()
    return (
        f"{counted(count, 'key')} came again with a lower `order_by`, so Silver keeps the earlier row; "
        "with `order_by: [_batch]` the row that was read last wins",
    )


def _tied(inputs: SilverInputs) -> tuple[str, ...]:
    """A full load or a table's batch shows one moment. Rows of it that share a key may be different things."""
    table, keys = inputs.table, key_columns(inputs.table)
    rank = dict.fromkeys([*keys, *map(quoting.name, table.order_by), quoting.name("_batch")])
    if not (count := sum(surplus_rows(part.suspects, [*rank]) for part in inputs.shared_arrivals.parts)):
        return ()
    key = f"key ({', '.join(field.name for field in table.identifying)}){' and `order_by`' * bool(table.order_by)}"
    return (
        f"{counted(count, 'row')} had the same {key} as another of the same load, and Silver keeps only the last "
        "read; if they are different things, give the contract a fuller key or `generate: uuid`, "
        "and if they are versions, an `order_by` that tells them apart",
    )


def lost_rows(inputs: SilverInputs) -> tuple[str, ...]:
    """After Silver's commit."""
    table = inputs.table
    # No row is later than another of the first batch.
    can_be_outranked = table.incremental and table.order_by and inputs.history.published_through > 1
    outranked = _outranked(inputs) if table.reads_a_table and can_be_outranked else ()
    return outranked + (_tied(inputs) if table.reads_a_table or not table.incremental else ())
