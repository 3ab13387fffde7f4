"""Lists the data files of a folder or a glob, on disk or in an object store.

Anything that could make the list shorter or longer than the table is an error.
"""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from recoeval.io.text import cannot_read
from recoeval.model.errors import InputError
from recoeval.model.hashing import split_part
from recoeval.model.places import WILDCARD, Place, is_address, split_glob

STORES = ("s3", "s3a", "gs", "az", "azure", "abfs", "abfss", "adl")
WAIT = "wait until its writer has finished, or replace what a failed one left"

# A name's size and time of change, or None for a folder.
Entries = Mapping[str, tuple[int, object] | None]

_UNFINISHED_FILE = re.compile(
    r"(?i)\.(tmp|temp|part|partial|filepart|crdownload|_copying_|in-?progress(\..*)?)$"
)
_UNFINISHED_FOLDER = re.compile(r"_temporary|_tmp\..*|\.(spark-|hive-)?staging.*|.*\.tmp")
_NOT_DATA = re.compile(r"(?i)[._].*|readme.*|.*(\.(crc|md|md5|sha\d+)|\$folder\$)|thumbs\.db")
_DONE = "_SUCCESS"
# What marks a table whose own log says which of its files count.
_TABLE_FORMATS = {"_delta_log": "Delta", ".hoodie": "Hudi", "_spark_metadata": "Spark streaming"}


@dataclass(frozen=True)
class DataFile:
    """A file of a table. `name` is its path below the folder, and `stamp` changes when it does."""

    path: str
    name: str
    stamp: tuple[int, object]

    @property
    def keys(self) -> dict[str, str | None]:
        """The values of the Hive partitions that hold the file."""
        pairs = (part.split("=", 1) for part in self.name.split("/")[:-1] if "=" in part[1:])
        return {
            unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for key, value in pairs
        }


def is_many(place: Place) -> bool:
    """Whether a place is a local folder or glob."""
    return not is_address(place) and (Path(place).is_dir() or bool(split_glob(Path(place))[1]))


def data_files(place: Place) -> list[DataFile]:
    """The files that hold rows, in the order of their names, with `day=2` before `day=10`."""
    if is_address(place):
        scheme, _, rest = str(place).partition("://")
        bucket, *parts = rest.rstrip("/").split("/")
        fixed = next((at for at, part in enumerate(parts) if WILDCARD.search(part)), len(parts))
        top, patterns = f"{scheme}://{bucket}", tuple(parts[fixed:])
        root = whole = "/".join([top, *parts[:fixed]])
        entries = _store_entries(top, root)
        if parts and not patterns and not entries(root):
            stamp = entries(root.rpartition("/")[0]).get(parts[-1])
            if stamp is not None:
                return [DataFile(root, parts[-1], stamp)]
    else:
        folder, patterns = split_glob(Path(place))
        root, whole, entries = str(folder), folder.resolve().as_posix(), cache(_local_entries)
        if folder.is_file():
            return [DataFile(root, folder.name, _stamp(folder.stat()))]
    files = {file.name: file for file in _walk(root, "", patterns or ("**",), entries)}
    # The place may be a partition of a table, or the folder in which Iceberg keeps its data.
    while re.search(r"[^/]/(data|[^/]+=[^/]*)$", whole):
        whole = whole.rpartition("/")[0]
        _refuse_table_format(whole, entries)
    if not files:
        fix = "check the path; names that start with _ or . and empty files are skipped"
        raise InputError("there is no data file here", str(place), fix)
    ordered = [files[name] for name in sorted(files, key=_natural)]
    _refuse_unmarked(ordered, entries)
    return ordered


def _natural(name: str) -> list[object]:
    parts = re.split(r"([0-9]+)", name)
    return [(int(part), part) if at % 2 else part for at, part in enumerate(parts)]


def _walk(
    folder: str, below: str, patterns: tuple[str, ...], entries: Callable[[str], Entries]
) -> Iterator[DataFile]:
    """Find the files that match. A folder that matches gives all of its files."""
    if patterns[0] == "**" and patterns[1:]:
        yield from _walk(folder, below, patterns[1:], entries)
    _refuse_table_format(folder, entries)
    for name, stamp in entries(folder).items():
        path = name if folder == "." else f"{folder}/{name}"
        if stamp is None:
            if _UNFINISHED_FOLDER.fullmatch(name):
                raise InputError("a job is still writing here", path, WAIT)
            if _matches(name, patterns[0]) and (name[0] not in "._" or "=" in name[1:]):
                rest = patterns if patterns[0] == "**" else patterns[1:] or ("**",)
                yield from _walk(path, f"{below}{name}/", rest, entries)
        elif len(patterns) == 1:
            finished = _UNFINISHED_FILE.sub("", name)
            if finished != name and any(
                _matches(own, patterns[0]) for own in (name, finished.lstrip("._"))
            ):
                raise InputError("this file is still being written", path, WAIT)
            if stamp[0] and _matches(name, patterns[0]) and not _NOT_DATA.fullmatch(name):
                yield DataFile(path, below + name, stamp)


def _matches(name: str, pattern: str) -> bool:
    return any(fnmatchcase(name, own) for own in _without_braces(pattern))


