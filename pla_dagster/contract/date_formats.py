"""Reads `date_format` and `timestamp_format`, in Spark's letters or in strftime's."""

import re
from dataclasses import dataclass

MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
OFFSET = "(?:[Zz]|UTC|[+-][0-9]{2}(?::?[0-9]{2})?)"

_ONE_OR_TWO = "[0-9]{1,2}"
_PARTS = {
    "year": ("[0-9]{4}", ("yyyy", "%Y")),
    "short_year": ("[0-9]{2}", ("yy", "%y")),
    "month": (_ONE_OR_TWO, ("MM", "M", "%m")),
    "month_name": ("[A-Za-z]{3,9}", ("MMM", "MMMM", "%b", "%B")),
    "day": (_ONE_OR_TWO, ("dd", "d", "%d")),
    "hour": (_ONE_OR_TWO, ("HH", "H", "%H")),
    "clock_hour": (_ONE_OR_TWO, ("hh", "h", "%I")),
    "half": ("[AaPp][Mm]", ("a", "%p")),
    "minute": ("[0-9]{2}", ("mm", "%M")),
    "second": ("[0-9]{2}", ("ss", "%S")),
    "fraction": ("[0-9]{1,9}", (*("S" * n for n in range(1, 10)), "%f")),
    "offset": (OFFSET, ("X", "XX", "XXX", "Z", "%z")),
}
_BY_TOKEN = {token: part for part, (_, tokens) in _PARTS.items() for token in tokens}


@dataclass(frozen=True)
class DateLayout:
    regex: str
    parts: tuple[str, ...]
    """What each group of the regex captures."""


def date_layout(written: str) -> DateLayout:
    """Raises ValueError if the format does not spell out one whole date."""
    tokenizer = r"%.|." if "%" in written else r"'[^']*'|([A-Za-z])\1*|."
    tokens = [match[0] for match in re.finditer(tokenizer, written, re.S)]
    regex, parts = "", []
    for index, token in enumerate(tokens):
        if part := _BY_TOKEN.get(token):
            digits = _PARTS[part][0]
            neighbours = tokens[max(index - 1, 0) : index] + tokens[index + 1 : index + 2]
            # With nothing between the parts, 2026111 could be January or November.
            if digits == _ONE_OR_TWO and any("[0-9]" in _PARTS[_BY_TOKEN[n]][0] for n in neighbours if n in _BY_TOKEN):
                digits = "[0-9]{2}"
            regex += f"({digits})"
            parts.append(part)
        elif token[0] == "%" or (token[0].isascii() and token[0].isalpha() and "%" not in written):
            raise ValueError(f"unknown part '{token}'; write it like dd/MM/yyyy HH:mm:ss or %d/%m/%Y %H:%M:%S")
        else:
            literal = token[1:-1] if len(token) > 1 else token
            regex += "".join(rf"\x{{{ord(character):x}}}" for character in literal)
    units = [part.removeprefix("short_").removeprefix("clock_").removesuffix("_name") for part in parts]
    if not {"year", "month", "day"} <= set(units) or len(set(units)) < len(units):
        raise ValueError("needs a year, a month and a day, each once (MM is the month, mm the minute)")
    if ("clock_hour" in parts) != ("half" in parts):
        raise ValueError("a 12-hour clock (hh) and AM/PM (a) go together; HH is the 24-hour clock")
    return DateLayout(rf"\A{regex}\z", tuple(parts))
