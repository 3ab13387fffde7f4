"""The ranking measures: their formulas, their names and their usual other spellings.

R is a query's number of relevant items, L its list's length, and k the cutoff. The `trec` dialect
equals `trec_eval -c`. The others follow the library of that name.
"""

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from recoeval.measures.hits import Hits, find_hits, tie_extremes
from recoeval.measures.measure import Measure, MeasureOptions, Scoring, Values, mean_of
from recoeval.model.arrays import Floats, Ints

logger = logging.getLogger(__name__)
Formula = Callable[[Hits, int | None, str], Floats]

NAMES = (
    *("precision@k", "recall@k", "ndcg", "ndcg@k", "map", "map@k", "mrr", "mrr@k"),
    *("success@k", "rprec", "bpref", "judged@k"),
)
MEANINGS = {
    "precision": "the share of {top} that is relevant",
    "recall": "the share of a query's relevant items that are in {top}",
    "success": "the share of queries with a relevant item in {top}",
    "mrr": "1 over the rank of the first relevant item in {top}",
    "map": "the mean precision at each relevant item in {top}, where a missed one counts as 0",
    "ndcg": "how near {top} came to the ideal ranking, from 0 to 1; early ranks count most",
    "rprec": "the precision at rank R, for a query with R relevant items",
    "bpref": "how often relevant items rank above those that were judged not relevant",
    "judged": "the share of {top} that has a judgment",
}
_SPELLINGS = {
    "precision": ("p", "prec"),
    "recall": ("r",),
    "map": ("ap", "averageprecision"),
    "mrr": ("rr", "reciprank", "reciprocalrank"),
    "success": ("hitrate", "hit", "hits", "hr", "hitratio"),
    "rprec": ("rprecision",),
}
_CANONICAL = {other: name for name, others in _SPELLINGS.items() for other in others}
_WITH_CUTOFF = re.compile(r"(.*?)(?:[_-]?(?:cut|at))?[@_.-]?([1-9]\d{0,6})")


def find(name: str, options: MeasureOptions) -> Measure | None:
    match = _WITH_CUTOFF.fullmatch(name.lower())
    stem, cutoff = (match[1], int(match[2])) if match else (name.lower(), None)
    stem = re.sub(r"[_\- ]", "", stem)
    if stem == "hits" and cutoff is not None:
        logger.warning(
            "hits@%d is read as success@%d: 1 if any of the first %d is relevant. In ranx, hits "
            "counts the relevant items, which is precision@%d times %d.",
            *[cutoff] * 5,
        )
    stem = _CANONICAL.get(stem, stem)
    if (stem if cutoff is None else f"{stem}@k") not in NAMES:
        return None
    # Among judged items alone, the judged share would say nothing.
    judged_only = options.judged_only and stem != "judged"
    return Measure(
        stem if cutoff is None else f"{stem}@{cutoff}",
        partial(_compute, _FORMULAS[stem], cutoff, options.dialect, judged_only),
        {"version": 1, "dialect": options.dialect} | ({"judged_only": True} if judged_only else {}),
        needs=frozenset({"judgments"}),
        cutoff=cutoff,
        label="judged only" if judged_only else None,
    )


def _compute(
    formula: Formula, cutoff: int | None, dialect: str, judged_only: bool, scoring: Scoring
) -> Values:
    def per_query(hits: Hits) -> Floats:
        values = formula(_condensed(hits) if judged_only else hits, cutoff, dialect)
        unanswerable = scoring.case.judgments.unanswerable
        return values if unanswerable is None else np.where(unanswerable, np.nan, values)

    values = per_query(scoring.once(find_hits))
    if (extremes := scoring.once(tie_extremes)) is None:
        return Values(values)
    lowest, highest = (mean_of(per_query(hits)) for hits in extremes)
    if lowest is None or highest is None or lowest == highest:
        return Values(values)
    return Values(values, tie_range=(lowest, highest))


def _condensed(hits: Hits) -> Hits:
    """Drop the unjudged items from the lists, as trec_eval's -J does."""
    every = hits.within(None)
    return replace(hits, rank=hits.running_count(every), lengths=hits.total(every).astype(np.int64))


def precision(hits: Hits, k: int | None, dialect: str) -> Floats:
    """Relevant items in the first k, over k (lenskit: over L)."""
    assert k is not None
    return _ratio(_found(hits, k), _capped(hits.lengths, k) if dialect == "lenskit" else k)


