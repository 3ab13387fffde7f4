"""Settles and checks a search's space, data split and objective before the first trial runs."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from recoeval.adapters.options import PythonSettings
from recoeval.commands.tune.samplers import value_at
from recoeval.config.composition import JobConfig, key_path
from recoeval.config.groups import COMPONENT_GROUPS, settings_class
from recoeval.config.jobs import job_of
from recoeval.config.overrides import Interval, Override
from recoeval.config.search_space import Branch, Point, SearchSpace
from recoeval.config.trees import select
from recoeval.config.validation import is_integer_key, validate_case
from recoeval.measures.measure import MeasureOptions
from recoeval.measures.registry import find_measure
from recoeval.model.case import Case, Judgments
from recoeval.model.context import random_stream
from recoeval.model.errors import InputError, MisfitError, raise_all
from recoeval.model.hashing import Digest
from recoeval.model.job import Job
from recoeval.model.records.report import Definition
from recoeval.model.records.verdict import Note
from recoeval.pipeline.evaluation.design import canonical_name, design
from recoeval.pipeline.evaluation.evaluate import identify
from recoeval.pipeline.evaluation.fingerprints import PreparedCase, query_hashes
from recoeval.pipeline.evaluation.proxying import host_of
from recoeval.pipeline.plan import check
from recoeval.pipeline.prepare import CaseStore

_DEFAULT_HOLDOUT = 0.3
_RANDOM_PROBES = 20
_MOST_VALUES_PROBED = 8


@dataclass(frozen=True)
class Objective:
    """What every trial is measured by: one measure, on the same queries and judgments.

    `measure_hash` covers the measure's judge, and the provider that the judge calls.
    """

    measure: str
    measure_hash: str
    definitions: dict[str, Definition]
    queries: int
    input_parts: dict[str, str]
    questions: str

    @classmethod
    def of(cls, job: Job, prepared: PreparedCase, measure: str) -> Self:
        case = prepared.case
        designed = design(job, case)
        hashed = identify(job, designed, prepared).measures[measure]
        definitions, size = dict(designed.definitions), len(case.queries)
        return cls(measure, hashed, definitions, size, prepared.input_parts, _asked(case))

    @property
    def definition(self) -> Definition:
        return self.definitions[self.measure]

    def has_the_same_data(self, prepared: PreparedCase) -> bool:
        return prepared.input_parts == self.input_parts

    def asks_the_same(self, prepared: PreparedCase) -> bool:
        return self.has_the_same_data(prepared) or _asked(prepared.case) == self.questions


@dataclass(frozen=True)
class TuningSetup:
    """A checked search.

    `job` is one that runs on the validation side. The first point of `untuned` that runs stands for
    the untuned settings.
    """

    space: SearchSpace
    job: Job
    untuned: tuple[Point, ...]
    objective: Objective
    notes: tuple[Note, ...]


def set_up(space: SearchSpace, cases: CaseStore) -> TuningSetup:
    space, notes = _with_two_sides(space)
    space, points, left_out = _with_usable_branches(space, cases)
    untuned = tuple(_usable(space, [(), space.branches[0].choices], cases))
    anchor = (*untuned, *points)[0]
    space, measure = _with_measure(
        space, checked_job(space.job_config(anchor, "validation"), cases), cases
    )
    checked_job(space.job_config(anchor, "test"), cases)
    job = checked_job(space.job_config(anchor, "validation"), cases)
    prepared = _prepared(job, cases)
    objective = Objective.of(job, prepared, measure)
    notes += left_out + _check_case_keys(space, points, objective, cases)
    return TuningSetup(space, job, untuned, objective, tuple(notes))


def checked_job(job_config: JobConfig, cases: CaseStore) -> Job:
    job = without_references(job_of(job_config))
    check(job, cases)
    return job


def without_references(job: Job) -> Job:
    """Drop a job's references, except oracles, whose runs go into the system's own values."""
    kept = {n: own for n, own in job.references.items() if own.strategy.type == "exhaustive_oracle"}
    return replace(job, references=kept)


def _with_two_sides(space: SearchSpace) -> tuple[SearchSpace, list[Note]]:
    tree = space.branches[0].job_config.tree
    case = settings_class("case", select(tree, ("case", "type")))
    if getattr(case, "has_validation_side", True) or select(tree, ("case", "holdout")) is not None:
        return space, []
    text = (
        f"case.holdout was not set, so {_DEFAULT_HOLDOUT:.0%} of the queries were set aside for "
        f"the test (case.holdout={_DEFAULT_HOLDOUT})."
    )
    return space.with_fixed(Override("case.holdout", (_DEFAULT_HOLDOUT,))), [Note("holdout", text)]


def _usable(space: SearchSpace, points: list[Point], cases: CaseStore) -> Iterator[Point]:
    for point in {str(point): point for point in points}.values():
        with suppress(InputError):
            checked_job(space.job_config(point, "validation"), cases)
            yield point


def _with_usable_branches(
    space: SearchSpace, cases: CaseStore
) -> tuple[SearchSpace, list[Point], list[Note]]:
    """Keep the branches that can run. A key that is wrong at every value is an error."""
    branches, points, misfits, errors = [], [], [], []
    for branch in space.branches:
        try:
            typed = _with_integers(branch, _declared_integers(branch))
            point, job = _first_usable(space, typed, cases)
            if whole := _integer_params(typed, job, space):
                typed = _with_integers(typed, whole)
                point, _ = _first_usable(space, typed, cases)
        except MisfitError as error:
            misfits.append((branch, error))
        except InputError as error:
            errors.append(error)
        else:
            branches.append(typed)
            points.append(point)
    raise_all(errors or ([] if branches else [error for _, error in misfits]))
    notes = [
        Note("left-out", f"{' '.join(map(str, branch.choices))} was left out: {error.cause}.")
        for branch, error in misfits
    ]
    # The keys of an option that was left out must still not reach the others.
    unused = tuple(branch.job_config for branch, _ in misfits)
    return replace(space, branches=tuple(branches), unused=unused), points, notes


def _first_usable(space: SearchSpace, branch: Branch, cases: CaseStore) -> tuple[Point, Job]:
    count, random = len(branch.axes), random_stream(0, "tune probes")
    places = [[0.5] * count, [0.0] * count, [1.0] * count, *random.random((_RANDOM_PROBES, count))]
    errors: dict[str, InputError] = {}
    for shares in places:
        point = branch.at([value_at(*pair) for pair in zip(branch.axes, shares, strict=True)])
        if str(point) in errors:
            continue
        job_config = space.job_config(point, "validation")
        try:
            return point, checked_job(job_config, cases)
        except InputError as error:
            errors[str(point)] = error
        # Data that cannot be read is not read again for each probe.
        if not any(axis.key.startswith("case.") for axis in branch.axes):
            case, seed = validate_case(job_config)
            if case.type != "python":  # Without a job, its code would run outside the proxy.
                cases.prepare(case, seed)
    raise next(iter(errors.values()))


def _intervals(branch: Branch) -> dict[str, Interval]:
    return {axis.key: axis.value for axis in branch.axes if isinstance(axis.value, Interval)}


def _declared_integers(branch: Branch) -> set[str]:
    found = set()
    for key in _intervals(branch):
        group, *path = key_path(key)
        kind = select(branch.job_config.tree, (group, "type"))
        model = settings_class(group, kind) if group in COMPONENT_GROUPS else None
        if model is not None and is_integer_key(model, tuple(path)):
            found.add(key)
    return found


def _integer_params(branch: Branch, job: Job, space: SearchSpace) -> set[str]:
    """Find the free-form params that take integers, from the user's signature and config."""
    found = set()
    untuned = space.job_config(branch.choices, "validation").tree
    for key, interval in _intervals(branch).items():
        path = key_path(key)
        part, kind = job.system.parts.get(path[0]), ""
        if interval.is_integer or path[1:2] not in (("params",), ("body",), ("query",)):
            continue
        if isinstance(part, PythonSettings) and len(path) == 3:
            with host_of(job):
                kind = part.number_types().get(path[2], "")
        is_given_whole = type(select(untuned, path)) is int and kind != "default float"
        # From 0 to 1 is the range of a weight, whatever its default looks like.
        could_count = interval.has_whole_ends and interval.high - interval.low > 1
        looks_whole = could_count and kind != "float" and (kind == "default int" or is_given_whole)
        if kind == "int" or looks_whole:
            found.add(key)
    return found


