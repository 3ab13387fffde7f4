"""A case from plain data. Each part is whatever the table reader takes, a path included."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from recoeval.cases.logs.further import FurtherColumns, further_of
from recoeval.cases.logs.rows import Log, UserSizes, busy_marker, outsized_notes
from recoeval.io.runs.judgments import read_judgments
from recoeval.io.runs.queries import read_slices
from recoeval.io.tables.cells import is_sequence
from recoeval.io.tables.ids import matched_to, refuse_dates_as_ids
from recoeval.io.tables.reader import read_table
from recoeval.io.tables.schema import ITEM_NAMES, TIME_NAMES, USER_NAMES, Schema
from recoeval.io.tables.table import Table, announce, note_day_numbers
from recoeval.model.arrays import Ints, Ragged, offsets_from, oldest_first
from recoeval.model.case import COLUMNS, Case, Judgments, Queries
from recoeval.model.corpus import Corpus, Events, Histories, Interactions
from recoeval.model.errors import InputError, suggest
from recoeval.model.id_matching import explain_mismatch, match_queries
from recoeval.model.ids import Ids, encode

Half = TypeVar("Half", Queries, Judgments)
_PARTS = ("corpus", "queries", "judgments", "slices", "interactions", "version")
_CORPUS = Schema(
    "corpus",
    {"id": ("id", *ITEM_NAMES), "title": (), "text": (), "vector": ("embedding",)},
    required=("id",),
    layouts=(("id", "text"),),
    text="text",
    ids=("id",),
)
_QUERIES = Schema(
    "queries",
    {
        "id": ("id", "query_id", "qid", *USER_NAMES),
        "text": ("text", "query", "question"),
        "seed_items": ("seeds",),
        "answers": (),
        **{name: () for name, column in COLUMNS.items() if column.read},
    },
    required=("id",),
    layouts=(("id", "text"),),
    text="text",
    ids=("id",),
)
_INTERACTIONS = Schema(
    "interactions",
    {"user": USER_NAMES, "item": ITEM_NAMES, "rating": (), "time": TIME_NAMES},
    required=("user", "item"),
    numeric=("rating",),
    layouts=(("user", "item"), ("user", "item", "rating"), ("user", "item", "rating", "time")),
    members=("user", "item", "rating"),
    ids=("user", "item"),
)


def case_from(data: Any, relevant_from: float, place: str) -> Case:
    parts = _parts(data, place)
    observations: list[str] = []
    corpus = _corpus(parts["corpus"], observations) if "corpus" in parts else None
    asked = _keyed_table(parts["queries"], _QUERIES) if "queries" in parts else None
    log_table = (
        read_table(parts["interactions"], _INTERACTIONS) if "interactions" in parts else None
    )
    if log_table is not None and corpus is not None:
        log_table = matched_to(log_table, "item", _INTERACTIONS, corpus.ids, "corpus")
    elif log_table is not None:
        corpus = _items_of(log_table, asked)
    known = Ids() if corpus is None else corpus.ids
    judged = None
    if "judgments" in parts:
        judged = read_judgments(parts["judgments"], corpus=None if corpus is None else known)
        observations += judged.observations
    queries, judgments = Queries(Ids() if judged is None else judged.queries), Judgments()
    if asked is not None:
        if judged is not None:
            asked = matched_to(asked, "id", _QUERIES, judged.queries, "judgments")
        observations += announce(asked)
        queries, judgments = _queries(asked, known)
    if judged is not None:
        met, notes = match_queries(
            judged.queries, queries.ids, "table of judgments", place, "they score 0"
        )
        codes, extra = encode(judged.items.tolist(), known)
        rows = met[judged.grades.owners()]
        kept = judged.grades.where(rows >= 0)
        grades = Ragged.from_pairs(len(queries), rows[rows >= 0], codes[kept.codes], kept.values)
        judgments = replace(
            judgments,
            grades=grades,
            extra_ids=extra,
            relevant_from=relevant_from,
            other_ids=judged.other_ids,
        )
        observations += notes
        if corpus is not None and len(extra):
            observations.append(f"{len(extra):,} judged items are not in the corpus.")
    slices, remarks = _slices(parts["slices"], queries.ids) if "slices" in parts else ({}, [])
    log = None
    if log_table is not None:
        log, events = _interactions(log_table, known, observations)
        if queries.seed_items is None:
            queries = _with_histories(queries, log, events)
    version = str(parts["version"]) if "version" in parts else None
    return Case(
        queries,
        corpus,
        log,
        judgments,
        slices=slices,
        version=version,
        query_columns={} if asked is None else asked.further_columns(),
        observations=observations + remarks,
    )


def _parts(data: Any, place: str) -> dict[str, Any]:
    form = 'return {"queries": ..., "judgments": ...}; docs/own-system.md has the forms'
    if not isinstance(data, Mapping):
        raise InputError(f"the case is a {type(data).__name__}, not a dict", place, form)
    for key in data:
        if key not in _PARTS:
            raise InputError(f"a case has no part {key!r}", place, suggest(str(key), _PARTS))
    parts = {key: part for key, part in data.items() if part is not None}
    if not parts.keys() & {"queries", "judgments"}:
        raise InputError("the case has neither queries nor judgments", place, form)
    return parts


def _keyed_table(source: Any, schema: Schema) -> Table:
    """Read a table, or a plain list of ids, and refuse an id that appears twice."""
    if is_sequence(source) or isinstance(source, range):
        source = [{"id": row} if isinstance(row, str | int | np.integer) else row for row in source]
    table = read_table(source, schema)
    first: dict[str, int] = {}
    for row, key in enumerate(table.ids("id").to_list()):
        if first.setdefault(key, row) != row:
            cause = f"the id {key!r} appears twice in the {schema.what}"
            raise InputError(cause, table.place(first[key], row), "give each its own id")
    return table


def _items_of(log: Table, queries: Table | None) -> Corpus:
    """Make a corpus of the items that a system is shown, where the case gives none."""
    seeds = queries.tags("seed_items").names if queries and queries.has("seed_items") else Ids()
    return Corpus(Ids.in_tie_order([*log.codes("item")[1], *seeds]))


def _corpus(source: Any, observations: list[str]) -> Corpus:
    table = _keyed_table(source, _CORPUS)
    observations += announce(table)
    fields = {name: table.inferred(name) for name in table.others}
    return Corpus(
        Ids(table.ids("id").to_list()),
        tuple(table.texts("title")) if table.has("title") else None,
        tuple(table.texts("text")) if table.has("text") else None,
        {name: field for name, field in fields.items() if field is not None},
        table.vectors("vector") if table.has("vector") else None,
    ).sorted()


def _queries(table: Table, known: Ids) -> tuple[Queries, Judgments]:
    seed_items = answers = history = None
    if table.has("seed_items"):
        tags = table.tags("seed_items")
        owners = tags.rows.owners()
        codes = _in_corpus(tags.names, tags.rows.codes, known, table, owners)
        seed_items = Ragged.from_pairs(len(table), owners, codes)
        listed, rows = table.members("seed_items")
        offsets = offsets_from(np.bincount(rows, minlength=len(table)))
        history = Histories.of(Events(Ragged(offsets, known.find(listed))))
    if table.has("answers"):
        cells = table.raw("answers").to_list()
        lists = (cell if is_sequence(cell) else [cell] for cell in cells)
        answers = tuple(tuple(sorted({str(a) for a in row if a is not None})) for row in lists)
    texts = tuple(table.texts("text")) if table.has("text") else None
    queries = Queries(Ids(table.ids("id").to_list()), texts, seed_items, history=history)
    return _with_declared(queries, table), _with_declared(Judgments(answers=answers), table)


def _with_declared(half: Half, table: Table) -> Half:
    """Add the columns that are declared to be read as they stand."""
    read = {
        name: column.type.of(table.raw(name).to_list())
        for name, column in half.columns().items()
        if column.read and table.has(name)
    }
    return replace(half, **read)


def _in_corpus(names: Ids, codes: Ints, known: Ids, table: Table, rows: Ints) -> Ints:
    found = names.codes_in(known)[codes]
    if len(unknown := np.flatnonzero(found < 0)):
        item = names[int(codes[unknown[0]])]
        cause = explain_mismatch([item], known)
        raise InputError(
            f"item {item!r} is not in the corpus" + (f"; ids differ by {cause}" if cause else ""),
            table.place(int(rows[unknown[0]])),
            'add it to "corpus", which may be a plain list of ids',
        )
    return found


def _interactions(table: Table, known: Ids, observations: list[str]) -> tuple[Interactions, Events]:
    """Read the log. Of a user's rows for an item the latest counts, then the highest rating."""
    refuse_dates_as_ids(table, "item")
    (rows, users), (codes, items) = table.codes("user"), table.codes("item")
    codes = _in_corpus(items, codes, known, table, np.arange(len(table)))
    ratings = table.numbers("rating", required=True) if table.has("rating") else None
    times = table.times("time", required=True) if table.has("time") else None
    observations += announce(table if times is None else note_day_numbers(table, "time", times))
    observations += outsized_notes([UserSizes.of(rows, users)], table.origin, "rows")
    if busy_marker(rows, users):
        observations.append(
            "Many rows have a missing-value marker as their user, and count as one."
        )
    keys = rows.astype(np.int64) * len(known) + codes
    order = np.lexsort([column for column in (ratings, times, keys) if column is not None])
    last = order[np.append(np.diff(keys[order]) > 0, True)]
    values = None if ratings is None else ratings[last]
    histories = Ragged.from_pairs(len(users), rows[last], codes[last], values)
    in_time = oldest_first(rows, times)
    sequences = Ragged(offsets_from(np.bincount(rows)), codes[in_time])
    further = further_of(table)
    events = Events(
        replace(sequences, values=None if ratings is None else ratings[in_time]),
        None if times is None else times[in_time],
        {} if further is None else dict(FurtherColumns(further, in_time)),
    )
    scan = _EventFrame(users, known, events)
    last_times = None if times is None else times[last]
    return Interactions(users, histories, last_times, sequences, scan), events


