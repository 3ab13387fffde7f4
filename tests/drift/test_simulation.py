"""False alarms and catches of the gate, on simulated queries with one relevant item each."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from recoeval.cli.jobs import propose
from recoeval.config.library import Library
from recoeval.config.sweeps import expand
from recoeval.core.arrays import Ragged
from recoeval.core.case import Case, Judgments, Queries
from recoeval.core.corpus import Corpus
from recoeval.core.ids import Ids
from recoeval.core.provider import Provider
from recoeval.core.run import Run
from recoeval.drift.baseline import baseline_of
from recoeval.drift.comparing import against_baseline
from recoeval.evaluation.case_store import prepared_from
from recoeval.evaluation.design import design
from recoeval.evaluation.evaluate import evaluate
from recoeval.evaluation.saved_runs import GivenRun
from tests.support import ROOT

COMPARISONS = 500
DEPTH = 100


@cache
def setting(size):
    overrides = ["case=qrels", "case.path=x", "retriever.path=x", "output.keep=1"]
    measures = "measures=[ndcg@10,success@10,mrr]"
    job = propose(expand([*overrides, measures], Library(ROOT)))[0].job
    cold, *warm = np.split(np.arange(size), [size // 10 + n * size * 9 // 50 for n in range(5)])
    case = Case(
        Queries(Ids(map(str, range(size)))),
        Corpus(Ids(map(str, range(DEPTH + 1)))),
        judgments=Judgments(Ragged(np.arange(size + 1), np.zeros(size, np.int32), np.ones(size))),
        slices={"kind=cold": cold, **{f"kind=warm{n}": rows for n, rows in enumerate(warm)}},
    )
    return job, design(job, case), prepared_from(case)


def results(log_ranks):
    """Each list ends at its relevant item, 0, or else at DEPTH."""
    job, designed, prepared = setting(len(log_ranks))
    ranks = np.maximum(1, np.exp(log_ranks).round()).astype(int)
    offsets = np.append(0, np.minimum(ranks, DEPTH).cumsum())
    codes = np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets)) + 1
    codes[offsets[1:][ranks <= DEPTH] - 1] = 0
    system = replace(job.system, retriever=GivenRun.of(Run(Ragged(offsets, codes))))
    return evaluate(replace(job, system=system), designed, prepared, Provider())


def flagged(size, comparisons, centre=1.2, cold_shift=0.0, shift=0.0):
    """The share of comparisons that regressed, and the share that did so under rule 1."""
    random = np.random.default_rng(7)
    shifts = np.where(np.arange(size) < size // 10, cold_shift, shift)
    found = []
    for _ in range(comparisons):
        difficulty = random.normal(centre, 1, size)
        before = results(difficulty + random.normal(0, 0.35, size))
        after = results(difficulty + random.normal(0, 0.35, size) + shifts)
        baseline = baseline_of(before, "simulated", redact=False)
        finding = against_baseline(baseline, after, setting(size)[0].drift)
        found.append([finding.status == "regressed", "tolerance" in " ".join(finding.reasons)])
    return np.mean(found, axis=0)


@pytest.mark.parametrize("size", [400, 2000])
def test_at_most_5_in_100_unchanged_systems_are_flagged(size):
    both, large = flagged(size, COMPARISONS)
    print(f"false alarms at {size} queries: {both:.1%}; under rule 1 alone: {large:.1%}")
    assert both <= 0.05
    assert large == 0


@pytest.mark.parametrize("size", [400, 2000])
@pytest.mark.parametrize(
    "change",
    [{"cold_shift": 1.1, "shift": -0.11}, {"centre": 3.8, "cold_shift": 0.25, "shift": 0.25}],
    ids=["a slice under a flat mean", "a small drop from a low level"],
)
def test_regressions_that_the_mean_alone_misses_are_caught(size, change):
    both, large = flagged(size, COMPARISONS // 5, **change)
    print(f"caught at {size} queries: {both:.1%}; under rule 1 alone: {large:.1%}")
    assert both >= 0.95
    assert large <= 0.1