def _with_integers(branch: Branch, keys: set[str]) -> Branch:
    def whole(axis: Override) -> Override:
        low, high = math.ceil(axis.value.low), math.floor(axis.value.high)
        if low > high:
            cause = f"{axis.key} takes whole numbers, and {axis.value} holds none"
            raise InputError(cause, axis.origin, "widen the interval")
        return replace(axis, values=(replace(axis.value, low=low, high=high, is_integer=True),))

    return replace(branch, axes=tuple(whole(a) if a.key in keys else a for a in branch.axes))


def _prepared(job: Job, cases: CaseStore) -> PreparedCase:
    with host_of(job):
        return cases.prepare(job.case, job.seed)


def _with_measure(space: SearchSpace, job: Job, cases: CaseStore) -> tuple[SearchSpace, str]:
    """Choose the measure to optimise, and add it to the job's measures if it is missing."""
    defined, asked = (
        design(job, _prepared(job, cases).case).definitions,
        space.settings.measure,
    )
    if asked is None:
        ranking = (name for name in defined if defined[name].ranks_systems)
        primary = (name for name in defined if defined[name].primary)
        if (found := next(primary, None) or next(ranking, None)) is None:
            cause = "none of this job's measures ranks systems"
            raise InputError(cause, "tune.measure", f"name one, such as {next(iter(defined))}")
        return space, found
    with suppress(InputError):
        return space, canonical_name(asked, defined, job.dialect, "tune.measure")
    if ":" not in asked:
        find_measure(asked, MeasureOptions(job.dialect), "tune.measure")
    names = [asked, *(job.measures if "measures" in job.chosen else defined)]
    wider = replace(job, measures=tuple(names), chosen=job.chosen | {"measures"})
    defined = design(wider, _prepared(job, cases).case).definitions
    return space.with_fixed(Override("measures", (names,))), next(iter(defined))


