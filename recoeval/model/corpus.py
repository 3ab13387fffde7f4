"""The items of a case and their features, and the interactions that a system may train on."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from recoeval.model.arrays import (
    Floats,
    Ints,
    Mask,
    Prefixes,
    Ragged,
    Vectors,
    first_positions,
    offsets_from,
)
from recoeval.model.ids import Ids, tie_order

if TYPE_CHECKING:
    import polars as pl

T = TypeVar("T")

_MOSTLY_DISTINCT = 0.9


@dataclass(frozen=True, eq=False)
class Numbers:
    """One number for each item; NaN where it has none."""

    values: Floats

    def take(self, rows: Ints) -> Self:
        return type(self)(self.values[rows])

    def value_of(self, item: int) -> float | int | None:
        value = float(self.values[item])
        if np.isnan(value):
            return None
        return int(value) if value.is_integer() else value


@dataclass(frozen=True, eq=False)
class Labels:
    """One label for each item, as a code into `names` (in tie order); -1 where it has none."""

    codes: Ints
    names: Ids

    @classmethod
    def of(cls, labels: Sequence[str | None]) -> Self:
        names = Ids.in_tie_order(label for label in labels if label)
        return cls(names.find(label or "" for label in labels), names)

    def take(self, rows: Ints) -> Self:
        return type(self)(self.codes[rows], self.names)

    def value_of(self, item: int) -> str | None:
        code = int(self.codes[item])
        return self.names[code] if code >= 0 else None


@dataclass(frozen=True, eq=False)
class Tags:
    """A set of labels for each item, as ascending codes into `names` (in tie order)."""

    rows: Ragged
    names: Ids

    @classmethod
    def of(cls, tag_lists: Sequence[Iterable[str]]) -> Self:
        sets = [set(tags) for tags in tag_lists]
        flat = [tag for tags in sets for tag in tags]
        names = Ids.in_tie_order(flat)
        unsorted = Ragged(offsets_from([len(tags) for tags in sets]), names.find(flat))
        return cls(Ragged.from_pairs(len(sets), unsorted.owners(), unsorted.codes), names)

    def take(self, rows: Ints) -> Self:
        return type(self)(self.rows.take(rows), self.names)

    def value_of(self, item: int) -> list[str]:
        return self.names.take(self.rows.row(item))


Field = Numbers | Labels | Tags


@dataclass(frozen=True, eq=False)
class Periods:
    """When each item is available. Its row of `spans` points into `starts` and `stops`.

    A period includes its start and not its stop.
    """

    spans: Ragged
    starts: Floats
    stops: Floats

    def take(self, rows: Ints) -> Self:
        return replace(self, spans=self.spans.take(rows))

    def include(self, time: float) -> Mask:
        """Mark the items that are available at a time."""
        at = self.spans.codes
        return self.spans.where((self.starts[at] <= time) & (time < self.stops[at])).lengths > 0


@dataclass(frozen=True, eq=False)
class Corpus:
    """Items in tie order, so an item's code breaks ties. `sorted` puts a new one in that order.

    An item without a vector has a row of zeros. With `available`, an item may be listed only in
    its periods.
    """

    ids: Ids
    titles: Sequence[str] | None = None
    texts: Sequence[str] | None = None
    fields: Mapping[str, Field] = field(default_factory=dict)
    vectors: Vectors | None = None
    available: Periods | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Ints) -> Self:
        return type(self)(
            Ids(self.ids.take(rows)),
            pick(self.titles, rows),
            pick(self.texts, rows),
            {name: column.take(rows) for name, column in self.fields.items()},
            None if self.vectors is None else self.vectors[rows],
            self.available and self.available.take(rows),
        )

    def sorted(self) -> Self:
        order = tie_order(self.ids.tolist())
        return self if np.array_equal(order, np.arange(len(order))) else self.take(order)

    @property
    def field_names(self) -> list[str]:
        """The names that a constraint may refer to."""
        return [*self.fields, "id", *(["title"] if self.titles is not None else [])]

    def column(self, name: str) -> Field:
        if name in self.fields:
            return self.fields[name]
        if name == "id":
            return Labels(np.arange(len(self), dtype=np.int32), self.ids)
        if name == "title" and self.titles is not None:
            return self._title_labels
        raise KeyError(name)

    @cached_property
    def _title_labels(self) -> Labels:
        return Labels.of(self.titles or ())


@dataclass(frozen=True, eq=False)
class Interactions:
    """The training side of a split: for each user, in tie order, ascending distinct item codes.

    `histories.values` holds the ratings, and `times` the epoch seconds, where the log has them.
    `sequences` has each user's items oldest first, with repeats, where an order is known. `scan`
    gives every training event, with the columns of `PluginContext.scan`. It may hold the whole
    log, so it must not be sent to the user's process.
    """

    users: Ids
    histories: Ragged
    times: Floats | None = None
    sequences: Ragged | None = None
    scan: "Callable[[], pl.LazyFrame] | None" = None

    @property
    def user_count(self) -> int:
        return len(self.users)

    def popularity(self, items: int) -> Ints:
        """How many users have each of the corpus's items."""
        return np.bincount(self.histories.codes, minlength=items)

    def oldest_first(self) -> Ints:
        """The positions in `histories`, with each user's in the order of time."""
        keys: list[Ints | Floats] = [] if self.times is None else [self.times]
        if self.sequences is not None:
            keys.insert(0, first_positions(self.sequences.owners(), self.sequences.codes))
        return np.lexsort([*keys, self.histories.owners()])


