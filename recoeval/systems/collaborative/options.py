"""The retrievers `popular`, `item_knn`, `next_item` and `als`."""

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from recoeval.model.arrays import Ints, Prefixes, Ragged, Vectors
from recoeval.model.context import Context
from recoeval.model.errors import InputError, missing_extra
from recoeval.model.memory import free_bytes
from recoeval.model.progress import progress
from recoeval.systems.collaborative.recommender import (
    FixedOrder,
    ModelSettings,
    Ranker,
    Task,
    as_matrix,
    popular_ranker,
    training_of,
)
from recoeval.systems.collaborative.sparse import (
    SparseScores,
    Weighting,
    filled,
    nearest_items,
    ranker_by_sums,
    transitions,
)
from recoeval.systems.top_k import ProductIndex

_Power = Annotated[float, Field(ge=0, le=10)]


class PopularRetrieverSettings(ModelSettings):
    """Ranks items by the number of users who had them in training."""

    def fit(self, context: Context) -> Callable[[Task], Ranker]:
        return popular_ranker


class ItemKnnRetrieverSettings(ModelSettings):
    """Item-based nearest neighbours (Deshpande and Karypis, 2004).

    An item's score is the sum of its similarities to those items of the history that count it among
    their nearest. Similarity is shared users / (sqrt(users of one x users of the other) + shrink).
    """

    neighbors: PositiveInt
    shrink: NonNegativeFloat

    def fit(self, context: Context) -> Callable[[Task], Ranker]:
        def build() -> SparseScores:
            return SparseScores(nearest_items(training_of(context), self.neighbors, self.shrink))

        return partial(
            ranker_by_sums, context.memo(("item_knn", self.neighbors, self.shrink), build)
        )


class NextItemRetrieverSettings(ModelSettings):
    """Ranks the items that followed those of the history. The latest events count most.

    score(j) = the sum over the history's items i of age(i)^-`age_decay` x transitions(i, j).
    """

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
        # Popular items fill short lists, with scores below zero.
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
    """Return each history in time order, as columns. Items without a training row are left out."""
    if (history := task.queries.history) is None:
        return task.histories
    unknown = np.full(len(history.events.extra_ids), -1, np.int32)
    return history.items.recoded(np.concatenate([task.training.columns, unknown]))


class AlsRetrieverSettings(ModelSettings):
    """Matrix factorisation for implicit feedback (Hu, Koren and Volinsky, 2008)."""

    factors: PositiveInt
    l2: PositiveFloat
    alpha: PositiveFloat
    iterations: PositiveInt

    def fit(self, context: Context) -> Callable[[Task], Ranker]:
        key = ("als", self.factors, self.l2, self.alpha, self.iterations, context.seed)
        random = context.random_for_training("als")
        return partial(
            _factor_ranker, *context.memo(key, lambda: self._factorised(context, random))
        )

    def _factorised(self, context: Context, random: Generator) -> tuple[Vectors, Vectors]:
        self._check_memory(context)
        try:
            from implicit.cpu.als import AlternatingLeastSquares
            from implicit.recommender_base import ModelFitError
        except ImportError:
            raise missing_extra("retriever=als", "als") from None
        from scipy.sparse import csr_matrix
        from threadpoolctl import threadpool_limits

        # Its own threads solve each row apart, so only those of BLAS could move a result.
        with threadpool_limits(1, "blas"), progress("fitting ALS", self.iterations) as advance:
            model = AlternatingLeastSquares(
                factors=self.factors,
                regularization=self.l2,
                alpha=self.alpha,
                iterations=self.iterations,
                random_state=random,
            )
            matrix = csr_matrix(training_of(context).matrix)
            try:
                model.fit(matrix, show_progress=False, callback=lambda *_: advance(1))
            except ModelFitError:
                fix = "raise retriever.l2, or lower retriever.alpha"
                raise InputError("ALS diverged", "retriever=als", fix) from None
        return model.user_factors, model.item_factors

    def _check_memory(self, context: Context) -> None:
        """Refuse a model that is too large, before the operating system ends the whole sweep."""
        needed = 4 * self.factors * (sum(training_of(context).matrix.shape) + self.factors)
        if needed > (free := free_bytes()):
            raise InputError(
                f"{self.factors:,} factors need {needed / 2**30:,.1f} GB of memory, and "
                f"{free / 2**30:.1f} GB are free",
                "retriever.factors",
                "use fewer factors",
            )


def _factor_ranker(users: Vectors, items: Vectors, task: Task) -> Ranker:
    index = ProductIndex(items, task.allowed)
    own = task.queries.user_ids.codes_in(task.training.log.users)
    return Ranker(lambda rows, depth, seen: index.top(users[own[rows]], depth, seen), own >= 0)
