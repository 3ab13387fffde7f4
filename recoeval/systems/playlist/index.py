"""The library laid out for one quick pass. Jobs with other weights or requests share it."""

import numpy as np

from recoeval.core.arrays import Ints, Ragged, Vectors, offsets_from
from recoeval.core.context import Context
from recoeval.systems.playlist.signals import novelty
from recoeval.systems.playlist.tracks import Tracks, library, row_blocks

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
        self._sizes = tags.lengths.astype(np.min_scalar_type(int(tags.lengths.max(initial=0))))
        self._common = {}
        for tag in np.flatnonzero(counts > len(tags) * _COMMON_TAG).tolist():
            self._common[tag] = np.zeros(len(tags), np.uint8)
            self._common[tag][self.postings.row(tag)] = 1

    def add_jaccard(self, total: Vectors, wanted: Ints, weight: float, scratch: Vectors) -> None:
        """`scratch` has two rows as long as `total`."""
        postings = {tag: self.postings.row(tag) for tag in wanted.tolist()}
        counts = np.zeros(len(total), self._sizes.dtype)
        for tag, tracks in postings.items():
            if tag in self._common:
                counts += self._common[tag]
            else:
                counts[tracks] += 1
        touched: Ints | slice = slice(None)
        if sum(map(len, postings.values())) < len(total) * _MANY_POSTINGS:
            touched = np.concatenate(list(postings.values()))
            counts = counts[touched]
        shared, either = scratch[:, : len(counts)]
        shared[:], either[:] = counts, self._sizes[touched] - counts
        either += len(wanted)
        shared /= either
        shared *= weight
        # A track that stands in several postings is given the same sum each time.
        total[touched] += shared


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
