"""Tables with a row for each query: their text, and their slices."""

import html
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recoeval.io.tables.cells import is_nested
from recoeval.io.tables.ids import matched_to, respelled
from recoeval.io.tables.reader import read_table
from recoeval.io.tables.schema import QUERY_NAMES, Schema
from recoeval.io.tables.table import Table, announce
from recoeval.io.text import read_text
from recoeval.model.arrays import Ints, Ragged
from recoeval.model.case import SimilarIds
from recoeval.model.corpus import Labels, Tags
from recoeval.model.errors import InputError
from recoeval.model.id_matching import Overlap, UndecidedColumnError, match_queries, query_spellings
from recoeval.model.ids import Ids

_TOPICS = Schema(
    "queries file",
    {
        "id": (
            "query_id",
            "qid",
            "topic_id",
            "question_id",
            "id",
            "num",
            "number",
            "topic",
            "query",
        ),
        "text": ("text", "query_text", "query", "question", "title", "description"),
    },
    required=("id", "text"),
    layouts=(("id", "text"),),
    text="text",
    ids=("id",),
)
_TAGGED = re.compile(
    r"""(?:<num>\s*(?:Number:)?\s*|<topic\s+number=["'])([^\s<"']+)[^<]*(?:</num>[^<]*)?"""
    r"(?:<dom>[^<]*)?<(?:title|query)>\s*(?:Topic:)?([^<]*)"
)

_WHOLE = re.compile(r"-?(?!0\d)\d{1,15}(\.0+|\.\d+[eE]\+?\d\d?|[eE]\+\d\d)?")
_SLICES = Schema(
    "slice table",
    {"id": QUERY_NAMES, "slice": ()},
    required=("id",),
    layouts=(("id", "slice"),),
    text="slice",
    setting="case.slices_",
)


class Topics(NamedTuple):
    """A text for each query, and its value in each further column."""

    texts: list[str]
    columns: dict[str, list[str | None]]
    observations: list[str]


def read_topics(path: Path, queries: Ids, names: Mapping[str, str | None] | None = None) -> Topics:
    """Read each query's text from a table of id and text, or from TREC's tagged topics."""
    schema = _TOPICS.naming(names, "case.columns.queries_")
    table = read_table(_tagged_topics(path) or path, schema, origin=str(path))
    table = matched_to(table, "id", schema, queries, "judgments")
    assumed = announce(table)
    texts: dict[str, tuple[int, str]] = {}
    for row, (query, text) in enumerate(zip(table.ids("id"), table.texts("text"), strict=True)):
        first, earlier = texts.setdefault(query, (row, text))
        if earlier != text:
            raise InputError(
                f"query {query!r} has two texts",
                table.place(first, row),
                table.fix("id", "keep one"),
            )
    # Topics without judgments are usual, and not worth a warning.
    judged = [query for query, row in zip(texts, queries.find(texts), strict=True) if row >= 0]
    _, notes = match_queries(
        Ids(judged or texts), queries, _TOPICS.what, str(path), "they get no text"
    )
    found = [texts.get(query, (None, "")) for query in queries]
    columns = {
        name: [None if row is None else values[row] for row, _ in found]
        for name, values in table.further_columns().items()
    }
    return Topics([text for _, text in found], columns, [*assumed, *notes])


def _tagged_topics(path: Path) -> list[dict[str, str]]:
    try:
        text = read_text(path) if path.is_file() else ""
    except InputError:
        return []  # It may be a table that is not text.
    found = _TAGGED.findall(text) if text.lstrip().startswith("<") else []
    return [
        {"id": number, "text": html.unescape(" ".join(title.split()))} for number, title in found
    ]


def read_slices(
    path: Path, query_ids: Ids, similar: SimilarIds = None, id_column: str | None = None
) -> tuple[dict[str, Ints], list[str]]:
    """Read a table of query ids, whose other columns each define slices named `column=value`.

    Returns each slice's ascending query rows, and observations. A query may have several rows.
    """
    table = (
        read_table(path, _SLICES, {"id": id_column}) if id_column else _slice_table(path, query_ids)
    )
    table = respelled(
        table, "id", query_spellings(table.codes("id")[1], query_ids, similar, table.origin)
    )
    assumed = announce(table)
    codes, found = table.codes("id")
    rows, notes = match_queries(
        found, query_ids, _SLICES.what, table.origin, "they are in no slice"
    )
    rows = rows[codes]
    slices: dict[str, Ints] = {}
    for name in table.columns:
        if name == table.name_of("id"):
            continue
        values = _values(table, name)
        members = rows[values.rows.owners()]
        known = members >= 0
        by_value = Ragged.from_pairs(len(values.names), values.rows.codes[known], members[known])
        column = name.casefold() if table.named else "slice"
        for code in np.flatnonzero(by_value.lengths).tolist():
            key = f"{column}={values.names[code]}"
            slices[key] = np.union1d(slices.get(key, by_value.row(code)), by_value.row(code))
    if not slices:
        fix = "after the query id, add a column such as segment, with a value for each query"
        raise InputError("the slice table defines no slice", table.origin, fix)
    return dict(sorted(slices.items())), [*assumed, *notes]


def _slice_table(path: Path, query_ids: Ids) -> Table:
    """Read the table with the query id in the column of a usual name, or else in the first."""
    try:
        table = matched_to(read_table(path, _SLICES), "id", _SLICES, query_ids, "case")
        if _shares_queries(table, query_ids) and (
            table.named or _shares_queries(table.take(np.arange(1)), query_ids)
        ):
            return table
    except UndecidedColumnError:
        raise
    except InputError as error:
        table, problem = None, error
    try:
        by_position = read_table(path, replace(_SLICES, layouts=(), key_first=True))
        header = by_position.name_of("id")
        if _shares_queries(by_position, query_ids) and not _is_like_an_id(
            header, by_position, query_ids
        ):
            return by_position.assuming(
                f"Column {header!r} of the slice table is read as the query."
            )
    except InputError:
        pass
    if table is None:
        with suppress(InputError):
            return read_table(path, replace(_SLICES, ids=("id",)))
        raise problem
    return table


def _shares_queries(table: Table, query_ids: Ids) -> bool:
    return Overlap(table.codes("id")[1], query_ids).shared > 0


def _is_like_an_id(header: str, table: Table, query_ids: Ids) -> bool:
    """Whether the supposed header is a row of data, about a query that the case may lack."""
    if query_ids.find([header])[0] >= 0 or any(letter.isdigit() for letter in header):
        return True
    return any(
        name in table.strings(name) for name in table.others if not is_nested(table.raw(name))
    )


def _values(table: Table, name: str) -> Tags:
    if is_nested(table.raw(name)):
        return table.tags(name)
    labels = _normalised(table.labels(name))
    rows = np.flatnonzero(labels.codes >= 0)
    return Tags(Ragged.from_pairs(len(table), rows, labels.codes[rows]), labels.names)


def _normalised(labels: Labels) -> Labels:
    """Merge spellings of one value: 3 and pandas' 3.0, or true and TRUE."""
    names = labels.names.tolist()
    if all(name.lower() in ("true", "false") for name in names):
        plain = [name.lower() for name in names]
    elif all(_WHOLE.fullmatch(name) and float(name).is_integer() for name in names):
        plain = [str(int(Decimal(name))) for name in names]
    else:
        return labels
    merged = Labels.of(plain)
    return Labels(np.append(merged.codes, -1)[labels.codes], merged.names)
