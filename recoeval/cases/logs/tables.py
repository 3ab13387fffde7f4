"""Reads a log's item table and user table, and finds the id columns that join its files."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np

from recoeval.cases.item_columns import UNUSED, USUAL_NAMES
from recoeval.cases.items import Merger, other_fields, read_vectors, with_columns_named, years_in
from recoeval.cases.logs.availability import periods_between
from recoeval.cases.logs.periods import LogColumns
from recoeval.io.tables.cells import encoded
from recoeval.io.tables.ids import (
    SAMPLE,
    distinct_ids,
    rivals_of,
    sample_of,
    taking,
)
from recoeval.io.tables.reader import read_table
from recoeval.io.tables.schema import ITEM_NAMES, USER_NAMES, MissingColumnError, Schema, name_key
from recoeval.io.tables.table import Table, announce
from recoeval.model.arrays import Ints, Ragged, offsets_from
from recoeval.model.case import Case, SimilarIds
from recoeval.model.corpus import Corpus, Field, Labels, Numbers, Tags
from recoeval.model.errors import InputError
from recoeval.model.id_matching import Match, Overlap, choose, other_spellings, to_merge
from recoeval.model.ids import Ids
from recoeval.model.places import Place

logger = logging.getLogger(__name__)
# Cells under these names are lists, even where a comma is all that separates their members.
_TAG_NAMES = ("genres", "genre", "tags", "categories", "styles", "keywords")
_TITLE_NAMES = ("title", "name", "product_name", "item_name", "movie_title", "book_title")

_ID = "users_id"
_NAME_IT = f"name its id column with case.columns.{_ID}=NAME"


def read_item_table(
    path: Place, columns: LogColumns, item_column: str
) -> tuple[Table, dict[str, bool]]:
    """Read the item table, and list the columns that could be its id.

    Each is listed with whether its name is a usual one for an id. `item_column` is what the log
    calls the items.
    """
    own = () if item_column.isdigit() else (item_column,)
    roles = {"id": (*own, *ITEM_NAMES[:1], "id", *ITEM_NAMES[1:])}
    chosen = {"id": columns.id}
    if columns.title != UNUSED:
        roles["title"], chosen["title"] = (*_TITLE_NAMES, *USUAL_NAMES["title"]), columns.title
    if columns.vector is None:
        roles["vector"] = USUAL_NAMES["vector"]
    schema = Schema(
        "item table",
        roles,
        ("id",),
        setting="case.columns",
        trusts_order=False,
        extras=(
            *(columns.vector or ()),
            *filter(None, (columns.available_from, columns.available_until)),
        ),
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


def items_of(table: Table, columns: LogColumns) -> tuple[Corpus, list[str]]:
    """Return the item table as a corpus, and observations."""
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
    dates = [table.name_of(n) for n in (columns.available_from, columns.available_until) if n]
    periods, spent = periods_between(table, columns) if dates else None, spent + dates
    fields = {name: merger.field(name, column) for name, column in _fields(table, spent).items()}
    titles = None
    if table.has("title"):
        labels = merger.labels("title", Labels(*encoded(table.strings("title"))))
        titles = Ids([*labels.names, ""]).take(labels.codes)
        if "year" not in fields and (years := years_in(titles)):
            fields["year"] = years
    notes = announce(table)
    for name, (count, rows) in sorted(merger.conflicts.items()):
        notes.append(
            f"Rows of the item table conflict on {name} for {count:,} items; "
            "the lowest value was kept."
        )
        logger.warning("%s See %s.", notes[-1], table.place(*rows))
    return Corpus(ids, titles, fields=fields, vectors=vectors, available=periods), notes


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
    """Extend the corpus to `ids`. The new items have no title and no values."""
    if len(ids) == len(items):
        return items
    # Each column is given a blank last row, which the other ids take.
    rows = ids.codes_in(items.ids)
    rows[rows < 0] = len(items)
    vectors, periods = items.vectors, items.available
    padded = Corpus(
        Ids([*items.ids, ""]),
        None if items.titles is None else [*items.titles, ""],
        fields={name: _with_blank(column) for name, column in items.fields.items()},
        vectors=None if vectors is None else np.pad(vectors, ((0, 1), (0, 0))),
        available=periods and replace(periods, spans=_with_empty_row(periods.spans)),
    )
    return replace(padded.take(rows), ids=ids)


def _with_blank(column: Field) -> Field:
    """Append a row that has no value."""
    if isinstance(column, Numbers):
        return Numbers(np.append(column.values, np.nan))
    if isinstance(column, Labels):
        return Labels(np.append(column.codes, -1).astype(np.int32), column.names)
    return Tags(_with_empty_row(column.rows), column.names)


def _with_empty_row(rows: Ragged) -> Ragged:
    return Ragged(offsets_from(np.append(rows.lengths, 0)), rows.codes)


def with_stock(items: Corpus | None, stock: Corpus) -> Corpus:
    """Add the stock table's periods, and its items."""
    if items is None:
        return stock
    ids = Ids.in_tie_order([*items.ids, *stock.ids])
    return replace(widened(items, ids), available=widened(stock, ids).available)


