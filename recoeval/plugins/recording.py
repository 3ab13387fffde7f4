"""Notices, through Python's audit events, which of the user's files their code opens."""

import hashlib
import os
import stat
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

MODULE, FILE, WRITTEN = "module", "file", "written"
DEBUGGER_EVENTS = frozenset({"builtins.breakpoint", "pdb.Pdb"})
FILE_EVENTS = frozenset({"open", "sqlite3.connect", "os.rename", "import"})
_ABSENT = "absent"
_LARGEST_HASHED = 1 << 18
_NOT_OWN = (
    *(f"{Path(file).parent}{os.sep}" for file in (os.__file__, Path(__file__).parent)),
    *("/dev/", "/etc/", "/proc/", "/sys/", "/usr/lib/", "/usr/share/"),
)
_NOT_OWN_FOLDERS = frozenset({"site-packages", "dist-packages", "__pycache__"})

Note = Callable[[str, str, str], None]


def is_own(path: str) -> bool:
    return not path.startswith(_NOT_OWN) and _NOT_OWN_FOLDERS.isdisjoint(path.split(os.sep))  # noqa: PTH206


def absolute(path: Any) -> str:
    """Links stay, so that one that is pointed elsewhere shows as a change."""
    return os.path.abspath(os.fsdecode(path))  # noqa: PTH100


def content_hash(path: str) -> str:
    try:
        with Path(path).open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return _ABSENT


def stamp(path: str) -> str | None:
    """A hash, or the size and time of a large file. None for what is no regular file."""
    try:
        found = Path(path).stat()
    except OSError:
        return _ABSENT
    if not stat.S_ISREG(found.st_mode):
        return None
    if found.st_size <= _LARGEST_HASHED:
        return content_hash(path)
    return f"{found.st_size} bytes at {found.st_mtime_ns}"


class FileRecorder:
    def __init__(self, note: Note) -> None:
        self._note = note
        self._seen: set[tuple[str, str]] = set()
        self._busy = threading.local()

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Takes one of `FILE_EVENTS`. Making a stamp opens the file, which is such an event too."""
        if getattr(self._busy, "is_set", False):
            return
        self._busy.is_set = True
        try:
            with suppress(OSError, TypeError, ValueError):
                self._record(*_use_of(event, arguments))
        finally:
            self._busy.is_set = False

    def _record(self, kind: str, given: Any) -> None:
        path = absolute(given)
        if (kind, path) in self._seen or not is_own(path):
            return
        self._seen.add((kind, path))
        value = "" if kind == WRITTEN else content_hash(path) if kind == MODULE else stamp(path)
        if value is not None:
            self._note(kind, path, value)


def _use_of(event: str, arguments: tuple[Any, ...]) -> tuple[str, Any]:
    if event == "import":  # It names a file only for a compiled extension.
        return MODULE, arguments[1]
    if event == "os.rename":
        return WRITTEN, arguments[1]
    if event == "sqlite3.connect":
        name = os.fsdecode(arguments[0])
        name = name[5:].partition("?")[0] if name.startswith("file:") else name
        return FILE if Path(name).exists() else WRITTEN, name
    path, _, flags = arguments
    writes = flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL)
    return WRITTEN if writes else FILE, path
