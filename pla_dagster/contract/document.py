"""Reads YAML into text, lists and mappings that remember their lines.

Every scalar stays the text that was written, and the models decide what is a number or a flag:
YAML's own guesses would turn `NO` into false, `18:00` into 1080 and `1.10` into 1.1.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingEndEvent, ScalarEvent

from pla_dagster import limits
from pla_dagster.contract.problems import Finding, KeyPath, Problem

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TOO_DEEP = f"nested more than {limits.YAML_DEPTH} levels deep"
MOST_ERRORS = 500
"""That are reported of one file's keys."""
_USUAL_BYTES = 64 << 10
_NOT_SET = ("", "~", "null")
_UNWRITTEN: ContextVar[Mapping[Path, bytes] | None] = ContextVar("unwritten", default=None)


class KeyedLines(dict[str, Any]):
    __slots__ = ("files", "lines", "nulls")

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}
        self.files: dict[str, str] = {}
        """Only where the keys come from several files."""
        self.nulls: set[str] = set()
        """The keys that say `null` or `~`, which is more than to leave the value out."""


class _Sequence(list[Any]):
    lines: list[int]
    nulls: set[int]
    """The entries that say `null`, `~` or nothing, without quotes."""


class _UnreadableError(Exception):
    def __init__(self, line: int, message: str) -> None:
        self.line, self.message = line, message


@dataclass
class Document:
    file: str
    content: Any = None
    problems: list[Problem] = field(default_factory=list)
    incomplete: set[KeyPath] = field(default_factory=set)
    """Mappings that were judged without one of their keys. What else seems wrong there may only follow from that."""
    cut_values: list[Problem] = field(default_factory=list)
    """The warnings of values that a comma ended early: `{where: amount > 1,000}` has a key `000`."""

    @property
    def errors(self) -> list[Problem]:
        """Those that keep it from running."""
        return [problem for problem in self.problems if problem.severity == "error" and problem.stops]

    def place(self, at: KeyPath) -> tuple[str, int]:
        """The file and line of a key, or of the nearest key above it that is written out."""
        node, file, line = self.content, self.file, 1
        fallback = file, line
        for step in at:
            if isinstance(node, KeyedLines) and isinstance(step, str) and step in node.lines:
                file, line, node = node.files.get(step, file), node.lines[step], node.get(step)
            elif isinstance(node, _Sequence) and isinstance(step, int) and step < len(node):
                line, node = node.lines[step], node[step]
            else:
                return fallback
            # A key that is missing is the contract's to add, unless it belongs in an entry of an inherited list.
            if file == self.file or fallback[0] == file or isinstance(step, int):
                fallback = file, line
        return file, line

    def line(self, at: KeyPath) -> int:
        return self.place(at)[1]

    def keys_without_value(self, at: KeyPath) -> list[str]:
        node = self.content
        for step in at:
            if isinstance(node, _Sequence) and isinstance(step, int):
                node = node[step] if step < len(node) else None
            else:
                node = node.get(str(step)) if isinstance(node, KeyedLines) else None
        return [key for key in node.lines if key not in node] if isinstance(node, KeyedLines) else []

    def report(self, *findings: Finding) -> None:
        for finding in findings:
            if finding.at[:-1] not in self.incomplete:
                self.problems.append(Problem(*self.place(finding.at), finding.message, finding.severity, finding.stops))


