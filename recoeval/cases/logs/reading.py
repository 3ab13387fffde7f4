"""Reads a log from any table, with its sessions and its event types."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from recoeval.cases.logs.further import POSITION, further_of
from recoeval.cases.logs.parts import NeedsWholeLogError, PackedIds, Parts
from recoeval.cases.logs.periods import LogColumns
from recoeval.cases.logs.roles import with_roles_settled
from recoeval.cases.logs.rows import MARKERS, Log, UserSizes, busy_marker, outsized_notes
from recoeval.io.tables.cells import codes_among, encoded, series_of
from recoeval.io.tables.dates import count_day_numbers
from recoeval.io.tables.ids import undecided
from recoeval.io.tables.members import LIST_NAMES
from recoeval.io.tables.reader import read_table
from recoeval.io.tables.schema import ITEM_NAMES, TIME_NAMES, UNUSED, USER_NAMES, Schema, name_key
from recoeval.io.tables.sources import Source
from recoeval.io.tables.table import Table, announce, warn, with_day_numbers
from recoeval.io.tables.unclicked import ADVICE, EVENT_NAMES, unclicked_rows
from recoeval.model.arrays import Floats, Ints, Mask
from recoeval.model.errors import InputError, suggest
from recoeval.model.ids import Ids
from recoeval.model.places import Place

_LOG = Schema(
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
logger = logging.getLogger(__name__)


# Where there are sessions they have the role "user", and the person has this one.
_PERSON, _EVENT, _EARLIER = "session's user", "event type", "is_history"
_PERSON_NAMES = tuple(name for name in USER_NAMES if not name.startswith("session"))


def log_schema(columns: LogColumns) -> Schema:
    named = columns.model_dump(include=set(_LOG.roles), exclude_none=True)
    chosen = {r: name for r, name in named.items() if name != UNUSED or r not in _OPTIONAL}
    extras = [columns.event]
    if columns.session not in (None, UNUSED):
        chosen["user"] = columns.session
        extras.append(columns.user)
    return replace(_LOG, chosen=chosen, extras=tuple(filter(None, extras)))


def read_log_table(
    path: Place | Source,
    rows: pl.DataFrame | None = None,
    *,
    columns: LogColumns,
    has_events: bool = False,
) -> Table:
    schema, has_sessions = log_schema(columns), columns.session not in (None, UNUSED)
    try:
        table = read_table(path, schema, schema.chosen, rows=rows)
    except InputError as error:
        if not has_sessions:
            raise
        cause = error.cause.replace("case.columns.user", "case.columns.session")
        raise InputError(cause, error.place, error.fix) from None
    if not len(table):
        raise InputError("no user has an item", table.origin, "check what wrote the log")
    unused = [role for role in _OPTIONAL if getattr(columns, role) == UNUSED]
    table = with_roles_settled(table, table.chosen, unused)
    if table.known is not None and "history" in table.known.spaced:
        table = table if name_key(table.name_of("item")) == "history" else _with_history(table)
    table = _with_person(table, columns.user) if has_sessions else table
    return _with_event_type(table, columns.event) if has_events else table


class _Read(NamedTuple):
    """A part's log with its own item ids, and what the observations on the whole log need."""

    log: Log
    counts: Counter[str]
    sizes: UserSizes
    has_float_ids: bool
    item_ids: pl.Series


def log_of(
    head: Table,
    tables: Parts[Table],
    *,
    needs_every_time: bool,
    anonymous: str | None,
    events: Sequence[str] = (),
) -> Parts[Log]:
    """Read the parts of a table, whose first rows are `head`. Each gets the items of them all."""
    read = tables.map(partial(_read_part, anonymous=anonymous, events=events)).stored()
    counts, sizes, origin = Counter[str](), [], head.origin
    items = pl.Series(dtype=pl.String)
    for part in read:
        items = pl.concat([items, part.item_ids]).unique()
        counts.update(part.counts)
        sizes.append(part.sizes)
    if counts["anonymous"] == counts["rows"]:
        fix = "name another column with case.columns.user, or keep them with case.columns.session"
        raise InputError("every row is anonymous", origin, fix)
    if needs_every_time and counts["timed"] and counts["untimed"]:
        for table in tables:
            (_without_anonymous(table) if anonymous == "drop" else table).times("time", True)
    is_whole = (first := read.first().log).positions is None
    if not is_whole and needs_every_time and counts["anonymous"] and not counts["timed"]:
        raise NeedsWholeLogError(
            "it has anonymous rows and no times, so its lines are counted anew"
        )
    item_ids = first.item_ids if is_whole else encoded(items)[1]
    users = next(size.busiest for size in sizes if size.users)
    for has_floats, example in (
        (all(part.has_float_ids for part in read), users),
        (all(map(_WHOLE_FLOAT.fullmatch, item_ids)), item_ids[0]),
    ):
        if has_floats:
            message = "%s: ids such as %r are sorted as text in ties; save them as integers."
            logger.warning(message, origin, example)
    notes = _observations(head, counts, sizes)

    def with_the_rest(part: _Read, codes: Ints | None = None) -> Log:
        log, none = part.log, np.zeros(len(part.log), bool)
        return replace(
            log,
            item_ids=shared_ids,
            items=log.items if codes is None else codes.take(log.items),
            ratings=log.ratings if counts["rated"] else None,
            times=log.times if counts["timed"] else None,
            unclicked=none if log.unclicked is None and counts["unclicked"] else log.unclicked,
            dropped={"anonymous": counts["anonymous"]} if anonymous == "drop" else {},
            observations=notes,
        )

    shared_ids = item_ids if is_whole else PackedIds.of(item_ids)
    if is_whole:
        return read.map(with_the_rest)
    items = series_of(item_ids)
    return read.map(with_the_rest, read.map(lambda own: codes_among(own.item_ids, items)).stored())


