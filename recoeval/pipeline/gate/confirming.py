"""Asks a system again before the gate fails it, so that nobody has to declare noise.

A further run has a new process, a new fit and the next seed. If it agrees with the first, the
system is deterministic and the finding stands. Otherwise the runs' values are kept beside the
first run's results, whose report does not change, and the rule counts their variation.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from recoeval.config.composition import JobConfig
from recoeval.config.jobs import job_of, jobs_of
from recoeval.config.library import Library
from recoeval.config.sweeps import expand
from recoeval.hosting.hosts import Sources, child_host
from recoeval.measures.comparison import Pair, Side
from recoeval.model.arrays import Floats
from recoeval.model.errors import RecoevalError
from recoeval.model.job import OWN_TYPES, Job
from recoeval.model.progress import stage
from recoeval.model.records.report import SYSTEM
from recoeval.model.records.results import Results, answered
from recoeval.model.records.verdict import (
    ANCHOR,
    ASKED_AGAIN,
    DROP_OPEN,
    GAIN_NOT_ACCEPTED,
    MEAN_REGRESSED,
    NEAR_MISS,
    UNANSWERED,
    VALUES_LOST,
    Check,
    Finding,
    Note,
)
from recoeval.pipeline.evaluation.design import design
from recoeval.pipeline.evaluation.evaluate import identify
from recoeval.pipeline.workspace import NewSide, temporary_workspace
from recoeval.stats.differences import ENOUGH_RUNS, differ

MOST_RUNS = 10
# Chance can decide the checks with these codes.
_BY_CHANCE = (
    MEAN_REGRESSED,
    UNANSWERED,
    VALUES_LOST,
    DROP_OPEN,
    NEAR_MISS,
    ANCHOR,
    GAIN_NOT_ACCEPTED,
)
# A p below this needs no more runs.
_CLEAR = 0.001
_NOT_STORED = "The system was not checked for variation among its runs: {}."
SEED_KEYS = ("seed", "random_state", "random_seed")

# Takes the number of a further run. It gives None if the budget or the cassette has no room for it.
Ask = Callable[[int], Results | None]


@dataclass
class Runs:
    """A job's results, and the further runs of its system. `fault` says how one of them failed."""

    first: Results
    ask: Ask
    further: list[Results] = field(default_factory=list)
    fault: str | None = None
    is_cut_short: bool = False

    @property
    def count(self) -> int:
        return max(map(len, self.first.responses.replicates.values()), default=1) + len(
            self.further
        )

    @property
    def varies(self) -> bool:
        gated, own = self.first.report.gated_measures, self.first.responses
        others = (run.responses for run in self.further)
        if any(o.items.flat != own.items.flat or o.texts != own.texts for o in others):
            return True
        return any(differ(runs) for name, runs in self._tables().items() if name in gated)

    def extend(self, count: int) -> None:
        """Ask until there are this many runs, or once if the system proves deterministic."""
        while not (self.fault or self.is_cut_short):
            if self.count >= count if self.varies else self._was_asked_again:
                return
            try:
                again = self.ask(self.count)
            except RecoevalError as error:
                self.fault = f"failed: {error.one_line()}"
                return
            if again is None:
                self.is_cut_short = True
            elif not again.report.is_sound:
                self.fault = f"had the status {again.report.status}"
            else:
                self.further.append(again)

    @property
    def _was_asked_again(self) -> bool:
        return bool(self.further or self.first.provenance.unanswered_by_run)

    @property
    def first_stands_out(self) -> bool:
        """Whether the further runs cannot stand for the first, as behind a cache that it warmed."""
        if len(self.further) < 2:
            return bool(self.further) and self.varies and self.count < ENOUGH_RUNS
        own, report = self.first.responses.values, self.first.report
        tables = {name: runs[-len(self.further) :] for name, runs in self._tables().items()}
        later, first = Side({}, own, replicates=tables), Side({}, own)
        for name in tables.keys() & report.gated_measures:
            paired = Pair.of(later, first, name, self.first.questions).paired
            drop = -report.definitions[name].sign * paired.mean
            if drop > 0 and (
                paired.rerun.p_value(drop) < _CLEAR if paired.rerun else self.further_agree
            ):
                return True
        return False

    @property
    def further_agree(self) -> bool:
        first, *others = (run.report.fingerprints.results for run in self.further)
        return all(other == first for other in others)

    @property
    def results(self) -> Results:
        """The first run's results, with what the further ones showed."""
        first = self.first
        if not self.further:
            return first
        counted = first.provenance.unanswered_by_run
        runs = self.further if counted else [first, *self.further]
        counted += tuple(int((~answered(run.responses)).sum()) for run in runs)
        own = replace(first.responses, replicates=self._tables()) if self.varies else None
        return replace(
            first,
            systems={**first.systems, SYSTEM: own or first.responses},
            provenance=replace(first.provenance, unanswered_by_run=counted),
        )

    def _tables(self) -> dict[str, Floats]:
        """Each measure's values, with a row for each run."""
        first = Side.of(self.first)
        missing = np.full(len(self.first.questions.ids), np.nan)
        return {
            name: np.vstack(
                [first.runs(name), *(r.responses.values.get(name, missing) for r in self.further)]
            )
            for name in first.values
        }

    def note(self) -> Note:
        asked = f"The system was run {len(self.further)} more time{'s' * (len(self.further) != 1)}"
        if calls := sum(run.report.provider.calls for run in self.further):
            asked += f", with {calls:,} model calls"
        if self.fault:
            text = f"A further run of the system {self.fault}."
        elif not self.further:
            text = "The budget or the cassette has no room to ask the system again."
        elif not self.varies:
            text = f"{asked}, and answered the same."
        elif self.is_cut_short and self.count < ENOUGH_RUNS:
            text = f"{asked}, and its answers vary. The budget or the cassette allows no more runs."
        elif self.first_stands_out:
            text = f"{asked}. The first run was worse than chance explains, so that one counts."
        else:
            text = f"{asked}. Its answers vary, so the comparison is of means over all its runs."
        return Note(ASKED_AGAIN, text)


