"""Where users' code runs. The command line imports this module always, so it stays light.

with hosted():                      # one child for the block, started when first needed
    ...
old = ChildHost(Launch(folder=checkout))
with old.current():                 # hosts live side by side
    ...
old.close()
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from recoeval.hosting.child import ChildHost, Host, current_host
from recoeval.hosting.launch import Launch
from recoeval.hosting.recording import content_hash, stamp
from recoeval.hosting.source_log import short_path

if TYPE_CHECKING:
    from recoeval.hosting.source_log import SourceLog


__all__ = [
    "ChildHost",
    "Launch",
    "child_host",
    "current_launch",
    "current_logs",
    "end_of_run",
    "host_for",
    "hosted",
]


@contextmanager
def hosted(launch: Launch | None = None) -> Iterator[ChildHost]:
    """Within the block, none of the user's code is run or imported by this process."""
    host = ChildHost(launch)
    try:
        with host.current():
            yield host
    except KeyboardInterrupt:
        host.close(at_once=True)
        raise
    finally:
        host.close()


def current_launch() -> Launch:
    host = current_host.get()
    return Launch() if host is None else host.launch


def child_host() -> ChildHost:
    """The current host, or else the child that serves the calling program."""
    if (host := current_host.get()) is not None:
        return host
    from recoeval.hosting.in_process import child_host

    return child_host()


def end_of_run() -> None:
    """The calling program keeps its child from run to run, but not one that holds a token."""
    if (default := sys.modules.get("recoeval.hosting.in_process")) is not None:
        default.close_companions()


def host_for(target: str, setting: str, timeout: float) -> Host:
    """The host in which `target` has been imported."""
    host = current_host.get()
    if host is None or sys.platform == "win32":
        from recoeval.hosting.in_process import host_for

        return host_for(target, setting, timeout)
    host.load(target, setting, timeout)
    return host


def current_logs() -> "list[SourceLog]":
    if (host := current_host.get()) is not None and sys.platform != "win32":
        return [host.log] if host.was_used else []
    default = sys.modules.get("recoeval.hosting.in_process")
    return [] if default is None else list(default.logs())


# The user's own files that hosted code has loaded or read, each as it was at that moment.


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
