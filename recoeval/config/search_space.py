"""Reads the overrides of `recoeval tune` as a search space, whose points are job configs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError

from recoeval.config.composition import Composer, JobConfig
from recoeval.config.defaults import Defaults
from recoeval.config.groups import COMPONENT_GROUPS
from recoeval.config.interpolation import interpolated, resolve
from recoeval.config.library import Library, merged
from recoeval.config.overrides import COMMAND_LINE, MAX_JOBS, Interval, Override
from recoeval.config.sweeps import (
    checked_hydra,
    compose_all,
    overlay,
    parse_all,
    run_folder,
    sweeper_axes,
    variants_of,
    without_keys_of_other_options,
)
from recoeval.config.trees import Tree, assign, merge
from recoeval.config.validation import explain
from recoeval.model.errors import InputError, raise_all
from recoeval.model.settings import Settings, Text, as_plain

# One value for each searched key that applies.
Point = tuple[Override, ...]

_HOW_IT_IS_MEASURED = "it decides how trials are measured, and is not a setting of the system"
_NOT_SEARCHED = {
    "seed": "the best seed is only luck; drift.seeds=5 averages each trial over seeds",
    **dict.fromkeys(("case", "case.type"), "trials on different cases cannot be compared"),
    **dict.fromkeys(
        (
            *("case.part", "case.holdout", "measures", "references", "dialect", "judge", "repeats"),
            *("drift", "output", "require", "tune", "experiment", "shards"),
        ),
        _HOW_IT_IS_MEASURED,
    ),
}


class TuneSettings(Settings):
    trials: Annotated[int, Field(ge=1, le=MAX_JOBS)] | None = None
    measure: Text | None = None
    seed: NonNegativeInt | None = None
    batch: PositiveInt = 4
    save: Annotated[Text, Field(pattern=r"^\w[\w.+-]*$", max_length=100)] | None = None
    overwrite: bool = False


@dataclass(frozen=True)
class Branch:
    """One combination of the searched options, with the other searched keys that it has."""

    choices: Point
    axes: tuple[Override, ...]
    job_config: JobConfig

    @property
    def size(self) -> int:
        """The number of points in its grid."""
        return math.prod(len(axis.values) for axis in self.axes)

    def at(self, values: Sequence[object]) -> Point:
        chosen = (replace(axis, values=(v,)) for axis, v in zip(self.axes, values, strict=True))
        return (*self.choices, *chosen)


@dataclass(frozen=True)
class SearchSpace:
    """The settings that `tune` may try.

    Every trial has the `fixed` overrides. `unused` are the branches that were left out.
    """

    settings: TuneSettings
    fixed: tuple[Override, ...]
    branches: tuple[Branch, ...]
    launcher: str
    launcher_settings: Tree
    composer: Composer
    unused: tuple[JobConfig, ...] = ()

    @property
    def is_grid(self) -> bool:
        axes = (axis for branch in self.branches for axis in branch.axes)
        return not any(isinstance(axis.value, Interval) for axis in axes)

    def with_fixed(self, override: Override) -> "SearchSpace":
        others = (own for own in self.fixed if own.key != override.key)
        return replace(self, fixed=(*others, override))

    def job_config(self, point: Point, part: str) -> JobConfig:
        own = self.composer.compose([*self.fixed, *point, Override("case.part", (part,))])
        others = (*(branch.job_config for branch in self.branches), *self.unused)
        return without_keys_of_other_options([own, *others])[0]


def search_space(arguments: Sequence[str], library: Library) -> SearchSpace:
    given, hydra_given = parse_all(arguments, library)
    _refuse_what_is_not_searched(list(given.values()))
    composer = Composer(Defaults(library))
    head = [given.pop("experiment")] if "experiment" in given else []
    layers = composer.defaults.select(head).layers
    own, source = merged(layers), layers[-1].file.source
    hydra = checked_hydra(merge(own.get("hydra") or {}, hydra_given), source)
    tune_overrides = [given.pop(key) for key in list(given) if key.partition(".")[0] == "tune"]
    overrides = overlay(
        run_folder(hydra, is_sweep=True) | sweeper_axes(hydra, library, source), given
    )
    _refuse_what_is_not_searched(overrides)
    fixed = (*head, *(override for override in overrides if not _is_searched(override)))
    searched = [replace(override, sweeps=True) for override in overrides if _is_searched(override)]
    variants = [
        [override for key, override in variant.items() if key not in given]
        for variant in variants_of(own.get("jobs"), source)
    ]
    if len(variants) > 1:
        _refuse_what_is_not_searched([o for own in variants for o in own], is_searched=True)
    elif not searched:
        fix = "give a key several values, as in retriever.k1=0.9,1.2 or 'retriever.b=interval(0,1)'"
        raise InputError("there is nothing to tune", COMMAND_LINE, fix)
    else:
        fixed, variants = (*fixed, *variants[0]), [[]]
    return SearchSpace(
        _settings(own.get("tune"), tune_overrides, source),
        fixed,
        _branches(composer, fixed, searched, variants),
        str(hydra.get("launcher_name") or "basic"),
        hydra.get("launcher") or {},
        composer,
    )


def _is_searched(override: Override) -> bool:
    return len(override.values) > 1 or isinstance(override.value, Interval)


def _refuse_what_is_not_searched(overrides: Sequence[Override], is_searched: bool = False) -> None:
    errors = []
    for override in overrides:
        top = override.key.partition(".")[0]
        reason = _NOT_SEARCHED.get(override.key) or (top != "case" and _NOT_SEARCHED.get(top))
        if reason and (is_searched or _is_searched(override)):
            cause = f"{override.key} cannot be tuned: {reason}"
            errors.append(InputError(cause, override.origin, "give it one value"))
    raise_all(errors)


def _settings(own: object, tune_overrides: Sequence[Override], source: str) -> TuneSettings:
    tree: Tree = {"tune": {} if own is None else own}
    for override in tune_overrides:
        tree = assign(tree, tuple(override.key.split(".")), override.value)
    typed = {override.key for override in tune_overrides}

    def origin(path: Sequence[str]) -> str:
        return COMMAND_LINE if typed & {"tune", ".".join(path)} else source

    if interpolated(tree):
        tree = resolve(tree, origin, call_resolvers=True)
    try:
        return TuneSettings.model_validate(tree["tune"])
    except ValidationError as error:
        raise_all(list(explain(error, TuneSettings, ("tune",), origin, [])))
        raise


def _branches(
    composer: Composer,
    fixed: Sequence[Override],
    searched: Sequence[Override],
    variants: Sequence[Sequence[Override]],
) -> tuple[Branch, ...]:
    types = [f"{group}.type" for group in COMPONENT_GROUPS]
    options = [o for o in searched if composer.defaults.is_choice(o) or o.key in types]
    axes = [_distinct(axis) for axis in searched if axis not in options]
    points: list[Point] = []
    for variant in variants:
        taken = {override.key for override in variant}
        free = [_distinct(option).each() for option in options if option.key not in taken]
        points += ((*chosen, *variant) for chosen in product(*free))
    # The axes stand in whole, so that each job config shows which of them its options have.
    combinations = [
        [*fixed, *point, *(a for a in axes if all(a.key != own.key for own in point))]
        for point in points
    ]
    branches = []
    for job_config in compose_all(composer, combinations):
        own = [override for override in job_config.overrides if override not in fixed]
        choices = tuple(override for override in own if override not in axes)
        branches.append(Branch(choices, tuple(axis for axis in own if axis in axes), job_config))
    return tuple(branches)


def _distinct(axis: Override) -> Override:
    return replace(axis, values=tuple({repr(as_plain(v)): v for v in axis.values}.values()))
