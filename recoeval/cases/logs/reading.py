"""Reads a log from any table."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from recoeval.cases.logs.rows import Log
from recoeval.cases.logs.settings import ColumnSettings
from recoeval.cases.playlist.columns import UNUSED
from recoeval.core.arrays import Floats
from recoeval.core.errors import InputError
from recoeval.formats.members import LIST_NAMES
from recoeval.formats.reader import read_table
from recoeval.formats.schema import ITEM_NAMES, TIME_NAMES, USER_NAMES, Schema
from recoeval.formats.table import Table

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
_LEAST_DATE = 1e7


def read_log(path: Path, columns: ColumnSettings, *, needs_every_time: bool) -> tuple[Log, str]:
    """The log, and the name of its item column."""
    chosen = columns.model_dump(include=set(LOG.roles), exclude_none=True)
    unused = {role for role in _OPTIONAL if chosen.get(role) == UNUSED}
    table = read_table(path, LOG, {role: chosen[role] for role in chosen if role not in unused})
    if not len(table):
        raise InputError("no user has an item", table.origin, "check what wrote the log")
    roles = _settled_roles(table)
    table = replace(table, roles={role: roles[role] for role in roles if role not in unused})
    (users, user_ids), (items, item_ids) = table.codes("user"), table.codes("item")
    ratings = _ratings(table) if table.has("rating") else None
    times = table.times("time") if table.has("time") else None
    if times is not None and np.isnan(times).all():
        times = None
    elif times is not None and needs_every_time and np.isnan(times).any():
        table.times("time", required=True)
    log = Log(table.origin, user_ids, item_ids, users, items, ratings, times)
    return log, table.name_of("item")


def _settled_roles(table: Table) -> dict[str, str]:
    """Without a header, the third column may hold the time, and the fourth then the rating."""
    roles = dict(table.roles)
    if table.named or not table.has("rating") or not _holds_times(table, "rating"):
        return roles
    time = roles.pop("rating")
    return roles | {"time": time} | ({"rating": roles["time"]} if "time" in roles else {})


def _holds_times(table: Table, role: str) -> bool:
    first = table.take(np.arange(min(len(table), 100)))
    if first.holds_numbers(role):
        return bool(np.nanmin(first.numbers(role)) > _LEAST_DATE)
    return bool(first.strings(role).str.contains(r"\d{4}").any())


def _ratings(table: Table) -> Floats | None:
    ratings = table.numbers("rating")
    if len(odd := np.flatnonzero(np.isinf(ratings))):
        raise InputError("the rating is not finite", table.place(int(odd[0])), "write a number")
    return None if np.isnan(ratings).all() else ratings
