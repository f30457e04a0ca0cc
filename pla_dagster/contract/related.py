"""Finds the contracts that concern a few others by searching their text. It is cheap, and finds too many at worst."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from pla_dagster.contract.defaults import defaults_files
from pla_dagster.contract.document import bounded_bytes
from pla_dagster.contract.graphs import reachable
from pla_dagster.contract.loader import contract_name
from pla_dagster.contract.names import did_you_mean
from pla_dagster.contract.table import Table
from pla_dagster.errors import InvalidError

# The gap allows for quotes and line breaks around the dot, as YAML or SQL writes them.
_TABLE_NAME = re.compile(r"(?:copper|silver|gold)(?:[\s`]|\\n)*\.(?:[\s`]|\\n)*(\w+)")
_WORD = re.compile(r"[a-z0-9_-]+")
_STAND_ALONE = re.compile(r"contract['\"]?\s*:")


def _text(project: Path, file: str) -> str:
    try:
        return bounded_bytes(f"{project}/{file}").replace(b"\0", b"").decode("latin-1").lower()
    except OSError:
        return ""


def tables_named_in(project: Path, file: str, keys: Sequence[str] = ("sql", "consumes", "inputs")) -> set[str]:
    """None in a file that has none of the keys."""
    text = _text(project, file)
    found = _TABLE_NAME.findall(text) if any(key in text for key in keys) else []
    return {name.partition("__")[0] for name in found}


def _search(files: Iterable[str], find: Callable[[str], set[str]]) -> Iterator[tuple[str, set[str]]]:
    """Each contract's name, with what is found in its file and its defaults."""

    @cache
    def in_defaults(folder: str) -> set[str]:
        return set[str]().union(*map(find, defaults_files(f"{folder}/")))

    return ((contract_name(file), find(file) | in_defaults(file.rpartition("/")[0])) for file in files)


def related_files(project: Path, files: Sequence[str], names: Collection[str]) -> list[str]:
    """The named contracts, those that follow them, and all that these read."""
    known = dict.fromkeys(map(contract_name, files))
    for name in names:
        if name not in known:
            raise InvalidError(f"no contract named '{name}'{did_you_mean(name, known)}")
    reads: Mapping[str, set[str]] = defaultdict(set)
    readers: Mapping[str, set[str]] = defaultdict(set)
    for name, mentioned in _search(files, lambda file: tables_named_in(project, file)):
        reads[name].update(mentioned)
        for each in mentioned:
            readers[each].add(name)
    wanted = reachable(reachable(names, readers.__getitem__), reads.__getitem__)
    return [file for file in files if contract_name(file) in wanted]


def _claimed(table: Table) -> Iterator[str]:
    """What a contract that claims the same must have in its text."""
    if table.workflow != table.name:
        yield table.workflow
    yield from (each.unity.table_unity for each in table.destinations.values() if each.unity)
    if table.streaming:
        # Any two streams may share a checkpoint or a subscription.
        yield "streaming"


def rivals(project: Path, files: Sequence[str], tables: Collection[Table]) -> set[str]:
    """The contracts that may claim a name, a checkpoint or a subscription that one of these tables claims."""
    names = {table.contract_name for table in tables}
    claims = [_WORD.findall(claim.lower()) for table in tables for claim in _claimed(table)]
    words, is_searchable = {max(claim, key=len) for claim in claims if claim}, all(claims)

    def find(file: str) -> set[str]:
        text = _text(project, file)
        # A stand-alone contract's name is in another file.
        if not is_searchable or _STAND_ALONE.search(text):
            return {file}
        return words and words.intersection(_WORD.findall(text))

    return {name for name, found in _search(files, find) if found or name in names}
