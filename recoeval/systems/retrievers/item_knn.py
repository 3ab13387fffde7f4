"""Item-based neighbours (Deshpande and Karypis, 2004).

An item's score is the sum of its similarities to those items of the history that count it among
their nearest. Similarity is shared users / (sqrt(users of one x users of the other) + shrink).
"""

from collections.abc import Callable
from functools import partial

from pydantic import NonNegativeFloat, PositiveInt

from recoeval.core.context import Context
from recoeval.systems.collaborative.neighbours import nearest_items
from recoeval.systems.collaborative.recommender import ModelSettings, Ranker, Task
from recoeval.systems.collaborative.sparse_scores import SparseScores, ranker_by_sums
from recoeval.systems.collaborative.training import training_of


class Settings(ModelSettings):
    neighbors: PositiveInt
    shrink: NonNegativeFloat

    def fit(self, context: Context) -> Callable[[Task], Ranker]:
        def build() -> SparseScores:
            return SparseScores(nearest_items(training_of(context), self.neighbors, self.shrink))

        return partial(
            ranker_by_sums, context.memo(("item_knn", self.neighbors, self.shrink), build)
        )
