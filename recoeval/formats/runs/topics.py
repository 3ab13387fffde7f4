"""The text of each query: a table of id and text, or TREC's tagged topics."""

import html
import re
from pathlib import Path
from typing import NamedTuple

from recoeval.core.errors import InputError
from recoeval.core.id_matching import match_queries
from recoeval.core.ids import Ids
from recoeval.formats.tables.assumptions import announce
from recoeval.formats.tables.id_columns import matched_to
from recoeval.formats.tables.reader import read_table
from recoeval.formats.tables.schema import Schema
from recoeval.formats.text.decoding import read_text

TOPICS = Schema(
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


class Topics(NamedTuple):
    """A text for each query, and its value in each further column."""

    texts: list[str]
    columns: dict[str, list[str | None]]
    observations: list[str]


def read_topics(path: Path, queries: Ids) -> Topics:
    table = read_table(_tagged(path) or path, TOPICS, origin=str(path))
    table = matched_to(table, "id", TOPICS, queries, "judgments")
    assumed = announce(table)
    texts: dict[str, tuple[int, str]] = {}
    for row, (query, text) in enumerate(zip(table.ids("id"), table.texts("text"), strict=True)):
        first, earlier = texts.setdefault(query, (row, text))
        if earlier != text:
            raise InputError(f"query {query!r} has two texts", table.place(first, row), "keep one")
    # Topics without judgments are usual, and not worth a warning.
    judged = [query for query, row in zip(texts, queries.find(texts), strict=True) if row >= 0]
    _, notes = match_queries(
        Ids(judged or texts), queries, TOPICS.what, str(path), "they get no text"
    )
    found = [texts.get(query, (None, "")) for query in queries]
    columns = {
        name: [None if row is None else values[row] for row, _ in found]
        for name, values in table.further_columns().items()
    }
    return Topics([text for _, text in found], columns, [*assumed, *notes])


def _tagged(path: Path) -> list[dict[str, str]]:
    try:
        text = read_text(path) if path.is_file() else ""
    except InputError:
        return []  # It may be a table that is not text.
    found = _TAGGED.findall(text) if text.lstrip().startswith("<") else []
    return [
        {"id": number, "text": html.unescape(" ".join(title.split()))} for number, title in found
    ]