def with_users(
    case: Case, path: Place, id_column: str | None, log_column: str | None, similar: SimilarIds
) -> Case:
    """Join the table in `case.users` to the queries. A session gets the fields of its user.

    `log_column` is the log's name for its users.
    """
    table = _read_user_table(path, id_column, log_column)
    people = case.query_columns.get("user") or case.queries.user_ids.tolist()
    codes, listed = table.codes(_ID)
    spellings = other_spellings(dict.fromkeys(filter(None, people)), listed)
    spellings = {one: twin for one, twin in spellings.items() if listed.find([twin])[0] >= 0}
    merged = to_merge(spellings, similar, "user ids", table.origin)
    people = [merged.get(person or "", person) for person in people]
    asked = listed.find(person or "" for person in people)
    met = Overlap(Ids(sorted({person or "" for person in people})), listed)
    met.require("the user table has none of the test's users", "the log", table.origin, _NAME_IT)
    first_rows = np.unique(codes, return_index=True)[1]
    rows = np.append(first_rows, len(table))[asked]
    fields = {
        name: _with_blank(column).take(rows)
        for name, column in _user_fields(table, first_rows[codes], listed, codes).items()
    }
    notes = announce(table)
    if met.missing:
        notes.append(
            f"The user table lacks the users of {(asked < 0).sum():,} of {len(asked):,} queries, "
            "which have no fields and are in none of its slices."
        )
        logger.warning(notes[-1])
    return replace(case.with_user_fields(fields), observations=(*case.observations, *notes))


def _read_user_table(path: Place, id_column: str | None, log_column: str | None) -> Table:
    own = () if log_column is None or log_column.isdigit() else (log_column,)
    roles = {_ID: (*own, *USER_NAMES[:2], "id", *USER_NAMES[2:])}
    schema = Schema("user table", roles, (_ID,), setting="case.columns", trusts_order=False)
    try:
        return read_table(path, schema, {_ID: id_column})
    except MissingColumnError as error:
        cause = error.cause.replace(f"no {_ID} column", "no column of user ids")
        raise InputError(cause, str(path), f"{_NAME_IT}, or give it a header row") from None


