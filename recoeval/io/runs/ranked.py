"""Reads a saved run or saved responses, from a TREC file or any other table."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import polars as pl

from recoeval.io.runs.entries import (
    RUN,
    Entries,
    Order,
    column_key,
    entries_of,
    is_ordered_list,
    one_system,
    refuse_repeats,
)
from recoeval.io.runs.ordering import Agreement, ordered
from recoeval.io.runs.plain_runs import read_plain_run
from recoeval.io.tables.cells import ColumnIds, encoded, too_deep
from recoeval.io.tables.ids import SAMPLE, matched_to, respelled, rivals_of, sample_of
from recoeval.io.tables.members import declares_lists, may_hold_lists, spread
from recoeval.io.tables.reader import read_table
from recoeval.io.tables.rivals import unshadowed
from recoeval.io.tables.schema import QUERY_NAMES, Schema, name_key
from recoeval.io.tables.table import Table, announce
from recoeval.io.text import is_json, json_values, read_text
from recoeval.model.arrays import Ints, Ragged
from recoeval.model.case import Run, SimilarIds
from recoeval.model.context import Reading, UndecidedRun
from recoeval.model.errors import InputError, ambiguous
from recoeval.model.id_matching import match_queries, query_spellings
from recoeval.model.ids import Ids
from recoeval.model.progress import stage

log = logging.getLogger(__name__)
Names = Mapping[str, str | None]
# Ranks that have nothing to do with the scores are reversed about half of the time.
_REVERSED_FOR_EACH_SAME = 10
_FEWEST_REVERSED = 10
_SETTING = "strategy.order"
_LARGEST_LONE_RESPONSE = 1 << 20
_TEXT_NAMES = (
    *("text", "transcript", "transcription", "hypothesis", "hyp", "pred_text", "response"),
    *("predicted_answer", "generated_text", "answer", "output", "completion", "sentence"),
)
_QUERY_NAMES = (*QUERY_NAMES, "utterance", "utt", "file_id", "audio_id")

_RESPONSES = replace(
    RUN,
    what="responses",
    roles={**RUN.roles, "query": _QUERY_NAMES, "text": _TEXT_NAMES, "evidence": (), "error": ()},
    required=("query",),
    text="text",
    ids=("query",),
)
_TEXTS = Schema(
    "responses",
    {"query": _QUERY_NAMES, "text": (*_TEXT_NAMES, "prediction"), "system": (), "error": ()},
    required=("query", "text"),
    layouts=(("query", "text"),),
    text="text",
    ids=("query",),
)


@stage("reading the run")
def read_run(
    source: Any,
    queries: Ids,
    item_ids: Ids,
    order: Order,
    setting: str,
    columns: Names | None = None,
    system: str | None = None,
    similar: SimilarIds = None,
) -> Run:
    """Read a ranked list for each of `queries`. Repeated items and infinite or NaN scores stay.

    `setting` is the name under which the user gives `order`, and `columns` is `retriever.columns`.
    """
    schema = RUN.naming(columns, None if columns is None else "retriever.columns")
    is_plain = isinstance(source, str | os.PathLike) and not schema.chosen and system is None
    if is_plain and (entries := _plain_run(Path(source), queries, similar)) is not None:
        return _run_of(entries, queries, item_ids, order, setting)
    table = one_system(read_table(source, schema), system, setting)
    table = with_queries(table, schema, queries, similar)
    return _run_of_table(table, queries, item_ids, order, setting)


def read_responses(
    path: Path,
    queries: Ids,
    item_ids: Ids,
    order: Order,
    spoken: bool,
    columns: Names | None = None,
    system: str | None = None,
    similar: SimilarIds = None,
) -> Run:
    """Read each query's items, scores, text and evidence, or those of them that were saved.

    With `spoken` queries, a line `id word word` is a transcript, and not a list of items.
    """
    schema = _RESPONSES.naming(columns, "strategy.columns")
    if (
        not (schema.chosen or spoken or system)
        and (entries := _plain_run(path, queries, similar)) is not None
    ):
        return _run_of(entries, queries, item_ids, order, _SETTING)
    source = _lone_response(path, queries, schema) or path
    table = one_system(_response_table(source, schema, str(path), spoken), system, _SETTING)
    table = with_queries(table, schema, queries, similar)
    if table.has("item"):
        saved = "rank" if order == "score" and is_ordered_list(table) else order
        run = _run_of_table(table, queries, item_ids, saved, _SETTING)
    else:
        refuse_repeats(table)
        _, notes = _query_rows(table.codes("query")[1], queries, table.origin)
        run = Run(Ragged.empty(len(queries)), observations=[*announce(table), *notes])
    whole = table.unspread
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


def _plain_run(path: Path, queries: Ids, similar: SimilarIds) -> Entries | None:
    """Read a run the quick way, unless some of its query ids are to be merged."""
    entries = read_plain_run(path)
    if entries is None or query_spellings(entries.queries, queries, similar, entries.origin):
        return None
    return entries


def with_queries(table: Table, schema: Schema, queries: Ids, similar: SimilarIds) -> Table:
    """Choose the column that holds the case's queries, and apply `case.similar_ids` to it."""
    table = unshadowed(matched_to(table, "query", schema, queries, "case"))
    found = table.unspread.codes("query")[1]
    return respelled(table, "query", query_spellings(found, queries, similar, table.origin))


