"""Tables of declared columns, and the types that a column can have.

`case.py` declares each column of the query table once. Its type, defined here, knows how to select
rows, join tables, hash the values and turn one of them into plain data.
"""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from recoeval.model.arrays import Ints, Prefixes, Ragged, as_prefixes, offsets_from
from recoeval.model.corpus import Field, Histories, Labels, Numbers, Tags, as_tags, pick
from recoeval.model.hashing import Digest, compact_json, hash_path
from recoeval.model.ids import Ids, decode, encode

Hashes = NDArray[np.uint64]
Fingerprint = Literal["queries", "judgments", "quotes"]


class Items(NamedTuple):
    """The ids behind a table's item codes: those of the corpus, and then the extra ones."""

    known: Ids
    extra: Ids = Ids()


class Part(NamedTuple):
    """One table's share of a column that is being joined. `values` is None if it lacks it."""

    values: Any
    size: int
    items: Items


class Json:
    """JSON data for each query. The other types extend it."""

    def of(self, cells: Sequence[Any]) -> Any:
        """Build the column from a plain value for each query."""
        return tuple(cells)

    def is_filled(self, values: Any) -> bool:
        return values is not None

    def take(self, values: Any, rows: Ints) -> Any:
        return pick(values, rows)

    def join(self, parts: Sequence[Part], items: Items) -> Any:
        """Concatenate the parts' rows, with item codes that refer to `items`."""
        columns = ([None] * part.size if part.values is None else part.values for part in parts)
        return self.of([cell for column in columns for cell in column])

    def plain(self, values: Any, row: int, items: Items) -> Any:
        """A copy of one query's value, with ids in place of codes."""
        return deepcopy(values[row])

    def hash_into(self, digest: Digest, values: Any) -> None:
        digest.data(values)

    def row_hashes(self, values: Any, items: Items, salt: str) -> Hashes | None:
        """Hash each query's value, independently of the other queries and items.

        It is 0 for an empty value, so a new query that brings a column changes no other query.
        """
        hashes = np.zeros(len(values), np.uint64)
        filled = np.fromiter(map(bool, values), bool, len(values))
        hashes[filled] = _short_hashes((compact_json(value) for value in values if value), salt)
        return hashes


class Texts(Json):
    """A text, or a tuple of texts, for each query."""

    def plain(self, values: Any, row: int, items: Items) -> Any:
        return list(value) if isinstance(value := values[row], tuple) else value

    def hash_into(self, digest: Digest, values: Any) -> None:
        digest.texts(values)


class QueryIds(Texts):
    """The table's key. A query is looked up by it, so it is no part of the query's own hash."""

    def of(self, cells: Sequence[str]) -> Ids:
        return Ids(cells)

    def take(self, values: Ids, rows: Ints) -> Ids:
        return Ids(values.take(rows))

    def hash_into(self, digest: Digest, values: Ids) -> None:
        digest.texts(values.tolist())

    def row_hashes(self, values: Any, items: Items, salt: str) -> None:
        return None


class Flags(Json):
    """True or false for each query, as an array."""

    def of(self, cells: Sequence[Any]) -> Any:
        return np.array(cells, bool)

    def take(self, values: Any, rows: Ints) -> Any:
        return values[rows]

    def plain(self, values: Any, row: int, items: Items) -> bool:
        return bool(values[row])

    def hash_into(self, digest: Digest, values: Any) -> None:
        digest.array(values, "u1")

    def row_hashes(self, values: Any, items: Items, salt: str) -> Hashes | None:
        return super().row_hashes(values.tolist(), items, salt)


class Files(Json):
    """A path or None for each query. The file's content is hashed, and never its path."""

    def of(self, cells: Sequence[Any]) -> Any:
        return tuple(Path(cell) if cell else None for cell in cells)

    def is_filled(self, values: Any) -> bool:
        return any(values or ())

    def hash_into(self, digest: Digest, values: Any) -> None:
        digest.texts(self._contents(values or ()))

    def row_hashes(self, values: Any, items: Items, salt: str) -> Hashes | None:
        return super().row_hashes(self._contents(values), items, salt)

    def _contents(self, paths: Iterable[Path | None]) -> list[str | None]:
        return [hash_path(path) if path else None for path in paths]


