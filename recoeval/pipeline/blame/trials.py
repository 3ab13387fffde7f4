"""Runs a job with some changes undone, and reads the measure that failed from each run.

All trials share a limit on the number of runs, and one provider budget.
"""

import logging
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from recoeval.config.composition import JobConfig
from recoeval.config.interpolation import interpolated
from recoeval.config.jobs import job_of
from recoeval.config.trees import Tree, assign, select, without
from recoeval.io.yaml_files import KeyPath
from recoeval.measures.comparison import Side, worst_queries
from recoeval.model.arrays import Floats, Ints
from recoeval.model.errors import InputError, RecoevalError
from recoeval.model.job import Job
from recoeval.model.records.report import Change, QueryChange
from recoeval.model.records.results import Baseline, Questions, Results
from recoeval.model.records.verdict import UNANSWERED, Finding
from recoeval.model.secrets import HIDDEN, is_same_setting, with_secrets_of
from recoeval.pipeline.against import proof
from recoeval.pipeline.against.checkout import NoComparisonError
from recoeval.pipeline.against.old_config import with_system_of
from recoeval.pipeline.against.old_side import run_revision
from recoeval.pipeline.against.running import ready_copy, run_from
from recoeval.pipeline.blame.search import StoppedError
from recoeval.pipeline.gate.comparing import aligned
from recoeval.pipeline.workspace import SYSTEM_GROUPS, NewSide
from recoeval.report.blocks import setting
from recoeval.stats.differences import mean_over_runs

logger = logging.getLogger(__name__)

_ABSENT: Any = object()
# Today's limits on spending hold for every run.
_NEVER_UNDONE = (("provider", "max_calls"), ("provider", "max_usd"), ("provider", "repeats"))

_ANSWERED = "answered"


@dataclass(frozen=True, eq=False)
class FailedValue:
    """The measure and the slice that failed, as a value for each query of any run.

    The values rise with quality, and their mean is the measure's. `rows` are the slice's.
    """

    measure: str
    slice: str | None
    sign: int
    baseline: Baseline
    questions: Questions
    rows: Ints

    @classmethod
    def of(cls, finding: Finding, baseline: Baseline, results: Results) -> "FailedValue | None":
        """Pick the first regression: overall before slices, and the primary measure first."""
        changes = finding.comparison.changes if finding.comparison else []
        definitions = results.report.definitions

        def urgency(pair: tuple[str, Change]) -> tuple[bool, bool, float, int]:
            change, definition = pair[1], definitions[pair[0]]
            p = change.p or 0 if change.slice else 0
            return bool(change.slice), not definition.primary, p, definition.order

        failed = sorted((pair for pair in changes if pair[1].status == "regressed"), key=urgency)
        if not failed and not finding.texts(UNANSWERED):
            return None
        sides = aligned(baseline, results)
        name, part = (failed[0][0], failed[0][1].slice) if failed else (_ANSWERED, "")
        sign = definitions[name].sign if failed else 1
        rows = sides.questions.slices[part] if part else np.arange(len(sides.questions.ids))
        before, after = (_values_by_query(side, name) for side in (sides.before, sides.after))
        if name == _ANSWERED:
            rows = np.flatnonzero(before)
        elif name in sides.after.values:
            rows = rows[~np.isnan((before + after)[rows])]
        else:
            rows = np.zeros(1, np.int64)
        return cls(name, part or None, sign, baseline, sides.questions, rows)

    @property
    def _is_per_query(self) -> bool:
        return self.measure == _ANSWERED or self.measure in self.baseline.values

    @property
    def clusters(self) -> Ints | None:
        clusters = self.questions.clusters
        return clusters[self.rows] if clusters is not None and self._is_per_query else None

    @property
    def _scale(self) -> Floats:
        weights = self.questions.weights.get(self.measure)
        own = np.ones(len(self.rows)) if weights is None else weights[self.rows]
        scale: Floats = self.sign * own / own.mean()
        return scale

    def both_sides(self, results: Results) -> tuple[Floats, Floats | None]:
        """The baseline's values, and those of the results: None if they lack any."""
        sides = aligned(self.baseline, results)
        old, new = (
            _values_by_query(s, self.measure)[self.rows] for s in (sides.before, sides.after)
        )
        return self._scale * old, None if np.isnan(new).any() else self._scale * new

    def worst_queries(self, before: Floats, after: Floats) -> tuple[QueryChange, ...]:
        old, new = (Side({}, {self.measure: side / self._scale}) for side in (before, after))
        ids = [self.questions.ids[row] for row in self.rows.tolist()]
        return worst_queries(old, new, ids, {self.measure: self.sign} if self._is_per_query else {})


