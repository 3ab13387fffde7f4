"""Items that followed those of the history, with the latest events counting most.

score(j) = the sum over the history's items i of age(i)^-`age_decay` x transitions(i, j).
"""

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveInt

from recoeval.core.arrays import Ints, Ragged
from recoeval.core.context import Context
from recoeval.core.prefixes import Prefixes
from recoeval.systems.collaborative.fixed_order import FixedOrder
from recoeval.systems.collaborative.recommender import ModelSettings, Ranker, Task
from recoeval.systems.collaborative.training import as_matrix, training_of
from recoeval.systems.collaborative.transitions import Weighting, transitions
from recoeval.systems.top_k import top_in_rows

_Power = Annotated[float, Field(ge=0, le=10)]


class Settings(ModelSettings):
    window: Annotated[int, Field(ge=1, le=1000)]
    distance_decay: _Power
    backward: Annotated[float, Field(ge=0, le=10)]
    source_damping: Annotated[float, Field(ge=0, le=1)]
    target_damping: Annotated[float, Field(ge=0, le=1)]
    shrink: Annotated[float, Field(ge=0, le=1e4)]
    neighbors: PositiveInt
    history: PositiveInt
    age_decay: _Power

    def fit(self, context: Context) -> Callable[[Task], Ranker]:
        weighting = Weighting(*(getattr(self, own.name) for own in fields(Weighting)))

        def build() -> Any:
            log, training = context.interactions, training_of(context)
            assert log is not None
            rows = log.histories if log.sequences is None else log.sequences
            sequences = Ragged(rows.offsets, training.columns[rows.codes])
            return transitions(sequences, training.counts, weighting)

        return partial(self._ranker, context.memo(("next_item", weighting), build))

    def _ranker(self, weights: Any, task: Task) -> Ranker:
        from scipy.sparse import diags_array, hstack, vstack

        width, ordered = len(task.allowed), _in_order(task)
        if not task.allowed.all():
            weights = weights @ diags_array(task.allowed.astype(np.float64), format="csr")
        # The lower half bars the excluded items within the one product, which saves a sparse sum.
        weights = vstack([weights, diags_array(np.full(width, -np.inf), format="csr")], "csr")
        popular = FixedOrder(-1 / task.training.counts, task.allowed)

        def top(rows: Ints, depth: int, excluded: Ragged) -> Ragged:
            recent = ordered.take(rows).tail(self.history)
            ages = np.repeat(recent.offsets[1:], recent.lengths) - np.arange(len(recent.codes))
            history = as_matrix(recent, width, ages.astype(np.float64) ** -self.age_decay)
            scores = hstack([history, as_matrix(excluded, width)], "csr") @ weights
            found = top_in_rows(Ragged(scores.indptr, scores.indices, scores.data), depth)
            return _filled(found, popular, depth, excluded)

        longest = int(task.histories.lengths.max(initial=0))
        reach = min(width, self.history * self.neighbors)
        return Ranker(top, width=4 * (reach + longest))


def _in_order(task: Task) -> Prefixes:
    """In columns. Items without a training row are passed over."""
    if (history := task.queries.history) is None:
        return task.histories
    unknown = np.full(len(history.events.extra_ids), -1, np.int32)
    return history.items.recoded(np.concatenate([task.training.columns, unknown]))


def _filled(found: Ragged, popular: FixedOrder, depth: int, excluded: Ragged) -> Ragged:
    """Short lists go on with popular items, whose scores lie below zero."""
    if not len(short := np.flatnonzero(found.lengths < depth)):
        return found
    more = popular.top(depth, excluded.take(short))
    rows = short[more.owners()]
    is_new = found.locate(rows, more.codes) < 0
    assert found.values is not None
    assert more.values is not None
    owners = np.concatenate([found.owners(), rows[is_new]])
    places = Ragged.from_pairs(len(found), owners, np.arange(len(owners))).head(depth)
    codes = np.concatenate([found.codes, more.codes[is_new]])
    values = np.concatenate([found.values, more.values[is_new]])
    return Ragged(places.offsets, codes[places.codes], values[places.codes])
