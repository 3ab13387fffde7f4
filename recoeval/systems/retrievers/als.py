"""Matrix factorisation for implicit feedback (Hu, Koren and Volinsky, 2008)."""

from collections.abc import Callable
from functools import partial

from numpy.random import Generator
from pydantic import PositiveFloat, PositiveInt

from recoeval.core.arrays import Vectors
from recoeval.core.context import Context
from recoeval.core.errors import InputError, missing_extra
from recoeval.core.progress import progress
from recoeval.systems.collaborative.memory import free_bytes
from recoeval.systems.collaborative.recommender import ModelSettings, Ranker, Task
from recoeval.systems.collaborative.training import training_of
from recoeval.systems.top_k import ProductIndex


def _ranker(users: Vectors, items: Vectors, task: Task) -> Ranker:
    index = ProductIndex(items, task.allowed)
    own = task.queries.user_ids.codes_in(task.training.users)
    return Ranker(lambda rows, depth, seen: index.top(users[own[rows]], depth, seen), own >= 0)


class Settings(ModelSettings):
    factors: PositiveInt
    l2: PositiveFloat
    alpha: PositiveFloat
    iterations: PositiveInt

    def fit(self, context: Context) -> Callable[[Task], Ranker]:
        key = ("als", self.factors, self.l2, self.alpha, self.iterations, context.seed)
        random = context.random_for_training("als")
        return partial(_ranker, *context.memo(key, lambda: self._factorised(context, random)))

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
        """The system would end the whole process, and a sweep with it, before Python noticed."""
        needed = 4 * self.factors * (sum(training_of(context).matrix.shape) + self.factors)
        if needed > (free := free_bytes()):
            raise InputError(
                f"{self.factors:,} factors need {needed / 2**30:,.1f} GB of memory, and "
                f"{free / 2**30:.1f} GB are free",
                "retriever.factors",
                "use fewer factors",
            )
