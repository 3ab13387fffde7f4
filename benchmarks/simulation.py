"""False alarms and catches of the gate, on simulated queries with one relevant item each."""

from dataclasses import replace
from functools import cache

import numpy as np

from recoeval.config.jobs import one_job
from recoeval.config.library import Library
from recoeval.core.arrays import Floats, Ragged
from recoeval.core.bundled import bundled_root
from recoeval.core.case import Case, Judgments, Queries
from recoeval.core.corpus import Corpus
from recoeval.core.ids import Ids
from recoeval.core.job import Job
from recoeval.core.provider import Provider
from recoeval.core.run import Run
from recoeval.drift.baseline import baseline_of
from recoeval.drift.comparing import against_baseline
from recoeval.evaluation.design import Design, design
from recoeval.evaluation.evaluate import evaluate
from recoeval.evaluation.prepared import PreparedCase, prepared_from
from recoeval.evaluation.saved_runs import GivenRun
from recoeval.records.results import Results

SIZES = (400, 2000)
REGRESSIONS = {
    "s = 1.1 for the cold slice and -0.11 for the rest: a flat mean": {
        "cold_shift": 1.1,
        "shift": -0.11,
    },
    "d centred on 3.8 and s = 0.25: a small drop from a low level": {
        "centre": 3.8,
        "cold_shift": 0.25,
        "shift": 0.25,
    },
}
DEPTH = 100


@cache
def _setting(size: int) -> tuple[Job, Design, PreparedCase]:
    overrides = ["case=qrels", "case.path=x", "retriever.path=x", "output.keep=1"]
    measures = "measures=[ndcg@10,success@10,mrr]"
    job = one_job([*overrides, measures], Library(bundled_root()))
    cold, *warm = np.split(np.arange(size), [size // 10 + n * size * 9 // 50 for n in range(5)])
    case = Case(
        Queries(Ids(map(str, range(size)))),
        Corpus(Ids(map(str, range(DEPTH + 1)))),
        judgments=Judgments(Ragged(np.arange(size + 1), np.zeros(size, np.int32), np.ones(size))),
        slices={"kind=cold": cold, **{f"kind=warm{n}": rows for n, rows in enumerate(warm)}},
    )
    return job, design(job, case), prepared_from(case)


def _results(log_ranks: Floats) -> Results:
    """Each list ends at its relevant item, 0, or else at DEPTH."""
    job, designed, prepared = _setting(len(log_ranks))
    ranks = np.maximum(1, np.exp(log_ranks).round()).astype(int)
    offsets = np.append(0, np.minimum(ranks, DEPTH).cumsum())
    codes = np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets)) + 1
    codes[offsets[1:][ranks <= DEPTH] - 1] = 0
    system = replace(job.system, retriever=GivenRun.of(Run(Ragged(offsets, codes))))
    return evaluate(replace(job, system=system), designed, prepared, Provider())


def flagged(
    size: int, comparisons: int, centre: float = 1.2, cold_shift: float = 0, shift: float = 0
) -> Floats:
    """The share of comparisons that regressed, and the share that did so under rule 1."""
    random = np.random.default_rng(7)
    shifts = np.where(np.arange(size) < size // 10, cold_shift, shift)
    found = []
    for _ in range(comparisons):
        difficulty = random.normal(centre, 1, size)
        before = _results(difficulty + random.normal(0, 0.35, size))
        after = _results(difficulty + random.normal(0, 0.35, size) + shifts)
        baseline = baseline_of(before)
        finding = against_baseline(baseline, after, _setting(size)[0].drift)
        found.append(
            [
                finding.status == "regressed",
                any(
                    "large" in c.rules and c.status == "regressed"
                    for _, c in finding.comparison.changes
                ),
            ]
        )
    return np.mean(found, axis=0)
