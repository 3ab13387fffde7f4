"""A table of labels: judgments of query and item, or a query and a column for each measure."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from recoeval.core.arrays import Floats
from recoeval.core.errors import InputError
from recoeval.core.ids import Ids
from recoeval.formats.runs.judgments import JUDGMENTS, read_judgments
from recoeval.formats.tables.assumptions import announce
from recoeval.formats.tables.id_columns import matched_to
from recoeval.formats.tables.reader import read_table
from recoeval.formats.tables.schema import (
    ITEM_NAMES,
    QUERY_NAMES,
    MissingColumnError,
    Schema,
    name_key,
)
from recoeval.formats.tables.table import Table

RELEVANCE = "relevance"
STAMP = "label_id"
_LABELS = Schema(
    "labels",
    {
        "stamp": (STAMP,),
        "query": QUERY_NAMES,
        "item": ITEM_NAMES,
        "answer": ("answer", "response", "generated_answer", "model_answer"),
    },
    required=("query",),
)
# What a sheet shows to people, which is no label even where it holds only numbers.
_SHOWN = ("question", "references", "contexts", "text", "rank", "influence", "notes")
# A spreadsheet saves its truth values in its user's language.
_WORDS = {
    **dict.fromkeys(("y", "t", "pass", "wahr", "vrai", "verdadero", "vero", "waar"), "1"),
    **dict.fromkeys(("n", "f", "fail", "falsch", "faux", "falso", "onwaar"), "0"),
}


@dataclass(frozen=True, eq=False)
class LabelTable:
    """`items` is None where whole answers are labelled. A label is NaN where a cell is empty.

    `stamps` and `answers` say what each row's labels were given to, where the table says so.
    """

    origin: str
    queries: Sequence[str]
    items: Sequence[str] | None
    columns: dict[str, Floats]
    stamps: Sequence[str] | None = None
    answers: Sequence[str] | None = None


def measure_key(name: str) -> str:
    """`Answer relevance (0-1)` is the column of `answer_relevancy`."""
    return name_key(re.sub(r"\s*\(.*\)\s*$", "", name)).replace("relevance", "relevancy")


def read_labels(path: Path, measures: Collection[str], queries: Sequence[str] = ()) -> LabelTable:
    """A column that is named after one of `measures` takes its name.

    Where there is none, every other column of numbers is read. Of several columns that could be the
    query, the one that holds `queries` is taken.
    """
    try:
        table = read_table(path, _LABELS)
    except InputError as error:
        try:
            return _judgments(path)
        except MissingColumnError:
            raise error from None
    known = {measure_key(name): name for name in measures}
    names = {known[measure_key(n)]: n for n in table.others if measure_key(n) in known}
    if any("passage" not in name and "context" not in name for name in names):
        # Beside a label of the answer, a column such as `passage` is only there to be read.
        table = replace(table, roles={r: name for r, name in table.roles.items() if r != "item"})
    if table.has("item"):
        grades = [name for name in table.others if JUDGMENTS.is_usual("grade", name)]
        grades.sort(key=lambda name: name_key(name) != RELEVANCE)
        names = dict(zip([RELEVANCE], [*names.values(), *grades], strict=False))
    # In JSON's `{query: {item: grade}}`, each item would pass for a measure.
    elif not names and ".json" not in path.suffixes:
        free = [name for name in table.others if name_key(name) not in _SHOWN]
        names = {name: name for name in free if _worded(table, name).holds_numbers(name)}
    if not names and table.has("stamp"):
        raise InputError("the sheet holds no label", table.origin, "fill it in, and save it")
    if not names or not table.named:
        return _judgments(path)
    if queries and not table.has("stamp"):
        table = matched_to(table, "query", _LABELS, Ids(dict.fromkeys(queries)), "run")
    announce(table)
    columns = {measure: _numbers(table, name) for measure, name in names.items()}
    return LabelTable(
        table.origin,
        table.ids("query").to_list(),
        table.ids("item").to_list() if table.has("item") else None,
        columns,
        table.texts("stamp") if table.has("stamp") else None,
        table.texts("answer") if table.has("answer") else None,
    )


def _judgments(path: Path) -> LabelTable:
    judged = read_judgments(path)
    grades = judged.grades
    assert grades.values is not None
    # As in trec_eval, a negative grade is no judgment.
    values = np.where(grades.values < 0, np.nan, grades.values)
    queries, items = judged.queries.take(grades.owners()), judged.items.take(grades.codes)
    return LabelTable(str(path), queries, items, {RELEVANCE: values})


def _worded(table: Table, name: str) -> Table:
    if (column := table.raw(name)).dtype != pl.String:
        return table
    words = column.str.strip_chars().str.to_lowercase()
    read = words.replace_strict(_WORDS, default=column, return_dtype=pl.String)
    return replace(table, columns={**table.columns, name: read})


def _numbers(table: Table, name: str) -> Floats:
    values = _worded(table, name).numbers(name)
    if len(endless := np.flatnonzero(np.isinf(values))):
        raise InputError(f"{name}: a label is not finite", table.place(endless[0]), "correct it")
    return np.where(values < 0, np.nan, values) if table.has("item") else values
