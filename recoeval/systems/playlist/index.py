"""Float32 estimates of every track's score, each within a stated margin of the exact one."""

from collections.abc import Iterator, Sequence

import numpy as np

from recoeval.core.arrays import Ints, Ragged, Vectors, offsets_from
from recoeval.core.context import Context
from recoeval.systems.playlist import signals
from recoeval.systems.playlist.tracks import Profile, Tracks, library

_BATCH_VALUES = 1 << 25
# Adding a whole row of bytes is quicker than following a posting list with this share of tracks.
_COMMON_SHARE = 1 / 64
# Roundings outside the dot product: of its two factors, of each other term and of their sum.
_OTHER_ROUNDINGS = 24


class TagIndex:
    """`postings` holds each tag's tracks, ascending."""

    def __init__(self, tags: Ragged) -> None:
        counts = np.bincount(tags.codes)
        # NumPy sorts 16-bit keys by radix.
        keys = tags.codes.astype(np.min_scalar_type(len(counts)))
        self.postings = Ragged(offsets_from(counts), tags.owners()[np.argsort(keys, kind="stable")])
        self._sizes = tags.lengths.astype(np.float32)
        self._count_type = np.min_scalar_type(int(tags.lengths.max(initial=0)))
        self._common = {}
        for tag in np.flatnonzero(counts > len(tags) * _COMMON_SHARE).tolist():
            self._common[tag] = np.zeros(len(tags), np.uint8)
            self._common[tag][self.postings.row(tag)] = 1

    def add_jaccard(self, total: Vectors, wanted: Ints, share: float, scratch: Vectors) -> None:
        counts = np.zeros(len(total), self._count_type)
        for tag in wanted.tolist():
            if tag in self._common:
                counts += self._common[tag]
            else:
                counts[self.postings.row(tag).astype(np.intp)] += 1
        shared, either = scratch
        np.copyto(shared, counts)
        np.subtract(self._sizes, shared, out=either)
        either += np.float32(len(wanted))
        shared /= either
        shared *= np.float32(share)
        total += shared


class Index:
    """It depends on the library alone, so that jobs with other weights or requests share it."""

    def __init__(self, tracks: Tracks) -> None:
        # A column for each track: its unit vector, then its novelty. Both enter the score linearly.
        self._linear = np.empty((tracks.vectors.shape[1] + 1, len(tracks)), np.float32)
        for rows, block in tracks.vector_blocks():
            block[~tracks.has_vector[rows]] = 0
            block /= np.where(tracks.has_vector[rows], tracks.norms[rows], 1)[:, None]
            self._linear[:-1, rows] = block.T
        self._linear[-1] = signals.novelty(tracks.plays)
        self.styles, self.genres = TagIndex(tracks.styles), TagIndex(tracks.genres)
        # Few pairs of popularity and year occur, so both signals are one look-up in a small table.
        self._popularities, popularity_of = np.unique(tracks.popularity, return_inverse=True)
        self._years, year_of = np.unique(tracks.year, return_inverse=True)
        width = max(1, len(self._years))
        pairs, self._pair_of = np.unique(popularity_of * width + year_of, return_inverse=True)
        self._pair_popularity, self._pair_year = np.divmod(pairs, width)
        largest_term = max(1.0, float(np.nanmax(abs(self._popularities), initial=0)) / 50)
        # A float32 sum of n products errs by at most n x eps / 2 times the sum of their sizes, in
        # any order of summation, and the shares keep that sum below 1. This is twice that bound.
        steps = len(self._linear) + _OTHER_ROUNDINGS
        self.margin = steps * float(np.finfo(np.float32).eps) * largest_term

    def estimates(self, profiles: Sequence[Profile], weights: signals.Weights) -> Iterator[Vectors]:
        """For each profile, the scores less a constant. Each array lasts until the next is read."""
        shares = signals.shares(weights)
        size = self._linear.shape[1]
        step = max(1, min(len(profiles), _BATCH_VALUES // max(1, size)))
        products, scratch = np.empty((step, size), np.float32), np.empty((2, size), np.float32)
        for start in range(0, len(profiles), step):
            batch = profiles[start : start + step]
            factors = np.zeros((len(batch), len(self._linear)), np.float32)
            factors[:, -1] = shares["novelty"]
            for row, profile in enumerate(batch):
                if profile.direction is not None:
                    factors[row, :-1] = profile.direction * (shares["sonic"] / 2)
            totals = np.matmul(factors, self._linear, out=products[: len(batch)])
            for profile, total in zip(batch, totals, strict=True):
                self._add_metadata(total, profile, shares, scratch)
                yield total

    def _add_metadata(
        self, total: Vectors, profile: Profile, shares: signals.Weights, scratch: Vectors
    ) -> None:
        if shares["popularity"] or shares["era"]:
            near = shares["popularity"] * signals.popularity(self._popularities, profile.popularity)
            era = shares["era"] * signals.era(self._years, profile.year)
            table = (near[self._pair_popularity] + era[self._pair_year]).astype(np.float32)
            total += table.take(self._pair_of, mode="wrap", out=scratch[0])
        if shares["style"] and len(profile.styles):
            self.styles.add_jaccard(total, profile.styles, shares["style"], scratch)
        if shares["genre"] and len(profile.genres):
            self.genres.add_jaccard(total, profile.genres, shares["genre"], scratch)


def index_of(context: Context) -> Index:
    return context.memo("playlist index", lambda: Index(library(context)))
