"""Relevance judgments: TREC qrels, or any table of query, item and grade."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from recoeval.core.arrays import Floats, Ragged, offsets_from
from recoeval.core.errors import InputError
from recoeval.core.id_matching import lookalike_notes
from recoeval.core.ids import Ids
from recoeval.formats.tables.assumptions import announce, layout_of
from recoeval.formats.tables.coding import encoded
from recoeval.formats.tables.id_columns import (
    holds_dates,
    holds_epochs,
    matched_to,
    refuse_dates_as_ids,
    rivals_of,
    sample_of,
)
from recoeval.formats.tables.layouts import LEAST_EPOCH
from recoeval.formats.tables.members import LIST_NAMES, every_key
from recoeval.formats.tables.reader import read_table
from recoeval.formats.tables.schema import ITEM_NAMES, QUERY_NAMES, TIME_NAMES, Schema, is_id_name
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
    ids=("query", "item"),
)


@dataclass(frozen=True, eq=False)
class Judged:
    """Ids are in tie order. `grades` has a row for each query, of ascending codes into `items`.

    `other_ids` has, for each other column that could be the item, pairs of its id and the item's.
    """

    queries: Ids
    items: Ids
    grades: Ragged
    other_ids: Mapping[str, Sequence[tuple[str, str]]] = field(default_factory=dict)
    observations: Sequence[str] = ()


def read_judgments(
    source: Any, columns: Mapping[str, str | None] | None = None, corpus: Ids | None = None
) -> Judged:
    """Without a grade column, each pair has grade 1. `columns` are those of `case.columns`."""
    chosen = {role: name for role, name in (columns or {}).items() if name}
    schema = replace(JUDGMENTS, chosen=chosen, setting=None if columns is None else "case.columns")
    table = read_table(source, schema, chosen)
    table = table if chosen else _with_roles_settled(table)
    if corpus is not None:
        table = matched_to(table, "item", schema, corpus, "corpus")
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
    rivals = rivals_of(table, "item", schema) if corpus is None else {}
    other_ids = {name: _pairs(table, name) for name in rivals}
    observations = announce(table)
    observations += lookalike_notes(queries, "query ids of the judgments")
    observations += lookalike_notes(items, "item ids of the judgments")
    by_query = Ragged(offsets, item_codes[order], grades[order] + 0.0)
    return Judged(queries, items, by_query, other_ids, observations)


def _pairs(table: Table, name: str) -> list[tuple[str, str]]:
    pairs = pl.DataFrame({"other": table.strings(name), "own": table.ids("item")})
    return pairs.drop_nulls().unique(maintain_order=True).rows()


def _with_roles_settled(table: Table) -> Table:
    """MovieLens' `user item rating time` has as many columns as TREC's qrels."""
    if table.named or not len(table) or table.grouped is not None:
        return table

    def holds_times(name: str) -> bool:
        numbers = sample_of(table, name).cast(pl.Float64, strict=False)
        are_large = (
            len(numbers) > 0 and (numbers.fill_nan(None) > LEAST_EPOCH).fill_null(False).all()
        )
        return are_large or holds_dates(table, name)

    width, roles = len(table.columns), table.roles
    if width == 4 and holds_times("4"):
        roles = {"query": "1", "item": "2", "grade": "3", "time": "4"}
    elif width == 3 and holds_times("3"):
        roles = {"query": "1", "item": "2", "time": "3"}
    # TREC's second column is a round or a subtopic, and has few values.
    if (
        width == 4
        and (holds_dates(table, "3") or holds_epochs(table, "3"))
        and (holds_dates(table, "3") or not sample_of(table, "2").str.contains(r"^Q?\d$").all())
    ):
        roles = {"query": "1", "item": "2", "time": "3", "grade": "4"}
    table = replace(table, roles=roles)
    for role in ("query", "item"):
        refuse_dates_as_ids(table, role)
    if not table.has("time"):
        return table
    return table.assuming(f"The judgments have no header, and are read as: {layout_of(table)}.")


def _grades(table: Table) -> Floats:
    if table.has("grade"):
        return table.numbers("grade", required=True)
    for name in table.others:
        if not table.named or is_id_name(name) or JUDGMENTS.is_usual("item", name):
            continue
        if table.holds_numbers(name) or re.search("relev|grade|label|judg", name.lower()):
            raise InputError(
                f"no grade column in the judgments, but column {name!r} may be one",
                table.origin,
                "rename it to relevance; or remove it, if every row is a relevant item",
            )
    return np.ones(len(table))
