"""Relevance judgments: TREC qrels, or any table of query, item and grade."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recoeval.core.arrays import Floats, Ragged, offsets_from
from recoeval.core.errors import InputError
from recoeval.core.ids import Ids
from recoeval.formats.tables.coding import encoded
from recoeval.formats.tables.layouts import LEAST_EPOCH
from recoeval.formats.tables.members import LIST_NAMES, every_key
from recoeval.formats.tables.reader import read_table
from recoeval.formats.tables.schema import ITEM_NAMES, QUERY_NAMES, TIME_NAMES, Schema
from recoeval.formats.tables.table import Table

JUDGMENTS = Schema(
    "judgments",
    {
        "query": QUERY_NAMES,
        "item": (*ITEM_NAMES, *LIST_NAMES, "id", "relevant", "d"),
        "grade": (
            *("relevance", "rel", "grade", "judgment", "judgement", "label", "relevance_score"),
            *("relevance_grade", "relevance_label", "relevancy", "is_relevant", "relevant"),
            *("rating", "score", "gain", "grades", "ratings", "scores", "labels", "target"),
        ),
        "iteration": ("iter", "Q0", "0", "round", "subtopic", "index"),
        "time": TIME_NAMES,
    },
    required=("query", "item"),
    numeric=("grade",),
    layouts=(("query", None, "item", "grade"), ("query", "item", "grade"), ("query", "item")),
    members=("query", "item", "grade"),
)


@dataclass(frozen=True, eq=False)
class Judged:
    """Ids are in tie order. `grades` has a row for each query, of ascending codes into `items`."""

    queries: Ids
    items: Ids
    grades: Ragged


def read_judgments(source: Any) -> Judged:
    """Without a grade column, each pair has grade 1."""
    table = _with_roles_settled(read_table(source, JUDGMENTS))
    if not len(table):
        raise InputError("no item is judged", table.origin, "list the items of each query")
    queries = encoded(every_key(table, "query"))[1]
    codes, own = table.codes("query")
    rows = own.codes_in(queries)[codes]
    item_codes, items = table.codes("item")
    grades = _grades(table)
    keys = rows.astype(np.int64) * len(items) + item_codes
    order = np.argsort(keys, kind="stable")
    repeated = keys[order[1:]] == keys[order[:-1]]
    if len(clashes := np.flatnonzero(repeated & (grades[order[1:]] != grades[order[:-1]]))):
        first, second = order[clashes[0] : clashes[0] + 2].tolist()
        raise InputError(
            f"conflicting judgments: query {queries[rows[first]]!r} has item "
            f"{items[item_codes[first]]!r} with grades {grades[first]:g} and {grades[second]:g}",
            f"{table.place(first)} and {table.unit} {table.lines[second]}",
            "keep one of the two",
        )
    order = order[np.concatenate([[True], ~repeated])]
    offsets = offsets_from(np.bincount(rows[order], minlength=len(queries)))
    return Judged(queries, items, Ragged(offsets, item_codes[order], grades[order] + 0.0))


def _with_roles_settled(table: Table) -> Table:
    """MovieLens' `user item rating time` has as many columns as TREC's qrels."""
    if not table.named and len(table.columns) == 4 and table.numbers("grade").min() > LEAST_EPOCH:
        return replace(table, roles={"query": "1", "item": "2", "grade": "3"})
    return table


def _grades(table: Table) -> Floats:
    if table.has("grade"):
        return table.numbers("grade", required=True)
    for name in table.others:
        if table.holds_numbers(name) or re.search("relev|grade|label|judg", name.lower()):
            raise InputError(
                f"no grade column in the judgments, but column {name!r} may be one",
                table.origin,
                "rename it to relevance; or remove it, if every row is a relevant item",
            )
    return np.ones(len(table))