def _values_by_query(side: Baseline, name: str) -> Floats:
    if name == _ANSWERED:
        has_text = 0 if side.has_text is None else side.has_text
        return (side.items.lengths > 0).astype(np.float64) + has_text
    if name in side.replicates:
        return mean_over_runs(side.replicates[name])
    if name in side.values:
        return side.values[name]
    return np.array([side.head.measures.get(name)] * len(side.query_ids), dtype=np.float64)


@dataclass
class Trials:
    side: NewSide
    failed: FailedValue
    max_runs: int
    runs: int

    def values_of(self, about: str, measure: Callable[[], Results]) -> Floats | None:
        """Run one trial. Return None if it cannot run, which is no evidence for or against it."""
        if self.runs >= self.max_runs:
            raise StoppedError("max-runs")
        self.runs += 1
        try:
            results = measure()
            values = self.failed.both_sides(results)[1] if results.report.is_measured else None
        except (RecoevalError, NoComparisonError):
            values = None
        if values is None and self.side.workspace.is_budget_spent:
            raise StoppedError("budget")
        found = "cannot run" if values is None else f"{self.failed.sign * values.mean():.4f}"
        logger.info("Run %d, %s: %s", self.runs, about, found)
        return values

    def in_work_tree(self, job: Job) -> Results:
        own = with_spare_cassette(job, self.side.workspace.scratch)
        return self.side.workspace.measure_instead(self.side.job, own)

    def with_files(
        self, job: Job, commit: str, applied: Collection[Path], undone: Collection[Path]
    ) -> Results:
        """Run the job in a fresh copy of the commit, as an earlier run may have left a model."""
        with ready_copy(self.side, commit, applied) as checkout:
            own = with_spare_cassette(job, self.side.workspace.scratch, checkout.in_copy)
            ran = run_from(checkout, own, self.side, self.side.job.drift.python)
            proof.check_code(checkout, ran, undone, commit)
        return ran.results

    def at_commit(self, commit: str, changed: Collection[Path]) -> Results:
        with ready_copy(self.side, commit) as checkout:
            return run_revision(self.side, checkout, changed, commit[:12]).ran.results


def with_spare_cassette(job: Job, scratch: Path, find: Callable[[Path], Path] = Path) -> Job:
    """Give a live job a copy of its cassette, so that a trial's calls stay out of the user's."""
    cassette = getattr(job.provider, "cassette", None)
    if job.provider.type != "live" or cassette is None:
        return job
    spare = scratch / "blame" / cassette.name
    if not spare.exists() and find(cassette).exists():
        spare.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(find(cassette), spare)
    return replace(job, provider=job.provider.model_copy(update={"cassette": spare.absolute()}))


@dataclass(frozen=True)
class SettingChanges:
    """The settings that differ between two sides, and the job with some of them undone.

    Where a group has another `type`, the whole group is one change, under the group's name.
    """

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
        job_config, new = self.side.job_config, self.side.job.config
        tree, choices = job_config.tree, job_config.choices
        for key, path in self.paths.items():
            if key not in applied:
                tree = _with(tree, path, self._runnable(self.old, path))
                choices = choices | (
                    {key: self.old["choices"][key]} if key in SYSTEM_GROUPS else {}
                )
            elif len(path) > 1 and interpolated({"": select(tree, path)}):
                # Its value may follow that of a key which is undone.
                tree = _with(tree, path, self._runnable(new, path))
        mixed: JobConfig = replace(job_config, tree=tree, choices=choices, idle_deletions=())
        return with_system_of(self.side.job, job_of(mixed))

    def _runnable(self, config: Mapping[str, Any], path: KeyPath) -> Any:
        """Return a stored value with today's secrets, which another kind of system never gets."""
        stored, key = _at(config, path), ".".join(path)
        if HIDDEN not in str(stored):
            return stored
        today = select(self.side.job_config.tree, path) if len(path) > 1 else None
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
