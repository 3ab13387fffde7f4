"""Chooses the users of `case.sample`, and leaves the rest of the training side in its parts."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from recoeval.cases.logs.parts import Parts
from recoeval.cases.logs.rows import Log, joined
from recoeval.cases.logs.splits import Split, SplitRows
from recoeval.model.arrays import Ints, Ragged, offsets_from
from recoeval.model.corpus import DeferredInteractions
from recoeval.model.errors import InputError
from recoeval.model.hashing import Digest
from recoeval.model.ids import Ids
from recoeval.model.memory import free_bytes

if TYPE_CHECKING:
    import polars as pl

    from recoeval.cases.logs.further import LaterColumns

_UNTESTED = np.iinfo(np.uint64).max
_BYTES_OF_A_PAIR = 24


def user_hashes(split: Split, people: Mapping[str, str]) -> Ints:
    """Return the first 64 bits of each tested user's hash. A session has that of its user."""
    test = split.test
    tested = np.flatnonzero(np.bincount(test.users))
    ids = test.user_ids.take(tested)
    digits = "".join(map(_hash_of, map(people.get, ids, ids) if people else ids))
    hashes = np.full(len(test.user_ids), _UNTESTED, np.uint64)
    hashes[tested] = np.frombuffer(bytes.fromhex(digits), ">u8")[::2]
    return hashes


def _hash_of(user: str) -> str:
    """MD5 never changes between versions, as the hashes of Python and Polars do."""
    return hashlib.md5(user.encode(), usedforsecurity=False).hexdigest()


def highest_hash(folds: Sequence[Parts[Ints]], size: int) -> np.uint64:
    """Return the hash that admits `size` users in all folds together, and some in each."""
    lowest: Ints = np.empty(0, np.uint64)
    needed = np.uint64(0)
    for fold in folds:
        for own in fold:
            bound = lowest[-1] if len(lowest) == size else _UNTESTED
            # `np.union1d` hashes, which takes many times as long as a sort.
            both = np.sort(np.concatenate([lowest, own[own < bound]]))
            lowest = np.delete(both, np.flatnonzero(both[1:] == both[:-1]))[:size]
        needed = max(needed, min(fold.each(lambda own: own.min(initial=_UNTESTED))))
    return max(needed, np.uint64(lowest[-1]))


def sampled_sides(
    sides: Parts[SplitRows], hashes: Parts[Ints], highest: np.uint64, later: "LaterColumns | None"
) -> SplitRows:
    """Return all rows of the sample's users, on the sides that the whole log's split gave them."""

    def chosen(own: SplitRows, hashes: Ints) -> SplitRows:
        train, test = (side.of_users(hashes <= highest) for side in (own.train, own.test))
        return replace(own, train=train, test=test)

    kept = iter(sides.map(chosen, hashes))
    first = next(kept)
    # All parts have the same items, and each keeps its file open through its copy of their ids.
    rest = [[replace(log, item_ids=Ids()) for log in (own.train, own.test)] for own in kept]
    train, test = map(joined, zip([first.train, first.test], *rest, strict=True))
    if later is not None:
        train, test = replace(train, further=later), replace(test, further=later)
    return replace(first, train=train, test=test)


class TrainingSide:
    """The training side of all users, in parts. `codes` turns a log's item into the corpus's."""

    def __init__(self, pairs: Parts[Log], events: Callable[[], Parts[Log]], codes: Ints) -> None:
        self._pairs, self._events, self._codes = pairs, events, codes

    def deferred(
        self, popularity: Ints, users: int, scan: "Callable[[], pl.LazyFrame]"
    ) -> DeferredInteractions:
        rows = int(popularity.sum())
        load = partial(self._loaded, rows)
        return DeferredInteractions(load, popularity, users, self._hash(users, rows), scan)

    def _hash(self, users: int, rows: int) -> str:
        """Return what the fingerprint of the whole `Interactions` would be."""
        digest = Digest("split").texts_in_parts(self._pairs.map(_users))
        digest.array_in_parts(users + 1, self._offsets(self._pairs), "<i8")
        digest.array_in_parts(
            rows, self._pairs.each(lambda log: self._codes.take(log.items)), "<i4"
        )
        for name in ("ratings", "times"):
            if getattr(self._pairs.first(), name) is None:
                digest.array(None, "<f8")
            else:
                digest.array_in_parts(rows, (getattr(log, name) for log in self._pairs), "<f8")
        return digest.hex()

    def _offsets(self, logs: Parts[Log]) -> Iterator[Ints]:
        yield (offsets := np.zeros(1, np.int64))
        for counts in logs.each(lambda log: np.bincount(log.users)):
            if len(counts):
                yield (offsets := offsets[-1] + offsets_from(counts[counts > 0])[1:])

    def _loaded(self, rows: int, field: str) -> Any:
        """Load one field of `Interactions`."""
        if field == "users":
            return Ids(user for own in self._pairs.each(_users) for user in own)
        if (needed := _BYTES_OF_A_PAIR * rows) > (free := free_bytes()):
            raise InputError(
                f"the system asks for all {rows:,} training rows, which need about "
                f"{needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free",
                "case.sample",
                "shorten the log with case.since, or train your own system from context.scan()",
            )
        if field == "times":
            return _column(self._pairs, "times")
        logs = self._pairs if field == "histories" else self._events().stored()
        codes = np.concatenate(list(logs.each(lambda log: self._codes.take(log.items))))
        ratings = _column(logs, "ratings") if field == "histories" else None
        return Ragged(np.concatenate(list(self._offsets(logs))), codes, ratings)


def _users(log: Log) -> list[str]:
    return log.user_ids.take(np.flatnonzero(np.bincount(log.users)))


def _column(logs: Parts[Log], name: str) -> Any:
    if getattr(logs.first(), name) is None:
        return None
    return np.concatenate(list(logs.each(lambda log: getattr(log, name).copy())))
