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
import re
import shutil
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recoeval.hosting import recording

VARIABLE = "RECOEVAL_REDIRECT"
# Names the file in which a command, of either side, logs its footprint.
LOG = "RECOEVAL_FILE_LOG"
# The kinds of line in the log. Each is followed by a path.
STARTED, RAN, READ, ESCAPED = "started", "ran", "read", "escaped"
TARGET = "target"
_SITE = re.compile(r"(site|dist)-packages")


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
        if spec is None or _SITE.search(spec.origin or ""):
            spec = self._from_a_project(name, spec)
        spec = spec and self._moved_spec(name, spec)
        if spec is not None and name in self._targets:
            self.say(TARGET, spec.origin or "")
        return spec

    def _entry(self, entry: Any) -> Any:
        return (isinstance(entry, str) and os.path.isabs(entry) and self.in_copy(entry)) or entry

    def _from_a_project(self, name: str, installed: ModuleSpec | None) -> ModuleSpec | None:
        """For a package that was installed from the repository, or that it has since renamed."""
        parents = name.split(".")[:-1]
        own = PathFinder.find_spec(name, [os.path.join(root, *parents) for root in self._projects])
        return installed if own is None or own.origin is None else own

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
        elif use in (recording.CHANGING, recording.WRITTEN) and _is_within(path, self._copy):
            # What the old side writes must not reach the new one, as a cached model would.
            _make_private(path, self._copy)

    def _used(self, path: str, within_copy: str, within_tree: str) -> None:
        if _SITE.search(path) or "__pycache__" in path or path.startswith(recording.RECOEVAL):
            return
        if _is_within(path, self._copy):
            self.say(within_copy, path)
        elif self.in_copy(path) is not None:
            self.say(within_tree, os.path.realpath(path))
        elif _is_within(path, self._tree):
            self.say(READ, path)


def _start() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    source = os.path.join(os.path.dirname(here), "recording.py")
    globals()["recording"] = _executed(importlib.util.spec_from_file_location("recording", source))
    if VARIABLE in os.environ:
        _redirect(json.loads(os.environ[VARIABLE]))
    if LOG in os.environ:
        _log_footprint(os.environ[LOG])
    _executed(PathFinder.find_spec("sitecustomize"))  # The one that this file hides, if any.


def _redirect(settings: dict[str, Any]) -> None:
    # Another environment need not have recoeval's own dependencies.
    if settings["python"] == list(sys.version_info[:2]):
        sys.path += [entry for entry in settings["fallback"] if entry not in sys.path]
    redirect = Redirect(settings)
    if settings["log"] != os.devnull:
        recording.watch(lambda: redirect.hear, {})
    sys.meta_path.insert(0, redirect)
    redirect.say(STARTED, "")


def _log_footprint(file: str) -> None:
    said, scratch = set(), os.path.dirname(file)

    def note(use: str, path: str) -> None:
        if _SITE.search(path) and use != recording.WRITTEN:
            use = recording.INSTALLED
        elif not recording.is_own(path):
            return
        elif use == recording.EXECUTED:
            use = recording.MODULE
        is_news = (use, path) not in said and not path.endswith(".pyc")
        # A process that the command left running outlives the log.
        if is_news and use != recording.CHANGING and os.path.isdir(scratch):
            said.add((use, path))
            with open(file, "a", encoding="utf-8") as log:
                log.write(json.dumps([use, path]) + "\n")

    recording.watch(lambda: note, {})


def _executed(spec: ModuleSpec | None) -> object:
    if spec is None or spec.loader is None:
        return None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if __name__ == "sitecustomize":
    _start()
