"""`case.columns.session` and `case.events`: whose rows they are, and which are to be predicted."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from recoeval.cases.items.columns import UNUSED
from recoeval.cases.logs.users import MARKERS
from recoeval.core.arrays import Ints, Mask
from recoeval.core.errors import InputError, suggest
from recoeval.core.ids import Ids
from recoeval.formats.tables.coding import encoded
from recoeval.formats.tables.schema import USER_NAMES, name_key
from recoeval.formats.tables.table import Table

# Where there are sessions they have the role "user", and the person has this one.
PERSON, EVENT = "session's user", "event type"
_PERSON_NAMES = tuple(name for name in USER_NAMES if not name.startswith("session"))
_EVENT_NAMES = (
    *("event_type", "event", "event_name", "action", "action_type", "behavior", "behaviour"),
    *("behavior_type", "interaction_type", "interaction", "activity", "type"),
)


def with_person(table: Table, chosen: str | None) -> Table:
    name = None if chosen == UNUSED else _column(table, chosen, _PERSON_NAMES, "user")
    return table if name is None else table.with_role(PERSON, name)


def with_event_type(table: Table, chosen: str | None) -> Table:
    if (name := _column(table, chosen, _EVENT_NAMES, "event")) is None:
        cause = "case.events needs each row's type of event, and the log has no such column"
        raise InputError(cause, table.origin, "name it with case.columns.event=NAME")
    return table.with_role(EVENT, name)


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


def known(table: Table, role: str) -> pl.Series:
    """The ids, with null for an empty cell or a missing-value marker."""
    ids = table.strings(role)
    return pl.select(pl.when(~ids.is_in(MARKERS)).then(ids)).to_series()


def sessions_of(table: Table) -> tuple[Ints, Ids, dict[str, str], list[str]]:
    """Each row's session, the sessions' ids, the user of each that has one, and observations."""
    rows = pl.DataFrame({"session": table.ids("user"), "user": known(table, PERSON)})
    session, user = pl.col("session"), pl.col("user")
    pairs = rows.drop_nulls().unique()
    shared = pairs.filter(session.is_duplicated())["session"].unique()
    notes = []
    if len(shared):
        # Sessions that are numbered for each user would otherwise join strangers' rows.
        is_shared = session.is_in(shared.implode()) & user.is_not_null()
        apart = pl.when(is_shared).then(user + "/" + session).otherwise(session).alias("session")
        rows, pairs = rows.with_columns(apart), pairs.with_columns(apart)
        notes.append(
            f"{len(shared):,} session ids have several users. Each user's rows are a session of "
            "their own, named USER/SESSION."
        )
    return *encoded(rows["session"]), dict(pairs.iter_rows()), notes


def event_types(table: Table) -> pl.Series:
    return table.strings(EVENT).str.to_lowercase()


def targets_of(table: Table, events: Sequence[str]) -> Mask:
    wanted = [event.lower() for event in events]
    return event_types(table).is_in(wanted).fill_null(False).to_numpy()


def check_events(tables: Sequence[Table], events: Sequence[str]) -> None:
    """A misspelt type would silently leave its rows out of the test."""
    present = {name for table in tables for name in event_types(table).drop_nulls().unique()}
    for event in events:
        if event.lower() not in present:
            cause = f"no row of the log has the event type {event!r}"
            raise InputError(cause, "case.events", suggest(event.lower(), sorted(present)))
