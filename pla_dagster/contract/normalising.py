"""One spelling for a text field's values, in Python and in SQL. The two must agree, since hashes depend on them."""

import unicodedata
from collections.abc import Callable, Sequence

from pla_dagster.contract.scalars import Normalisation

_STEPS: dict[Normalisation, tuple[Callable[[str], str], str]] = {
    "lower": (str.lower, "lower({})"),
    "upper": (str.upper, "upper({})"),
    "digits": (lambda text: "".join(c for c in text if c in "0123456789"), "regexp_replace({}, '[^0-9]', '')"),
    "alphanumeric": (
        lambda text: "".join(c for c in text if unicodedata.category(c)[0] in "LMN"),
        r"regexp_replace({}, '[^\\p{{L}}\\p{{M}}\\p{{N}}]', '')",
    ),
}


def normalised(text: str, steps: Sequence[Normalisation]) -> str:
    for step in steps:
        text = _STEPS[step][0](text)
    return text


def normalised_sql(value: str, steps: Sequence[Normalisation]) -> str:
    """Null where nothing is left."""
    for step in steps:
        value = _STEPS[step][1].format(value)
    return f"nullif({value}, '')" if steps else value