def recall(hits: Hits, k: int | None, dialect: str) -> Floats:
    """Relevant items in the first k, over R (lenskit: over min(R, k))."""
    return _ratio(
        _found(hits, k), _capped(hits.relevant_totals, k if dialect == "lenskit" else None)
    )


def success(hits: Hits, k: int | None, dialect: str) -> Floats:
    """1 if any of the first k is relevant."""
    return np.minimum(_found(hits, k), 1.0)


def average_precision(hits: Hits, k: int | None, dialect: str) -> Floats:
    """The sum of the precision at each relevant item, over R.

    recbole divides by min(R, k), and lenskit by min(R, L).
    """
    precisions = hits.running_count(hits.relevant) / hits.rank
    possible = hits.relevant_totals
    if dialect == "recbole":
        possible = _capped(possible, k)
    elif dialect == "lenskit":
        possible = np.minimum(possible, _capped(hits.lengths, k))
    return _ratio(hits.total(hits.relevant & hits.within(k), precisions), possible)


def reciprocal_rank(hits: Hits, k: int | None, dialect: str) -> Floats:
    """1 over the rank of the first relevant item."""
    is_first = hits.relevant & (hits.running_count(hits.relevant) == 1)
    return hits.total(is_first & hits.within(k), 1 / hits.rank)


def r_precision(hits: Hits, k: int | None, dialect: str) -> Floats:
    """Precision at rank R."""
    early = hits.rank <= hits.relevant_totals[hits.query]
    return _ratio(hits.total(hits.relevant & early), hits.relevant_totals)


def bpref(hits: Hits, k: int | None, dialect: str) -> Floats:
    """The mean over R of 1 - min(n, R) / min(N, R) (Buckley and Voorhees, 2004).

    n counts the judged non-relevant items above a relevant one, and N all of them.
    """
    relevant = hits.relevant_totals
    non_relevant = hits.judged.where(hits.judged_grades >= 0).lengths - relevant
    above = np.minimum(hits.running_count(~hits.relevant), relevant[hits.query])
    penalty = _ratio(above.astype(np.float64), np.minimum(non_relevant, relevant)[hits.query])
    return _ratio(hits.total(hits.relevant, 1 - penalty), relevant)


def judged(hits: Hits, k: int | None, dialect: str) -> Floats:
    """Items among the first k that have a judgment, over k."""
    assert k is not None
    return hits.total(hits.within(k)) / k


def ndcg(hits: Hits, k: int | None, dialect: str) -> Floats:
    """The sum of gain / log2(rank + 1), over the ideal list's (Järvelin and Kekäläinen, 2002).

    The gain is the grade under trec, and 1 for a relevant item elsewhere. Under rectools the ideal
    list has k hits, and lenskit discounts by log2(max(rank, 2)).
    """

    def discount(rank: Ints) -> Floats:
        return 1 / np.log2(np.maximum(rank, 2) if dialect == "lenskit" else rank + 1)

    gain, all_gains = hits.grade, np.maximum(hits.judged_grades, 0)
    if dialect != "trec":
        gain = hits.relevant.astype(np.float64)
        all_gains = (hits.judged_grades >= max(hits.relevant_from, 0)).astype(np.float64)
    achieved = hits.total(hits.within(k), gain * discount(hits.rank))
    if dialect == "rectools" and k is not None:
        return achieved / float(discount(np.arange(1, k + 1)).sum())
    owners = hits.judged.owners()
    ideal_rank = np.arange(len(owners)) - hits.judged.offsets[owners] + 1
    if len(all_gains) and all_gains.min() < all_gains.max():
        all_gains = all_gains[np.lexsort((-all_gains, owners))]
    ideal = all_gains * discount(ideal_rank) * (True if k is None else ideal_rank <= k)
    return _ratio(achieved, np.bincount(owners, ideal, len(hits.judged)))


def _ratio(numerator: Floats, denominator: Floats | Ints | int) -> Floats:
    """Divide, with 0 where there is nothing to divide by: such a query scores 0 and is counted."""
    positive = np.greater(denominator, 0)
    ratio: Floats = np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=positive)
    return ratio


def _capped(counts: Ints, k: int | None) -> Ints:
    return counts if k is None else np.minimum(counts, k)


def _found(hits: Hits, k: int | None) -> Floats:
    return hits.total(hits.relevant & hits.within(k))


_FORMULAS: dict[str, Formula] = {
    "precision": precision,
    "recall": recall,
    "ndcg": ndcg,
    "map": average_precision,
    "mrr": reciprocal_rank,
    "success": success,
    "rprec": r_precision,
    "bpref": bpref,
    "judged": judged,
}
