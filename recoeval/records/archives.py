"""Text files compressed with xz: a sweep's summary, and the files of one of its jobs together."""

from collections.abc import Mapping
from pathlib import Path

import orjson

from recoeval.core.errors import InputError
from recoeval.core.stored import StoredKind

_ARCHIVE = StoredKind("archive of the job", "run the job again")
# Up to here the slow search takes a few milliseconds, and often saves a block of the disk.
_SMALL = 1 << 16


def compressed(content: bytes) -> bytes:
    import lzma

    # A dictionary longer than the content only takes time to set up.
    size = min(max(len(content), 1 << 12), 1 << 20)
    preset = 6 if len(content) <= _SMALL else 1
    options = {"id": lzma.FILTER_LZMA2, "preset": preset, "dict_size": size, "pb": 0, "lc": 2}
    return lzma.compress(content, check=lzma.CHECK_CRC32, filters=[options])


def read_compressed(path: Path, kind: StoredKind) -> bytes:
    import lzma

    try:
        return lzma.decompress(path.read_bytes())
    except OSError as error:
        cause = f"cannot read the {kind.name}: {error.strerror}"
        raise InputError(cause, str(path), kind.repair) from None
    except lzma.LZMAError as error:
        raise kind.damaged(str(error).lower(), str(path)) from None


def archived(files: Mapping[str, bytes]) -> bytes:
    """A line of JSON with each file's size, and then the files."""
    head = {"format": _ARCHIVE.version, "files": {name: len(own) for name, own in files.items()}}
    return compressed(b"".join([orjson.dumps(head), b"\n", *files.values()]))


def read_archive(path: Path) -> dict[str, bytes]:
    first, _, content = read_compressed(path, _ARCHIVE).partition(b"\n")
    sizes, files, start = _ARCHIVE.parse(first, str(path)).get("files"), {}, 0
    if not isinstance(sizes, dict) or not all(type(size) is int for size in sizes.values()):
        raise _ARCHIVE.damaged("it does not list its files", str(path))
    for name, size in sizes.items():
        files[name] = content[start : start + size]
        start += size
    return files
