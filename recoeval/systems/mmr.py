"""Maximal marginal relevance (Carbonell and Goldstein, 1998).

Each place goes to the candidate with the largest
(1 - diversity) x relevance - diversity x its highest cosine to an item already taken.
"""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from recoeval.model.arrays import Floats, Ints, Mask, Ragged
from recoeval.model.case import Queries, Run
from recoeval.model.components import StrategySettings
from recoeval.model.context import Candidates, Context, Strategy
from recoeval.model.corpus import Tags, feature_names, unit_features, with_unit_rows
from recoeval.model.hashing import rounded
from recoeval.model.progress import progress
from recoeval.systems.eligibility import Audiences, GroupCaps, allowed_items
from recoeval.systems.top_k import stacked

_CANDIDATES_FOR_EACH_PLACE = 10
_BLOCK_ENTRIES = 1 << 14
_NARROWEST_BLOCK = 64
_Cosines = Callable[[Ints], Floats]


class MmrStrategySettings(StrategySettings):
    needs: ClassVar[frozenset[str]] = frozenset({"item_similarity"})
    needs_ranked_candidates = True

    diversity: Annotated[float, Field(ge=0, le=1)]

    def build(self, context: Context) -> Strategy:
        return Diversifier(context, self.diversity)

    def candidate_depth(self, limit: int | None) -> int | None:
        return limit and limit * _CANDIDATES_FOR_EACH_PLACE


class Diversifier:
    def __init__(self, context: Context, diversity: float) -> None:
        self._context, self._diversity = context, diversity
        self._caps = GroupCaps(context.items, context.request)

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        found = candidates.fetch().lists.head(candidates.depth)
        pool = found.where(self._eligible(found, queries))
        step = max(1, _BLOCK_ENTRIES // int(pool.lengths.max(initial=_NARROWEST_BLOCK)))
        blocks = []
        with progress("diversifying", len(pool)) as advance:
            for start in range(0, len(pool), step):
                blocks.append(self._selected(pool.block(start, start + step)))
                advance(len(blocks[-1]))
        notes = []
        if skipped := len(found.codes) - len(pool.codes):
            notes.append(f"MMR passed over {skipped:,} candidates that would have broken a rule.")
        return Run(stacked(blocks), counts={"ineligible_candidates": skipped}, observations=notes)

    def _eligible(self, found: Ragged, queries: Queries) -> Mask:
        context, rows = self._context, found.owners()
        allowed = np.append(allowed_items(context.items, context.request), False)
        eligible = allowed[np.minimum(found.codes, len(context.items))]
        eligible &= found.locate(rows, found.codes) == np.arange(len(rows))
        if audiences := Audiences.of(context.items, context.request, queries):
            eligible[eligible] = audiences.allow(found.where(eligible))
        may_repeat = context.request.allow_seen and context.interactions is not None
        if queries.seed_items is not None and not may_repeat:
            eligible &= queries.seed_items.locate(rows, found.codes) < 0
        return eligible

    def _selected(self, pool: Ragged) -> Ragged:
        if not len(pool.codes):
            return Ragged(pool.offsets, pool.codes, np.empty(0))
        request, rows = self._context.request, np.arange(len(pool))
        width = int(pool.lengths.max())
        is_open = np.arange(width) < pool.lengths[:, None]
        items = np.full(is_open.shape, pool.codes[0])
        items[is_open] = pool.codes
        worth = (1 - self._diversity) * _relevance(pool, is_open)
        cosines, nearest = _cosines(self._context, items), np.zeros(items.shape)
        places = min(request.limit or width, width)
        taken, scores = np.zeros((len(pool), places), np.int32), np.empty((len(pool), places))
        for place in range(places):
            for row in rows.tolist() if self._caps else ():
                is_open[row] &= self._caps.has_room(taken[row, :place], items[row])
            gains = np.where(is_open, rounded(worth - self._diversity * nearest), -np.inf)
            best = gains.argmax(axis=1)
            taken[:, place], scores[:, place] = items[rows, best], gains[rows, best]
            is_open[rows, best] = False
            np.maximum(nearest, cosines(taken[:, place]), out=nearest)
        kept = np.isfinite(scores) if request.min_score is None else scores >= request.min_score
        lists = Ragged(np.arange(len(pool) + 1) * places, taken.ravel(), scores.ravel())
        return lists.where(kept.ravel())


def _relevance(pool: Ragged, filled: Mask) -> Floats:
    """Scale each row from 1 for its first candidate to 0: by score if scores fall, or by rank."""
    ranks = np.broadcast_to(-np.arange(filled.shape[1], dtype=np.float64), filled.shape)
    last = np.arange(len(pool)), np.maximum(pool.lengths - 1, 0)
    scores = np.zeros(filled.shape)
    if pool.values is not None:
        scores[filled] = pool.values
    with np.errstate(invalid="ignore", over="ignore"):
        falls = ((np.diff(scores) <= 0) | ~filled[:, 1:]).all(axis=1)
        spread = scores[:, 0] - scores[last]
    scores = np.where((falls & np.isfinite(spread) & (spread > 0))[:, None], scores, ranks)
    spread = scores[:, 0] - scores[last]
    relevance: Floats = (scores - scores[last][:, None]) / np.where(spread > 0, spread, 1)[:, None]
    return relevance


def _cosines(context: Context, items: Ints) -> _Cosines:
    """A function from one item for each row of `items` to its cosines with that row."""
    corpus = context.items
    if corpus.vectors is not None:
        vectors = unit_features(corpus, items.ravel()).reshape(*items.shape, -1)
        return lambda taken: np.einsum("ijk,ik->ij", vectors, unit_features(corpus, taken))
    # A constraint can have a column's cells read as lists.
    listed = tuple(name for name, column in corpus.fields.items() if isinstance(column, Tags))
    features = context.memo(("mmr features", listed), lambda: _sparse_features(context))
    distinct, places = np.unique(items, return_inverse=True)
    columns, places = features[distinct].T.tocsr(), places.reshape(items.shape)

    def cosines(taken: Ints) -> Floats:
        own, rows = np.unique(taken, return_inverse=True)
        products: Floats = (features[own] @ columns).toarray()
        return products[rows[:, None], places]

    return cosines


def _sparse_features(context: Context) -> Any:
    """Return unit rows of the items' features, or of their users where they have none."""
    corpus = context.items
    if feature_names(corpus):
        return unit_features(corpus, np.arange(len(corpus)))
    from recoeval.systems.collaborative.recommender import as_matrix

    assert context.interactions is not None
    return with_unit_rows(as_matrix(context.interactions.histories, len(corpus)).T.tocsr())