def _user_fields(table: Table, first_rows: Ints, listed: Ids, codes: Ints) -> dict[str, Field]:
    """Read the users' fields. `first_rows` has, for each row, the first row of the same user."""
    fields: dict[str, Field] = {}
    repeated = np.flatnonzero(first_rows != np.arange(len(table))).tolist()
    for name in table.others:
        if (column := table.inferred(name)) is None:
            continue
        if twin := next((other for other in fields if name_key(other) == name_key(name)), None):
            cause = f"the columns {twin!r} and {name!r} have nearly the same name"
            raise InputError(cause, table.origin, "rename one")
        for row in repeated:
            if column.value_of(row) != column.value_of(first := int(first_rows[row])):
                raise InputError(
                    f"user {listed[int(codes[row])]!r} has two values for {name!r}",
                    table.place(first, row),
                    "give each user one row; several values go in one cell, as a|b",
                )
        fields[name] = column
    if not fields:
        fix = "after the id, add a column such as region, with a value for each user"
        raise InputError("the user table has no values beside its ids", table.origin, fix)
    return dict(sorted(fields.items()))


def with_test(train: Table, test: Table, schema: Schema) -> tuple[Table, Table]:
    """Choose the user and item columns in which the two sides' ids agree.

    Sides that use one name for a role agree, however few ids they share.
    """
    for role in ("user", "item"):
        if name_key(train.name_of(role)) == name_key(test.name_of(role)):
            continue
        own = train.name_of(role)
        if own in rivals_of(test, role, schema):
            test = taking(test, role, own, [test.name_of(role)], "test side", "training side")
            continue
        ours, theirs = (_candidates(side, role, schema) for side in (train, test))
        if len(ours) + len(theirs) > 2 and (pair := _best_pair(test, theirs, train, ours, role)):
            test = _with_chosen_column(test, role, pair[0], theirs, "test side", "training side")
            train = _with_chosen_column(train, role, pair[1], ours, "training side", "test side")
    return train, test


def with_items(
    log: Table, schema: Schema, items: Table, listed: Mapping[str, bool]
) -> tuple[Table, Table]:
    """Choose the columns in which the ids of the log and the item table agree.

    `listed` are the columns that could be the item table's id, the likeliest first.
    """
    logged = _candidates(log, "item", schema)
    if len(logged) + len(listed) > 2 and (pair := _best_pair(log, logged, items, listed, "id")):
        return (
            _with_chosen_column(log, "item", pair[0], logged, "log", "item table"),
            _with_chosen_column(items, "id", pair[1], listed, "item table", "log"),
        )
    return log, items


def _candidates(table: Table, role: str, schema: Schema) -> dict[str, bool]:
    return {table.name_of(role): True, **rivals_of(table, role, schema)}


def _best_pair(
    asking: Table, wanted: Mapping[str, bool], knowing: Table, known: Mapping[str, bool], role: str
) -> tuple[str, str] | None:
    """Return the two columns that share the most ids, or None if no pair shares any."""
    held = cache(partial(distinct_ids, knowing))
    asked = cache(partial(distinct_ids, asking))
    pairs: list[tuple[str, str]] = []
    matches = []
    for name, is_usual in wanted.items():
        for other in known:
            is_namesake = name_key(name) == name_key(other)
            if not is_usual and not is_namesake:
                continue
            met = Overlap(asked(name), held(other))
            share = met.shared / max(1, len(met.wanted))
            if not pairs and is_namesake and share >= 0.5:
                return name, other
            if not pairs and met.is_misspelled:
                return None
            label = other if len(wanted) == 1 else name if len(known) == 1 else f"{name}/{other}"
            is_likely = is_namesake or known[other]
            is_exact = is_likely and 0 < met.shared == len(met.wanted) == len(met.known)
            pairs.append((name, other))
            matches.append(Match(label, round(share * len(asking)), share, is_likely, is_exact))
    if not any(match.count for match in matches):
        return None
    role = "item" if role == "id" and len(known) == 1 else role
    best = choose(matches, role, f"{asking.origin} and {knowing.origin}", "case.columns")
    return pairs[matches.index(best)]


def _with_chosen_column(
    table: Table, role: str, name: str, among: Mapping[str, bool], what: str, other: str
) -> Table:
    if name == table.name_of(role) and sum(among.values()) <= 1:
        return table
    names = sorted(among, key=lambda rival: not among[rival])
    return taking(table, role, name, names, what, other)