class Fields(Json):
    """Named columns of numbers, labels or tags, such as those of a user table."""

    def of(self, cells: Sequence[Mapping[str, Any] | None]) -> dict[str, Field]:
        rows = [cell or {} for cell in cells]
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: self._field([row.get(name) for row in rows]) for name in names}

    def _field(self, cells: list[Any]) -> Field:
        if all(isinstance(cell, int | float | None) for cell in cells):
            return Numbers(np.array(cells, np.float64))
        if not any(isinstance(cell, list) for cell in cells):
            return Labels.of([None if cell is None else str(cell) for cell in cells])
        lists = (cell if isinstance(cell, list) else [cell] for cell in cells)
        return Tags.of([[str(tag) for tag in tags if tag is not None] for tags in lists])

    def is_filled(self, values: Any) -> bool:
        return bool(values)

    def take(self, values: Mapping[str, Field], rows: Ints) -> dict[str, Field]:
        return {name: column.take(rows) for name, column in values.items()}

    def join(self, parts: Sequence[Part], items: Items) -> dict[str, Field]:
        if not any(part.values for part in parts):
            return {}
        rows = ((part.values or {}, row) for part in parts for row in range(part.size))
        return self.of([self.plain(values, row, items) for values, row in rows])

    def plain(self, values: Mapping[str, Field], row: int, items: Items) -> dict[str, Any]:
        return {name: column.value_of(row) for name, column in values.items()}

    def hash_into(self, digest: Digest, values: Mapping[str, Field]) -> None:
        for name, column in sorted(values.items()):
            digest.data([name, type(column).__name__])
            if isinstance(column, Numbers):
                digest.array(column.values, "<f8")
            elif isinstance(column, Labels):
                digest.texts(column.names.tolist()).array(column.codes, "<i4")
            else:
                ITEM_SETS.hash_into(digest.texts(column.names.tolist()), column.rows)

    def row_hashes(self, values: Mapping[str, Field], items: Items, salt: str) -> Hashes | None:
        rows = range(len(as_tags(next(iter(values.values()))).rows))
        return super().row_hashes([self.plain(values, row, items) for row in rows], items, salt)


class ItemSets(Json):
    """Distinct item codes for each query, as `Ragged` or `Prefixes`."""

    def take(self, values: Ragged | Prefixes, rows: Ints) -> Ragged | Prefixes:
        return values.take(rows)

    def join(self, parts: Sequence[Part], items: Items) -> Any:
        recoded = [
            as_prefixes(self._rows(part)).recoded(part.items.known.codes_in(items.known))
            for part in parts
        ]
        whole = Ragged(
            offsets_from(np.concatenate([own.whole.lengths for own in recoded])),
            np.concatenate([own.whole.codes for own in recoded]),
        )
        firsts = offsets_from([len(own.whole) for own in recoded])
        sources = [own.sources + first for own, first in zip(recoded, firsts, strict=False)]
        lengths = [own.lengths for own in recoded]
        return Prefixes(whole, np.concatenate(sources), np.concatenate(lengths))

    def _rows(self, part: Part) -> Any:
        return Ragged.empty(part.size) if part.values is None else part.values

    def plain(self, values: Any, row: int, items: Items) -> Any:
        return decode(values.row(row), *items)

    def hash_into(self, digest: Digest, values: Ragged | Prefixes | None) -> None:
        if values is None:
            digest.data(None)
        elif isinstance(values, Prefixes):
            self.hash_into(digest, values.whole)
            digest.array(values.sources, "<i8").array(values.lengths, "<i8")
        else:
            digest.array(values.offsets, "<i8").array(values.codes, "<i4")
            digest.array(values.values, "<f8")

    def row_hashes(self, values: Ragged | Prefixes, items: Items, salt: str) -> Hashes:
        """Hash each row as the sum of its ids' hashes, so that their order does not matter."""
        prefixes = as_prefixes(values)
        rows, starts = prefixes.whole, prefixes.starts
        is_used = np.zeros(len(items.known) + len(items.extra), bool)
        is_used[rows.codes] = True
        by_code = np.zeros(len(is_used), np.uint64)
        used = decode(np.flatnonzero(is_used), *items)
        by_code[is_used] = _short_hashes(map(str.encode, used), salt)
        running = np.zeros(len(rows.codes) + 1, np.uint64)
        np.cumsum(self._with_values(by_code[rows.codes], rows), out=running[1:])
        sums: Hashes = running[starts + prefixes.lengths] - running[starts]
        return sums

    def _with_values(self, hashes: Hashes, rows: Ragged) -> Hashes:
        return hashes


class ItemValues(ItemSets):
    """Distinct ascending item codes for each query, each with a number, as `Ragged`."""

    def join(self, parts: Sequence[Part], items: Items) -> Ragged:
        """Concatenate the parts' rows. `items` must have every id of the parts."""
        starts = offsets_from([part.size for part in parts])
        rows, codes, numbers = [], [], []
        for part, start in zip(parts, starts.tolist(), strict=False):
            own = self._rows(part)
            recoding, extra = encode([*part.items.known, *part.items.extra], items.known)
            beyond = recoding >= len(items.known)
            places = extra.codes_in(items.extra)[recoding[beyond] - len(items.known)]
            recoding[beyond] = len(items.known) + places
            rows.append(start + own.owners())
            codes.append(recoding[own.codes])
            numbers.append(np.zeros(0) if own.values is None else own.values)
        pairs = np.concatenate(rows), np.concatenate(codes), np.concatenate(numbers)
        return Ragged.from_pairs(int(starts[-1]), *pairs)

    def plain(self, values: Any, row: int, items: Items) -> dict[str, float]:
        numbers = values.values[values.span(row)].tolist()
        return dict(zip(super().plain(values, row, items), numbers, strict=True))

    def _with_values(self, hashes: Hashes, rows: Ragged) -> Hashes:
        """Mix each number into its id's hash with SplitMix64's finaliser, to spread every bit."""
        if rows.values is None:
            return hashes
        hashes = hashes ^ (rows.values + 0.0).view(np.uint64)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            hashes = (hashes ^ (hashes >> np.uint64(shift))) * np.uint64(factor)
        return hashes ^ (hashes >> np.uint64(31))


