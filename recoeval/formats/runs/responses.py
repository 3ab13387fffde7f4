"""Saved whole responses: for each query its items, scores, text and evidence, or some of them."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson

from recoeval.core.arrays import Ragged
from recoeval.core.errors import InputError
from recoeval.core.ids import Ids
from recoeval.core.run import Run
from recoeval.formats.runs.entries import (
    RUN,
    Order,
    is_ordered_list,
    one_system,
    refuse_repeats,
)
from recoeval.formats.runs.plain_runs import read_plain_run
from recoeval.formats.runs.ranked import meet, run_of, run_of_table
from recoeval.formats.tables.assumptions import announce
from recoeval.formats.tables.id_columns import matched_to, sample_of
from recoeval.formats.tables.reader import read_table
from recoeval.formats.tables.schema import QUERY_NAMES, Schema
from recoeval.formats.tables.table import Table
from recoeval.formats.tables.values import too_deep
from recoeval.formats.text.decoding import read_text
from recoeval.formats.text.json_text import is_json, json_values

log = logging.getLogger(__name__)
_SETTING = "strategy.order"
_LARGEST_LONE_RESPONSE = 1 << 20
_TEXT_NAMES = (
    *("text", "transcript", "transcription", "hypothesis", "hyp", "pred_text", "response"),
    *("predicted_answer", "generated_text", "answer", "output", "completion", "sentence"),
)
_QUERY_NAMES = (*QUERY_NAMES, "utterance", "utt", "file_id", "audio_id")

RESPONSES = replace(
    RUN,
    what="responses",
    roles={**RUN.roles, "query": _QUERY_NAMES, "text": _TEXT_NAMES, "evidence": (), "error": ()},
    required=("query",),
    text="text",
    ids=("query",),
)
TEXTS = Schema(
    "responses",
    {"query": _QUERY_NAMES, "text": (*_TEXT_NAMES, "prediction"), "system": (), "error": ()},
    required=("query", "text"),
    layouts=(("query", "text"),),
    text="text",
    ids=("query",),
)


def read_responses(path: Path, queries: Ids, item_ids: Ids, order: Order, spoken: bool) -> Run:
    """With `spoken` queries, a line `id word word` is a transcript, and not a list of items."""
    if (entries := read_plain_run(path)) is not None and not spoken:
        return run_of(entries, queries, item_ids, order, _SETTING)
    source = _lone_response(path, queries) or path
    table = one_system(_read(source, str(path), spoken))
    table = matched_to(table, "query", RESPONSES, queries, "case")
    if table.has("item"):
        saved = "rank" if order == "score" and is_ordered_list(table) else order
        run = run_of_table(table, queries, item_ids, saved, _SETTING)
    else:
        refuse_repeats(table)
        _, notes = meet(table.codes("query")[1], queries, table.origin)
        run = Run(Ragged.empty(len(queries)), observations=[*announce(table), *notes])
    whole = table if table.grouped is None else table.grouped
    rows = queries.find(whole.ids("query")).tolist()
    texts, evidence, errors = (
        _by_query(whole, role, rows) for role in ("text", "evidence", "error")
    )
    return replace(
        run,
        texts=[texts.get(row) for row in range(len(queries))] if whole.has("text") else None,
        evidence=[evidence.get(row) for row in range(len(queries))] if evidence else None,
        errors=errors,
    )


def _read(source: Any, origin: str, spoken: bool) -> Table:
    if not spoken:
        table = read_table(source, RESPONSES, origin=origin)
        if table.has("item") or table.has("text"):
            return table
        with suppress(InputError):
            # Items under an unusual name come before a text under one, if they are lists of ids.
            table = read_table(source, RUN, origin=origin)
            has_ids = sample_of(table, "item").str.contains(r"\d").all()
            is_ranking = has_ids and len(table) > table.ids("query").n_unique()
            if is_ranking or not _has_texts(source, origin):
                return table
    return read_table(source, TEXTS, origin=origin)


def _has_texts(source: Any, origin: str) -> bool:
    try:
        return read_table(source, TEXTS, origin=origin).has("text")
    except InputError:
        return False


def _lone_response(path: Path, queries: Ids) -> list[dict[str, Any]] | None:
    """For a case of one query, a JSON object need not name it, and may be the text itself."""
    if len(queries) != 1 or not path.is_file() or path.stat().st_size > _LARGEST_LONE_RESPONSE:
        return None
    try:
        text = read_text(path)
    except InputError:
        return None
    values = (
        list(json_values(text.encode(), str(path))) if is_json(text.encode(), path.name) else []
    )
    if len(values) != 1 or not isinstance(value := values[0][1], dict) or queries[0] in value:
        return None
    roles = RESPONSES.match(list(value))
    if "query" in roles:
        return None
    if roles.keys() & {"item", "text"}:
        return [{"query": queries[0], **value}]
    if len(value) > 1 and any(isinstance(entry, str) for entry in value.values()):
        return [{"query": queries[0], "text": text.strip()}]
    return None


def _by_query(table: Table, role: str, rows: list[int]) -> dict[int, Any]:
    if not table.has(role):
        return {}
    cells = _evidence(table) if role == "evidence" else _texts(table, role)
    found: dict[int, Any] = {}
    for row, cell in zip(rows, cells, strict=True):
        if row >= 0 and cell and found.setdefault(row, cell) != cell:
            message = "%s: column %r differs between a query's items, so it is left out"
            log.warning(message, table.origin, table.name_of(role))
            return {}
    if role == "text":
        # An empty text is an answer, such as the transcript of silence.
        return {row: "" for row, cell in zip(rows, cells, strict=True) if cell == ""} | found
    return found


def _texts(table: Table, role: str) -> list[str | None]:
    """An object in place of the text stands for its JSON."""
    cells = table.raw(role).to_list()
    if any(isinstance(cell, Mapping) for cell in cells):
        return [_json(cell, table, row) for row, cell in enumerate(cells)]
    return [None if c is None else text for c, text in zip(cells, table.texts(role), strict=True)]


def _json(cell: Any, table: Table, row: int) -> str | None:
    try:
        return cell if cell is None or isinstance(cell, str) else orjson.dumps(cell).decode()
    except TypeError as error:
        raise InputError(f"not plain JSON: {error}", table.place(row), "correct it") from None


def _evidence(table: Table) -> list[Any]:
    cells = table.raw("evidence").to_list()
    for row, cell in enumerate(cells):
        try:
            cells[row] = cell = orjson.loads(_json(cell, table, row) or "null")
        except orjson.JSONDecodeError:
            cell = ""
        if not isinstance(cell, dict | None) or too_deep(cell):
            fix = 'write an object such as {"citations": ["doc1"]}'
            raise InputError("the evidence is not a plain JSON object", table.place(row), fix)
    return cells
