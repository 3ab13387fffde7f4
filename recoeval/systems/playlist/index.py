"""The library laid out for one quick pass. Jobs with other weights or requests share it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recoeval.core.arrays import Ints, Ragged, Vectors, offsets_from
from recoeval.core.context import Context
from recoeval.systems.playlist.signals import novelty
from recoeval.systems.playlist.tracks import Tracks, library, row_blocks

Counts = NDArray[np.unsignedinteger[Any]]

# Above these shares of the library, a pass over all of it beats following posting lists.
_COMMON_TAG = 1 / 64
_MANY_POSTINGS = 1 / 16


class TagIndex:
    """`postings` holds each tag's tracks, ascending."""

    def __init__(self, tags: Ragged) -> None:
        counts = np.bincount(tags.codes)
        # NumPy sorts 16-bit keys by radix.
        order = np.argsort(tags.codes.astype(np.min_scalar_type(len(counts))), kind="stable")
        self.postings = Ragged(offsets_from(counts), tags.owners()[order].astype(np.intp))
        self._sizes = tags.lengths.astype(np.min_scalar_type(2 * int(tags.lengths.max(initial=0))))
        self._common = {}
        for tag in np.flatnonzero(counts > len(tags) * _COMMON_TAG).tolist():
            self._common[tag] = np.zeros(len(tags), np.uint8)
            self._common[tag][self.postings.row(tag)] = 1

    def add_jaccard(self, total: Vectors, wanted: Ints, weight: float, scratch: Vectors) -> None:
        """`scratch` is as long as `total`."""
        tags = wanted.tolist()
        postings = [self.postings.row(tag) for tag in tags]
        if sum(map(len, postings)) >= len(total) * _MANY_POSTINGS:
            counts = self._counts(tags)
            total += _jaccard(counts, self._sizes, len(tags), weight, scratch)
        elif len(tags) == 1:
            np.add.at(total, postings[0], np.float32(weight) / self._sizes.take(postings[0]))
        else:
            touched = np.concatenate(postings)
            counts = np.zeros(len(total), self._sizes.dtype)
            np.add.at(counts, touched, counts.dtype.type(1))
            counts, sizes = counts.take(touched), self._sizes.take(touched)
            sums = _jaccard(counts, sizes, len(tags), weight, scratch[: len(touched)])
            sums += total.take(touched)
            # A track that stands in several postings is given the same sum each time.
            total[touched] = sums

    def _counts(self, tags: list[int]) -> Counts:
        counts = np.zeros(len(self._sizes), self._sizes.dtype)
        for tag in tags:
            if tag in self._common:
                counts += self._common[tag]
            else:
                np.add.at(counts, self.postings.row(tag), counts.dtype.type(1))
        return counts


def _jaccard(shared: Counts, sizes: Counts, wanted: int, weight: float, out: Vectors) -> Vectors:
    either = sizes - shared
    # A track has at most half as many tags as its type can count.
    either = either.astype(
        np.promote_types(either.dtype, np.min_scalar_type(2 * wanted)), copy=False
    )
    either += wanted
    np.divide(shared, either, out=out, dtype=np.float32)
    out *= weight
    return out


class Index:
    """`linear` has a column for each track: its unit vector, then its novelty."""

    def __init__(self, tracks: Tracks) -> None:
        self.linear = np.empty((tracks.vectors.shape[1] + 1, len(tracks)), np.float32)
        norms = np.where(tracks.norms > 0, tracks.norms, 1)
        for rows in row_blocks(tracks.vectors):
            self.linear[:-1, rows] = tracks.vectors[rows].T / norms[rows]
        self.linear[-1] = novelty(tracks.plays)
        self.styles, self.genres = TagIndex(tracks.styles), TagIndex(tracks.genres)


def index_of(context: Context) -> Index:
    return context.memo("playlist index", lambda: Index(library(context)))
