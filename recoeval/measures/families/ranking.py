"""The ranking measures: their formulas, their names and their usual other spellings.

R is a query's number of relevant items, L its list's length, and k the cutoff. The `trec` dialect
equals `trec_eval -c`. The others follow the library or the tool of that name.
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
from recoeval.model.errors import InputError

logger = logging.getLogger(__name__)
Formula = Callable[[Hits, int | None, str], Floats]

NAMES = (
    *("precision@k", "recall@k", "ndcg", "ndcg@k", "map", "map@k", "mrr", "mrr@k"),
    *("success@k", "rprec", "bpref", "judged@k", "err@k"),
    *("ndcg_exp", "ndcg_exp@k", "dcg@k", "cg@k"),
)
MEANINGS = {
    "precision": "the share of {top} that is relevant",
    "recall": "the share of a query's relevant items that are in {top}",
    "success": "the share of queries with a relevant item in {top}",
    "mrr": "1 over the rank of the first relevant item in {top}",
    "map": "the mean precision at each relevant item in {top}, where a missed one counts as 0",
    "ndcg": "how near {top} came to the ideal ranking, from 0 to 1; early ranks count most",
    "ndcg_exp": "how near {top} came to the ideal ranking, where each grade doubles the gain",
    "dcg": "the sum of the gains in {top}; early ranks count most",
    "cg": "the sum of the grades in {top}",
    "err": "1 over the rank in {top} at which a reader is expected to be satisfied",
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
    "err": ("expectedreciprocalrank",),
    "ndcg_exp": ("ndcgexp", "expndcg", "ndcgburges"),
}
_CANONICAL = {other: name for name, others in _SPELLINGS.items() for other in others}
_EXPONENTIAL = ("elasticsearch", "quepid")
_QUEPID_TOP_GRADE = 3
# Up to here, the gains overflow neither a sum nor a variance.
_LARGEST_EXPONENT = 100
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
    if options.dialect == "quepid" and stem == "ndcg" and "cut" in name.lower():
        stem = "ndcg_exp"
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
        if (about_tools := scoring.case.judgments.about_tools_alone) is not None:
            values = np.where(about_tools, np.nan, values)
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
    """Relevant items in the first k, over k (lenskit, elasticsearch and quepid: over L)."""
    assert k is not None
    is_over_length = dialect in ("lenskit", "elasticsearch", "quepid")
    return _ratio(_found(hits, k), _capped(hits.lengths, k) if is_over_length else k)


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


def cumulative_gain(hits: Hits, k: int | None, dialect: str) -> Floats:
    """The sum of the grades in the first k."""
    return hits.total(hits.within(k), hits.grade)


def dcg(hits: Hits, k: int | None, dialect: str) -> Floats:
    """The sum of gain / log2(rank + 1). lenskit discounts by log2(max(rank, 2))."""
    gains = _gains(hits.grade, hits.relevant_from, dialect)
    return hits.total(hits.within(k), gains * _discounts(hits.rank, dialect))


def ndcg(hits: Hits, k: int | None, dialect: str) -> Floats:
    """DCG over that of the ideal list (Järvelin and Kekäläinen, 2002).

    The ideal list has k hits under rectools. It is cut at L under elasticsearch, and is not cut
    under quepid.
    """
    achieved = dcg(hits, k, dialect)
    if dialect == "rectools" and k is not None:
        return achieved / float(_discounts(np.arange(1, k + 1), dialect).sum())
    if dialect == "elasticsearch":
        return _ratio(achieved, _ideal_dcg(hits, _capped(hits.lengths, k), dialect))
    return _ratio(achieved, _ideal_dcg(hits, None if dialect == "quepid" else k, dialect))


def exponential_ndcg(hits: Hits, k: int | None, dialect: str) -> Floats:
    """nDCG with the gain 2^grade - 1 (Burges et al., 2005), the same under every dialect."""
    return _ratio(dcg(hits, k, _EXPONENTIAL[0]), _ideal_dcg(hits, k, _EXPONENTIAL[0]))


def expected_reciprocal_rank(hits: Hits, k: int | None, dialect: str) -> Floats:
    """The sum of 1 / rank times the chance that a reader stops there (Chapelle et al., 2009).

    An item satisfies with the chance (2^grade - 1) / 2^top, where top is the highest grade of all
    the judgments, and at least 3 under quepid.
    """
    top = hits.judged_grades.max(initial=_QUEPID_TOP_GRADE if dialect == "quepid" else 0)
    satisfies = np.exp2(hits.grade - top) - np.exp2(-top)
    place = hits.running_count(hits.within(None))
    reads_on, total = np.ones(len(hits.judged)), np.zeros(len(hits.judged))
    counted = np.flatnonzero(hits.within(k))
    counted = counted[np.argsort(place[counted], kind="stable")]
    # Each step takes every query's next judged item.
    for step in np.split(counted, np.flatnonzero(np.diff(place[counted])) + 1):
        query = hits.query[step]
        total[query] += reads_on[query] * satisfies[step] / hits.rank[step]
        reads_on[query] *= 1 - satisfies[step]
    return total


def _gains(grades: Floats, relevant_from: float, dialect: str) -> Floats:
    """The grade under trec, 2^grade - 1 under elasticsearch and quepid, and else 1 if relevant."""
    if dialect == "trec":
        return np.maximum(grades, 0)
    if dialect not in _EXPONENTIAL:
        return (grades >= max(relevant_from, 0)).astype(np.float64)
    if (highest := grades.max(initial=0)) > _LARGEST_EXPONENT:
        cause = f"the grade {highest:g} is too large for the gain 2^grade - 1"
        raise InputError(cause, "measures", "measure ndcg under dialect=trec")
    return np.exp2(np.maximum(grades, 0)) - 1


def _discounts(rank: Ints, dialect: str) -> Floats:
    return 1 / np.log2(np.maximum(rank, 2) if dialect == "lenskit" else rank + 1)


def _ideal_dcg(hits: Hits, depth: Ints | int | None, dialect: str) -> Floats:
    """The DCG of the judged items in their best order, down to one depth or each query's own."""
    gains, owners = _gains(hits.judged_grades, hits.relevant_from, dialect), hits.judged.owners()
    rank = np.arange(len(owners)) - hits.judged.offsets[owners] + 1
    if len(gains) and gains.min() < gains.max():
        gains = gains[np.lexsort((-gains, owners))]
    ideal = gains * _discounts(rank, dialect)
    if depth is not None:
        ideal *= rank <= (depth if isinstance(depth, int) else depth[owners])
    return np.bincount(owners, ideal, len(hits.judged)).astype(np.float64)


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
    "ndcg_exp": exponential_ndcg,
    "dcg": dcg,
    "cg": cumulative_gain,
    "err": expected_reciprocal_rank,
    "map": average_precision,
    "mrr": reciprocal_rank,
    "success": success,
    "rprec": r_precision,
    "bpref": bpref,
    "judged": judged,
}