class DeferredInteractions(Interactions):
    """A training side that knows its counts, and loads each field only when it is read."""

    def __init__(
        self,
        load: Callable[[str], Any],
        counts: Ints,
        user_count: int,
        fingerprint: str,
        scan: "Callable[[], pl.LazyFrame] | None" = None,
    ) -> None:
        self.load, self.fingerprint = load, fingerprint
        self._counts, self._user_count = counts, user_count
        object.__setattr__(self, "scan", scan)

    users = cached_property(lambda self: self.load("users"))
    histories = cached_property(lambda self: self.load("histories"))
    times = cached_property(lambda self: self.load("times"))
    sequences = cached_property(lambda self: self.load("sequences"))

    @property
    def user_count(self) -> int:
        return self._user_count

    def popularity(self, items: int) -> Ints:
        return self._counts

    def loaded_by(self, load: Callable[[str], Any]) -> Self:
        """Return a copy without `scan` that gets its fields from elsewhere, for another process."""
        return type(self)(load, self._counts, self._user_count, self.fingerprint)


@dataclass(frozen=True, eq=False)
class Events:
    """Each user's rows, oldest first and with repeats. `rows.values` holds the ratings.

    `times` and the log's further `columns` have an entry for each code. A code beyond the corpus
    points into `extra_ids`.
    """

    rows: Ragged
    times: Floats | None = None
    columns: Mapping[str, Field] = field(default_factory=dict)
    extra_ids: Ids = field(default_factory=Ids)


@dataclass(frozen=True, eq=False)
class Histories:
    """For each query, the first `lengths` events of the user whose row is in `users`.

    Where a user has several queries, one's history holds another's answer. `turns` then ranks the
    queries by the time of the event that each predicts.
    """

    events: Events
    users: Ints
    lengths: Ints
    turns: Ints | None = None

    @classmethod
    def of(cls, events: Events) -> Self:
        return cls(events, np.arange(len(events.rows)), events.rows.lengths)

    @property
    def items(self) -> Prefixes:
        return Prefixes(self.events.rows, self.users, self.lengths)

    def take(self, rows: Ints) -> Self:
        turns = None if self.turns is None else self.turns[rows]
        return replace(self, users=self.users[rows], lengths=self.lengths[rows], turns=turns)

    def batches(self, size: int) -> list[tuple[int, ...]]:
        """Query rows in the order of time. No batch holds two queries of one user."""
        assert self.turns is not None
        batches: list[dict[int, int]] = [{}]
        order = np.argsort(self.turns)
        for row, user in zip(order.tolist(), self.users[order].tolist(), strict=True):
            if len(batches[-1]) == size or user in batches[-1]:
                batches.append({})
            batches[-1][user] = row
        return [tuple(batch.values()) for batch in batches if batch]


def as_number(label: str) -> float:
    """Read a label as a number, with true as 1 and false as 0. Other text gives NaN."""
    try:
        return float({"true": 1, "false": 0}.get(label.lower(), label))
    except ValueError:
        return np.nan


def as_tags(column: Field) -> Tags:
    """Convert any field to tags. A label becomes one tag, and a number the tag that spells it."""
    if isinstance(column, Tags):
        return column
    if isinstance(column, Numbers):
        distinct, codes = np.unique(column.values, return_inverse=True)
        written = map(Numbers(distinct).value_of, range(len(distinct)))
        column = Labels.of([None if value is None else str(value) for value in written]).take(codes)
    each = Ragged(np.arange(len(column.codes) + 1), column.codes)
    return Tags(each.where(column.codes >= 0), column.names)


def pick(values: Sequence[T] | None, rows: Ints) -> tuple[T, ...] | None:
    return None if values is None else tuple(values[row] for row in rows.tolist())


def feature_names(corpus: Corpus) -> list[str]:
    """Return the label and tag fields that describe items.

    A label that all items share (a currency) or that nearly none do (a URL) is left out, unless no
    other field remains.
    """
    described = {n: c for n, c in sorted(corpus.fields.items()) if isinstance(c, Labels | Tags)}
    shared = [
        name
        for name, column in described.items()
        if isinstance(column, Tags)
        or 1 < len(column.names) <= _MOSTLY_DISTINCT * np.count_nonzero(column.codes >= 0)
    ]
    return shared or list(described)


def unit_features(corpus: Corpus, items: Ints) -> Any:
    """Return the items as rows of unit length, whose dot products are cosine similarities.

    The array is dense and made from the vectors if there are any, or else sparse and made from
    labels and tags. An item that nothing describes has a row of zeros.
    """
    if corpus.vectors is not None:
        vectors = corpus.vectors[items].astype(np.float64)
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors / np.where(norms > 0, norms, 1)
    from scipy.sparse import csr_array, hstack

    parts = []
    for name in feature_names(corpus):
        column = as_tags(corpus.fields[name].take(items))
        rows = column.rows
        entries = np.ones(len(rows.codes)), rows.codes, rows.offsets
        parts.append(csr_array(entries, shape=(len(items), max(1, len(column.names)))))
    return with_unit_rows(hstack(parts, format="csr"))


def with_unit_rows(marks: Any) -> Any:
    """Scale each row of a sparse matrix of ones to unit length, in place."""
    counts = np.diff(marks.indptr)
    marks.data /= np.sqrt(np.repeat(counts, counts))
    return marks