def confirmed(
    side: NewSide, results: Results, finding: Finding, compare: Callable[[Results], Finding]
) -> tuple[Results, Finding]:
    """Return the results and the finding to use. `finding` is what `compare` made of `results`."""
    if not could_vary(results):
        return results, finding
    return confirmed_by(Runs(results, asker(side, results, _run_anew)), finding, compare)


def confirmed_by(
    runs: Runs, finding: Finding, compare: Callable[[Results], Finding]
) -> tuple[Results, Finding]:
    found = finding
    for count in (ENOUGH_RUNS, MOST_RUNS):
        if not _is_in_doubt(found) or (
            runs.count >= ENOUGH_RUNS and runs.varies and _is_clear(found)
        ):
            break
        known = len(runs.further)
        runs.extend(count)
        if len(runs.further) > known and runs.varies:
            found = finding if runs.first_stands_out else compare(runs.results)
    if not (runs.further or runs.fault or runs.is_cut_short):
        return runs.first, finding
    if runs.fault:
        # A system that fails now and then is not excused by the runs in which it did not.
        return runs.first, finding.with_checks([Check.failed(*runs.note())])
    if runs.first_stands_out:
        return runs.first, finding.with_checks((), [runs.note()])
    return runs.results, found.with_checks((), [runs.note()])


def with_variation(results: Results) -> tuple[Results, list[str]]:
    """Return a finished run as `accept` stores it, and remarks: with further runs if it varies.

    A run's approval to spend has ended with it, so a live model is never asked.
    """
    overrides, made = results.provenance.overrides, results.provenance
    is_settled = made.unanswered_by_run or results.config["provider"].get("type") == "live"
    if overrides is None or is_settled or not could_vary(results):
        return results, []
    with temporary_workspace() as workspace:
        try:
            invocation = expand(overrides, Library(Path.cwd()))
            side = NewSide(jobs_of(invocation)[0], invocation.job_configs[0], workspace)
            if side.job.provider.type == "live" or not _is_as_it_ran(side, results):
                return results, [_NOT_STORED.format("it has changed since that run")]
        except RecoevalError as error:
            return results, [_NOT_STORED.format(error.one_line())]
        runs = Runs(results, asker(side, results, partial(_run_anew, unused_child_for=1)))
        runs.extend(ENOUGH_RUNS)
    if runs.fault:
        return results, [_NOT_STORED.format(f"a further run {runs.fault}")]
    if not (runs.further and runs.varies):
        return runs.results, []
    if runs.first_stands_out or runs.further_agree:
        return results, [_NOT_STORED.format("it now answers otherwise than in that run")]
    return runs.results, [f"The system's answers vary, so {runs.count} runs' values were stored."]


