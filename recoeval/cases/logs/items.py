"""Reads the item table: titles, fields for constraints, and features for diversity."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from recoeval.cases.items.columns import UNUSED, USUAL_NAMES
from recoeval.cases.items.fields import other_fields, years_in
from recoeval.cases.items.headerless import with_columns_named
from recoeval.cases.items.merging import Merger
from recoeval.cases.items.vectors import read_vectors
from recoeval.cases.logs.settings import ColumnSettings
from recoeval.core.arrays import Ragged, offsets_from
from recoeval.core.corpus import Corpus, Field, Labels, Numbers, Tags
from recoeval.core.errors import InputError
from recoeval.core.id_matching import lookalike_notes
from recoeval.core.ids import Ids
from recoeval.formats.tables.assumptions import announce
from recoeval.formats.tables.coding import encoded
from recoeval.formats.tables.id_columns import SAMPLE, rivals_of, sample_of
from recoeval.formats.tables.reader import read_table
from recoeval.formats.tables.schema import ITEM_NAMES, MissingColumnError, Schema, name_key
from recoeval.formats.tables.table import Table

_log = logging.getLogger(__name__)
# Cells under these names are lists, even where a comma is all that separates their members.
_TAG_NAMES = ("genres", "genre", "tags", "categories", "styles", "keywords")
_TITLE_NAMES = ("title", "name", "product_name", "item_name", "movie_title", "book_title")


def items_of(table: Table, columns: ColumnSettings) -> tuple[Corpus, list[str]]:
    """The items, and observations."""
    table = with_columns_named(table, finds_title=columns.title is None)
    # The first column was taken for the id until the log showed which is.
    first = next(iter(table.columns))
    is_title = first in table.others and name_key(first) in map(name_key, _TITLE_NAMES)
    if is_title and columns.title is None and not table.has("title"):
        table = table.with_role("title", first)
    codes, ids = table.codes("id")
    merger = Merger(codes, len(ids))
    vectors, spent = None, list[str]()
    chosen = [table.name_of("vector")] if table.has("vector") else list(columns.vector or ())
    if chosen not in ([], [UNUSED]):
        vectors, spent = read_vectors(table, chosen)
        vectors = merger.vectors(vectors) if vectors.any() else None
    fields = {name: merger.field(name, column) for name, column in _fields(table, spent).items()}
    titles = None
    if table.has("title"):
        labels = merger.labels("title", Labels(*encoded(table.strings("title"))))
        titles = Ids([*labels.names, ""]).take(labels.codes)
        if "year" not in fields and (years := years_in(titles)):
            fields["year"] = years
    notes = announce(table) + lookalike_notes(ids, "ids of the item table")
    for name, (count, rows) in sorted(merger.conflicts.items()):
        notes.append(
            f"Rows of the item table conflict on {name} for {count:,} items; "
            "the lowest value was kept."
        )
        _log.warning("%s See %s.", notes[-1], table.place(*rows))
    return Corpus(ids, titles, fields=fields, vectors=vectors), notes


def read_item_table(
    path: Path, columns: ColumnSettings, item_column: str
) -> tuple[Table, dict[str, bool]]:
    """With the columns that could be its id, and whether each name is a usual one for that.

    `item_column` is what the log calls the items.
    """
    own = () if item_column.isdigit() else (item_column,)
    roles = {"id": (*own, *ITEM_NAMES[:1], "id", *ITEM_NAMES[1:])}
    chosen = {"id": columns.id}
    if columns.title != UNUSED:
        roles["title"], chosen["title"] = (*_TITLE_NAMES, *USUAL_NAMES["title"]), columns.title
    if columns.vector is None:
        roles["vector"] = USUAL_NAMES["vector"]
    # MovieLens 1M and 10M list their films without a header.
    layouts = (("id", "title", "genres"),) if path.name == "movies.dat" else ()
    schema = Schema(
        "item table", roles, ("id",), layouts=layouts, setting="case.columns", trusts_order=False
    )
    try:
        table = read_table(path, schema, chosen)
    except MissingColumnError as error:
        if columns.id is not None:
            raise
        try:
            table = read_table(path, schema, chosen | {"id": "1"})
        except InputError:
            raise error from None
        # No name marks the id, so any column of distinct values may be it.
        name = table.name_of("id")
        keys = [n for n in table.others if _is_key(table, n) and (table.named or n == "2")]
        if table.named and not keys:
            table = table.assuming(f"Column {name!r} of the item table is read as the id.")
        return table, {name: True, **dict.fromkeys(keys, table.named)}
    rivals = {} if columns.id else rivals_of(table, "id", schema)
    return table, {table.name_of("id"): True, **rivals}


def _is_key(table: Table, name: str) -> bool:
    cells = sample_of(table, name)
    return cells.n_unique() == len(cells) == min(len(table), SAMPLE)


def _fields(table: Table, spent: list[str]) -> dict[str, Field]:
    listed = [name for name in table.others if name_key(name) in _TAG_NAMES]
    listed += ["genres"] if table.has("genres") else []
    fields: dict[str, Field] = {name_key(name): table.tags(name) for name in listed}
    for name, column in other_fields(table, [*spent, *listed]).items():
        plain = name.removesuffix("_column")
        fields[name if plain in ("id", "title") else plain] = column
    return dict(sorted(fields.items()))


def widened(items: Corpus, ids: Ids) -> Corpus:
    """The same items among `ids`, the rest of which have no title and no values."""
    if len(ids) == len(items):
        return items
    # Each column is given a blank last row, which the other ids take.
    rows = ids.codes_in(items.ids)
    rows[rows < 0] = len(items)
    vectors = items.vectors
    padded = Corpus(
        Ids([*items.ids, ""]),
        None if items.titles is None else [*items.titles, ""],
        fields={name: with_blank(column) for name, column in items.fields.items()},
        vectors=None if vectors is None else np.pad(vectors, ((0, 1), (0, 0))),
    )
    return replace(padded.take(rows), ids=ids)


def with_blank(column: Field) -> Field:
    """With a last row that has no value."""
    if isinstance(column, Numbers):
        return Numbers(np.append(column.values, np.nan))
    if isinstance(column, Labels):
        return Labels(np.append(column.codes, -1).astype(np.int32), column.names)
    offsets = offsets_from(np.append(column.rows.lengths, 0))
    return Tags(Ragged(offsets, column.rows.codes), column.names)