def _run_of_table(table: Table, queries: Ids, item_ids: Ids, order: Order, setting: str) -> Run:
    """Build the run. Where the items can be read in several ways, it offers each of them."""
    tables = _readings(table)

    def read(chosen: Table) -> Run:
        return _run_of(entries_of(chosen, order, setting), queries, item_ids, order, setting)

    if len(tables) == 1:
        return read(table)
    readings = [
        Reading(name, is_usual, partial(_pairs, own, queries), partial(read, own))
        for name, is_usual, own in tables
    ]
    return UndecidedRun(**vars(read(table)), readings=readings, origin=table.origin)


def _readings(table: Table) -> list[tuple[str, bool, Table]]:
    """List each way to read the items: its column, whether it is a usual one, and its table."""
    own, whole = table.name_of("item"), table.unspread
    if not declares_lists(whole, "item") and may_hold_lists(whole, RUN):
        other = whole if table.grouped is not None else spread(whole, RUN, as_list=True)
        return [(own, True, table), (own, False, other)]
    rivals = {} if "item" in table.chosen else rivals_of(table, "item", RUN)
    if table.grouped is not None:
        rivals = {name: usual for name, usual in rivals.items() if name not in whole.columns}
    found = [(own, True, table)]
    for name, is_usual in rivals.items():
        # A category's id repeats within a list, and an item's does not.
        head = pl.DataFrame({key: table.raw(key).head(SAMPLE) for key in ("query", name)})
        if is_usual or not head.is_duplicated().any():
            found.append((name, is_usual, table.with_role("item", name)))
    # PyTerrier's docid is a row of its index, and docno the id.
    return sorted(found, key=lambda reading: name_key(reading[0]) != "docno")


def _pairs(table: Table, queries: Ids) -> tuple[Ints, Ints, Ids]:
    (codes, asked), (items, ids) = table.codes("query"), encoded(table.strings("item"))
    rows = asked.codes_in(queries)[codes]
    kept = (rows >= 0) & (items >= 0)
    return rows[kept], items[kept], ids


def _query_rows(found: Ids, queries: Ids, origin: str) -> tuple[Ints, list[str]]:
    return match_queries(found, queries, "run", origin, "they count as unanswered")


def _run_of(entries: Entries, queries: Ids, item_ids: Ids, order: Order, setting: str) -> Run:
    if order == "distance" and entries.scores is None and len(entries.items):
        cause = f"{setting}=distance needs a column of distances"
        raise InputError(cause, entries.origin, f"set {column_key(setting, 'score')}=NAME")
    rows, notes = _query_rows(entries.queries, queries, entries.origin)
    unknown = int((rows < 0).sum())
    lists, agreement = ordered(entries, rows, len(queries), order)
    lists, extra_ids = _against_corpus(lists, entries, item_ids)
    return Run(
        lists,
        extra_ids,
        scored=_scored(entries, rows, len(queries)),
        ties_matter=entries.scores is not None and order != "rank",
        counts={"queries_not_in_case": unknown} if unknown else {},
        observations=[
            *entries.observations,
            *notes,
            *_check_direction(agreement, entries, order, setting),
        ],
    )