def _is_as_it_ran(side: NewSide, results: Results) -> bool:
    job, made = side.job, results.provenance
    if Sources(made.code, made.files_read).changed():
        return False
    prepared, then = side.workspace.prepare(job), results.report.fingerprint_parts
    now = identify(job, design(job, prepared.case).with_reported(then.measures), prepared)
    is_same_system = now.system.items() <= then.system.items()
    return is_same_system and (now.inputs, now.measures) == (then.inputs, then.measures)


def _is_in_doubt(finding: Finding) -> bool:
    return any(check.code in _BY_CHANCE for check in finding.checks)


def _is_clear(finding: Finding) -> bool:
    changes = finding.comparison.changes if finding.comparison else []
    return any(c.status == "regressed" and c.p is not None and c.p < _CLEAR for _, c in changes)


def could_vary(results: Results) -> bool:
    """False where another run is known to give the same, as with most built-in systems."""
    config = results.config
    is_own = any(config[group].get("type") in OWN_TYPES for group in ("retriever", "strategy"))
    calls_a_model = config["provider"].get("type") in ("live", "replay")
    is_unknown = is_own or calls_a_model or results.provenance.draws_random_numbers
    return is_unknown and results.report.is_sound and not results.is_of_traces


def repeated(side: NewSide, first: Results, run: Callable[[NewSide], Results]) -> Results:
    """Return an old system's results with its own further runs, each of which `run` makes."""
    runs = Runs(first, asker(side, first, run))
    runs.extend(ENOUGH_RUNS)
    return first if runs.fault or runs.first_stands_out else runs.results


def asker(side: NewSide, first: Results, run: Callable[[NewSide], Results]) -> Ask:
    """Return a function that has `run` make one more run, within what is left of the budget."""
    job, repeats = side.job, first.report.system.repeats
    made = repeats.count if repeats else 1
    calls, usd = -(-first.report.provider.calls // made), (first.provenance.cost_usd or 0) / made

    def has_no_room() -> bool:
        return job.provider.type == "replay" or side.workspace.is_budget_spent

    @stage("running the system again")
    def ask(number: int) -> Results | None:
        nonlocal calls, usd
        if not side.workspace.can_afford(job, calls, usd):
            return None
        workspace = replace(side.workspace, repeat=max(number, job.provider.repeats))
        try:
            again = run(replace(side, workspace=workspace))
        except RecoevalError:
            if has_no_room():
                return None
            raise
        calls, usd = again.report.provider.calls, again.provenance.cost_usd or 0
        return None if not again.report.is_measured and has_no_room() else again

    return ask


def _run_anew(side: NewSide, unused_child_for: int | None = None) -> Results:
    """`unused_child_for` is the repeat before which the current child has answered nothing."""
    if side.workspace.repeat != unused_child_for:
        # A live child would keep a model that was trained when its module was imported.
        child_host().close()
    again = reseeded(side.job, side.job_config, side.workspace.repeat)
    return side.workspace.measure_instead(side.job, again)


def reseeded(job: Job, config: JobConfig, step: int) -> Job:
    """One run of the job under a seed that is `step` higher, on the same split."""
    system = job_of(replace(config, tree=config.tree | {"seed": job.seed + step})).system
    for group, part in system.parts.items():
        params, before = (getattr(own, "params", None) for own in (part, job.system.parts[group]))
        if params and params == before:
            # A seed that is written into the params is as much luck as the job's.
            moved = {key: params[key] + step for key in SEED_KEYS if type(params.get(key)) is int}
            changed: dict[str, Any] = {group: part.model_copy(update={"params": params | moved})}
            system = replace(system, **changed)
    provider = job.provider.model_copy(update={"repeats": 1})
    return replace(job, system=system, seed=job.seed + step, provider=provider, reseeded={})
