"""The defaults list over our library: which files make a job, and in which order.

The rules are Hydra's. The files' bodies stay plain dicts, which keeps each value's file and line,
and avoids composing Hydra's own config for every job.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from recoeval.config.groups import GROUPS
from recoeval.config.layers import Selection, option_of
from recoeval.config.library import Library
from recoeval.config.overrides import Override
from recoeval.config.plain_defaults import plain_selection
from recoeval.core.errors import InputError, raise_all, suggest

if TYPE_CHECKING:
    from recoeval.config.hydra_defaults import HydraDefaults


class Defaults:
    def __init__(self, library: Library) -> None:
        self.library = library
        self._selections: dict[tuple[tuple[str, str], ...], Selection] = {}

    def is_choice(self, override: Override) -> bool:
        """Whether it picks an option of a group, or else sets a value."""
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
            self._selections[key] = plain_selection(self.library, choices) or self._hydra.select(
                choices
            )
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
        from recoeval.config.hydra_defaults import HydraDefaults

        return HydraDefaults(self.library)
