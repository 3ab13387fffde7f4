"""The ranking formulas. R is a query's number of relevant items, L its list's length, k the cutoff.

The `trec` dialect equals `trec_eval -c`. The others follow the library of that name.
"""

import numpy as np

from recoeval.core.arrays import Floats, Ints
from recoeval.measures.hits import Hits


def _ratio(numerator: Floats, denominator: Floats | Ints | int) -> Floats:
    """Zero where there is nothing to divide by: such a query scores 0 and is counted."""
    positive = np.greater(denominator, 0)
    ratio: Floats = np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=positive)
    return ratio


def _capped(counts: Ints, k: int | None) -> Ints:
    return counts if k is None else np.minimum(counts, k)


def _found(hits: Hits, k: int | None) -> Floats:
    return hits.total(hits.relevant & hits.within(k))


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
