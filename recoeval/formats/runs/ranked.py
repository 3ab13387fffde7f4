"""A saved run: ranked items for each query, from a TREC file or any other table."""

import logging
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from recoeval.core.arrays import Ints, Ragged
from recoeval.core.errors import InputError
from recoeval.core.id_matching import lookalike_notes, match_queries
from recoeval.core.ids import Ids
from recoeval.core.progress import stage
from recoeval.core.run import Run
from recoeval.formats.runs.entries import RUN, Entries, Order, entries_of, one_system
from recoeval.formats.runs.ordering import Agreement, ordered
from recoeval.formats.runs.plain_runs import read_plain_run
from recoeval.formats.runs.readings import Reading, UndecidedRun
from recoeval.formats.tables.coding import ColumnIds, encoded
from recoeval.formats.tables.id_columns import SAMPLE, matched_to, rivals_of
from recoeval.formats.tables.members import declares_lists, may_hold_lists, spread
from recoeval.formats.tables.reader import read_table
from recoeval.formats.tables.schema import name_key
from recoeval.formats.tables.table import Table

log = logging.getLogger(__name__)
# Ranks that have nothing to do with the scores are reversed about half of the time.
_REVERSED_FOR_EACH_SAME = 10
_MOST_SPELLINGS_CHECKED = 100_000


@stage("reading the run")
def read_run(source: Any, queries: Ids, item_ids: Ids, order: Order, setting: str) -> Run:
    """A row for each of `queries`. Repeated items and scores that are not finite are kept.

    `setting` is the name under which the user gives `order`.
    """
    entries = read_plain_run(Path(source)) if isinstance(source, str | os.PathLike) else None
    if entries is not None:
        return run_of(entries, queries, item_ids, order, setting)
    table = matched_to(one_system(read_table(source, RUN)), "query", RUN, queries, "case")
    return run_of_table(table, queries, item_ids, order, setting)


def run_of_table(table: Table, queries: Ids, item_ids: Ids, order: Order, setting: str) -> Run:
    """Where the items can be read in several ways, the run offers each of them."""
    tables = _readings(table)

    def read(chosen: Table) -> Run:
        return run_of(entries_of(chosen, order, setting), queries, item_ids, order, setting)

    if len(tables) == 1:
        return read(table)
    readings = [
        Reading(name, is_usual, partial(_pairs, own, queries), partial(read, own))
        for name, is_usual, own in tables
    ]
    return UndecidedRun(**vars(read(table)), readings=readings, origin=table.origin)


def _readings(table: Table) -> list[tuple[str, bool, Table]]:
    """Each with its name, and whether it is as likely as the first."""
    own, whole = table.name_of("item"), table if table.grouped is None else table.grouped
    if not declares_lists(whole, "item") and may_hold_lists(whole, RUN):
        other = whole if table.grouped is not None else spread(whole, RUN, as_list=True)
        return [(own, True, table), (own, False, other)]
    rivals = rivals_of(table, "item", RUN)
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


def meet(found: Ids, queries: Ids, origin: str) -> tuple[Ints, list[str]]:
    return match_queries(found, queries, "run", origin, "they count as unanswered")


def run_of(entries: Entries, queries: Ids, item_ids: Ids, order: Order, setting: str) -> Run:
    if order == "distance" and entries.scores is None and len(entries.items):
        cause = f"{setting}=distance needs a column of distances"
        raise InputError(cause, entries.origin, "name that column distance or score")
    rows, notes = meet(entries.queries, queries, entries.origin)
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
            *_checked(agreement, entries, order, setting),
            *_lookalikes(entries),
        ],
    )


def _lookalikes(entries: Entries) -> list[str]:
    """A large run is spared this; `evaluation.run_ids` holds its ids against the judged ones."""
    if len(entries.items) > _MOST_SPELLINGS_CHECKED:
        return []
    return lookalike_notes(entries.items.unique(maintain_order=True), "item ids of the run")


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


def _checked(agreement: Agreement, entries: Entries, order: Order, setting: str) -> list[str]:
    """Stops where the scores would turn the lists upside down."""
    note = None
    if agreement.reversed > agreement.same * _REVERSED_FOR_EACH_SAME:
        trend, kind, other = ("rise", "distances", "distance")
        if order == "distance":
            trend, kind, other = ("fall", "not distances", "score")
        if entries.ranks is not None:
            raise InputError(
                f"the scores {trend} with the rank, so they are probably {kind}",
                entries.origin,
                f"set {setting}={other}, or {setting}=rank to follow the ranks",
            )
        message = "%s: the scores %s down each list; if they are %s, set %s=%s"
        log.warning(message, entries.origin, trend, kind, setting, other)
    elif agreement.reversed and entries.ranks is not None:
        note = f"The run's ranks disagree with its scores, which decide; see {setting}=rank."
    elif agreement.equal_ranks:
        note = "Some items of the run share a rank, and keep the order of their rows."
    if note:
        log.warning("%s: %s", entries.origin, note)
    return [note] if note else []
