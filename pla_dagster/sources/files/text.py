"""From bytes to text: which encoding a file has, and its content as UTF-8 in blocks of whole lines."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from pla_dagster import limits
from pla_dagster.errors import InvalidError
from pla_dagster.sources.files.archives import LimitError
from pla_dagster.sources.files.content import Content, peek, refuse_known_format

BLOCK_BYTES = 1 << 20

# UTF-32 first: its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
WESTERN = ("cp1252", "iso8859-1", "iso8859-15")
_ESCAPING = ("utf-7", "unicode-escape", "raw-unicode-escape")
"""These can spell half of a surrogate pair, which is no text."""
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1b]")
# Nearly any bytes are valid cp1252, so other code pages show only in how they would read: bytes that it
# lacks, whole words of accented letters (Cyrillic, Greek), or signs inside a word (DOS, Mac, Polish).
_NOT_WESTERN = (
    r"[\x81\x8d\x8f\x90\x9d]|[\xc0-\xff]{5}"
    r"|[A-Za-z][\x82-\x84\x86-\x89\x8b\x98\x9b]|[a-z][\x8c\x8e\x9f\xa1-\xa5\xb3\xb9\xc6][a-z]"
)


def settle_encoding(content: Content, declared: str | None, file_format: str) -> str:
    """The encoding in which the whole file is valid."""
    with content.open() as stream:
        head = peek(stream, 4096)
        refuse_known_format(content, head, file_format)
        marked = next((name for mark, name in _MARKS if head.startswith(mark)), None)
        evident = marked or _wide_encoding(head)
        encoding = _declared_encoding(content, declared, marked, evident) if declared else evident
        start = head.decode(encoding or "latin-1", "replace")
        if len(_CONTROL.findall(start.rstrip("\x00") or start)) > max(3, len(start) // 20):
            raise content.violation(f"it is binary data, not {file_format}; check `format` and `encoding`.")
        if encoding in WESTERN and _is_utf8_beyond_ascii(stream):
            raise content.violation(
                f"it is UTF-8, and `encoding: {declared}` would garble its accents; "
                "remove `encoding`, so that it is detected for each file."
            )
        if _is_valid(stream, encoding or "utf-8"):
            return encoding or "utf-8"
        if encoding:
            line = _first_invalid_line(stream, encoding)
            raise content.violation(
                f"line {line} is not valid {encoding}; have the file mended, or declare its true `encoding`."
            )
        _require_western(content, stream)
        return "cp1252"


def decoded(stream: IO[bytes], encoding: str, errors: str = "strict") -> Iterator[str]:
    """The text in chunks of any length, without a byte-order mark."""
    chunks = filter(None, codecs.iterdecode(_chunks(stream), encoding, errors))
    yield next(chunks, "").lstrip("\ufeff")
    yield from chunks


def line_blocks(stream: IO[bytes], encoding: str) -> Iterator[bytes]:
    """The text as UTF-8. Every block but the last ends with a line break."""
    if encoding != "utf-8":
        return _whole_lines(chunk.encode() for chunk in decoded(stream, encoding))
    head = stream.read(12)
    while head.startswith(codecs.BOM_UTF8):
        head = head[3:]
    return _whole_lines(_chunks(stream, head))


def count_breaks(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")


def matches(data: bytes, pattern: str) -> bool:
    """A search with RE2, which takes linear time and is many times faster than `re` on a whole block."""
    return bool(pc.match_substring_regex(pa.scalar(data, pa.large_binary()), pattern).as_py())


def _chunks(stream: IO[bytes], head: bytes = b"") -> Iterator[bytes]:
    yield head + stream.read(BLOCK_BYTES)
    while chunk := stream.read(BLOCK_BYTES):
        yield chunk


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    held: list[bytes] = []
    for chunk in chunks:
        _check_length(held, chunk)
        # A CR at the very end may be the first half of a CRLF.
        cut = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if cut:
            yield b"".join([*held, chunk[:cut]])
            held = []
        held.append(chunk[cut:])
    # DOS programs end a file with Ctrl-Z.
    if last := b"".join(held).rstrip(b"\x1a\x00"):
        yield last


def _check_length(held: list[bytes], chunk: bytes) -> None:
    """Of the line that begins in `held` and goes on in `chunk`."""
    room = limits.RECORD_BYTES - sum(map(len, held))
    if len(chunk) > room and not re.search(rb"[\r\n]", b"".join(held[-1:])[-1:] + chunk[: max(room + 1, 0)]):
        most = limits.in_units(limits.RECORD_BYTES)
        raise LimitError(f"a line is longer than the limit of {most}; check `format`, and that its lines end.")


def _wide_encoding(head: bytes) -> str | None:
    """Without a mark, UTF-16 and UTF-32 show in the zero bytes of digits, delimiters and line breaks."""
    zeros = [head[offset::4].count(0) / max(1, len(head[offset::4])) for offset in range(4)]
    if min(zeros[2:]) > 0.9 and zeros[0] < 0.5:
        return "utf-32-le"
    if min(zeros[:2]) > 0.9 and zeros[3] < 0.5:
        return "utf-32-be"
    even, odd = zeros[0] + zeros[2], zeros[1] + zeros[3]
    if head.count(0) > 1 and max(even, odd) > max(0.2, 4 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _declared_encoding(content: Content, declared: str, marked: str | None, evident: str | None) -> str:
    try:
        "a".encode(declared)
    except LookupError:
        raise InvalidError(f"`encoding: {declared}` is unknown; try utf-8, cp1252 or utf-16.") from None
    name = codecs.lookup(declared).name.removesuffix("-sig")
    if name in ("utf-16", "utf-32"):
        name = evident if evident and evident.startswith(name) else f"{name}-le"
    if marked and marked != name:
        raise content.violation(f"its byte-order mark says {marked}, but the contract declares `encoding: {declared}`.")
    return name


def _is_valid(stream: IO[bytes], encoding: str) -> bool:
    chunks = _chunks(stream)
    if encoding == "utf-8":
        # ASCII is checked many times faster than it is decoded, and leaves no character half read.
        chunks = dropwhile(bytes.isascii, chunks)
    try:
        for text in codecs.iterdecode(chunks, encoding):
            if encoding in _ESCAPING:
                text.encode()
    except UnicodeError:
        return False
    return True


def _is_utf8_beyond_ascii(stream: IO[bytes]) -> bool:
    """Western text is next to never valid UTF-8 by chance. Leaves the stream at its start."""
    try:
        return sum(not chunk.isascii() for chunk in decoded(stream, "utf-8")) > 0
    except UnicodeError:
        return False
    finally:
        stream.seek(0)


def _first_invalid_line(stream: IO[bytes], encoding: str) -> int:
    stream.seek(0)
    line = 1
    for block in _whole_lines(chunk.encode(errors="surrogatepass") for chunk in decoded(stream, encoding, "replace")):
        before, invalid, _ = block.decode(errors="replace").partition("\ufffd")
        line += count_breaks(before)
        if invalid:
            break
    return line


def _require_western(content: Content, stream: IO[bytes]) -> None:
    stream.seek(0)
    for block in _whole_lines(_chunks(stream)):
        if not block.decode("utf-8", "ignore").isascii():
            raise content.violation(
                f"part of it reads as UTF-8, but line {_first_invalid_line(stream, 'utf-8')} does not; "
                "have the file saved in one encoding, or declare its `encoding`, such as cp1252."
            )
        if matches(block, _NOT_WESTERN):
            raise content.violation(
                "it is not UTF-8, and does not read as Western European text; "
                "declare its `encoding`, such as cp1252, cp850, cp1250, cp1251 or mac-roman."
            )
