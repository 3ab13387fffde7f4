"""The gate's rule, its confirming runs and the search for causes, on simulated queries."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from benchmarks.in_process import load
from recoeval.measures.measure import mean_of
from recoeval.model.arrays import Floats, Ints
from recoeval.model.job import DriftSettings
from recoeval.model.records.report import SYSTEM, combined_fingerprints
from recoeval.model.records.results import IdRows, Questions, Responses, Results, values_hash
from recoeval.model.records.verdict import Finding
from recoeval.pipeline.blame.search import NOTHING, CauseSearch
from recoeval.pipeline.gate.confirming import Runs, confirmed_by
from recoeval.pipeline.gate.finding import Sides, finding_on
from recoeval.stats.differences import ENOUGH_RUNS
from recoeval.store.baselines import baseline_of

DENSE, SPARSE = 1.2, 3.8
_NOISE = 0.35
# With one relevant item, the six default measures make these three tests.
_MEASURES = {
    "ndcg@10": lambda ranks: 1 / np.log2(ranks + 1),
    "recall@10": np.ones_like,
    "mrr@10": np.reciprocal,
}


def values_at(log_ranks: Floats) -> dict[str, Floats]:
    ranks = np.maximum(1, np.exp(log_ranks).round())
    return {name: np.where(ranks <= 10, value(ranks), 0) for name, value in _MEASURES.items()}


@cache
def _template(*overrides: str) -> Results:
    """A real job's results, so that the definitions and limits are the product's own."""
    job = "case=shop", "case.max_queries=2", "retriever=popular", "references=[]"
    return load(*job, *overrides).evaluate()


def results_with(template: Results, questions: Questions, values: Mapping[str, Floats]) -> Results:
    """One run that answered every query, and scored these values."""
    report, size, hashed = template.report, len(questions.ids), values_hash(values)
    parts = replace(report.fingerprint_parts, results={"responses": hashed, "values": hashed})
    system = replace(report.system, measures={name: mean_of(v) for name, v in values.items()})
    return replace(
        template,
        report=replace(
            report,
            system=system,
            fingerprint_parts=parts,
            fingerprints=combined_fingerprints(parts),
        ),
        questions=questions,
        systems={SYSTEM: Responses(IdRows(np.arange(size + 1), questions.ids), values)},
    )


def gated(
    old: Callable[[], Results], new: Callable[[], Results], drift: DriftSettings, *, accepted: bool
) -> tuple[bool, int]:
    """Whether the gate fails, and the extra runs that it took. Each call runs a system anew.

    An `accepted` baseline has the further runs that `accept` makes. Any other has one run.
    """
    stored, runs = Runs(old(), lambda _: old()), Runs(new(), lambda _: new())
    if accepted:
        stored.extend(ENOUGH_RUNS)
    baseline, are_paired = baseline_of(stored.results), drift.queries != "unpaired"

    def compare(results: Results) -> Finding:
        sides = Sides(
            baseline, baseline_of(results), results.questions, False, are_paired=are_paired
        )
        return finding_on(sides, drift)

    finding = compare(runs.first)
    if are_paired:
        finding = confirmed_by(runs, finding, compare)[1]
    return not finding.passes, len(runs.further)


class Flagged(NamedTuple):
    """The share of comparisons that failed, the mean relative drop, and each one's extra runs."""

    share: float
    drop: float
    extra_runs: list[int]


@dataclass(frozen=True)
class Traffic:
    """A random system's queries. A tenth of them are cold, and five slices share the rest.

    users     Half of the noise's variance is shared by a user's queries, and users differ in size.
    training  Each run also moves all queries at once, with this standard deviation.
    right     Each question is right or wrong instead, with this chance before and after.
    days      The two sides have other queries, and other users who differ in difficulty.
    """

    queries: int
    centre: float = DENSE
    shift: float = 0.0
    cold_shift: float | None = None
    users: int | None = None
    has_user_column: bool = True
    training: float = 0.0
    right: tuple[float, float] | None = None
    days: bool = False
    accepted: bool = True
    primary: str | None = None

    def flagged(self, comparisons: int) -> Flagged:
        names = ["recall@10"] if self.right else list(_MEASURES)
        queries = "unpaired" if self.days else "same"
        given = f"measures=[{','.join(names)}]", f"drift.queries={queries}"
        template = _template(*given, *[f"drift.primary={self.primary}"] * bool(self.primary))
        drift = DriftSettings.model_validate({"primary": self.primary, "queries": queries})
        random, means, found = np.random.default_rng(7), np.zeros(2), []
        shifts = np.full(self.queries, self.shift)
        shifts[: self.queries // 10] = self.shift if self.cold_shift is None else self.cold_shift

        def run(side: int, questions: Questions, users: Ints | None, difficulty: Floats) -> Results:
            if self.right:
                values = {names[0]: 1.0 * (random.random(self.queries) < self.right[side])}
            else:
                noise = self._shared(random, users, _NOISE) + random.normal(0, self.training)
                values = values_at(difficulty + noise + side * shifts)
            return results_with(template, questions, values)

        for _ in range(comparisons):
            first = self._day(random)
            old, new = (
                partial(run, 0, *first),
                partial(run, 1, *(self._day(random) if self.days else first)),
            )
            found.append(gated(old, new, drift, accepted=self.accepted and not self.days))
            means += [side().responses.values[names[0]].mean() for side in (old, new)]
        failures, extra_runs = zip(*found, strict=True)
        return Flagged(
            sum(failures) / comparisons, float(1 - means[1] / means[0]), list(extra_runs)
        )

    def _day(self, random: np.random.Generator) -> tuple[Questions, Ints | None, Floats]:
        """The questions, each one's user, and each one's difficulty."""
        size, cold, users = self.queries, self.queries // 10, None
        groups = np.split(np.arange(size), [cold + n * (size - cold) // 5 for n in range(5)])
        if self.users is not None:
            activity = random.lognormal(0, 0.7, self.users)
            users = random.choice(self.users, size, p=activity / activity.sum())
        questions = Questions(
            list(map(str, range(size))),
            slices={f"kind={number}": rows for number, rows in enumerate(groups)},
            clusters=users if self.has_user_column else None,
        )
        return questions, users, self.centre + self._shared(random, users if self.days else None, 1)

    def _shared(self, random: np.random.Generator, users: Ints | None, deviation: float) -> Floats:
        own = random.normal(0, deviation, self.queries)
        if users is None:
            return own
        return (own + random.normal(0, deviation, self.users)[users]) / np.sqrt(2)


def blamed(traffic: Traffic, changes: int, random: np.random.Generator) -> tuple[bool, int]:
    """Whether the one harmful change comes first, and the runs. Each run has noise of its own."""
    names = [f"change {number}" for number in range(changes)]
    harmful, difficulty = random.choice(names), random.normal(traffic.centre, 1, traffic.queries)

    def run(mix: frozenset[str]) -> Floats:
        noise = random.normal(0, _NOISE, traffic.queries)
        return values_at(difficulty + noise + traffic.shift * (harmful in mix))["ndcg@10"]

    everything = frozenset(names)
    values = {NOTHING: run(NOTHING), everything: run(everything)}
    loss = float((values[NOTHING] - values[everything]).mean())
    causes = CauseSearch(names, run, values, loss).find().causes
    for rest in [everything - cause for cause in causes if everything - cause not in values]:
        values[rest] = run(rest)
    first = max(causes, key=lambda cause: values[everything - cause].mean(), default=None)
    return first == {harmful}, len(values)
