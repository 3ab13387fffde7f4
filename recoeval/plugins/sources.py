"""The user's own files that hosted code has loaded or read, each as it was at that moment."""

from dataclasses import dataclass, field
from pathlib import Path

from recoeval.plugins.hosts import current_logs
from recoeval.plugins.recording import FILE, MODULE, content_hash, stamp


@dataclass(frozen=True)
class Sources:
    """Keys are POSIX paths, relative to the current folder where they are below it.

    modules  The SHA-256 of each own module: one outside Python, its packages and recoeval.
    files    A stamp of each other own file that Python code opened for reading.
    """

    modules: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)

    def changed(self) -> list[str]:
        """Those that differ on disk, or are gone."""
        modules = [path for path, then in self.modules.items() if content_hash(path) != then]
        files = [path for path, then in self.files.items() if stamp(path) != then]
        return sorted({*modules, *files})


class SourceLog:
    """By absolute path. The first sight of a file counts, also across restarts."""

    def __init__(self) -> None:
        self.modules: dict[str, str] = {}
        self.files: dict[str, str] = {}
        self.written: set[str] = set()

    def note(self, kind: str, path: str, value: str) -> None:
        if kind == MODULE:
            self.modules.setdefault(path, value)
        elif kind != FILE:
            self.written.add(path)
        elif path not in self.written:
            self.files.setdefault(path, value)

    def edited_modules(self) -> list[str]:
        return Sources(self.modules.copy()).changed()

    def is_stale(self) -> bool:
        """What the code wrote itself does not count."""
        files = {path: then for path, then in self.files.copy().items() if path not in self.written}
        return bool(Sources(self.modules.copy(), files).changed())


def used_sources() -> Sources:
    """All that the current host has used so far."""
    modules: dict[str, str] = {}
    files: dict[str, str] = {}
    for log in current_logs():
        modules |= log.modules
        files |= log.files
    others = {path: then for path, then in files.items() if path not in modules}
    return Sources(_by_short_path(modules), _by_short_path(others))


def short_path(absolute: str) -> str:
    path, folder = Path(absolute), Path.cwd()
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def _by_short_path(values: dict[str, str]) -> dict[str, str]:
    return dict(sorted((short_path(path), value) for path, value in values.items()))
