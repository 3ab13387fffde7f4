"""Measures by name.

Each module of `measures.families` offers `NAMES`, its canonical names with `@k` for a cutoff, and
`find(name, options)`, which returns a `Measure` under its canonical name, or None. Its
`MEANINGS` say what each name without its cutoff means, for pages to show; there, `{top}` is the
part of a list that the measure reads. Its `COUNTS` name the measures that count things.
"""

import importlib
import pkgutil
import re
from collections.abc import Callable
from functools import cache
from types import ModuleType

from recoeval.measures import families
from recoeval.measures.measure import Measure, MeasureOptions
from recoeval.model.errors import InputError, suggest


@cache
def _families() -> tuple[ModuleType, ...]:
    names = sorted(module.name for module in pkgutil.iter_modules(families.__path__))
    return tuple(importlib.import_module(f"{families.__name__}.{name}") for name in names)


def measure_names() -> list[str]:
    return [name for family in _families() for name in family.NAMES]


@cache
def measure_meanings() -> dict[str, str]:
    every = (getattr(family, "MEANINGS", {}) for family in _families())
    return {stem: text for own in every for stem, text in own.items()}


@cache
def counting_measures() -> frozenset[str]:
    return frozenset(name for family in _families() for name in getattr(family, "COUNTS", ()))


def is_import_path(name: str) -> bool:
    return ":" in name


def find_measure(
    name: str,
    options: MeasureOptions,
    setting: str = "measures",
    fits: Callable[[Measure], bool] | None = None,
) -> Measure:
    """Return a built-in measure. For an unknown name, the error lists only those that `fits`."""
    if (measure := _found(name, options)) is not None:
        return measure
    fix = likely_measure(name) or "`recoeval list` shows the measures"
    if fits is not None:
        known = (n for n in _spelt_like(name) if (own := _found(n, options)) and fits(own))
        fix = suggest(name.lower(), known)
    raise InputError(f"unknown measure {name!r}", setting, fix)


def likely_measure(name: str) -> str | None:
    """Return the fix for a name that is close to a measure's."""
    fix = suggest(name.lower(), _spelt_like(name))
    return fix if fix.endswith("?") else None


def _found(name: str, options: MeasureOptions) -> Measure | None:
    return next(filter(None, (family.find(name.strip(), options) for family in _families())), None)


def _spelt_like(name: str) -> list[str]:
    cutoff = re.search(r"[1-9]\d*$", name)
    return [known.replace("@k", f"@{cutoff[0] if cutoff else 10}") for known in measure_names()]


def required_measures(options: MeasureOptions) -> list[Measure]:
    """Return the families' `REQUIRED` measures, which every job that supports them computes."""
    names = [name for family in _families() for name in getattr(family, "REQUIRED", ())]
    return [find_measure(name, options) for name in names]
