"""Which files a command may replace or delete: those that recoeval wrote, unless it reads them.

A file is recognised by its content. That holds for the files of earlier versions, after a kill and
in a copied folder, and it fails as soon as a user puts a file of their own under the same name.
"""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson

from recoeval.io.files import write_atomic
from recoeval.model.errors import InputError

# Tells whether recoeval wrote a file, which is a regular one and not empty.
IsOwn = Callable[[Path], bool]

_END_BYTES = 1 << 16
_BETWEEN_NAMES = re.compile(r"""[\s=,\[\]'"]+""")


# Not a context variable, because other threads hear of plugins' files and clean up after Ctrl-C.
_commands: list["_Inputs"] = []


@contextmanager
def guarding_inputs() -> Iterator[None]:
    """Protect each file given to `note_read` within the block from being replaced or deleted."""
    _commands.append(inputs := _Inputs())
    try:
        yield
    finally:
        _commands.remove(inputs)


def note_read(*paths: str | Path) -> None:
    for inputs in _commands.copy():
        for path in paths:
            inputs.add(path)


def note_table(place: Path) -> None:
    """Protect a folder or a glob of data, where a new file would be read as more rows."""
    for inputs in _commands.copy():
        inputs.tables.add(Path(os.path.realpath(place)))


def note_named(value: Any) -> None:
    """Take as read each path in these settings, and each file that one of their texts names.

    A plugin's parameters and a command's arguments name their files in plain text.
    """
    if isinstance(value, Path):
        # `data.db#ratings` names a table of a file.
        note_read(value, str(value).rpartition("#")[0] or value)
    elif isinstance(value, str):
        words = (os.path.expanduser(word) for word in {value, *_BETWEEN_NAMES.split(value)})  # noqa: PTH111
        note_read(*filter(os.path.isfile, words))
    elif isinstance(value, Mapping):
        note_named(list(value.values()))
    elif isinstance(value, list | tuple):
        for entry in value:
            note_named(entry)


def check_unread(path: Path, setting: str) -> None:
    """Refuse a file that the command reads. `setting` is the key or flag that chose the place."""
    # Late, because it brings NumPy, which `--help` does without.
    from recoeval.io.folders import lies_in

    for inputs in _commands.copy():
        if (spelling := inputs.spelling_of(path)) is not None:
            other = "" if Path(spelling).absolute() == path.absolute() else f" (as {spelling})"
            cause = f"writing here would replace an input of this command{other}"
            raise InputError(cause, str(path), f"choose another {setting}")
        for table in inputs.tables.copy():
            if lies_in(Path(os.path.realpath(path)), table):
                cause = f"a file here would become a part of the data at {table}"
                raise InputError(cause, str(path), f"choose another {setting}")


def check_none_read_under(folder: Path, setting: str) -> None:
    """Refuse a folder that is about to be emptied, if the command reads a file in it."""
    inside = os.path.realpath(folder) + os.sep
    for inputs in _commands.copy():
        for real in [real for real in inputs.real.copy() if real.startswith(inside)]:
            check_unread(Path(real), setting)


def check_replaceable(path: Path, is_own: IsOwn, setting: str) -> None:
    """Refuse a path that the command reads, or that holds something that recoeval did not write."""
    check_unread(path, setting)
    try:
        found = path.lstat()
    except OSError:
        return
    if not stat.S_ISREG(found.st_mode):
        kinds = {stat.S_IFLNK: "a link", stat.S_IFDIR: "a folder"}
        cause = f"cannot write: this is {kinds.get(stat.S_IFMT(found.st_mode), 'no regular file')}"
        raise InputError(cause, str(path), f"move it, or choose another {setting}")
    if found.st_size and not is_own_file(path, is_own):
        cause = "recoeval did not write this file, or it was edited, so it is not replaced"
        raise InputError(cause, str(path), f"move or delete it, or choose another {setting}")


def is_own_file(path: Path, is_own: IsOwn) -> bool:
    try:
        return stat.S_ISREG(path.lstat().st_mode) and is_own(path)
    except OSError:
        return False


def replace_own(path: Path, content: bytes | Iterable[bytes], is_own: IsOwn, setting: str) -> None:
    check_replaceable(path, is_own, setting)
    write_atomic(path, content)


def remove_own(path: Path, is_own: IsOwn) -> None:
    """Delete the file if it could be replaced, and otherwise leave it."""
    with suppress(OSError, InputError):
        check_replaceable(path, is_own, "")
        path.unlink()


@contextmanager
def restored_if_read(settings: Mapping[Path, str]) -> Iterator[None]:
    """Put back any file that the block removed and that then proves to be an input.

    A plugin shows what it reads only when it runs. The command is then refused. `settings` has the
    key that chose each file's place.
    """
    contents: dict[Path, bytes] = {}
    for path in filter(os.path.isfile, settings):
        with suppress(OSError):
            contents[path] = path.read_bytes()
    try:
        yield
    finally:
        read = [p for p in contents if any(own.spelling_of(p) for own in _commands.copy())]
        for path in read:
            write_atomic(path, contents[path])
        for path in read:
            check_unread(path, settings[path])


class _Inputs:
    """The files that one command reads, by their real paths and by their inodes."""

    def __init__(self) -> None:
        self._spellings: set[str | Path] = set()
        self.tables: set[Path] = set()
        self.real: dict[str, str | Path] = {}
        self._by_inode: dict[tuple[int, int], str] = {}

    def add(self, path: str | Path) -> None:
        if path not in self._spellings:
            self._spellings.add(path)
            with suppress(OSError, ValueError):
                self.real.setdefault(real := os.path.realpath(path), path)
                found = Path(real).stat()
                self._by_inode[found.st_dev, found.st_ino] = real

    def spelling_of(self, path: Path) -> str | Path | None:
        real = os.path.realpath(path)
        with suppress(OSError, KeyError):
            found = path.stat()
            # The inode of an input that was deleted may have gone to another file.
            if path.samefile(linked := self._by_inode[found.st_dev, found.st_ino]):
                real = linked
        return self.real.get(real)


def starts_with(pattern: bytes) -> IsOwn:
    """Recognises a file by a regular expression for its start."""

    def is_own(path: Path) -> bool:
        with path.open("rb") as stream:
            return re.match(pattern, _with_unix_lines(stream.read(_END_BYTES))) is not None

    return is_own


def ends_with(pattern: bytes) -> IsOwn:
    """Recognises a file by a regular expression for its end."""

    def is_own(path: Path) -> bool:
        with path.open("rb") as stream:
            stream.seek(max(0, stream.seek(0, os.SEEK_END) - _END_BYTES))
            return re.search(pattern + rb"\s*\Z", _with_unix_lines(stream.read())) is not None

    return is_own


def _with_unix_lines(content: bytes) -> bytes:
    # Git may have changed the line ends of a committed folder.
    return content.replace(b"\r\n", b"\n")


def json_with(*keys: str) -> IsOwn:
    """Recognises a JSON object by keys that it has."""

    def is_own(path: Path) -> bool:
        try:
            return starts_with(rb"\{")(path) and orjson.loads(path.read_bytes()).keys() >= {*keys}
        except orjson.JSONDecodeError:
            return False

    return is_own


def any_of(*kinds: IsOwn) -> IsOwn:
    return lambda path: any(is_own(path) for is_own in kinds)


# Here, because a folder of documents must tell these two from its documents.
is_summary = ends_with(rb"\n<sub>Provenance: recoeval [^\n]*</sub>")
is_page = starts_with(
    rb'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
    rb"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
    rb"style-src 'sha256-"
)
