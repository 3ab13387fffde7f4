"""Reads a file as text or JSON, however it was packed and encoded, within size limits.

The command line imports this module, so it must stay cheap to import.
"""

import codecs
import gzip
import io
import json
import math
import re
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import orjson

from recoeval.io.literals import printed_value
from recoeval.model.errors import InputError

GZIP_MAGIC = b"\x1f\x8b"
_OTHER_ARCHIVES = re.compile(rb"BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd|PK\x03\x04|7z\xbc\xaf")
_WIDE_ENCODINGS = ("utf_16_le", "utf_16_be", "utf_32")
# charset_normalizer's score for unlikely text. UTF-16 read one byte at a time scores about 4.
_MOST_MESS = 3.0

_PREAMBLE = rb"(?:\s++|(?:```|//|#)[^\n]*+)*+"
_LOOKS_LIKE_JSON = re.compile(_PREAMBLE + rb"""(?:\{\s*(?:["'}]|u')|\[\s*[\[{"\]])""")
_STARTS_A_VALUE = re.compile(_PREAMBLE + rb"[\[{]")
_PYTHON_RECORD = re.compile(r"\{u?'.*")
_BETWEEN_VALUES = re.compile(_PREAMBLE.decode())

MIB = 1 << 20

# These limits are far above real files, so that a damaged one is refused early.
MAX_LINE_BYTES = 64 * MIB
MAX_COLUMNS = 20_000
MAX_JSON_DEPTH = 100
MAX_RESPONSE_BYTES = 64 * MIB
MAX_DOCUMENT_CHARACTERS = 64 * MIB
MAX_SHEET_CELLS = 100_000_000
# Packed data may always unpack to the first size, and beyond it to a multiple of its own size.
# Real tables shrink to between a third and a thirtieth.
ALWAYS_UNPACKED_BYTES = 256 * MIB
MAX_UNPACK_RATIO = 100


def read_text(path: Path) -> str:
    """The text with `\\n` line ends. Reads gzip, UTF-8, UTF-16 and Windows-1252."""
    return as_utf8(read_bytes(path), str(path)).decode()


def read_bytes(path: Path) -> bytes:
    """The content, unpacked if it is gzip, whatever the file's name."""
    try:
        data = path.read_bytes()
    except (OSError, ValueError) as error:
        raise cannot_read(path, error) from None
    return unpacked(data, str(path))


def cannot_read(path: Path, error: OSError | ValueError) -> InputError:
    if isinstance(error, IsADirectoryError):
        return InputError("this is a folder, not a file", str(path), "name a file inside it")
    return InputError(
        f"cannot read the file: {getattr(error, 'strerror', None) or error}",
        str(path),
        "check the path; a relative one starts at the current folder",
    )


def unpacked(packed: bytes, place: str) -> bytes:
    if not packed.startswith(GZIP_MAGIC):
        return packed
    plain, most = io.BytesIO(), max_unpacked_bytes(len(packed))
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as stream:
            while block := stream.read(4 * MIB):
                if plain.tell() + len(block) > most:
                    fix = "if the file is not damaged, unpack it with gunzip first"
                    raise unpacks_too_far(place, len(packed), fix)
                plain.write(block)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"the gzip file is damaged or cut short: {error}", place, "copy or pack it again"
        ) from None
    return plain.getvalue()


def as_utf8(data: bytes, place: str, declared: str = "cp1252") -> bytes:
    """Valid UTF-8 with `\\n` line ends and no byte order mark. Clean data is not copied.

    `declared` is the encoding that the file says it has. Editors save as UTF-8 and leave an older
    declaration in place, so UTF-8 comes before it.
    """
    if _OTHER_ARCHIVES.match(data):
        raise InputError("this is an archive, not text", place, "unpack it; only gzip is read")
    if not data.isascii() or b"\0" in data:
        data = _recoded(data, place, declared)
    if b"\r" in data:
        # Python's csv module writes \r\r\n on Windows unless it is told not to.
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not data.isascii():
        # Files that were joined with `cat` have a mark at the start of each part.
        data = data.replace(b"\n" + codecs.BOM_UTF8, b"\n")
        while data.startswith(codecs.BOM_UTF8):
            data = data.removeprefix(codecs.BOM_UTF8)
    # DOS tools end a file with Ctrl-Z.
    return data.removesuffix(b"\x1a")


def _recoded(data: bytes, place: str, declared: str) -> bytes:
    from charset_normalizer import from_bytes
    from charset_normalizer.utils import iana_name

    usual = ["utf_16", "utf_8", iana_name(declared, strict=False), "cp1252"]
    # Almost any bytes decode as UTF-16 without a mark, so that is offered only where some are zero.
    wide, most_mess = (_WIDE_ENCODINGS, _MOST_MESS) if b"\0" in data else ((), math.inf)
    fitting = from_bytes(
        data, cp_isolation=[*usual, *wide], threshold=most_mess, preemptive_behaviour=False
    )
    # `best()` judges by prose, and would read the UTF-8 of an id such as "3™" as Windows-1252.
    match = next(chain((m for name in usual for m in fitting if m.encoding == name), fitting), None)
    if match is not None and match.encoding == "cp1252":
        _refuse_damaged_utf8(data, place)
    if match is not None and match.encoding != "utf_8":
        data = str(match).encode()
    if match is None or b"\0" in data:
        cause = "this is a binary file, or text that is not UTF-8, UTF-16 or Windows-1252"
        raise InputError(cause, place, "save it as UTF-8 text")
    return data