def _observations(head: Table, counts: Counter[str], sizes: Sequence[UserSizes]) -> list[str]:
    notes, origin = announce(with_day_numbers(head, "time", counts["day numbers"])), head.origin
    if left_out := counts["anonymous"]:
        note = f"{left_out:,} of {counts['rows']:,} rows are anonymous, and were dropped."
        notes += warn(origin, [note])
    if counts["unclicked"]:
        note = f"This is a log of impressions, and its rows without a click are dropped. {ADVICE}"
        notes += warn(origin, [note])
    notes += outsized_notes(sizes, origin, "rows")
    if shared := counts["shared sessions"]:
        notes.append(
            f"{shared:,} session ids have several users. Each user's rows are a session of "
            "their own, named USER/SESSION."
        )
    return notes


def _read_part(table: Table, anonymous: str | None, events: Sequence[str]) -> _Read:
    counts = Counter(rows=len(table))
    table = _without_anonymous(table) if anonymous == "drop" else table
    counts["anonymous"] = counts["rows"] - len(table)
    try:
        users, user_ids = table.codes("user")
    except InputError as error:
        if not table.strings("user").has_nulls():
            raise
        raise InputError(error.cause, error.place, f"{error.fix}; or {_DROP}") from None
    if anonymous is None and (marker := busy_marker(users, user_ids)):
        readings = {
            "those rows are anonymous": {"case.anonymous": "drop"},
            "they belong to one user": {"case.anonymous": "keep"},
        }
        raise undecided(
            table, f"many rows have the missing-value marker {marker!r} as their user", readings
        )
    people = dict[str, str]()
    if table.has(_PERSON):
        users, user_ids, people, counts["shared sessions"] = _sessions_of(table)
    items, item_ids = table.codes("item")
    ratings = _ratings(table) if table.has("rating") else None
    times = table.times("time") if table.has("time") else None
    if ratings is not None:
        counts["rated"] = int((~np.isnan(ratings)).sum())
    if times is not None:
        untimed = int(np.isnan(times).sum())
        counts.update(untimed=untimed, timed=len(times) - untimed)
        if counts["timed"]:
            column = table.raw("time")
            counts["day numbers"] = count_day_numbers(column, pl.Series(times), table.decimal_comma)
    unclicked = _unclicked(table, ratings, events)
    counts["unclicked"] = unclicked is not None
    log = Log(
        *(table.origin, user_ids, item_ids, users, items, ratings, times),
        targets=_targets_of(table, events) if events else None,
        further=further_of(table),
        people=people,
        unclicked=unclicked,
    )
    if table.has(_EARLIER):
        log = _history_first(log, table.raw(_EARLIER).to_numpy())
    has_floats = all(map(_WHOLE_FLOAT.fullmatch, user_ids))
    read = _Read(log, counts, UserSizes.of(users, user_ids), has_floats, series_of(item_ids))
    if not table.has(POSITION):
        return read
    if counts["shared sessions"]:
        raise NeedsWholeLogError("some of its session ids have several users")
    log = replace(log, further=None, positions=table.lines).ordered()
    return read._replace(log=replace(log, user_ids=PackedIds.of(user_ids), item_ids=Ids()))


def _history_first(log: Log, is_earlier: Mask) -> Log:
    """Date the rows of the history a second before all others, and keep them out of the test."""
    log = replace(log, targets=~is_earlier if log.targets is None else log.targets & ~is_earlier)
    if log.times is None or np.isnan(log.times).all():
        return log
    first = float(np.nanmin(log.times))
    return replace(log, times=np.where(is_earlier, first - 1, log.times), first=first)