def _without_braces(pattern: str) -> list[str]:
    if (choice := re.search(r"\{([^{}]*,[^{}]*)\}", pattern)) is None:
        return [pattern]
    start, end = pattern[: choice.start()], pattern[choice.end() :]
    return [own for one in choice[1].split(",") for own in _without_braces(start + one + end)]


def expanded(path: Path) -> list[Path]:
    """What a setting names on disk: a glob's matches, or else its one file or folder."""
    folder, patterns = split_glob(path)
    if not patterns:
        return [split_part(path)[0]]
    found = (
        glob.glob(own, root_dir=folder, recursive=True)  # noqa: PTH207
        for own in _without_braces("/".join(patterns))
    )
    return sorted({folder / name for names in found for name in names})


def is_there(path: Path) -> bool:
    return any(own.exists() for own in expanded(path))


def lies_in(file: Path, place: Path) -> bool:
    """Whether a file, which need not exist, is a place or belongs to that folder or glob."""

    def fits(names: tuple[str, ...], rest: tuple[str, ...]) -> bool:
        if not (rest and names):
            return not rest
        if rest[0] == "**":
            return fits(names, rest[1:]) or fits(names[1:], rest)
        return _matches(names[0], rest[0]) and fits(names[1:], rest[1:])

    folder, patterns = split_glob(place)
    return file.is_relative_to(place) or (
        file.is_relative_to(folder) and fits(file.relative_to(folder).parts, patterns)
    )


def _refuse_unmarked(files: list[DataFile], entries: Callable[[str], Entries]) -> None:
    """Refuse the last partition if it alone lacks the mark that its writer leaves at the end."""
    *earlier, last = dict.fromkeys(file.path.rpartition("/")[0] or "." for file in files)
    if earlier[1:] and _DONE not in entries(last) and all(_DONE in entries(own) for own in earlier):
        raise InputError(f"this partition has no {_DONE} file yet, as all others have", last, WAIT)


def _refuse_table_format(folder: str, entries: Callable[[str], Entries]) -> None:
    names = entries(folder)
    kinds = [kind for name, kind in _TABLE_FORMATS.items() if name in names]
    if names.get("metadata", ()) is None:
        kinds += ["Iceberg" for name in entries(f"{folder}/metadata") if ".metadata.json" in name]
    if kinds:
        cause = f"this is a table in the {kinds[0]} format, whose files may hold deleted rows"
        raise InputError(cause, folder, "export its current rows to a folder of Parquet files")


def _stamp(status: os.stat_result) -> tuple[int, object]:
    return status.st_size, status.st_mtime_ns


def _local_entries(folder: str) -> Entries:
    try:
        with os.scandir(folder) as found:
            return {
                entry.name: None if entry.is_dir() else _stamp(entry.stat())
                for entry in found
                if entry.name[0] not in "._" or os.path.exists(entry)  # noqa: PTH110
            }
    except OSError as error:
        raise cannot_read(Path(error.filename or folder), error) from None


def _store_entries(top: str, root: str) -> Callable[[str], Entries]:
    """List everything below `root` at once, and a folder outside it on demand."""
    tree: dict[str, dict[str, Any]] = defaultdict(dict)

    def add(key: str, stamp: object) -> None:
        path = f"{top}/{key}"
        while path != top:
            path, _, name = path.rpartition("/")
            # Some tools store a folder as an empty object of its name.
            tree[path][name] = stamp if tree[path].get(name, ()) is not None else None
            stamp = None

    def entries(folder: str) -> Entries:
        if not f"{folder}/".startswith(f"{root}/"):
            with _store(folder) as (store, prefix):
                found = store.list_with_delimiter(prefix)
            for key in found["common_prefixes"]:
                add(key, None)
            for entry in found["objects"]:
                add(entry["path"], (entry["size"], entry["e_tag"]))
        return tree[folder]

    with _store(root) as (store, prefix):
        for entry in store.list(prefix).collect():
            add(entry["path"], (entry["size"], entry["e_tag"]))
    return entries


@contextmanager
def _store(address: str) -> Iterator[tuple[Any, str]]:
    """The store of an address, with keys from the environment, and the path within it."""
    from datetime import timedelta

    from obstore.exceptions import BaseError
    from obstore.store import from_url

    scheme, _, rest = address.partition("://")
    bucket, _, key = rest.partition("/")
    try:
        retries: Any = {"max_retries": 3, "retry_timeout": timedelta(seconds=30)}
        yield from_url(f"{scheme}://{bucket}", retry_config=retries), key
    except (BaseError, OSError) as error:
        fix = "check the address, and the keys, region and endpoint in the environment"
        raise InputError(
            f"cannot read from the store: {str(error).splitlines()[0]}", address, fix
        ) from None


def content_of(file: DataFile, size: int | None = None) -> bytes:
    """A file's bytes, or the first `size` of them."""
    if is_address(file.path):
        with _store(file.path) as (store, key):
            end = min(size or file.stamp[0], file.stamp[0])
            return bytes(store.get_range(key, start=0, end=end)) if end else b""
    try:
        with Path(file.path).open("rb") as stream:
            return stream.read(size)
    except OSError as error:
        raise cannot_read(Path(file.path), error) from None
