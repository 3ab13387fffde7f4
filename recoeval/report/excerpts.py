"""What a page picks from a run to show: measures, the worst queries and slices, and a sample."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from recoeval.measures.comparison import WORST_QUERIES, worst_first
from recoeval.measures.measure import mean_of
from recoeval.model.arrays import Floats, Ints
from recoeval.model.records.report import Report
from recoeval.model.records.results import Results
from recoeval.model.records.verdict import Verdict
from recoeval.report.faults import broken_rules

_WORST_SHARE = 0.7
_MOST_SLICES = 2000
_SLICED_MEASURES = 6
_OF_ANSWERS = ("correctness", "token_f1", "exact_match", "abstention", "faithfulness")


class Excerpt(NamedTuple):
    """Query rows, worst first by `measure`. `orders` has their order by each measure.

    The first `worst` rows are the worst of all queries. So are the first `each` of every order.
    """

    rows: list[int]
    measure: str | None
    orders: list[list[int]]
    worst: int
    each: int


class SliceMeans(NamedTuple):
    name: str
    size: int
    means: dict[str, float | None]


def excerpt(
    results: Results,
    others: Mapping[str, Floats],
    most: int,
    preferred: Sequence[str],
    ranks: Mapping[str, int],
) -> Excerpt:
    """Pick about `most` queries: the worst by each measure, the faulty ones and an even sample.

    The leading measure is the first `preferred` one that has values by query, if any has. The
    verdict's worst queries keep their `ranks`. Without any, the faulty queries come first.
    """
    size, values = len(results.questions.ids), results.responses.values
    names = query_measures(results)
    signs = {name: results.report.definitions[name].sign for name in names}
    gains = {n: signs[n] * (values[n] - others[n]) for n in names if n in others}
    losing = [name for name in gains if (gains[name] < 0).any()]
    gaining = [name for name in gains if (gains[name] > 0).any()]
    measure = next(iter([*(n for n in preferred if n in names), *losing, *gaining, *names]), None)

    def ranked(name: str, rows: Ints | slice = slice(None), most: int | None = None) -> Ints:
        before = others[name][rows] if name in others else None
        return worst_first(before, values[name][rows], signs[name], most)[0]

    order = np.arange(size) if measure is None else ranked(measure)
    # A system that failed on most queries still leaves room for those that it answered.
    failed, broken = sorted(results.responses.errors)[: most // 2], list(broken_rules(results))
    if ranks and measure not in others:
        # The old values are gone, and only the verdict still knows who lost most.
        known = np.array([ranks.get(query, size) for query in results.questions.ids])
        order = order[np.argsort(known[order], kind="stable")]
    elif not ranks:
        order = order[np.lexsort((~np.isin(order, broken), ~np.isin(order, failed)))]
    worst = each = size
    if size > most:
        worst = max(WORST_QUERIES, int(most * _WORST_SHARE))
        each = max(WORST_QUERIES, (most - worst) // (len(names) + 1))
        picks = [order[:worst], broken[:each], *(ranked(name, most=each) for name in names)]
        is_shown = np.isin(order, np.concatenate(picks))
        rest = np.flatnonzero(~is_shown)
        # Even steps through the ranking give the same sample each time, and cover its whole range.
        steps = np.linspace(0, len(rest) - 1, max(0, most - int(is_shown.sum())))
        is_shown[rest[steps.round().astype(np.int64)]] = True
        order = order[is_shown]
    places = np.argsort(order)
    orders = [
        list(range(len(order))) if name == measure else places[ranked(name, order[places])].tolist()
        for name in names
    ]
    return Excerpt(order.tolist(), measure, orders, worst, each)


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
    return verdict.comparison.regressed(report.definitions) if verdict.comparison else []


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
