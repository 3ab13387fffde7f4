"""What a page picks from a run to show: measures, the worst queries and slices, and a sample."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from recoeval.measures.measure import mean_of
from recoeval.model.arrays import Floats, Ints
from recoeval.model.records.report import Report
from recoeval.model.records.results import Results
from recoeval.model.records.verdict import Verdict
from recoeval.report.faults import broken_rules

_SAMPLED_SHARE = 0.3
_MOST_SLICES = 2000
_SLICED_MEASURES = 6
_OF_ANSWERS = ("correctness", "token_f1", "exact_match", "abstention", "faithfulness")


class Excerpt(NamedTuple):
    """Query rows, worst first by `measure`. The last `sampled` of them stand for all the rest."""

    rows: list[int]
    measure: str | None
    sampled: int


class SliceMeans(NamedTuple):
    name: str
    size: int
    means: dict[str, float | None]


def excerpt(
    results: Results, other_values: Mapping[str, Floats], most: int, preferred: Sequence[str] = ()
) -> Excerpt:
    """Pick at most `most` queries: the worst ones and an even sample of the rest.

    Failed queries come first, then broken rules, then losses against `other_values`, then low
    values. The measure is the first `preferred` one that has values by query, if any has.
    """
    size, values = len(results.questions.ids), results.responses.values
    names = query_measures(results)
    signs = {name: results.report.definitions[name].sign for name in names}
    gains = {
        name: signs[name] * (values[name] - other_values[name])
        for name in names
        if name in other_values
    }
    losing = [name for name in gains if (gains[name] < 0).any()]
    gaining = [name for name in gains if (gains[name] > 0).any()]
    measure = next(iter([*(n for n in preferred if n in names), *losing, *gaining, *names]), None)
    own = gain = np.zeros(size)
    if measure is not None:
        own = signs[measure] * values[measure]
        gain = np.nan_to_num(gains.get(measure, gain)).round(12)
    order = np.lexsort((own, gain, _soundness(results, most)))
    if size <= most:
        return Excerpt(order.tolist(), measure, 0)
    sampled = int(most * _SAMPLED_SHARE)
    worst = most - sampled
    # Even steps through the ranking give the same sample each time, and cover its whole range.
    steps = np.linspace(worst, size - 1, sampled).round().astype(np.int64)
    return Excerpt([*order[:worst].tolist(), *order[steps].tolist()], measure, sampled)


def _soundness(results: Results, most: int) -> Ints:
    ids = results.questions.ids
    soundness = np.full(len(ids), 2)
    soundness[list(broken_rules(results))] = 1
    # A system that failed on most queries still leaves room for those that it answered.
    soundness[sorted(results.responses.errors)[: most // 2]] = 0
    return soundness


def slice_means(
    results: Results, most_measures: int = _SLICED_MEASURES
) -> tuple[list[str], list[SliceMeans]]:
    """Return some measures and their means on the largest slices, worst first by the first."""
    questions, values = results.questions, results.responses.values
    names = [n for n in query_measures(results) if not results.report.definitions[n].is_pooled]
    if not questions.slices or not (names := names[:most_measures]):
        return [], []
    largest = sorted(questions.slices.items(), key=lambda pair: (-len(pair[1]), pair[0]))

    def mean(name: str, rows: Ints) -> float | None:
        weights = questions.weights.get(name)
        value = mean_of(values[name][rows], None if weights is None else weights[rows])
        return value if value is not None and np.isfinite(value) else None

    means = [
        SliceMeans(label, len(rows), {name: mean(name, rows) for name in names})
        for label, rows in largest[:_MOST_SLICES]
    ]
    sign = results.report.definitions[names[0]].sign
    means.sort(key=lambda e: np.inf if (first := e.means[names[0]]) is None else sign * first)
    return names, means


def query_measures(results: Results) -> list[str]:
    """List the measures with values by query: gated ones first, then those that rank systems."""
    definitions, values = results.report.definitions, results.responses.values
    names = [
        n for n in results.report.measure_names if n in values and not np.isnan(values[n]).all()
    ]
    return sorted(names, key=lambda n: (not definitions[n].gated, not definitions[n].ranks_systems))


def regressed_measures(report: Report, verdict: Verdict) -> list[str]:
    """List the measures that regressed overall, then on a slice, with the primary one first."""
    changes = verdict.comparison.changes if verdict.comparison else []
    worse = [(name, bool(own.slice)) for name, own in changes if own.status == "regressed"]
    own = report.definitions
    worse.sort(key=lambda pair: (pair[1], not own[pair[0]].primary, own[pair[0]].order))
    return list(dict.fromkeys(name for name, _ in worse))


def answer_measures(results: Results) -> list[str]:
    names = query_measures(results)
    return [name for name in _OF_ANSWERS if name in names]


def strongest_reference(results: Results) -> str | None:
    references = results.report.references
    for measure in query_measures(results):
        sign = results.report.definitions[measure].sign
        means = {name: block.measures[measure] for name, block in references.items()}
        if known := {name: sign * mean for name, mean in means.items() if mean is not None}:
            best: str = max(sorted(known), key=known.__getitem__)
            return best
    return min(references, default=None)
