"""The `:name` parameters in a rule's SQL."""

import re
from collections.abc import Mapping

PREVIOUS_ROWS = "previous_rows"
"""Known only in a run: the rows that the same rule saw when Copper last passed."""
# Text, quoted names and comments come first, so that a colon inside one is passed over.
_TOKEN = re.compile(
    r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`|--[^\n]*|/\*.*?\*/|(?<![:\w]):([A-Za-z_]\w*)""", re.S
)


def parameters_in(sql: str) -> set[str]:
    return {match[1] for match in _TOKEN.finditer(sql) if match[1]}


def filled(sql: str, values: Mapping[str, str]) -> str:
    """Values are SQL already. A parameter that has none stays."""
    return _TOKEN.sub(lambda match: values.get(match[1], match[0]), sql)
