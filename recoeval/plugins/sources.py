"""The user's own files that hosted code has loaded or read, each as it was at that moment."""

from dataclasses import dataclass, field

from recoeval.plugins.hosts import current_logs
from recoeval.plugins.recording import content_hash, stamp
from recoeval.plugins.source_log import short_path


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


def used_sources() -> Sources:
    """All that the current host has used so far."""
    modules: dict[str, str] = {}
    files: dict[str, str] = {}
    for log in current_logs():
        modules |= log.modules
        files |= log.files
    others = {path: then for path, then in files.items() if path not in modules}
    return Sources(_by_short_path(modules), _by_short_path(others))


def _by_short_path(values: dict[str, str]) -> dict[str, str]:
    return dict(sorted((short_path(path), value) for path, value in values.items()))
