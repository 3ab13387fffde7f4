"""A case's columns as the plain objects that the user's own code sees. Each is a fresh copy."""

from dataclasses import replace
from typing import Any

from recoeval.core.case import Queries
from recoeval.core.columns import FILES, Items
from recoeval.core.corpus import Corpus
from recoeval.core.ids import Ids, decode
from recoeval.core.plugin import FURTHER_NAMES, Query
from recoeval.core.request import Request
from recoeval.plugins.histories import History


def query_at(row: int, queries: Queries, item_ids: Ids, request: Request) -> Query:
    given = queries.given(row, Items(item_ids))
    further = {name: given.pop(name) for name in FURTHER_NAMES if name in given}
    seed_items, user_id = list[str](), None
    if queries.history is not None:
        events, span = queries.history.events, queries.history.items.span(row)
        given["history"] = History(events, span, item_ids)
        seed_items = decode(events.rows.codes[span], item_ids, events.extra_ids)
        user_id = queries.ids[row] if queries.users is None else queries.users[row]
    elif queries.seed_items is not None:
        seed_items = item_ids.take(queries.seed_items.row(row))
    return Query(
        seed_items=tuple(dict.fromkeys(seed_items)),
        limit=request.limit,
        constraints=tuple(dict(vars(rule)) for rule in request.constraints),
        allow_seen=request.allow_seen,
        min_score=request.min_score,
        user_id=user_id,
        further=further,
        **given,
    )


def with_absolute_paths(queries: Queries) -> Queries:
    """The user's code may run in another folder."""
    paths: dict[str, Any] = {
        name: [path and path.absolute() for path in getattr(queries, name)]
        for name, column in queries.filled().items()
        if column.type is FILES
    }
    return replace(queries, **paths)


def items_by_id(corpus: Corpus | None) -> dict[str, dict[str, Any]]:
    if corpus is None:
        return {}
    columns: dict[str, Any] = {"id": corpus.ids.tolist()}
    if corpus.titles is not None:
        columns["title"] = corpus.titles
    if corpus.texts is not None:
        columns["text"] = corpus.texts
    if corpus.vectors is not None:
        columns["vector"] = corpus.vectors.copy()
    for name, field in corpus.fields.items():
        columns.setdefault(name, map(field.value_of, range(len(corpus))))
    rows = zip(*columns.values(), strict=True)
    return {row[0]: dict(zip(columns, row, strict=True)) for row in rows}
