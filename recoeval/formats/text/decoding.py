"""A file's bytes as text, however it was packed and encoded. Importing this is cheap."""

import codecs
import gzip
import io
import math
import re
import zlib
from itertools import chain
from pathlib import Path

from recoeval.core.errors import InputError
from recoeval.formats import limits

GZIP_MAGIC = b"\x1f\x8b"
_OTHER_ARCHIVES = re.compile(rb"BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd|PK\x03\x04|7z\xbc\xaf")
_WIDE_ENCODINGS = ("utf_16_le", "utf_16_be", "utf_32")
# charset_normalizer's score for unlikely text. UTF-16 read one byte at a time scores about 4.
_MOST_MESS = 3.0


def read_text(path: Path) -> str:
    """The text with `\\n` line ends. Reads gzip, UTF-8, UTF-16 and Windows-1252."""
    return as_utf8(read_bytes(path), str(path)).decode()


def cannot_read(path: Path, error: OSError | ValueError) -> InputError:
    if isinstance(error, IsADirectoryError):
        return InputError("this is a folder, not a file", str(path), "name a file inside it")
    return InputError(
        f"cannot read the file: {getattr(error, 'strerror', None) or error}",
        str(path),
        "check the path; a relative one starts at the current folder",
    )


def read_bytes(path: Path) -> bytes:
    """The content, unpacked if it is gzip, whatever the file's name."""
    try:
        data = path.read_bytes()
    except (OSError, ValueError) as error:
        raise cannot_read(path, error) from None
    return _unpacked(data, str(path)) if data.startswith(GZIP_MAGIC) else data


def _unpacked(packed: bytes, place: str) -> bytes:
    unpacked, most = io.BytesIO(), limits.max_unpacked_bytes(len(packed))
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as stream:
            while block := stream.read(4 * limits.MIB):
                if unpacked.tell() + len(block) > most:
                    fix = "if the file is not damaged, unpack it with gunzip first"
                    raise limits.unpacks_too_far(place, len(packed), fix)
                unpacked.write(block)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"the gzip file is damaged or cut short: {error}", place, "copy or pack it again"
        ) from None
    return unpacked.getvalue()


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
    if match is not None and match.encoding != "utf_8":
        data = str(match).encode()
    if match is None or b"\0" in data:
        cause = "this is a binary file, or text that is not UTF-8, UTF-16 or Windows-1252"
        raise InputError(cause, place, "save it as UTF-8 text")
    return data
