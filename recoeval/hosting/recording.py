"""The one audit hook that notices which files users' code reads, runs and writes.

`redirect/sitecustomize.py` loads this file by its path, in any Python from 3.8. It must therefore
import only the standard library.
"""

from __future__ import annotations

import hashlib
import os
import stat
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

# The uses of a file. FILE: it is read. WRITTEN: its content is the code's own from now on.
# CHANGING: what is there is about to be overwritten, moved or removed.
MODULE, EXECUTED, FILE, WRITTEN, CHANGING = "module", "executed", "file", "written", "changing"
# A file of an installed package was run or read.
INSTALLED = "installed"
DEBUGGER_EVENTS = ("builtins.breakpoint", "pdb.Pdb")
_FILE_EVENTS = ("open", "exec", "import", "sqlite3.connect", "os.rename", "os.remove", "os.mkdir")
_ABSENT = "absent"
_LARGEST_HASHED = 1 << 18
RECOEVAL = f"{Path(__file__).parents[1]}{os.sep}"
SYSTEM = (
    f"{Path(os.__file__).parent}{os.sep}",
    *("/dev/", "/etc/", "/proc/", "/sys/", "/usr/lib/", "/usr/share/"),
)
_NOT_OWN_FOLDERS = frozenset({"site-packages", "dist-packages", "__pycache__"})


def is_own(path: str) -> bool:
    folders = path.split(os.sep)  # noqa: PTH206
    return not path.startswith((RECOEVAL, *SYSTEM)) and _NOT_OWN_FOLDERS.isdisjoint(folders)


def absolute(path: Any) -> str:
    """Make a path absolute without resolving links, so that a redirected link shows as a change."""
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


def watch(
    listener: Callable[[], Callable[[str, str], None] | None],
    others: Mapping[str, Callable[..., None]],
) -> None:
    """From now on, give each use and absolute path of a file to what `listener` returns then.

    `others` has a handler for each further audit event.
    """
    events, busy = frozenset([*_FILE_EVENTS, *others]), threading.local()

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in events:
            return
        if event in others:
            others[event](*arguments)
        elif not getattr(busy, "is_set", False) and (tell := listener()) is not None:
            busy.is_set = True  # The listener opens files too.
            try:
                for use, path in _uses(event, arguments):
                    tell(use, path)
            finally:
                busy.is_set = False

    sys.addaudithook(hear)


def _uses(event: str, arguments: tuple[Any, ...]) -> Iterator[tuple[str, str]]:
    # In place of a path there may be a descriptor, or None.
    with suppress(OSError, TypeError, ValueError):
        if event == "open":
            path, flags = absolute(arguments[0]), arguments[2]
            if flags & (os.O_WRONLY | os.O_RDWR) and not flags & os.O_APPEND:
                yield CHANGING, path
            yield WRITTEN if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL) else FILE, path
        elif event == "exec":
            if not (name := getattr(arguments[0], "co_filename", "<")).startswith("<"):
                yield EXECUTED, absolute(name)
        elif event == "import":  # It names a file only for a compiled extension.
            yield MODULE, absolute(arguments[1])
        elif event == "sqlite3.connect":
            name = os.fsdecode(arguments[0])
            name = name[5:].partition("?")[0] if name.startswith("file:") else name
            yield FILE if Path(name).exists() else WRITTEN, absolute(name)
        else:
            yield CHANGING, absolute(arguments[0])
            if event == "os.rename":
                yield from ((use, absolute(arguments[1])) for use in (CHANGING, WRITTEN))


def stamping(note: Callable[[str, str, str], None]) -> Callable[[str, str], None]:
    """Return a listener that notes the first use of each own file, with its content's stamp."""
    seen: set[tuple[str, str]] = set()

    def tell(use: str, path: str) -> None:
        is_installed = "-packages" in path and use in (MODULE, EXECUTED, FILE)
        if is_installed and (INSTALLED, path) not in seen and not path.endswith(".pyc"):
            seen.add((INSTALLED, path))
            note(INSTALLED, path, "")
        if use in (MODULE, FILE, WRITTEN) and (use, path) not in seen and is_own(path):
            seen.add((use, path))
            with suppress(ValueError):  # A null byte, which the code's own call will report.
                value = "" if use == WRITTEN else (content_hash if use == MODULE else stamp)(path)
                if value is not None:
                    note(use, path, value)

    return tell
