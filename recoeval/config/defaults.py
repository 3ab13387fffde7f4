"""Follows the defaults list to find the files that make a job, and their order.

The rules are Hydra's. The files' bodies stay plain dicts, which keeps each value's file and line,
and avoids composing Hydra's own config for every job.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from recoeval.config.groups import GROUPS
from recoeval.config.library import PRIMARY, Layer, Library, Selection, option_of
from recoeval.config.overrides import Override
from recoeval.model.errors import InputError, raise_all, suggest

if TYPE_CHECKING:
    from recoeval.config.hydra_plugins import HydraDefaults


_SELF = "_self_"
_NAME = re.compile(r"[\w-]+")


class Defaults:
    def __init__(self, library: Library) -> None:
        self.library = library
        self._selections: dict[tuple[tuple[str, str], ...], Selection] = {}

    def is_choice(self, override: Override) -> bool:
        """Whether an override picks an option of a group, rather than setting a value."""
        if isinstance(override.value, dict):
            return False
        if override.key in GROUPS:
            return True
        group, at, _ = override.key.partition("@")
        is_extra = bool(at or "/" in group or override.prefix == "+") and "." not in group
        return is_extra and self.library.has_group(group)

    def select(self, choices: Sequence[Override]) -> Selection:
        key = tuple((choice.prefix, str(choice)) for choice in choices)
        if key not in self._selections:
            raise_all([error for choice in choices for error in self._unknown_option(choice)])
            plain = plain_selection(self.library, choices)
            self._selections[key] = plain or self._hydra.select(choices)
        return self._selections[key]

    def _unknown_option(self, choice: Override) -> list[InputError]:
        if choice.key not in GROUPS or option_of(choice) is None:
            return []
        if self.library.load(f"{choice.key}/{option_of(choice)}") is not None:
            return []
        options = self.library.options(choice.key)
        fix = suggest(str(choice.value), options, f"{choice.key}=")
        fix += f" There are: {', '.join(options)}" if fix.endswith("?") else ""
        return [InputError(f"there is no {choice}", choice.origin, fix)]

    @cached_property
    def _hydra(self) -> "HydraDefaults":
        from recoeval.config.hydra_plugins import HydraDefaults

        return HydraDefaults(self.library)


class _NeedsHydraError(Exception):
    pass


def plain_selection(library: Library, choices: Sequence[Override]) -> Selection | None:
    """Follow a plain defaults list without Hydra, which is slow to import.

    A list is plain if it holds only `_self_`, files of the same folder, and an experiment's choices
    of options. Any other list, and any mistake, gives None and is left to Hydra. A test checks that
    the two agree.
    """
    chosen: dict[str, Any] = {c.key: option_of(c) for c in choices if option_of(c) is not None}
    primary = library.load(PRIMARY)
    if primary is None or not chosen.keys() <= set(GROUPS):
        return None
    options = {group: name for entry in primary.defaults[1:] for group, name in entry.items()}
    layers: list[Layer] = []
    try:
        # From the end, as in Hydra: the experiment is last, and chooses for the other groups.
        for group in reversed(options):
            options[group] = chosen.get(group, options[group])
            if options[group] is not None:
                layers[:0] = _layers(library, group, [options[group]], chosen)
    except _NeedsHydraError:
        return None
    known = {group: options[group] for group in GROUPS}
    return Selection((Layer(primary, (), PRIMARY), *layers), known, frozenset(chosen))


def _layers(library: Library, group: str, heirs: list[Any], chosen: dict[str, Any]) -> list[Layer]:
    """Return the layers of the last of `heirs` and all it inherits, adding choices to `chosen`."""
    name, is_experiment = heirs[-1], group == "experiment"
    if type(name) is not str or not _NAME.fullmatch(name) or name in heirs[:-1]:
        raise _NeedsHydraError
    file = library.load(f"{group}/{name}")
    if file is None or not (is_experiment or file.package is None):
        raise _NeedsHydraError
    entries = file.defaults[: len(file.defaults) - len(file.choices)]
    if entries.count(_SELF) > 1:
        raise _NeedsHydraError
    for other, option in file.choices.items():
        if type(option) is not str or not _NAME.fullmatch(option):
            raise _NeedsHydraError
        chosen.setdefault(other, option)
    own = Layer(file, () if is_experiment else (group,), group)
    layers: list[Layer] = []
    for entry in reversed(entries if _SELF in entries else [*entries, _SELF]):
        layers[:0] = [own] if entry == _SELF else _layers(library, group, [*heirs, entry], chosen)
    return layers