def _check_case_keys(
    space: SearchSpace, points: list[Point], objective: Objective, cases: CaseStore
) -> list[Note]:
    """Refuse a searched case key that changes the queries; note one that changes other data."""
    notes, seen = {}, set()
    for branch, point in zip(space.branches, points, strict=True):
        for changed in _case_values(branch):
            if str(changed) in seen:
                continue
            seen.add(str(changed))
            moved = tuple(changed if own.key == changed.key else own for own in point)
            try:
                job = checked_job(space.job_config(moved, "validation"), cases)
            except InputError:
                continue
            prepared = _prepared(job, cases)
            keys = " or ".join(own.key for own in moved if own.key.startswith("case."))
            if not objective.asks_the_same(prepared):
                raise InputError(
                    f"{keys} changes the queries or their right answers, so its trials cannot "
                    "be compared",
                    f"{changed}, on {changed.origin}",
                    "give it one value; `recoeval -m` runs each value without comparing them",
                )
            if not objective.has_the_same_data(prepared):
                notes[keys] = Note(
                    "data-differs",
                    f"{keys} changes the data or the request. The queries and their right answers "
                    "stay the same, but one value may make the task easier than another.",
                )
    return list(notes.values())


def _case_values(branch: Branch) -> Iterator[Override]:
    for axis in (*branch.choices, *branch.axes):
        if axis.key.startswith("case."):
            values: list[Any] = list(axis.values)
            if isinstance(axis.value, Interval) or len(values) > _MOST_VALUES_PROBED:
                values = [value_at(axis, share) for share in (0.0, 0.5, 1.0)]
            yield from (replace(axis, values=(value,)) for value in values)


def _asked(case: Case) -> str:
    """A hash of the questions and their judgments. Histories and the corpus may differ."""
    hashes = query_hashes(case, ["texts", *Judgments.columns()])
    return Digest("asked").texts(case.queries.ids.tolist()).array(hashes, "<u8").hex()
