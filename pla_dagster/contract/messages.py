"""The parts of a stream's message, and how a contract names them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pla_dagster.contract.names import match_key
from pla_dagster.contract.problems import Finding, KeyPath

MESSAGE_ID, PAYLOAD, ATTRIBUTES, PUBLISH_TIME = "messageId", "payload", "attributes", "publishTime"
ORDERING_KEY, PUBLISH_MILLIS = "orderingKey", "publishTimestampInMillis"
ENVELOPE = {
    MESSAGE_ID: "string",
    PAYLOAD: "binary",
    ATTRIBUTES: "string",
    PUBLISH_TIME: "timestamp",
    ORDERING_KEY: "string",
}
"""What Bronze keeps of every message, with the types that lose nothing. The attributes are a JSON object."""
PUBLISHED_AT = "_published_at"
"""The technical field that every stream has."""
_PARTS = {match_key(name): name for name in (*ENVELOPE, PUBLISH_MILLIS)}
_SHOWN_TYPES = {
    MESSAGE_ID: ("string",),
    PAYLOAD: ("binary", "string"),
    ATTRIBUTES: ("string", "map<string,string>"),
    PUBLISH_TIME: ("timestamp", "string"),
    ORDERING_KEY: ("string",),
    PUBLISH_MILLIS: ("bigint",),
}


class Address(NamedTuple):
    part: str
    path: tuple[str, ...] = ()
    """The way into the part's JSON. Empty for the part as it came."""

    @property
    def stored_part(self) -> str:
        return PUBLISH_TIME if self.part == PUBLISH_MILLIS else self.part


def address_of(source_name: str) -> Address:
    """A name that is no part of the envelope is a path in the payload."""
    head, dot, rest = source_name.partition(".")
    part = _PARTS.get(match_key(head))
    if part and not dot:
        return Address(part)
    if part == ATTRIBUTES:
        return Address(part, (rest,))
    return Address(PAYLOAD, tuple((rest if part == PAYLOAD else source_name).split(".")))


def check_shown_columns(columns: Mapping[str, str], load_date: str, at: KeyPath) -> Iterator[Finding]:
    seen = set()
    for name, datatype in columns.items():
        part, path = address_of(name)
        types = ("date",) if name == load_date else (datatype,) if path else _SHOWN_TYPES[part]
        if not (name.isascii() and name.isidentifier()) or name[0] == "_":
            yield Finding((*at, name), f"'{name}' cannot name a column: use letters, digits and '_', a letter first")
        elif name.lower() in seen or load_date == name.lower() != name:
            yield Finding((*at, name), f"'{name}' differs from another column only in case")
        elif datatype not in types:
            yield Finding((*at, name), f"'{name}' can be shown as {' or '.join(types)}, not as {datatype}")
        seen.add(name.lower())
