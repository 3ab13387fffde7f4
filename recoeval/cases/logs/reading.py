"""Reads a log from any table."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from recoeval.cases.items.columns import UNUSED
from recoeval.cases.logs import sessions
from recoeval.cases.logs.further import further_of
from recoeval.cases.logs.roles import with_roles_settled
from recoeval.cases.logs.rows import Log
from recoeval.cases.logs.settings import ColumnSettings
from recoeval.cases.logs.users import user_notes
from recoeval.core.arrays import Floats
from recoeval.core.errors import InputError
from recoeval.core.id_matching import lookalike_notes
from recoeval.formats.tables.assumptions import announce, note_day_numbers, warn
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
    ids=("user", "item"),
    trusts_order=False,
)
_OPTIONAL = ("rating", "time")
_DROP = "set case.anonymous=drop"
_WHOLE_FLOAT = re.compile(r"\d+\.0+")
_log = logging.getLogger(__name__)


def log_schema(columns: ColumnSettings) -> Schema:
    named = columns.model_dump(include=set(LOG.roles), exclude_none=True)
    chosen = {r: name for r, name in named.items() if name != UNUSED or r not in _OPTIONAL}
    if columns.session not in (None, UNUSED):
        chosen["user"] = columns.session
    return replace(LOG, chosen=chosen)


def read_log_table(path: Path, columns: ColumnSettings, *, has_events: bool = False) -> Table:
    schema, has_sessions = log_schema(columns), columns.session not in (None, UNUSED)
    try:
        table = read_table(path, schema, schema.chosen)
    except InputError as error:
        if not has_sessions:
            raise
        cause = error.cause.replace("case.columns.user", "case.columns.session")
        raise InputError(cause, error.place, error.fix) from None
    if not len(table):
        raise InputError("no user has an item", table.origin, "check what wrote the log")
    unused = [role for role in _OPTIONAL if getattr(columns, role) == UNUSED]
    table = with_roles_settled(table, schema.chosen, unused)
    table = sessions.with_person(table, columns.user) if has_sessions else table
    return sessions.with_event_type(table, columns.event) if has_events else table


def log_of(
    table: Table, *, needs_every_time: bool, drops_anonymous: bool, events: Sequence[str] = ()
) -> Log:
    rows = len(table)
    table = _without_anonymous(table) if drops_anonymous else table
    try:
        users, user_ids = table.codes("user")
    except InputError as error:
        if not table.strings("user").has_nulls():
            raise
        raise InputError(error.cause, error.place, f"{error.fix}; or {_DROP}") from None
    people, remarks = dict[str, str](), list[str]()
    if table.has(sessions.PERSON):
        users, user_ids, people, remarks = sessions.sessions_of(table)
    items, item_ids = table.codes("item")
    for ids in (user_ids, item_ids):
        if all(map(_WHOLE_FLOAT.fullmatch, ids)):
            message = "%s: ids such as %r are sorted as text in ties; save them as integers."
            _log.warning(message, table.origin, ids[0])
    ratings = _ratings(table) if table.has("rating") else None
    times = table.times("time") if table.has("time") else None
    if times is not None and np.isnan(times).all():
        times = None
    elif times is not None and needs_every_time and np.isnan(times).any():
        table.times("time", required=True)
    notes = announce(table if times is None else note_day_numbers(table, "time", times))
    if anonymous := rows - len(table):
        notes += warn(
            table.origin, [f"{anonymous:,} of {rows:,} rows are anonymous, and were dropped."]
        )
    notes += user_notes(users, user_ids, table.origin, _DROP)
    notes += lookalike_notes(item_ids, "item ids of the log")
    dropped = {"anonymous": anonymous} if drops_anonymous else {}
    return Log(
        *(table.origin, user_ids, item_ids, users, items, ratings, times, dropped),
        observations=notes + remarks,
        targets=sessions.targets_of(table, events) if events else None,
        further=further_of(table),
        people=people,
    )


def _without_anonymous(table: Table) -> Table:
    is_known = sessions.known(table, "user").is_not_null()
    if table.has(sessions.PERSON):
        is_known &= sessions.known(table, sessions.PERSON).is_not_null()
    if not is_known.any():
        fix = "name another column with case.columns.user, or keep them with case.columns.session"
        raise InputError("every row is anonymous", table.origin, fix)
    return table if is_known.all() else table.take(is_known.arg_true().to_numpy())


def _ratings(table: Table) -> Floats | None:
    ratings = table.numbers("rating")
    if len(odd := np.flatnonzero(np.isinf(ratings))):
        raise InputError("the rating is not finite", table.place(int(odd[0])), "write a number")
    return None if np.isnan(ratings).all() else ratings
