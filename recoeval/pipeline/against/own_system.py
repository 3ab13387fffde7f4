"""Tells from a baseline's footprint whose system it is, and what has changed outside git."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from recoeval.io import git
from recoeval.io.folders import lies_in
from recoeval.model.errors import InputError
from recoeval.model.places import split_glob
from recoeval.model.records.results import OUTSIDE, REWRITTEN, Baseline, Footprint, Results
from recoeval.model.records.studies import config_changes
from recoeval.pipeline.against.checkout import NoComparisonError, checked_out, copy_of
from recoeval.pipeline.against.old_config import old_config, old_job
from recoeval.pipeline.footprint import has_own_code, hash_of
from recoeval.pipeline.workspace import NewSide

# Today's approval replaces these on every side.
_NOT_THE_SYSTEMS = ("provider.max_", "provider.model_prices", "provider.proxy")


class Tracking:
    """What git knows of the work tree, beside a commit. Files go by their names in a footprint."""

    def __init__(self, commit: str) -> None:
        self.commit, self.tree = commit, git.repository_root()

    @cached_property
    def changed(self) -> set[Path]:
        return git.changed_files([self.commit])

    @cached_property
    def _holding_changes(self) -> set[Path]:
        return {own for path in self.changed for own in (path, *path.parents)}

    @cached_property
    def _tracked(self) -> set[Path]:
        listing = git.output("ls-files", "-z", "--recurse-submodules", folder=self.tree)
        files = {self.tree / name for name in git.names(listing)}
        return files | {
            own for folder in {file.parent for file in files} for own in (folder, *folder.parents)
        }

    def path(self, name: str) -> Path:
        return Path(os.path.normpath(Path.cwd() / name))

    def is_tracked(self, name: str) -> bool:
        """In the work tree or at the commit."""
        path = self.path(name)
        return _has(self._tracked, path) or _has(self._holding_changes, path)

    def has_changed(self, name: str) -> bool:
        path = self.path(name)
        in_submodule = not self.changed.isdisjoint(path.parents) and path in self._tracked
        return in_submodule or _has(self._holding_changes, path)

    def differing(self, hashes: Mapping[str, str], *, is_sure: bool = True) -> list[str]:
        """The tracked files with another hash at the commit. If `is_sure`, also those it lacks."""
        tracked = [name for name in hashes if self.is_tracked(name) and hashes[name] != REWRITTEN]
        moved = [name for name in tracked if self.has_changed(name)]
        found = {name: hash_of(Path(name)) for name in set(tracked) - set(moved)}
        if moved:
            with copy_of(self.commit, list(map(self.path, moved))) as checkout:
                found |= {name: hash_of(checkout.in_copy(self.path(name))) for name in moved}
                lacking = () if is_sure else checkout.lacking
                found |= {
                    n: hashes[n] for n in moved if any(map(self.path(n).is_relative_to, lacking))
                }
        return [name for name in tracked if found[name] != hashes[name]]


def _has(paths: set[Path], place: Path) -> bool:
    is_glob = bool(split_glob(place)[1])
    return place in paths or (is_glob and any(lies_in(path, place) for path in paths))


def is_own_system(baseline: Baseline, side: NewSide, commit: str, *, is_sure: bool = True) -> bool:
    """Whether a baseline has the commit's system settings, tracked modules and tracked files.

    A service, a program that is not Python and a baseline of 0.2.0 have parts that nobody saw. They
    count only if `is_sure` is False. Untracked files and packages are for `changed_outside_git`.
    """
    head, tracking = baseline.head, Tracking(commit)
    if is_sure and not (head.footprint and head.footprint.is_whole):
        return False
    with suppress(NoComparisonError, InputError):
        if head.footprint is not None:
            if tracking.differing(head.footprint.files | head.footprint.data, is_sure=is_sure):
                return False
        elif _has_other_code(head.code or {}, tracking):
            return False
        return not _other_settings(head.config, side, tracking)
    return False


def _has_other_code(code: Mapping[str, str], tracking: Tracking) -> bool:
    """Version 0.2.0 recorded the modules alone, each by its plain SHA-256."""
    tracked = [name for name in code if tracking.is_tracked(name)]
    contents = {name: git.content_at(tracking.commit, Path(name)) for name in tracked}
    return any(
        own is not None and sha256(own).hexdigest() != code[n] for n, own in contents.items()
    )


def _other_settings(config: Mapping[str, object], side: NewSide, tracking: Tracking) -> bool:
    with checked_out(tracking.commit, suffixes=(".yaml", ".yml")) as checkout:
        old = old_config(side, checkout, tracking.commit)
        job = old_job(side, old.job_config, tracking.commit)
    groups = ("seed.", "provider.", *(f"{group}." for group in job.system.parts))
    keys = (f"{change.key}." for change in config_changes(config, job.config))
    return any(key.startswith(groups) and not key.startswith(_NOT_THE_SYSTEMS) for key in keys)


def changed_outside_git(baseline: Baseline, results: Results, commit: str) -> list[str]:
    """The untracked files and the packages of a baseline's system that are not the same today.

    `results` are today's, and `commit` is the one that wrote the baseline.
    """
    then, now = baseline.head.footprint, results.provenance.footprint
    if then is None or now is None:
        return []
    return [*changed_untracked(then, now, Tracking(commit)), *changed_packages(then, now)]


def changed_untracked(then: Footprint, now: Footprint, tracking: Tracking) -> list[str]:
    """A cache is left out: a file that the system builds, or one that it built another beside."""
    caches = {Path(name).parent for name in now.built} - {Path(), Path(OUTSIDE)}

    def has_changed(name: str) -> bool:
        if name in now.built or REWRITTEN in (then.files[name], now.files.get(name)):
            return False
        if name.startswith(OUTSIDE):
            return now.files.get(name, then.files[name]) != then.files[name]
        if tracking.is_tracked(name) or (Path(name).parent in caches and not Path(name).exists()):
            return False
        return hash_of(Path(name)) != then.files[name]

    return list(filter(has_changed, then.files))


def changed_packages(then: Footprint, now: Footprint) -> list[str]:
    versions = ((name, then.packages.get(name), own) for name, own in now.packages.items())
    return [f"{name} ({old} to {new})" for name, old, new in versions if old not in (None, new)]


def changed_and_used(side: NewSide, tracking: Tracking, used: Collection[Footprint]) -> list[str]:
    """The changed files, from the repository's root, that these systems used or may have used."""
    names = {name for own in used for name in (*own.files, *own.data) if tracking.has_changed(name)}
    paths = set(map(tracking.path, names))
    if has_own_code(side.job) and not all(own.is_whole for own in used):
        paths |= tracking.changed
    return sorted(path.relative_to(tracking.tree).as_posix() for path in paths)
