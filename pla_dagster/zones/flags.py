"""The rows of Copper that say that their key was deleted."""

from pla_dagster.contract.datatypes import parse_value
from pla_dagster.contract.table import Table
from pla_dagster.lake import quoting
from pla_dagster.zones.casts.convert import trimmed


def is_flagged(table: Table) -> str:
    """SQL over Copper's columns. Never null."""
    if table.deletes is None or table.deletes.column is None:
        return "false"
    flag = table.field_named(table.deletes.column)
    values = (quoting.literal(parse_value(written, flag.type), flag.type) for written in table.deletes.values)
    column = quoting.name(flag.name)
    return f"coalesce({trimmed(column) if flag.type == 'string' else column} IN ({', '.join(values)}), false)"