class _Builder:
    """Builds from parser events, because composing nodes recurses in C with no limit."""

    def __init__(self, document: Document, text: str) -> None:
        self._document, self._text = document, text
        self._events: Iterator[Any] = iter(_LOADER(text).get_event, None)
        self._anchors: dict[str, Any] = {}
        self._values, self._characters = 0, len(text)

    def build(self) -> Any:
        content = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                first = next(self._events)
                if _is_not_set(first):
                    continue
                if content is not None:
                    raise _UnreadableError(_line(first), "a second YAML document; give it a file of its own")
                content = self._value(first, 0)
        return content

    def _value(self, event: Any, depth: int) -> Any:
        self._values += 1
        if depth > limits.YAML_DEPTH:
            raise _UnreadableError(_line(event), _TOO_DEEP)
        if self._values > limits.YAML_VALUES:
            raise _UnreadableError(_line(event), f"more than the limit of {limits.YAML_VALUES:,} keys and values")
        if type(event) is ScalarEvent and not (event.tag or event.anchor):
            return event.value
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise _UnreadableError(_line(event), "YAML tags are not supported; quote a value that starts with '!'")
        if isinstance(event, yaml.ScalarEvent):
            value: Any = event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(depth + 1)
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _alias(self, event: yaml.AliasEvent, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise _UnreadableError(
                _line(event), f"no anchor '&{event.anchor}' ends above; quote a value that starts with '*'"
            )
        self._count_unfolded(self._anchors[event.anchor], depth, _line(event))
        return self._anchors[event.anchor]

    def _count_unfolded(self, value: Any, depth: int, line: int) -> None:
        """As if it were written out, so that a few lines cannot stand for gigabytes."""
        self._values += 1
        if depth > limits.YAML_DEPTH:
            raise _UnreadableError(line, _TOO_DEEP)
        if self._values > limits.YAML_VALUES:
            raise _UnreadableError(line, f"aliases unfold into more than {limits.YAML_VALUES:,} values")
        if not isinstance(value, str):
            for inner in [*value.lines, *value.values()] if isinstance(value, KeyedLines) else value:
                self._count_unfolded(inner, depth + 1, line)
            return
        self._characters += len(value)
        if self._characters > limits.YAML_CHARACTERS:
            raise _UnreadableError(line, f"aliases unfold into more than {limits.YAML_CHARACTERS:,} characters")

    def _sequence(self, depth: int) -> _Sequence:
        sequence = _Sequence()
        sequence.lines, sequence.nulls = [], set()
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            if _is_not_set(event):
                sequence.nulls.add(len(sequence))
            sequence.append(self._value(event, depth))
            sequence.lines.append(_line(event))
        return sequence

    def _mapping(self, depth: int) -> KeyedLines:
        mapping = KeyedLines()
        merged: list[Any] = []
        unquoted: str | None = None
        for event in self._events:
            if type(event) is MappingEndEvent:
                break
            key, line = self._value(event, depth), event.start_mark.line + 1
            if not isinstance(key, str):
                raise _UnreadableError(line, "a key must be text; quote a value that starts with '{' or '['")
            value_event = next(self._events)
            value = self._value(value_event, depth)
            is_bare = ":" not in self._text[event.end_mark.index : value_event.start_mark.index]
            if is_bare and unquoted:
                message = f"{unquoted}: inside {{…}} a comma ends the value; put the whole value in quotes"
                self._document.cut_values.append(warning := Problem(self._document.file, line, message, "warning"))
                self._document.problems.append(warning)
            is_plain = type(value_event) is ScalarEvent and not value_event.style
            unquoted = key if is_plain and not is_bare else None
            if key == "<<":
                merged += (sources := value if isinstance(value, list) else [value])
                if not all(isinstance(source, KeyedLines) for source in sources):
                    raise _UnreadableError(line, "'<<' takes a mapping or a list of mappings")
            elif key in mapping.lines:
                message = f"repeated key '{key}'; it is already set on line {mapping.lines[key]}"
                if len(self._document.problems) >= MOST_ERRORS:
                    raise _UnreadableError(line, f"{message}; the rest of the file is not read")
                self._document.problems.append(Problem(self._document.file, line, message))
            else:
                mapping.lines[key] = line
                if not (is_plain and value in _NOT_SET):
                    mapping[key] = value
                elif value:
                    mapping.nulls.add(key)
        for source in merged:
            mapping.nulls |= source.nulls - mapping.lines.keys()
            for key in [key for key in source if key not in mapping.lines]:
                mapping[key], mapping.lines[key] = source[key], source.lines[key]
        return mapping


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _is_not_set(event: Any) -> bool:
    return isinstance(event, yaml.ScalarEvent) and not event.style and event.value in _NOT_SET


@contextmanager
def as_if_written(files: Mapping[Path, bytes]) -> Iterator[None]:
    """Inside, these are read in place of what is on the disk. The paths are resolved ones."""
    token = _UNWRITTEN.set(files)
    try:
        yield
    finally:
        _UNWRITTEN.reset(token)


def encoding_of(data: bytes) -> str:
    """One that leaves a byte-order mark in the text."""
    return {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}.get(data[:2], "utf-8")


def bounded_bytes(path: Path | str) -> bytes:
    """All of a file that is within the limit, and of any other enough to tell."""
    with open(path, "rb") as file:  # noqa: PTH123 (a Path costs as much as the read)
        # A read first takes as much memory as it is allowed to fill.
        start = file.read(_USUAL_BYTES)
        return start + file.read(limits.CONTRACT_BYTES) if len(start) == _USUAL_BYTES else start


def _read_text(path: Path) -> str:
    try:
        data = bounded_bytes(path)
    except OSError as error:
        raise _UnreadableError(1, f"cannot be read: {error.strerror}") from None
    if unwritten := _UNWRITTEN.get():
        data = unwritten.get(path.resolve(), data)
    if len(data) > limits.CONTRACT_BYTES:
        raise _UnreadableError(1, f"larger than the limit of {limits.in_units(limits.CONTRACT_BYTES)}")
    try:
        return data.decode(encoding_of(data)).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise _UnreadableError(data.count(b"\n", 0, error.start) + 1, "not UTF-8; save the file as UTF-8") from None


def read_document(path: Path, file: str, if_empty: str = "") -> Document:
    """Never raises: a file that cannot be read has no content and says why in its problems."""
    try:
        return parse_document(_read_text(path), file, if_empty)
    except _UnreadableError as error:
        return Document(file, problems=[Problem(file, error.line, error.message)])


def parse_document(text: str, file: str, if_empty: str = "") -> Document:
    document = Document(file)
    try:
        document.content = _Builder(document, text).build()
        if document.content is None:
            raise _UnreadableError(1, "the file is empty" + (if_empty and f"; {if_empty}"))
    except _UnreadableError as error:
        document.problems.append(Problem(file, error.line, error.message))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        written = "".join(text.split("\n")[max(line - 2, 0) : line])
        hint = "; indent with spaces, not tabs" if "\t" in written else ""
        hint = hint or ("; it holds a no-break space, which YAML takes for a letter" if "\u00a0" in written else "")
        message = " ".join(filter(None, ["not valid YAML:", error.problem, error.context]))
        document.problems.append(Problem(file, line, message + hint))
    except yaml.YAMLError:
        document.problems.append(Problem(file, 1, "not valid YAML: it holds a control character"))
    return document


def read_optional(project: Path, file: str, if_empty: str) -> Document:
    """Under either suffix: left unread, a file of guards would guard nothing."""
    for name in (file, file.replace(".yaml", ".yml")):
        if (project / name).exists() or (project / name).is_symlink():
            return read_document(project / name, name, if_empty)
    return Document(file)