def _refuse_damaged_utf8(data: bytes, place: str) -> None:
    """Refuse bytes that hold UTF-8 characters too, as Windows-1252 would garble each of those."""
    try:
        data.decode()
    except UnicodeDecodeError as error:
        if not data.decode(errors="ignore").isascii():
            line = data.count(b"\n", 0, error.start) + 1
            raise InputError(
                f"the file has UTF-8 characters, but the byte {data[error.start]:#x} is not UTF-8",
                f"{place}, line {line}",
                "correct that character; or, if the file is Windows-1252, save it as UTF-8",
            ) from None


class RepeatedKeys(dict[str, Any]):
    """A JSON object that has a key twice, with all its pairs. A plain dict would keep the last."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def pairs_of(mapping: Any) -> Any:
    return mapping.pairs if isinstance(mapping, RepeatedKeys) else mapping.items()


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    plain = dict(pairs)
    return plain if len(plain) == len(pairs) else RepeatedKeys(pairs)


_DECODER = json.JSONDecoder(object_pairs_hook=_object, strict=False)


def is_json(data: bytes, name: str) -> bool:
    named = re.search(r"\.(json|jsonl|ndjson)(\.gz)?$", name.lower())
    return bool((_STARTS_A_VALUE if named else _LOOKS_LIKE_JSON).match(data))


def json_values(data: bytes, origin: str) -> Iterator[tuple[int, Any]]:
    """Yield each value of JSON or JSON Lines, with the number of its first line."""
    start, line = 0, 1
    if data.find(b"}\n{", 0, MAX_LINE_BYTES) >= 0:
        # The quick way for JSON Lines, until a line needs the lenient one.
        while end := data.find(b"\n", start) + 1:
            try:
                value = orjson.loads(data[start:end])
            except orjson.JSONDecodeError:
                break
            yield line, value
            start, line = end, line + 1
    yield from _lenient_values(data[start:].decode(), line, origin)


def _lenient_values(text: str, first_line: int, origin: str) -> Iterator[tuple[int, Any]]:
    """Yield values that may span lines, follow comments, or hold Python's NaN and Infinity.

    A line may also be a dict as Python prints it, as in the Steam and Amazon dumps.
    """
    end, counted, line = 0, 0, first_line
    while (gap := _BETWEEN_VALUES.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        if (printed := _PYTHON_RECORD.match(text, start)) and (
            value := printed_value(printed[0].rstrip())
        ):
            end = printed.end()
            yield line, value
            continue
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            trailing = text[: error.pos].rstrip().endswith(",")
            trailing &= text[error.pos : error.pos + 1] in ("]", "}")
            # From Python 3.13 on, the decoder points at the comma itself.
            trailing |= "trailing comma" in error.msg
            cause = "a comma after the last entry" if trailing else error.msg.removesuffix(" at")
            place = f"{origin}, line {first_line + error.lineno - 1}, column {error.colno}"
            if error.pos >= len(text.rstrip()):
                cause, place = "it ends too early", f"{origin}, from line {line}"
            raise InputError(f"not valid JSON: {cause}", place, "correct it there") from None
        except RecursionError:
            raise _too_deep(f"{origin}, line {line}") from None
        except ValueError:
            place = f"{origin}, line {line}"
            raise InputError("a number has too many digits", place, "put it in quotes") from None
        yield line, value


def _too_deep(place: str) -> InputError:
    cause = f"the JSON is nested more than {MAX_JSON_DEPTH} levels deep"
    return InputError(cause, place, "flatten it")


def max_unpacked_bytes(packed_bytes: int) -> int:
    return max(ALWAYS_UNPACKED_BYTES, packed_bytes * MAX_UNPACK_RATIO)


def unpacks_too_far(place: str, packed_bytes: int, fix: str) -> InputError:
    return InputError(
        f"the file unpacks to more than {max_unpacked_bytes(packed_bytes) // MIB:,} MiB, "
        f"over {MAX_UNPACK_RATIO} times its own size",
        place,
        fix,
    )


def check_lines(data: bytes, place: str) -> None:
    start = 0
    while start + MAX_LINE_BYTES < len(data):
        last = data.rfind(b"\n", start, start + MAX_LINE_BYTES + 1)
        if last < 0:
            line = data.count(b"\n", 0, start) + 1
            raise InputError(
                f"a line is longer than {MAX_LINE_BYTES // MIB} MiB",
                f"{place}, line {line}",
                "write one row on each line",
            )
        start = last + 1
