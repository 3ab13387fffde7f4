"""The items of a case, as columns, and the interactions that a system may train on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from recoeval.core.arrays import Floats, Ints, Ragged, Vectors, offsets_from
from recoeval.core.ids import Ids, tie_order
from recoeval.core.sorting import first_positions

T = TypeVar("T")


def pick(values: Sequence[T] | None, rows: Ints) -> tuple[T, ...] | None:
    return None if values is None else tuple(values[row] for row in rows.tolist())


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


def as_number(label: str) -> float:
    """What a label is in a column of numbers, which holds truth values too. NaN equals nothing."""
    try:
        return float({"true": 1, "false": 0}.get(label.lower(), label))
    except ValueError:
        return np.nan


def as_tags(column: Field) -> Tags:
    """A label is a set of one tag, and a number is a label as it is written."""
    if isinstance(column, Tags):
        return column
    if isinstance(column, Numbers):
        distinct, codes = np.unique(column.values, return_inverse=True)
        written = map(Numbers(distinct).value_of, range(len(distinct)))
        column = Labels.of([None if value is None else str(value) for value in written]).take(codes)
    each = Ragged(np.arange(len(column.codes) + 1), column.codes)
    return Tags(each.where(column.codes >= 0), column.names)


@dataclass(frozen=True, eq=False)
class Corpus:
    """Items in tie order, so an item's code breaks ties. `sorted` puts a new one in that order.

    An item without a vector has a row of zeros.
    """

    ids: Ids
    titles: Sequence[str] | None = None
    texts: Sequence[str] | None = None
    fields: Mapping[str, Field] = field(default_factory=dict)
    vectors: Vectors | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Ints) -> Self:
        return type(self)(
            Ids(self.ids.take(rows)),
            pick(self.titles, rows),
            pick(self.texts, rows),
            {name: column.take(rows) for name, column in self.fields.items()},
            None if self.vectors is None else self.vectors[rows],
        )

    def sorted(self) -> Self:
        order = tie_order(self.ids.tolist())
        return self if np.array_equal(order, np.arange(len(order))) else self.take(order)

    @property
    def field_names(self) -> list[str]:
        """What a constraint may name."""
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
    `sequences` has each user's items oldest first, with repeats, where an order is known.
    """

    users: Ids
    histories: Ragged
    times: Floats | None = None
    sequences: Ragged | None = None

    def oldest_first(self) -> Ints:
        """The positions in `histories`, with each user's in the order of time."""
        keys: list[Ints | Floats] = [] if self.times is None else [self.times]
        if self.sequences is not None:
            keys.insert(0, first_positions(self.sequences.owners(), self.sequences.codes))
        return np.lexsort([*keys, self.histories.owners()])
