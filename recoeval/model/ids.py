"""Ids are strings. A code is an id's position in a column of ids."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recoeval.model.arrays import Ints

_MAX_INT64_DIGITS = 18


class Ids:
    """A column of ids. A reader may subclass it to keep millions of them out of Python objects."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values = list(values)

    @classmethod
    def in_tie_order(cls, values: Iterable[str]) -> "Ids":
        """The distinct values, sorted so that comparing two codes compares their ids."""
        distinct = list(set(values))
        return Ids(distinct[position] for position in tie_order(distinct).tolist())

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[str]:
        return iter(self.tolist())

    def __getitem__(self, code: int) -> str:
        return self.take(np.array([code]))[0]

    def tolist(self) -> list[str]:
        """Every id. The list is shared, so it must not be changed."""
        return self._values

    def take(self, codes: Ints) -> list[str]:
        if len(codes) * 8 < len(self):
            values = self.tolist()
            return [values[code] for code in codes.tolist()]
        taken: list[str] = self._objects[codes].tolist()
        return taken

    def find(self, ids: Iterable[str]) -> Ints:
        """The code of each of `ids`, or -1."""
        return np.fromiter(map(self._codes.get, ids, repeat(-1)), np.int32)

    def codes_in(self, other: "Ids") -> Ints:
        """For each id here, its code in `other`, or -1."""
        return other.find(self.tolist())

    @cached_property
    def _codes(self) -> dict[str, int]:
        return dict(zip(self.tolist(), range(len(self)), strict=True))

    @cached_property
    def _objects(self) -> NDArray[np.object_]:
        return np.array(self.tolist(), dtype=object)


def tie_key(identifier: str) -> tuple[int, int, str, str]:
    """The key that breaks ties: ids of digits come first, as numbers, then the rest as text."""
    if identifier.isascii() and identifier.isdigit():
        digits = identifier.lstrip("0")
        return 0, len(digits), digits, identifier
    return 1, 0, identifier, ""


def tie_order(ids: Sequence[str]) -> Ints:
    """The positions that put `ids` into the order of `tie_key`."""
    joined = "".join(ids)
    if joined.isascii() and joined.isdigit() and all(ids):
        lengths = np.fromiter(map(len, ids), np.int64, len(ids))
        if lengths.max() <= _MAX_INT64_DIGITS:
            numbers = np.fromiter(map(int, ids), np.int64, len(ids))
            # Between equal numbers, more zeros in front sort first; of zero itself, fewer do.
            return np.lexsort((np.where(numbers == 0, lengths, -lengths), numbers))
    keys: Sequence[Any] = list(map(tie_key, ids)) if any(map(str.isdigit, ids)) else ids
    return np.array(sorted(range(len(ids)), key=keys.__getitem__), dtype=np.int64)


def encode(ids: Sequence[str], known: Ids) -> tuple[Ints, Ids]:
    """Codes for `ids`, and the extra ids that `known` lacks, whose codes follow on from its own."""
    codes = known.find(ids)
    unknown = np.flatnonzero(codes < 0)
    unknown_ids = [ids[position] for position in unknown.tolist()]
    extra = Ids.in_tie_order(unknown_ids)
    codes[unknown] = len(known) + extra.find(unknown_ids)
    return codes, extra


def decode(codes: Ints, known: Ids, extra: Ids) -> list[str]:
    """The inverse of `encode`."""
    is_known = codes < len(known)
    if is_known.all():
        return known.take(codes)
    if not is_known.any():
        return extra.take(codes - len(known))
    ids = np.empty(len(codes), dtype=object)
    ids[is_known] = known.take(codes[is_known])
    ids[~is_known] = extra.take(codes[~is_known] - len(known))
    decoded: list[str] = ids.tolist()
    return decoded
