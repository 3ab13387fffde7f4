"""Items by the number of users who had them in training."""

from collections.abc import Callable

from recoeval.core.context import Context
from recoeval.systems.collaborative.recommender import ModelSettings, Ranker, Task, popular_ranker


class Settings(ModelSettings):
    def fit(self, context: Context) -> Callable[[Task], Ranker]:
        return popular_ranker
