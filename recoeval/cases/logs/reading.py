"""Reads a log from any table."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from recoeval.cases.items.columns import UNUSED
from recoeval.cases.logs.cutoffs import LEAST_EPOCH
from recoeval.cases.logs.rows import Log
from recoeval.cases.logs.settings import ColumnSettings
from recoeval.core.arrays import Floats
from recoeval.core.errors import InputError
from recoeval.formats.tables.cells import is_nested
from recoeval.formats.tables.members import LIST_NAMES
from recoeval.formats.tables.reader import read_table
from recoeval.formats.tables.schema import ITEM_NAMES, TIME_NAMES, USER_NAMES, Schema
from recoeval.formats.tables.table import Table

LOG = Schema(
    "interaction log",
    {
        "user": USER_NAMES,
        "item": (*ITEM_NAMES, "stock_code", "anime_id", "game_id", "recipe_id", *LIST_NAMES),
        "rating": (
            *("rating", "ratings", "stars", "overall", "book_rating", "score", "relevance"),
            *("label", "clicked", "click", "weight", "play_count", "plays", "count"),
        ),
        "time": (
            *(*TIME_NAMES, "timestamps", "timestamp_ms", "event_timestamp", "event_date"),
            *("order_date", "purchase_date", "invoice_date", "purchased_at", "viewed_at"),
        ),
    },
    required=("user", "item"),
    numeric=("rating",),
    layouts=(("user", "item", "rating", "time"), ("user", "item", "rating"), ("user", "item")),
    members=("user", "item", "rating"),
    setting="case.columns",
)
_OPTIONAL = ("rating", "time")
_SAMPLE = 100
_TIME_WORD = re.compile(r"(?i)time|date|day|[ _](at|on|ts)$")
_WHOLE_FLOAT = re.compile(r"\d+\.0+")
_log = logging.getLogger(__name__)


def read_log(path: Path, columns: ColumnSettings, *, needs_every_time: bool) -> tuple[Log, str]:
    """The log, and the name of its item column."""
    chosen = columns.model_dump(include=set(LOG.roles), exclude_none=True)
    unused = {role for role in _OPTIONAL if chosen.get(role) == UNUSED}
    table = read_table(path, LOG, {role: chosen[role] for role in chosen if role not in unused})
    if not len(table):
        raise InputError("no user has an item", table.origin, "check what wrote the log")
    roles = _roles_by_name(table, unused) if table.named else _roles_by_position(table)
    table = replace(table, roles={role: roles[role] for role in roles if role not in unused})
    (users, user_ids), (items, item_ids) = table.codes("user"), table.codes("item")
    for ids in (user_ids, item_ids):
        if all(map(_WHOLE_FLOAT.fullmatch, ids)):
            message = "%s: ids such as %r stay text, and tie in its order; save them as integers."
            _log.warning(message, table.origin, ids[0])
    ratings = _ratings(table) if table.has("rating") else None
    times = table.times("time") if table.has("time") else None
    if times is not None and np.isnan(times).all():
        times = None
    elif times is not None and needs_every_time and np.isnan(times).any():
        table.times("time", required=True)
    log = Log(table.origin, user_ids, item_ids, users, items, ratings, times)
    return log, table.name_of("item")


def _roles_by_position(table: Table) -> dict[str, str]:
    """The third column may hold the time, and four columns may be TREC's qrels."""
    roles = dict(table.roles)
    if table.has("time") and table.strings("item").head(_SAMPLE).is_in(["0", "Q0"]).all():
        if not _holds_times(table, "time"):
            return {"user": "1", "item": "3", "rating": "4"}
    elif table.has("rating") and _holds_times(table, "rating"):
        time = roles.pop("rating")
        return roles | {"time": time} | ({"rating": roles["time"]} if "time" in roles else {})
    return roles


def _roles_by_name(table: Table, unused: set[str]) -> dict[str, str]:
    """A time under an unusual name is taken if it is the only one."""
    if table.has("time") or "time" in unused:
        return dict(table.roles)
    dated = [name for name in table.others if _TIME_WORD.search(name) and _holds_times(table, name)]
    if len(dated) != 1:
        return dict(table.roles)
    _log.warning("%s: column %r is read as the time (case.columns.time).", table.origin, dated[0])
    return {**table.roles, "time": dated[0]}


def _holds_times(table: Table, role: str) -> bool:
    first = table.take(np.arange(min(len(table), _SAMPLE)))
    if first.holds_numbers(role):
        return bool(np.nanmin(first.numbers(role)) > LEAST_EPOCH)
    return not is_nested(first.raw(role)) and first.strings(role).str.contains(r"\d{4}").any()


def _ratings(table: Table) -> Floats | None:
    ratings = table.numbers("rating")
    if len(odd := np.flatnonzero(np.isinf(ratings))):
        raise InputError("the rating is not finite", table.place(int(odd[0])), "write a number")
    return None if np.isnan(ratings).all() else ratings
