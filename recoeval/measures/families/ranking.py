"""Ranking measures by name, in their canonical and their usual other spellings."""

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from recoeval.core.arrays import Floats
from recoeval.measures import ranking_formulas as formulas
from recoeval.measures.hits import Hits, find_hits, tie_extremes
from recoeval.measures.measure import Measure, MeasureOptions, Scoring, Values, mean_of

logger = logging.getLogger(__name__)
Formula = Callable[[Hits, int | None, str], Floats]

NAMES = (
    *("precision@k", "recall@k", "ndcg", "ndcg@k", "map", "map@k", "mrr", "mrr@k"),
    *("success@k", "rprec", "bpref", "judged@k"),
)
_FORMULAS: dict[str, Formula] = {
    "precision": formulas.precision,
    "recall": formulas.recall,
    "ndcg": formulas.ndcg,
    "map": formulas.average_precision,
    "mrr": formulas.reciprocal_rank,
    "success": formulas.success,
    "rprec": formulas.r_precision,
    "bpref": formulas.bpref,
    "judged": formulas.judged,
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


def _condensed(hits: Hits) -> Hits:
    """As if the lists held only their judged items, which is trec_eval's -J."""
    every = hits.within(None)
    return replace(hits, rank=hits.running_count(every), lengths=hits.total(every).astype(np.int64))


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
