"""User and item vectors that were trained elsewhere."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from recoeval.model.arrays import Ints, Vectors
from recoeval.model.context import Context
from recoeval.model.errors import InputError
from recoeval.model.id_matching import Overlap
from recoeval.model.ids import Ids
from recoeval.model.settings import LocalPath, Settings, Text
from recoeval.systems.collaborative.recommender import ModelSettings, Ranker, Task
from recoeval.systems.top_k import Matrix, ProductIndex

_Keyed = tuple[Ids, Vectors]


class VectorColumns(Settings):
    user_id: Text | None = None
    user_vector: Text | None = None
    item_id: Text | None = None
    item_vector: Text | None = None


class VectorsRetrieverSettings(ModelSettings):
    users: LocalPath
    items: LocalPath
    user_ids: LocalPath | None = None
    item_ids: LocalPath | None = None
    similarity: Literal["dot", "cosine"]
    columns: VectorColumns = VectorColumns()

    def fit(self, context: Context) -> Callable[[Task], Ranker]:
        from recoeval.io.vectors import read_keyed_vectors

        def read(path: Path, side: str, ids: Path | None) -> _Keyed:
            return context.memo(
                (path, side, ids, self.columns),
                lambda: read_keyed_vectors(path, side, ids, self.columns.model_dump()),
            )

        users = read(self.users, "user", self.user_ids)
        items = read(self.items, "item", self.item_ids)
        if users[1].shape[1] != items[1].shape[1]:
            raise InputError(
                f"user vectors have {users[1].shape[1]} numbers, and item vectors "
                f"{items[1].shape[1]}",
                f"{self.users} and {self.items}",
                "name their columns with retriever.columns.user_vector and item_vector; "
                "or export both from one model, with no other numeric column",
            )
        assert context.interactions is not None
        _rows_of(context.interactions.users, users[0], "user", self.users)
        return partial(self._ranker, context.items.ids, users, items)

    def _ranker(self, corpus: Ids, users: _Keyed, items: _Keyed, task: Task) -> Ranker:
        own = task.queries.user_ids.codes_in(users[0])
        theirs = _rows_of(Ids(corpus.take(task.training.items)), items[0], "item", self.items)
        index = ProductIndex(self._scaled(items[1][theirs]), task.allowed & (theirs >= 0))
        is_cold = task.histories.lengths == 0
        counts = {
            "users_without_vector": int((~is_cold & (own < 0)).sum()),
            "items_without_vector": int((theirs < 0).sum()),
        }
        notes = {
            "{:,} users with a history have no vector.": counts["users_without_vector"],
            "{:,} training items have no vector, and were not ranked.": int((theirs < 0).sum()),
            "{:,} users have a vector but no training row; check that the model was fitted on the "
            "training side alone.": int((is_cold & (own >= 0)).sum()),
        }
        return Ranker(
            lambda rows, depth, seen: index.top(self._scaled(users[1][own[rows]]), depth, seen),
            knows=own >= 0,
            counts=counts,
            observations=[text.format(count) for text, count in notes.items() if count],
        )

    def _scaled(self, vectors: Vectors) -> Matrix:
        if self.similarity == "dot":
            return vectors
        norms = np.linalg.norm(vectors.astype(np.float64), axis=1, keepdims=True)
        return vectors / np.where(norms > 0, norms, 1)


def _rows_of(wanted: Ids, given: Ids, side: str, path: Path) -> Ints:
    met, fix = Overlap(wanted, given), "give each vector the id that the log uses"
    met.require(f"the file has no vector for any training {side}", "the log", str(path), fix)
    return met.codes
