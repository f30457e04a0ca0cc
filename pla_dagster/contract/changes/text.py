"""Quotes a contract's text, so that Markdown, a terminal and YAML all take it for text."""

import json
import re
from collections.abc import Iterable

from pla_dagster.wording import shortened

_LONGEST = 120


def code(value: object) -> str:
    """A code span, in which HTML, links and @mentions do nothing."""
    text = str(value)
    text = text if len(text) <= _LONGEST else text[:_LONGEST] + "…"
    if not text.isprintable():
        text = "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)
    if not text.strip():
        text = f'"{text}"'
    if "`" not in text:
        return f"`{text}`"
    fence = "`" * (max(map(len, re.findall("`+", text))) + 1)
    return f"{fence} {text} {fence}"


def listed(values: Iterable[object], most: int = 8) -> str:
    return shortened([code(value) for value in values], most)


def shown(value: object) -> str:
    if value is None or value == ():
        return "none"
    if isinstance(value, bool):
        return code(str(value).lower())
    return listed(value) if type(value) is tuple else code(value)


def yaml_text(text: str) -> str:
    is_plain = re.fullmatch(r"\w[\w.@-]*", text) and text != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())