class EventHistories(Json):
    """Each query's earlier events. They stay with their own table when tables are joined."""

    def take(self, values: Histories, rows: Ints) -> Histories:
        return values.take(rows)

    def join(self, parts: Sequence[Part], items: Items) -> None:
        return None

    def hash_into(self, digest: Digest, values: Histories | None) -> None:
        # Format 1 covers no order, so only the splits that it lacks may add theirs.
        if values is not None and values.turns is not None:
            ITEM_SETS.hash_into(digest, values.items)
            digest.array(values.events.times, "<f8")

    def row_hashes(self, values: Any, items: Items, salt: str) -> None:
        return None


class Shared(Json):
    """One value for the whole table. Joined tables have that of the last."""

    def take(self, values: Any, rows: Ints) -> Any:
        return values

    def join(self, parts: Sequence[Part], items: Items) -> Any:
        return parts[-1].values

    def hash_into(self, digest: Digest, values: Any) -> None:
        if isinstance(values, Ids):
            digest.texts(values.tolist())
        else:
            digest.data(float(values) if isinstance(values, int) else values)

    def row_hashes(self, values: Any, items: Items, salt: str) -> None:
        return None


JSON = Json()
TEXTS = Texts()
QUERY_IDS = QueryIds()
FLAGS = Flags()
FILES = Files()
FIELDS = Fields()
ITEM_SETS = ItemSets()
ITEM_VALUES = ItemValues()
HISTORIES = EventHistories()
SHARED = Shared()


@dataclass(frozen=True)
class Column:
    """The declaration of a column, as in `tools: Annotated[..., Column(JSON, "judgments")] = None`.

    fingerprint  The hash that it joins. None is for a column that cannot change a result.
    offers       The capability that a case with this column has, and what messages call it.
    given_as     Its name in users' code: an attribute of `query` for a column of `Queries`, and
                 a measure's optional parameter for one of `Judgments`.
    read         Whether `case=python` takes it from its table of queries. Not for item codes.
    stored       Whether it is written to `queries.jsonl` under its name.
    """

    type: Json
    fingerprint: Fingerprint | None
    offers: tuple[str, str] | None = None
    given_as: str | None = None
    read: bool = False
    stored: bool = False


@dataclass(frozen=True, eq=False)
class ColumnTable:
    """A dataclass in which every field is annotated with a `Column`."""

    @classmethod
    @cache
    def columns(cls) -> Mapping[str, Column]:
        declared = {own.name: getattr(own.type, "__metadata__", [None])[0] for own in fields(cls)}
        for name, column in declared.items():
            if not isinstance(column, Column):
                raise TypeError(f"{cls.__name__}.{name} is not annotated with a Column")
        return declared

    def filled(self) -> dict[str, Column]:
        """The columns that this table has values for."""
        columns = self.columns().items()
        return {name: own for name, own in columns if own.type.is_filled(getattr(self, name))}

    def take(self, rows: Ints) -> Self:
        taken = {
            name: column.type.take(values, rows)
            for name, column in self.columns().items()
            if (values := getattr(self, name)) is not None
        }
        return replace(self, **taken)

    @classmethod
    def joined(cls, tables: Sequence[Self], sizes: Sequence[int], items: Sequence[Items]) -> Self:
        """Concatenate the tables' rows, in the item codes of the last table."""
        joined = {}
        for name, column in cls.columns().items():
            parts = list(map(Part, [getattr(table, name) for table in tables], sizes, items))
            if any(part.values is not None for part in parts):
                joined[name] = column.type.join(parts, items[-1])
        return cls(**joined)

    def given(self, row: int, items: Items) -> dict[str, Any]:
        """One query's values for users' code."""
        return {
            column.given_as: column.type.plain(values, row, items)
            for name, column in self.columns().items()
            if column.given_as and (values := getattr(self, name)) is not None
        }

    @classmethod
    def given_names(cls) -> list[str]:
        return [column.given_as for column in cls.columns().values() if column.given_as]


def _short_hashes(values: Iterable[bytes], salt: str) -> Hashes:
    prefix = f"{salt}/".encode()
    joined = b"".join(blake2b(prefix + value, digest_size=8).digest() for value in values)
    return np.frombuffer(joined, "<u8").astype(np.uint64)