def _scored(entries: Entries, rows: Ints, size: int) -> list[bool] | None:
    if entries.scores is None or entries.unscored is None:
        return None
    lacking = rows[entries.owners[entries.unscored[entries.owners]]]
    scored: list[bool] = np.isin(np.arange(size), lacking, invert=True).tolist()
    return None if all(scored) else scored


def _against_corpus(lists: Ragged, entries: Entries, item_ids: Ids) -> tuple[Ragged, Ids]:
    items = ColumnIds(entries.items)
    if not len(item_ids):
        return lists, items
    codes = items.codes_in(item_ids)[lists.codes]
    unknown = np.flatnonzero(codes < 0)
    extra_codes, extra = encoded(entries.items.gather(lists.codes[unknown]))
    codes[unknown] = len(item_ids) + extra_codes
    return replace(lists, codes=codes), extra


def _check_direction(
    agreement: Agreement, entries: Entries, order: Order, setting: str
) -> list[str]:
    """Refuse scores that would turn the lists upside down, and note lesser disagreements."""
    note = None
    if agreement.reversed > agreement.same * _REVERSED_FOR_EACH_SAME:
        trend, kind, other = ("rise", "distances", "distance")
        if order == "distance":
            trend, kind, other = ("fall", "not distances", "score")
        if entries.ranks is not None:
            raise InputError(
                f"the scores {trend} with the rank, so they are probably {kind}",
                entries.origin,
                f"set {setting}={other}, or {setting}=rank to follow the ranks, "
                f"or {column_key(setting, 'rank')}=none to ignore them",
            )
        # A few rows may rise by chance, and data in memory has no setting for its columns.
        is_file = os.path.lexists(entries.origin.partition("#")[0])
        if entries.score_column and is_file and agreement.reversed >= _FEWEST_REVERSED:
            key = column_key(setting, "score")
            readings = {
                f"the {best} value is the best": {setting: own, key: entries.score_column}
                for best, own in (("lowest", "distance"), ("highest", "score"))
            }
            raise ambiguous(f"the scores {trend} down each list", entries.origin, readings)
        if entries.score_column:
            message = "%s: the scores %s down each list; if they are %s, set %s=%s"
            log.warning(message, entries.origin, trend, kind, setting, other)
    elif agreement.reversed and entries.ranks is not None:
        note = f"The run's ranks disagree with its scores, which decide; see {setting}=rank."
    elif agreement.equal_ranks:
        note = "Some items of the run share a rank, and keep the order of their rows."
    if note:
        log.warning("%s: %s", entries.origin, note)
    return [note] if note else []


def _response_table(source: Any, schema: Schema, origin: str, spoken: bool) -> Table:
    run, texts = (own.naming(schema.chosen, schema.setting) for own in (RUN, _TEXTS))
    if not spoken:
        table = read_table(source, schema, origin=origin)
        if table.has("item") or table.has("text"):
            return table
        with suppress(InputError):
            # Items under an unusual name come before a text under one, if they are lists of ids.
            table = read_table(source, run, origin=origin)
            has_ids = sample_of(table, "item").str.contains(r"\d").all()
            is_ranking = has_ids and len(table) > table.ids("query").n_unique()
            if is_ranking or not _has_texts(source, texts, origin):
                return table
    return read_table(source, texts, origin=origin)


def _has_texts(source: Any, schema: Schema, origin: str) -> bool:
    try:
        return read_table(source, schema, origin=origin).has("text")
    except InputError:
        return False


def _lone_response(path: Path, queries: Ids, schema: Schema) -> list[dict[str, Any]] | None:
    """Read a JSON object that answers a case's only query without naming it, or is its text."""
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
    roles = {*schema.match(list(value)), *schema.chosen}
    if "query" in roles:
        return None
    if roles & {"item", "text"}:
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
    """Return a column's texts. An object in place of a text stands for its JSON."""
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
            fix = f"set strategy.columns.evidence=none to leave it out; or {fix}"
            raise InputError("the evidence is not a plain JSON object", table.place(row), fix)
    return cells