@dataclass(frozen=True)
class _EventFrame:
    """Gives the events as a frame. It is plain data, so it can leave the user's process."""

    users: Ids
    items: Ids
    events: Events

    def __call__(self) -> pl.LazyFrame:
        rows, times = self.events.rows, self.events.times
        frame = Log(
            "", self.users, self.items, rows.owners(), rows.codes, rows.values, times
        ).frame()
        return frame.with_columns(
            pl.Series(name, list(map(column.value_of, range(len(frame)))), strict=False)
            for name, column in self.events.columns.items()
            if name not in frame.columns
        ).lazy()


def _with_histories(queries: Queries, log: Interactions, events: Events) -> Queries:
    rows = log.users.codes_in(queries.ids)[log.histories.owners()]
    seed_items = Ragged.from_pairs(len(queries), rows[rows >= 0], log.histories.codes[rows >= 0])
    users = queries.ids.codes_in(log.users)
    lengths = np.where(users >= 0, events.rows.lengths[users], 0)
    history = Histories(events, np.maximum(users, 0), lengths)
    return replace(queries, seed_items=seed_items, history=history)


def _slices(source: Any, query_ids: Ids) -> tuple[dict[str, Ints], list[str]]:
    """Read slices from a table, `{"cold": [query ids]}` or `{"segment=cold": [query ids]}`."""
    if isinstance(source, Mapping) and source and all(map(is_sequence, source.values())):
        names = {str(name) for name in source}
        if not names & {"query", "query_id", "qid", "id", *query_ids}:
            source = [
                {"query": query, column or "slice": value}
                for name, members in source.items()
                for column, _, value in [str(name).rpartition("=")]
                for query in members
            ]
    is_empty = isinstance(source, list | Mapping) and not source
    return ({}, []) if is_empty else read_slices(source, query_ids)
