"""The usual defaults lists, followed without Hydra, which is slow to import.

A list is plain if it holds only `_self_`, files of the same folder, and an experiment's choices of
options. Any other list, and any mistake, is left to Hydra. A test checks that the two agree.
"""

import re
from collections.abc import Sequence
from typing import Any

from recoeval.config.groups import GROUPS
from recoeval.config.layers import Layer, Selection, option_of
from recoeval.config.library import PRIMARY, Library
from recoeval.config.overrides import Override

_SELF = "_self_"
_NAME = re.compile(r"[\w-]+")


class _NotPlainError(Exception):
    pass


def plain_selection(library: Library, choices: Sequence[Override]) -> Selection | None:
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
    except _NotPlainError:
        return None
    known = {group: options[group] for group in GROUPS}
    return Selection((Layer(primary, (), PRIMARY), *layers), known, frozenset(chosen))


def _layers(library: Library, group: str, heirs: list[Any], chosen: dict[str, Any]) -> list[Layer]:
    """Of the last file in `heirs` and all that it inherits. Their choices are added to `chosen`."""
    name, is_experiment = heirs[-1], group == "experiment"
    if type(name) is not str or not _NAME.fullmatch(name) or name in heirs[:-1]:
        raise _NotPlainError
    file = library.load(f"{group}/{name}")
    if file is None or not (is_experiment or file.package is None):
        raise _NotPlainError
    entries = file.defaults[: len(file.defaults) - len(file.choices)]
    if entries.count(_SELF) > 1:
        raise _NotPlainError
    for other, option in file.choices.items():
        if type(option) is not str or not _NAME.fullmatch(option):
            raise _NotPlainError
        chosen.setdefault(other, option)
    own = Layer(file, () if is_experiment else (group,), group)
    layers: list[Layer] = []
    for entry in reversed(entries if _SELF in entries else [*entries, _SELF]):
        layers[:0] = [own] if entry == _SELF else _layers(library, group, [*heirs, entry], chosen)
    return layers
