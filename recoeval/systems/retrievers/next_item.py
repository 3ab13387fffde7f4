"""Items that followed those of the history, with the latest events counting most.

score(j) = the sum over the history's items i of age(i)^-`age_decay` x transitions(i, j).
"""

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from recoeval.core.arrays import Ints, Ragged
from recoeval.core.context import Context
from recoeval.core.prefixes import Prefixes
from recoeval.systems.collaborative.fixed_order import FixedOrder
from recoeval.systems.collaborative.recommender import ModelSettings, Ranker, Task
from recoeval.systems.collaborative.sparse_scores import SparseScores, filled
from recoeval.systems.collaborative.training import as_matrix, training_of
from recoeval.systems.collaborative.transitions import Weighting, transitions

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

        def build() -> SparseScores:
            log, training = context.interactions, training_of(context)
            assert log is not None
            rows = log.histories if log.sequences is None else log.sequences
            sequences = Ragged(rows.offsets, training.columns[rows.codes])
            return SparseScores(transitions(sequences, training.counts, weighting))

        return partial(self._ranker, context.memo(("next_item", weighting), build))

    def _ranker(self, scores: SparseScores, task: Task) -> Ranker:
        width, ordered = len(task.allowed), _in_order(task)
        # Their scores lie below zero.
        popular = FixedOrder(-1 / task.training.counts, task.allowed)

        def top(rows: Ints, depth: int, excluded: Ragged) -> Ragged:
            recent = ordered.take(rows).tail(self.history)
            ages = np.repeat(recent.offsets[1:], recent.lengths) - np.arange(len(recent.codes))
            history = as_matrix(recent, width, ages.astype(np.float64) ** -self.age_decay)
            found = scores.top(history, depth, excluded, task.allowed)
            return filled(found, popular, depth, excluded)

        used = np.minimum(ordered.lengths, self.history)
        return Ranker(top, widths=scores.widths(used, task.histories.lengths))


def _in_order(task: Task) -> Prefixes:
    """In columns. Items without a training row are passed over."""
    if (history := task.queries.history) is None:
        return task.histories
    unknown = np.full(len(history.events.extra_ids), -1, np.int32)
    return history.items.recoded(np.concatenate([task.training.columns, unknown]))
