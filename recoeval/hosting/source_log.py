"""What a host remembers of the user's files."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from recoeval.hosting.recording import FILE, INSTALLED, MODULE, content_hash
from recoeval.io.own_files import note_read


class SourceLog:
    """The files that hosted code used, by absolute path, as first seen, also across restarts."""

    def __init__(self) -> None:
        self.since_ns = time.time_ns()
        self.modules: dict[str, str] = {}
        self.files: dict[str, str] = {}
        self.written: set[str] = set()
        self.installed: set[str] = set()

    def note(self, kind: str, path: str, value: str) -> None:
        if kind == MODULE:
            self.modules.setdefault(path, value)
            note_read(path)
        elif kind == INSTALLED:
            self.installed.add(path)
        elif kind != FILE:
            self.written.add(path)
        elif path not in self.written:
            self.files.setdefault(path, value)
            note_read(path)

    def add(self, other: "SourceLog") -> None:
        """Take in the log of another process."""
        for kind, used in ((MODULE, other.modules), (FILE, other.files)):
            for path, value in used.items():
                self.note(kind, path, value)
        self.written |= other.written
        self.installed |= other.installed

    def edited_modules(self) -> list[str]:
        return [path for path, then in self.modules.copy().items() if content_hash(path) != then]

    def in_use(self) -> AbstractContextManager[None]:
        """Surrounds the time in which hosted code runs."""
        return nullcontext()


class WatchedLog(SourceLog):
    """A log that notices edits between runs. A change while code runs is that code's own."""

    def __init__(self) -> None:
        super().__init__()
        self._users: list[None] = []
        self._at_rest: dict[str, tuple[int, int] | None] = {}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._users.append(None)
        try:
            yield
        finally:
            self._at_rest = {path: _size_and_time(path) for path in self.files.copy()}
            self._users.pop()

    def is_stale(self) -> bool:
        if self._users:
            return False
        is_touched = any(_size_and_time(path) != then for path, then in self._at_rest.items())
        return is_touched or bool(self.edited_modules())


def _size_and_time(path: str) -> tuple[int, int] | None:
    try:
        found = Path(path).stat()
    except OSError:
        return None
    return found.st_size, found.st_mtime_ns


def short_path(absolute: str) -> str:
    path, folder = Path(absolute), Path.cwd()
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
