"""Chooses where users' code runs, and lists the files that it has used.

The command line always imports this module, so it must stay cheap to import.

with hosted():                      # one child for the block, started when first needed
    ...
old = ChildHost(Launch(folder=checkout))
with old.current():                 # hosts live side by side
    ...
old.close()
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path

from recoeval.hosting.child import ChildHost, Host, current_host
from recoeval.hosting.launch import Launch
from recoeval.hosting.recording import content_hash, stamp
from recoeval.hosting.source_log import SourceLog, short_path
from recoeval.io.files import temporary_folder

_program_log: ContextVar[Path | None] = ContextVar("program_log", default=None)


@dataclass(frozen=True)
class Sources:
    """The user's own files that hosted code has loaded or read, each as it was at that moment.

    Keys are POSIX paths, relative to the current folder where they are below it.

    modules  The SHA-256 of each own module: one outside Python, its packages and recoeval.
    files    A stamp of each other own file that Python code opened for reading.
    """

    modules: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)

    def changed(self) -> list[str]:
        """Return the paths that now differ on disk, or are gone."""
        modules = [path for path, then in self.modules.items() if content_hash(path) != then]
        files = [path for path, then in self.files.items() if stamp(path) != then]
        return sorted({*modules, *files})


@contextmanager
def hosted(launch: Launch | None = None) -> Iterator[ChildHost]:
    """Run all of the user's code in one child process within the block, and none in this one."""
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


@contextmanager
def watching_programs(has_any: bool) -> Iterator[SourceLog]:
    """Yield a log that has, after the block, the files that commands used in Python."""
    log = SourceLog()
    if not has_any:
        yield log
        return
    with temporary_folder() as scratch:
        (file := scratch / "used.jsonl").touch()
        token = _program_log.set(file)
        try:
            yield log
        finally:
            _program_log.reset(token)
        # A command that was killed may have left half a line.
        for line in file.read_bytes().split(b"\n")[:-1]:
            with suppress(ValueError):
                use, path = json.loads(line)
                log.note(use, path, "")


def program_launch() -> Launch:
    """How to start a command, so that any Python in it logs the files that it uses."""
    from recoeval.hosting.redirect import sitecustomize

    launch, log = current_launch(), _program_log.get()
    if log is None:
        return launch
    search = str(Path(sitecustomize.__file__).parent), launch.variables().get("PYTHONPATH")
    added = {sitecustomize.LOG: str(log), "PYTHONPATH": os.pathsep.join(filter(None, search))}
    return replace(launch, environment={**launch.environment, **added})


def child_host() -> ChildHost:
    """The current host, or else the child that serves the calling program."""
    if (host := current_host.get()) is not None:
        return host
    from recoeval.hosting.in_process import child_host

    return child_host()


def end_of_run() -> None:
    """Close the companion hosts, which may hold a token.

    The calling program keeps its main child.
    """
    if (default := sys.modules.get("recoeval.hosting.in_process")) is not None:
        default.close_companions()


def host_for(target: str, setting: str, timeout: float) -> Host:
    """Import `target` in the host that should run it, and return that host."""
    host = current_host.get()
    if host is None or sys.platform == "win32":
        from recoeval.hosting.in_process import host_for

        return host_for(target, setting, timeout)
    host.load(target, setting, timeout)
    return host


def current_logs() -> list[SourceLog]:
    if (host := current_host.get()) is not None and sys.platform != "win32":
        return [host.log] if host.was_used else []
    default = sys.modules.get("recoeval.hosting.in_process")
    return [] if default is None else list(default.logs())


def used_sources() -> Sources:
    """Return the files that the current host has used so far."""
    modules: dict[str, str] = {}
    files: dict[str, str] = {}
    for log in current_logs():
        modules |= log.modules
        files |= log.files
    others = {path: then for path, then in files.items() if path not in modules}
    return Sources(_by_short_path(modules), _by_short_path(others))


def _by_short_path(values: dict[str, str]) -> dict[str, str]:
    return dict(sorted((short_path(path), value) for path, value in values.items()))
