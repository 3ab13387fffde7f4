"""The settings that differ between two sides, and a job with some of them undone."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from recoeval.config.composition import Recipe
from recoeval.config.interpolation import interpolated
from recoeval.config.jobs import job_of
from recoeval.config.trees import Tree, assign, select, without
from recoeval.core.errors import InputError
from recoeval.core.job import Job
from recoeval.core.secrets import HIDDEN, is_same_setting, with_secrets_of
from recoeval.formats.text.yaml_files import KeyPath
from recoeval.render.blocks import setting
from recoeval.studies.against.old_config import with_system_of
from recoeval.studies.new_side import SYSTEM_GROUPS, NewSide

_ABSENT: Any = object()
# Today's limits on spending hold for every run.
_NEVER_UNDONE = (("provider", "max_calls"), ("provider", "max_usd"), ("provider", "repeats"))


@dataclass(frozen=True)
class SettingChanges:
    """Where a group has another `type`, the whole group is one change, under the group's name."""

    side: NewSide
    old: Mapping[str, Any]

    @property
    def paths(self) -> dict[str, KeyPath]:
        new = self.side.job.config
        found: list[KeyPath] = []
        for group in SYSTEM_GROUPS:
            if self.old[group]["type"] == new[group]["type"]:
                found += _differing(self.old[group], new[group], (group,))
            elif self.old[group]["type"] != "live":
                found.append((group,))
        if self.old["seed"] != new["seed"] and not self.side.job.case.uses_seed():
            found.append(("seed",))
        return {".".join(path): path for path in found if path not in _NEVER_UNDONE}

    def described(self, key: str) -> str:
        path = self.paths[key]
        path = ("choices", key) if key in SYSTEM_GROUPS else path
        old, new = (_at(config, path) for config in (self.old, self.side.job.config))
        before, after = ("unset" if own is _ABSENT else setting(own) for own in (old, new))
        return f"{key} ({before} to {after})"

    def job_with(self, applied: Collection[str]) -> Job:
        recipe, new = self.side.recipe, self.side.job.config
        tree, choices = recipe.tree, recipe.choices
        for key, path in self.paths.items():
            if key not in applied:
                tree = _with(tree, path, self._runnable(self.old, path))
                choices = choices | (
                    {key: self.old["choices"][key]} if key in SYSTEM_GROUPS else {}
                )
            elif len(path) > 1 and interpolated({"": select(tree, path)}):
                # Its value may follow that of a key which is undone.
                tree = _with(tree, path, self._runnable(new, path))
        mixed: Recipe = replace(recipe, tree=tree, choices=choices, idle_deletions=())
        return with_system_of(self.side.job, job_of(mixed))

    def _runnable(self, config: Mapping[str, Any], path: KeyPath) -> Any:
        """Return a stored value with today's secrets, which another kind of system never gets."""
        stored, key = _at(config, path), ".".join(path)
        if HIDDEN not in str(stored):
            return stored
        today = select(self.side.recipe.tree, path) if len(path) > 1 else None
        if (filled := with_secrets_of(today, stored, key)) is None:
            raise InputError(f"{key} held a secret that is not stored")
        return filled


def _differing(old: Any, new: Any, path: KeyPath) -> Iterator[KeyPath]:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in sorted(old.keys() | new.keys()):
            yield from _differing(old.get(key, _ABSENT), new.get(key, _ABSENT), (*path, key))
    elif not is_same_setting(old, new) and (old, new) != (HIDDEN, _ABSENT):
        yield path


def _at(config: Any, path: KeyPath) -> Any:
    for key in path:
        config = config.get(key, _ABSENT) if isinstance(config, Mapping) else _ABSENT
    return config


def _with(tree: Tree, path: KeyPath, value: Any) -> Tree:
    """Replaces a map, where `assign` alone would merge into it."""
    cleared = without(tree, path)
    replaced: Tree = cleared if value is _ABSENT else assign(cleared, path, value)
    return replaced
