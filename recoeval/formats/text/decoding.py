"""A file's bytes as text, however it was packed and encoded. Importing this is cheap."""

import codecs
import gzip
import io
import re
import zlib
from pathlib import Path

from recoeval.core.errors import InputError
from recoeval.formats import limits

GZIP_MAGIC = b"\x1f\x8b"
_SAMPLE_BYTES = 4096
# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_OTHER_ARCHIVES = re.compile(rb"BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd|PK\x03\x04|7z\xbc\xaf")
_UTF8_LETTER = re.compile(rb"[\xc2-\xc5\xd0\xd1][\x80-\xbf]|[\xe2-\xe9][\x80-\xbf]{2}")
_SAVE_AS_UTF8 = "save it as UTF-8 text"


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


def as_utf8(data: bytes, place: str) -> bytes:
    """Valid UTF-8 with `\\n` line ends and no byte order mark. Clean data is not copied."""
    if _OTHER_ARCHIVES.match(data):
        raise InputError("this is an archive, not text", place, "unpack it; only gzip is read")
    if wide := _wide_encoding(data):
        try:
            data = data.decode(wide).encode()
        except UnicodeError:
            raise InputError(f"this is not valid {wide.upper()}", place, _SAVE_AS_UTF8) from None
    if b"\0" in data:
        raise InputError("this is a binary file, not text", place, _SAVE_AS_UTF8)
    if b"\r" in data:
        # Python's csv module writes \r\r\n on Windows unless it is told not to.
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not data.isascii():
        # Files that were joined with `cat` have a mark at the start of each part.
        data = _from_narrow(data, place).replace(b"\n" + codecs.BOM_UTF8, b"\n")
        while data.startswith(codecs.BOM_UTF8):
            data = data.removeprefix(codecs.BOM_UTF8)
    # DOS tools end a file with Ctrl-Z.
    return data.removesuffix(b"\x1a")


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    sample = data[:_SAMPLE_BYTES]
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if max(even, odd) * 4 > len(sample) and min(even, odd) * 10 < max(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _from_narrow(data: bytes, place: str) -> bytes:
    broken = _first_invalid_utf8(data)
    if broken is None:
        return data
    # Reading UTF-8 with one bad byte as Windows-1252 would garble every other accent in it.
    if len(_UTF8_LETTER.findall(data, 0, broken + limits.MIB)) * 4 < _high_bytes(data, broken):
        try:
            return data.decode("cp1252").encode()
        except UnicodeDecodeError as error:
            broken = error.start
    line = data.count(b"\n", 0, broken) + 1
    raise InputError(
        f"byte 0x{data[broken]:02x} does not fit the encoding of the rest of the file",
        f"{place}, line {line}",
        _SAVE_AS_UTF8,
    )


def _high_bytes(data: bytes, broken: int) -> int:
    return len(data[: broken + limits.MIB].translate(None, bytes(range(128))))


def _first_invalid_utf8(data: bytes) -> int | None:
    view, start = memoryview(data), 0
    while start < len(data):
        stop = start + limits.MIB
        try:
            start += codecs.utf_8_decode(view[start:stop], "strict", stop >= len(data))[1]
        except UnicodeDecodeError as error:
            return start + error.start
    return None
