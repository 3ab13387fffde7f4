"""Two systems, or two days, on different queries: overall and on each slice."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recoeval.core.arrays import Floats, Ints
from recoeval.evaluation.comparison import MIN_SLICE, Side, Test, change_of, corrected
from recoeval.records.comparison import Change, Comparison
from recoeval.records.results import Questions
from recoeval.stats.means import mean_over_runs
from recoeval.stats.unpaired import Clustering, Sample, Unpaired

SliceSamples = Mapping[str, Mapping[str, tuple[int, float, float]]]


@dataclass(frozen=True)
class _Samples:
    before: Sample
    after: Sample
    paired: Unpaired

    @classmethod
    def of(cls, before: Sample, values: Floats, clusters: Ints | None) -> "_Samples":
        after, clustering = Sample.of(values), Clustering.of(values, clusters)
        return cls(before, after, Unpaired.between_samples(before, after, clustering))

    def identity(self, sign: int) -> Hashable:
        return self.before, self.after, sign

    def described(self, change: Change, alpha: float) -> Change:
        old, new, interval = self.before.size, self.after.size, self.paired.interval(alpha)
        return replace(change, queries=new, queries_before=old, interval=interval)


def _values(side: Side, name: str) -> Floats:
    return mean_over_runs(side.runs(name))


def slice_samples(
    side: Side, questions: Questions
) -> dict[str, dict[str, tuple[int, float, float]]]:
    """What a later comparison needs of each slice that is large enough to be tested."""
    values = {name: _values(side, name) for name in side.values if name not in questions.weights}
    return {
        label: {
            name: (sample.size, sample.mean, sample.variance)
            for name in sorted(values)
            if (sample := Sample.of(values[name][rows])).size >= MIN_SLICE
        }
        for label, rows in sorted(questions.slices.items())
        if len(rows) >= MIN_SLICE
    }


def compare_samples(
    before: Side,
    after: Side,
    questions: Questions,
    signs: Mapping[str, int],
    tested: Sequence[str],
    alpha: float,
    primary: str | None,
    old_slices: SliceSamples,
) -> Comparison:
    """As `compare_sides`. `questions` are those of `after`.

    A ratio of sums cannot be tested without the old weights, so its means are compared alone.
    """
    measures: dict[str, Change] = {}
    tests: dict[tuple[str, str | None], Test] = {}
    clusters = questions.clusters
    for name, sign in signs.items():
        is_plain = name in before.values and name in after.values and name not in questions.weights
        old, new = (s.mean(name, None) if is_plain else s.means[name] for s in (before, after))
        measures[name] = change_of(old, new)
        if old is None or new is None or not is_plain:
            continue
        values = _values(after, name)
        whole = _Samples.of(Sample.of(_values(before, name)), values, clusters)
        measures[name] = whole.described(measures[name], alpha)
        if name not in tested:
            continue
        tests[name, None] = Test(measures[name], whole, sign, primary in (None, name))
        for label, rows in sorted(questions.slices.items()):
            stored = old_slices.get(label, {}).get(name)
            if stored is not None and np.count_nonzero(~np.isnan(values[rows])) >= MIN_SLICE:
                own = None if clusters is None else clusters[rows]
                part = _Samples.of(Sample(*stored), values[rows], own)
                change = change_of(part.before.mean, part.after.mean)
                change = part.described(replace(change, slice=label, measure=name), alpha)
                tests[name, label] = Test(change, part, sign, False)
    changes, count = corrected(list(tests.values()), alpha)
    overall = {name: c for (name, label), c in zip(tests, changes, strict=True) if label is None}
    slices = tuple(change for change in changes if change.slice)
    return Comparison(measures | overall, slices, count, alpha, None, ())
