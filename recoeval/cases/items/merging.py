"""Rows that repeat an id become one track, with the same result in any order of rows."""

from typing import TypeVar

import numpy as np

from recoeval.core.arrays import Floats, Ints, Mask, Ragged, Vectors
from recoeval.core.corpus import Field, Labels, Numbers, Tags

Values = TypeVar("Values", Floats, Vectors)


class Merger:
    """Tags are united. Of other values a gap gives way, and in a conflict the lowest is kept.

    `conflicts` holds, for each column that has any, the number of tracks and two rows of one.
    """

    def __init__(self, tracks: Ints, size: int) -> None:
        self._tracks, self._size = tracks, size
        self.conflicts: dict[str, tuple[int, tuple[int, int]]] = {}

    def field(self, name: str, column: Field) -> Field:
        if isinstance(column, Tags):
            return self.tags(column)
        if isinstance(column, Labels):
            return self.labels(name, column)
        values = column.values[:, None]
        return Numbers(self._lowest(name, values, ~np.isnan(column.values), np.nan)[:, 0])

    def labels(self, name: str, column: Labels) -> Labels:
        codes = self._lowest(name, column.codes[:, None].astype(np.float64), column.codes >= 0, -1)
        return Labels(codes[:, 0].astype(np.int32), column.names)

    def tags(self, column: Tags) -> Tags:
        width = max(1, len(column.names))
        owners = self._tracks[column.rows.owners()].astype(np.int64)
        # np.unique would hash, which is many times slower than a sort for millions of keys.
        pairs = np.sort(owners * width + column.rows.codes)
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        return Tags(Ragged.from_pairs(self._size, pairs // width, pairs % width), column.names)

    def vectors(self, vectors: Vectors) -> Vectors:
        return self._lowest("vector", vectors, np.asarray(vectors.any(axis=1)), 0)

    def _lowest(self, name: str, values: Values, present: Mask, gap: float) -> Values:
        rows = np.flatnonzero(present)
        kept = np.full(self._size, -1)
        kept[self._tracks[rows]] = rows
        repeats = rows[kept[self._tracks[rows]] != rows]
        odd = repeats[(values[repeats] != values[kept[self._tracks[repeats]]]).any(axis=1)]
        if len(odd):
            rivals = np.concatenate([odd, kept[self._tracks[odd]]])
            first, second = sorted((int(odd[0]), int(rivals[len(odd)])))
            rivals = rivals[np.lexsort(values[rivals].T[::-1])]
            tracks, lowest = np.unique(self._tracks[rivals], return_index=True)
            kept[tracks] = rivals[lowest]
            self.conflicts[name] = len(tracks), (first, second)
        merged: Values = values[kept]
        merged[kept < 0] = gap
        return merged