def _with_history(table: Table) -> Table:
    """Put the items of each user's `history` before the clicks, once each, and mark their rows."""
    whole, item = table.unspread, table.name_of("item")
    listed = pl.DataFrame({"user": whole.strings("user"), "cell": whole.strings("history")})
    pairs = (
        listed.with_row_index()
        .unique(["user", "cell"], keep="first", maintain_order=True)
        .select("index", "user", item=pl.col("cell").str.extract_all(r"\S+"))
        .explode("item")
        .drop_nulls("item")
        .unique(["user", "item"], keep="first", maintain_order=True)
    )
    earlier = whole.take(pairs["index"].to_numpy())
    before = {**earlier.columns, item: pairs["item"]}
    columns = {
        name: pl.concat([before[name], own])
        for name, own in table.columns.items()
        if name_key(name) != "history"
    }
    columns[_EARLIER] = pl.Series(np.arange(len(pairs) + len(table)) < len(pairs))
    lines = np.concatenate([earlier.lines, table.lines])
    return replace(table, columns=columns, lines=lines).with_role(_EARLIER, _EARLIER)


def _unclicked(table: Table, ratings: Floats | None, events: Sequence[str]) -> Mask | None:
    """Mark the rows that were only shown. One that the user's own settings reward is kept."""
    if (found := unclicked_rows(table, also=["label"])) is None:
        return None
    name, unclicked = found
    if ratings is not None and "rating" in table.chosen and name != table.name_of("rating"):
        unclicked = unclicked & ~(ratings > 0)
    if events and name == table.name_of(_EVENT):
        unclicked = unclicked & ~_targets_of(table, events)
    return unclicked if unclicked.any() else None


def check_events(tables: Iterable[Table], events: Sequence[str]) -> None:
    """Refuse an event type that no row has, since a typo would silently shrink the test."""
    present = {name for table in tables for name in _event_types(table).drop_nulls().unique()}
    for event in events:
        if event.lower() not in present:
            cause = f"no row of the log has the event type {event!r}"
            raise InputError(cause, "case.events", suggest(event.lower(), sorted(present)))


def _without_anonymous(table: Table) -> Table:
    is_known = _known_ids(table, "user").is_not_null()
    if table.has(_PERSON):
        is_known &= _known_ids(table, _PERSON).is_not_null()
    return table if is_known.all() else table.take(is_known.arg_true().to_numpy())


def _ratings(table: Table) -> Floats:
    ratings = table.numbers("rating")
    if len(odd := np.flatnonzero(np.isinf(ratings))):
        raise InputError("the rating is not finite", table.place(int(odd[0])), "write a number")
    return ratings


def _with_person(table: Table, chosen: str | None) -> Table:
    """Find the column of the user to whom each session belongs."""
    name = None if chosen == UNUSED else _column(table, chosen, _PERSON_NAMES, "user")
    return table if name is None else table.with_role(_PERSON, name)


def _with_event_type(table: Table, chosen: str | None) -> Table:
    if (name := _column(table, chosen, EVENT_NAMES, "event")) is None:
        cause = "case.events needs each row's type of event, and the log has no such column"
        raise InputError(cause, table.origin, "name it with case.columns.event=NAME")
    return table.with_role(_EVENT, name)


def _column(table: Table, chosen: str | None, usual: Sequence[str], key: str) -> str | None:
    if chosen is None:
        free = {name_key(name): name for name in table.columns if name not in table.roles.values()}
        return next((free[name] for name in map(name_key, usual) if name in free), None)
    # A column named `user` must not be taken for the role, which the session has.
    name = replace(table, roles={}).name_of(chosen)
    if name in (table.name_of("user"), table.name_of("item")):
        cause = f"column {name!r} already holds the log's items, users or sessions"
        raise InputError(cause, f"case.columns.{key}", "name another column")
    return name


def _known_ids(table: Table, role: str) -> pl.Series:
    """Return the ids, with null for an empty cell or a missing-value marker."""
    ids = table.strings(role)
    return pl.select(pl.when(~ids.is_in(MARKERS)).then(ids)).to_series()


def _sessions_of(table: Table) -> tuple[Ints, Ids, dict[str, str], int]:
    """Return each row's session, the ids, each session's user, and how many ids are shared."""
    rows = pl.DataFrame({"session": table.ids("user"), "user": _known_ids(table, _PERSON)})
    session, user = pl.col("session"), pl.col("user")
    pairs = rows.drop_nulls().unique()
    shared = pairs.filter(session.is_duplicated())["session"].unique()
    if len(shared):
        # Sessions that are numbered for each user would otherwise join strangers' rows.
        is_shared = session.is_in(shared.implode()) & user.is_not_null()
        apart = pl.when(is_shared).then(user + "/" + session).otherwise(session).alias("session")
        rows, pairs = rows.with_columns(apart), pairs.with_columns(apart)
    return *encoded(rows["session"]), dict(pairs.iter_rows()), len(shared)


def _event_types(table: Table) -> pl.Series:
    return table.strings(_EVENT).str.to_lowercase()


def _targets_of(table: Table, events: Sequence[str]) -> Mask:
    wanted = [event.lower() for event in events]
    return _event_types(table).is_in(wanted).fill_null(False).to_numpy()
