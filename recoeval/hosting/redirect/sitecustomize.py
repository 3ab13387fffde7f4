"""Makes a Python process import a repository's code from a copy, and logs what it used.

Python runs this file at its start because its folder is on PYTHONPATH, so it also reaches command
systems and the processes that users' code starts. It may run in any Python 3, and so imports
nothing but the standard library. Without it, an editable install or PYTHONPATH would lead an old
revision to the work tree's code, and a comparison of the two would be green for ever.
"""

from __future__ import annotations

import importlib.util
import json
import os
import shutil
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recoeval.hosting import recording

VARIABLE = "RECOEVAL_REDIRECT"
# The kinds of line in the log. Each is followed by a path.
STARTED, RAN, READ, ESCAPED = "started", "ran", "read", "escaped"
INSTALLED, TARGET = "installed", "target"
READ_OUTSIDE, WROTE_OUTSIDE = "read-outside", "wrote-outside"


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + os.sep)


def _make_private(path: str, copy: str) -> None:
    """Replaces each link that leads from the copy to a shared file or folder on the way to it."""
    step = copy
    for name in os.path.relpath(path, copy).split(os.sep):
        step = os.path.join(step, name)
        shared = os.path.realpath(step)
        if not os.path.islink(step) or _is_within(shared, copy):
            continue
        if os.path.isdir(shared):
            os.unlink(step)
            os.mkdir(step)
            for child in os.listdir(shared):
                os.symlink(os.path.join(shared, child), os.path.join(step, child))
        elif os.path.isfile(shared):
            os.unlink(step)
            shutil.copy2(shared, step)


class Redirect:
    """An import finder that comes before all others, and leads imports to the copy."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._tree, self._copy, self._log = settings["tree"], settings["copy"], settings["log"]
        self._projects, self._targets = settings["projects"], settings["targets"]
        self._moved: dict[str, str | None] = {}
        self._said: set[tuple[str, str]] = set()

    def say(self, kind: str, path: str) -> None:
        if (kind, path) not in self._said:
            self._said.add((kind, path))
            with open(self._log, "a", encoding="utf-8") as log:
                log.write(json.dumps([kind, path]) + "\n")

    def in_copy(self, path: str) -> str | None:
        """Where a path of the work tree lies in the copy. None for any other, or a shared one."""
        if path not in self._moved:
            real, moved = os.path.realpath(path), None
            if _is_within(real, self._tree) and not _is_within(real, self._copy):
                moved = self._copy + real[len(self._tree) :]
            self._moved[path] = None if moved is None or os.path.realpath(moved) == real else moved
        return self._moved[path]

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        if name.partition(".")[0] == "recoeval":
            return None
        if path is None:
            sys.path[:] = [self._entry(entry) for entry in sys.path]
        others = (own for own in sys.meta_path if own is not self and hasattr(own, "find_spec"))
        spec = next(filter(None, (own.find_spec(name, path, target) for own in others)), None)
        if path is None and (spec is None or "site-packages" in (spec.origin or "")):
            spec = self._from_a_project(name, spec)
        spec = spec and self._moved_spec(name, spec)
        if spec is not None and name in self._targets:
            self.say(TARGET, spec.origin or "")
        return spec

    def _entry(self, entry: Any) -> Any:
        return (isinstance(entry, str) and os.path.isabs(entry) and self.in_copy(entry)) or entry

    def _from_a_project(self, name: str, installed: ModuleSpec | None) -> ModuleSpec | None:
        """For a package that was installed from the repository, or that it has since renamed."""
        own = PathFinder.find_spec(name, self._projects)
        if own is None or own.origin is None:
            return installed
        if installed is not None:
            self.say(INSTALLED, os.pathsep.join([installed.origin or "", own.origin]))
        return own

    def _moved_spec(self, name: str, spec: ModuleSpec) -> ModuleSpec | None:
        folders = spec.submodule_search_locations
        moved = None if folders is None else [self._entry(folder) for folder in folders]
        origin = self.in_copy(spec.origin) if spec.has_location and spec.origin else None
        if origin is None:
            if moved != (None if folders is None else list(folders)):
                spec.submodule_search_locations = moved
            return spec
        if not os.path.exists(origin):
            raise ModuleNotFoundError(f"No module named {name!r} at that revision", name=name)
        return importlib.util.spec_from_file_location(
            name, origin, submodule_search_locations=moved
        )

    def hear(self, use: str, path: str) -> None:
        if use == recording.EXECUTED:
            self._used(path, RAN, ESCAPED)
        elif use == recording.FILE:
            self._used(path, READ, READ)
        elif use == recording.CHANGING:
            # What the old side writes must not reach the new one, as a cached model would.
            if _is_within(path, self._copy):
                _make_private(path, self._copy)
            elif not path.startswith(recording.SYSTEM):
                self.say(WROTE_OUTSIDE, path)

    def _used(self, path: str, within_copy: str, within_tree: str) -> None:
        if "site-packages" in path or "__pycache__" in path or path.startswith(recording.RECOEVAL):
            return
        if _is_within(path, self._copy):
            self.say(within_copy, path)
        elif self.in_copy(path) is not None:
            self.say(within_tree, os.path.realpath(path))
        elif _is_within(path, self._tree):
            self.say(READ, path)
        elif not path.startswith(recording.SYSTEM):
            self.say(READ_OUTSIDE, path)


def _start(settings: dict[str, Any]) -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    # Another environment need not have recoeval's own dependencies.
    if settings["python"] == list(sys.version_info[:2]):
        sys.path += [entry for entry in settings["fallback"] if entry not in sys.path]
    redirect = Redirect(settings)
    if settings["log"] != os.devnull:
        spec = importlib.util.spec_from_file_location("recording", settings["recording"])
        globals()["recording"] = _executed(spec)
        recording.watch(lambda: redirect.hear, {})
    sys.meta_path.insert(0, redirect)
    redirect.say(STARTED, "")
    _executed(PathFinder.find_spec("sitecustomize"))  # The one that this file hides, if any.


def _executed(spec: ModuleSpec | None) -> object:
    if spec is None or spec.loader is None:
        return None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if __name__ == "sitecustomize" and VARIABLE in os.environ:
    _start(json.loads(os.environ[VARIABLE]))
