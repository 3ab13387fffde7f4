"""The gate's rule and the search for causes, on simulated queries with one relevant item each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from benchmarks.in_process import load
from recoeval.model.arrays import Floats
from recoeval.model.job import DriftSettings
from recoeval.model.records.results import Baseline, BaselineHead, IdRows, Questions
from recoeval.pipeline.blame.search import NOTHING, CauseSearch
from recoeval.pipeline.evaluation.design import under_gate
from recoeval.pipeline.gate.finding import Sides, finding_on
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
def _head() -> BaselineHead:
    """A real job's, so that the definitions and limits are the product's own."""
    measures = f"measures=[{','.join(_MEASURES)}]"
    job = load("case=shop", "case.max_queries=2", "retriever=popular", "references=[]", measures)
    return baseline_of(job.evaluate()).head


def side_of(head: BaselineHead, runs: Mapping[str, Floats], name: str) -> Baseline:
    """From a row of values for each run. `name` stands for its responses."""
    values = {measure: own.mean(axis=0) for measure, own in runs.items()}
    count, size = next(iter(runs.values())).shape
    head = replace(
        head,
        measures={measure: float(own.mean()) for measure, own in values.items()},
        fingerprint_parts=replace(head.fingerprint_parts, results={"responses": name}),
    )
    no_lists = IdRows(np.zeros(size + 1, np.int64), [])
    return Baseline(head, [], values, no_lists, replicates=runs if count > 1 else {})


@dataclass(frozen=True)
class Traffic:
    """A tenth of the queries are cold, and five slices share the rest.

    With `users`, half of the noise's variance is shared by a user's queries, and users differ in
    size. With `seeds`, each run also moves all queries at once.
    """

    queries: int
    centre: float = DENSE
    shift: float = 0.0
    cold_shift: float | None = None
    users: int | None = None
    seeds: int = 1
    primary: str | None = None

    def flagged(self, comparisons: int, *, knowing: bool = True) -> tuple[float, float]:
        """The share of comparisons that regressed, and the mean drop in ndcg@10 as a share.

        Without `knowing`, the gate is told of no clusters and sees one seed.
        """
        random, drift = np.random.default_rng(7), DriftSettings(primary=self.primary)
        head = replace(_head(), definitions=under_gate(_head().definitions, drift, "trec"))
        size, cold = self.queries, self.queries // 10
        groups = np.split(np.arange(size), [cold + n * (size - cold) // 5 for n in range(5)])
        slices = {f"kind={number}": rows for number, rows in enumerate(groups)}
        shifts = np.full(size, self.shift)
        shifts[:cold] = self.shift if self.cold_shift is None else self.cold_shift
        ids, failures, means = list(map(str, range(size))), 0, np.zeros(2)
        for _ in range(comparisons):
            clusters = self._clusters(random)
            difficulty = random.normal(self.centre, 1, size)
            before, after = (
                side_of(head, values_at(log_ranks if knowing else log_ranks[:1]), name)
                for name, own in (("before", 0), ("after", shifts))
                for log_ranks in [difficulty + self._noise(random, clusters) + own]
            )
            questions = Questions(ids, slices=slices, clusters=clusters if knowing else None)
            failures += finding_on(Sides(before, after, questions), drift).status == "regressed"
            means += [side.values["ndcg@10"].mean() for side in (before, after)]
        return failures / comparisons, float(1 - means[1] / means[0])

    def _clusters(self, random: np.random.Generator) -> np.ndarray | None:
        if self.users is None:
            return None
        activity = random.lognormal(0, 0.7, self.users)
        return random.choice(self.users, self.queries, p=activity / activity.sum())

    def _noise(self, random: np.random.Generator, clusters: np.ndarray | None) -> Floats:
        noise = random.normal(0, _NOISE, (self.seeds, self.queries))
        if clusters is not None:
            noise = (noise + random.normal(0, _NOISE, self.users)[clusters]) / np.sqrt(2)
        return noise + (random.normal(0, 0.1, (self.seeds, 1)) if self.seeds > 1 else 0)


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
