"""A log in parts that are worked on one by one, so that it need not fit in memory.

Each part has all rows of a range of users, and the ranges follow the tie order. A split's rules
therefore hold within a part, and only the cutoff and the counts need them all. A log that was read
whole is a single part in memory, and takes the same path.
"""

import math
import mmap
import pickle
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Generic, TypeVar

import numpy as np
import orjson

from recoeval.io.files import temporary_folder
from recoeval.model.arrays import Floats, Ints
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids

if TYPE_CHECKING:
    import polars as pl

T = TypeVar("T")
R = TypeVar("R")

_ALIGNMENT = 64
_MARK_EVERY = 1024


class NeedsWholeLogError(Exception):
    """The log has a form that can only be read whole. The message says which."""


class Scratch:
    """A temporary folder that lasts as long as anything refers to it."""

    def __init__(self) -> None:
        stack = ExitStack()
        self.folder, self.numbers = stack.enter_context(temporary_folder()), count()
        weakref.finalize(self, stack.close)


class ScratchFile:
    """A file that is deleted once nothing refers to it."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch, self.path = scratch, scratch.folder / str(next(scratch.numbers))
        weakref.finalize(self, _remove, self.path)

    @contextmanager
    def appending(self) -> Iterator[BinaryIO]:
        try:
            with self.path.open("ab") as stream:
                yield stream
        except OSError as error:
            cause = f"cannot keep the log's parts on disk: {error.strerror or error}"
            fix = "set TMPDIR to a disk with 100 bytes free for each row, or set case.since"
            raise InputError(cause, str(self.path.parent), fix) from None


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


class Parts(Generic[T]):
    """A value for each part. Without a `scratch` folder there is one part, which is in memory."""

    def __init__(self, makers: Sequence[Callable[[], T]], scratch: Scratch | None = None) -> None:
        self._makers, self._scratch = makers, scratch

    @staticmethod
    def of(value: R) -> "Parts[R]":
        return Parts([lambda: value])

    def __len__(self) -> int:
        return len(self._makers)

    def __iter__(self) -> Iterator[T]:
        return self.each(lambda value: value)

    def first(self) -> T:
        return self._makers[0]()

    def map(self, work: Callable[..., R], *others: "Parts[Any] | Sequence[Any]") -> "Parts[R]":
        """Apply `work` to each part and its entries in `others`. On disk, that is put off."""

        def make(at: int) -> R:
            own = (o._makers[at]() if isinstance(o, Parts) else o[at] for o in (self, *others))
            return work(*own)

        if self._scratch is None:
            return Parts.of(make(0))
        return Parts([partial(make, at) for at in range(len(self))], self._scratch)

    def each(self, work: Callable[[T], R]) -> Iterator[R]:
        """Yield the result of `work` for each part in order, holding a few parts at a time."""
        if self._scratch is None:
            return iter([work(self.first())])
        from recoeval.io.tables.cells import in_threads

        return in_threads(lambda make: work(make()), self._makers)

    def sum(self, work: Callable[[T], Any]) -> Any:
        return sum(self.each(work))

    def stored(self) -> "Parts[T]":
        """Compute the parts now, and keep them on disk for several passes."""
        if self._scratch is None:
            return self
        return Parts(list(self.each(partial(_stored, self._scratch))), self._scratch)

    def frame(self, rows_of: "Callable[[T], pl.LazyFrame]") -> "pl.LazyFrame":
        """Return the parts' rows as one frame, whose files last as long as the scratch folder."""
        if (scratch := self._scratch) is None:
            return rows_of(self.first())
        import polars as pl

        def written(value: T) -> pl.LazyFrame:
            path = scratch.folder / str(next(scratch.numbers))
            rows_of(value).sink_parquet(path, compression="lz4")
            return pl.scan_parquet(path, glob=False, hive_partitioning=False)

        return pl.concat(self.each(written), how="vertical_relaxed")


def _stored(scratch: Scratch, value: T) -> Callable[[], T]:
    """Write a value so that its arrays can be mapped. A pass then reads only those that it uses."""
    arrays: list[Any] = []
    pickled, spans = pickle.dumps(value, 5, buffer_callback=arrays.append), []
    with (file := ScratchFile(scratch)).appending() as stream:
        for block in (pickled, *arrays):
            stream.write(bytes(-stream.tell() % _ALIGNMENT))
            start = stream.tell()
            spans.append(slice(start, start + stream.write(block)))

    def load() -> T:
        with file.path.open("rb") as stream:
            view = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
        value: T = pickle.loads(view[spans[0]], buffers=[view[span] for span in spans[1:]])
        return value

    return load


class PackedIds(Ids):
    """Ids as one array, which most passes over a stored part need not unpack."""

    def __init__(self, packed: Any, size: int) -> None:
        self._packed, self._size = packed, size

    @classmethod
    def of(cls, ids: Ids) -> "PackedIds":
        return cls(np.frombuffer(orjson.dumps(ids.tolist()), np.uint8), len(ids))

    def __len__(self) -> int:
        return self._size

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedIds, (self._packed, self._size)

    def tolist(self) -> list[str]:
        return self._list

    @cached_property
    def _list(self) -> list[str]:
        ids: list[str] = orjson.loads(self._packed.data)
        return ids


def span_of(values: Parts[Floats]) -> Floats:
    """Return the lowest and the highest value that is not NaN."""
    ends = values.each(
        lambda own: (np.fmin.reduce(own, initial=np.inf), np.fmax.reduce(own, initial=-np.inf))
    )
    lowest, highest = zip(*ends, strict=True)
    return np.array([min(lowest), max(highest)])


def ranked(values: Parts[Floats], position_among: Callable[[int], int]) -> float:
    """Return exactly the value that would stand at a position if all were sorted."""
    if len(values) == 1:
        position = position_among(len(values.first()))
        return float(np.partition(values.first(), position)[position])
    sizes, samples = zip(
        *values.each(lambda own: (len(own), own[::_MARK_EVERY].copy())), strict=True
    )
    marks = np.sort(np.concatenate([[-np.inf, np.inf], *samples]))
    position = position_among(sum(sizes))

    def between(low: float, high: float, own: Floats) -> tuple[int, Floats, Ints]:
        inside = own[(own >= low) & (own <= high)]
        return int(np.count_nonzero(own < low)), *np.unique(inside, return_counts=True)

    # The sample says roughly where the value lies, and only the values near it are gathered.
    at, reach = position * len(marks) // sum(sizes), math.isqrt(len(marks))
    while True:
        reach *= 2
        low, high = marks.take([at - reach, at + reach], mode="clip")
        below, found, counts = zip(*values.each(partial(between, low, high)), strict=True)
        order = np.argsort(near := np.concatenate(found))
        ranks = sum(below) + np.concatenate(counts)[order].cumsum()
        if sum(below) <= position < ranks.max(initial=0):
            return float(near[order[ranks.searchsorted(position, "right")]])
