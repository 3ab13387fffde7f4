"""Decides by their content which columns hold a log's users, items, ratings and times."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from recoeval.cases.logs.periods import LEAST_EPOCH
from recoeval.io.tables.cells import is_nested
from recoeval.io.tables.ids import holds_dates, holds_epochs, sample_of, undecided
from recoeval.io.tables.table import Table, layout_of
from recoeval.model.errors import InputError

_SAMPLE = 100
_TIME_WORD = re.compile(r"(?i)time|date|day|[ _](at|on|ts)$")
_HIGHEST_USUAL_RATING = 10


def refuse_row_numbers_as_users(table: Table) -> None:
    """Refuse a log without a header whose first column never repeats, if the third may be items."""
    if table.named or table.chosen or table.grouped is not None or table.roles.get("rating") != "3":
        return
    first, second = (sample_of(table, name) for name in ("1", "2"))
    if first.n_unique() < len(first) or second.n_unique() == len(second):
        return
    if not _looks_like_ratings(table, "3") and not sample_of(table, "3").str.contains(r"\.").any():
        readings = {
            f"column {at} is the user and {at + 1} is the item": {
                "case.columns.user": at,
                "case.columns.item": at + 1,
            }
            for at in (1, 2)
        }
        raise undecided(table, "the log has no header, and no id repeats in column 1", readings)


def with_roles_settled(table: Table, chosen: Collection[str], unused: Collection[str]) -> Table:
    """Decide which column holds what, as far as the content shows.

    `chosen` are the roles that the user or a layout named, and `unused` those to do without.
    """
    if table.named:
        table = table if "time" in unused else _with_only_time(table)
        return _without(table, unused)
    table = replace(table, roles=_around_chosen(table, chosen) if chosen else _by_content(table))
    table = _without(table, unused)
    if {"user", "item"} <= set(chosen) or (table.roles["user"], table.roles["item"]) == ("1", "2"):
        return table
    return table.assuming(
        f"The log has no header, and is read as: {layout_of(table)}. "
        "case.columns can name other positions."
    )


def _without(table: Table, unused: Collection[str]) -> Table:
    return replace(table, roles={r: name for r, name in table.roles.items() if r not in unused})


def _with_only_time(table: Table) -> Table:
    """Take a column of times under an unusual name as the time, if it is the only one."""
    keys = table.partition_keys
    if table.has("time") and ("time" in table.chosen or table.name_of("time") not in keys):
        return table
    timely = [name for name in table.others if _TIME_WORD.search(name)]
    dated = [name for name in timely if _holds_times(table, name)]
    dated = dated or [name for name in timely if _holds_day_numbers(table, name)]
    if table.has("time") or set(dated) - keys:
        dated = [name for name in dated if name not in keys]
    if len(dated) != 1:
        return table
    note = f"The log's column {dated[0]!r} is read as the time (case.columns.time)."
    return table.with_role("time", dated[0]).assuming(note)


def _around_chosen(table: Table, chosen: Collection[str]) -> dict[str, str]:
    """Assign roles around the chosen ones. The time is the only free column that holds times."""
    roles = dict(table.roles)
    for role in ("user", "item"):
        if role not in chosen and (holds_dates(table, role) or _is_clock(table, roles[role])):
            raise _contradiction(table, roles[role], role)
    taken = {roles[role] for role in (*chosen, "user", "item")}
    free = [name for name in table.columns if name not in taken]
    dated = [name for name in free if holds_dates(table, name) or holds_epochs(table, name)]
    if "time" not in chosen and len(dated) == 1:
        return dict(table.with_role("time", dated[0]).roles)
    return roles


def _by_content(table: Table) -> dict[str, str]:
    """Assign roles by content.

    The usual order is user, item, rating and time, but four columns may be TREC's qrels.
    """
    roles, names = dict(table.roles), list(table.columns)
    for name, role in (("1", "user"), ("2", "item")):
        if holds_dates(table, name) or (table.grouped is None and _is_clock(table, name)):
            if len(names) < 3 or any(holds_dates(table, other) for other in names if other != name):
                raise _contradiction(table, name, role)
            if _looks_like_ratings(table, "3") and not holds_dates(table, name):
                raise _contradiction(table, name, role)
            # Nothing says what a further column holds, so it is left unread.
            user, item = [other for other in names if other != name][:2]
            return {"user": user, "item": item, "time": name}
    if table.has("time") and table.strings("item").head(_SAMPLE).is_in(["0", "Q0"]).all():
        if not _holds_times(table, "time"):
            return {"user": "1", "item": "3", "rating": "4"}
    elif table.has("rating") and _holds_times(table, "rating"):
        time = roles.pop("rating")
        roles |= {"time": time} | ({"rating": roles["time"]} if "time" in roles else {})
    return roles


def _is_clock(table: Table, name: str) -> bool:
    """Return whether a column holds epoch times.

    Long ids look the same, but they repeat, or the log has its times elsewhere.
    """
    others = [other for other in table.columns if other != name]
    if len(others) < 2 or not holds_epochs(table, name):
        return False
    if any(holds_dates(table, other) or holds_epochs(table, other) for other in others):
        return False
    cells = sample_of(table, name)
    is_varied = cells.n_unique() >= 0.9 * len(cells)
    if name == "1" or _looks_like_ratings(table, "3"):
        return is_varied
    return is_varied or not table.holds_numbers("3") or _never_falls_within_a_user(table, name)


def _never_falls_within_a_user(table: Table, name: str) -> bool:
    users, times = table.codes("1")[0], table.numbers(name)
    return bool((np.diff(times)[np.diff(users) == 0] >= 0).all())


def _looks_like_ratings(table: Table, name: str) -> bool:
    return table.holds_numbers(name) and bool(
        np.nanmax(table.numbers(name)) <= _HIGHEST_USUAL_RATING
    )


def _contradiction(table: Table, name: str, role: str) -> InputError:
    return InputError(
        f"the log has no header, and column {name} would be the {role}, but it looks like times",
        table.place(0),
        "name the columns by position, from 1, as in case.columns.user=1 case.columns.item=3",
    )


def _holds_times(table: Table, role: str) -> bool:
    first = table.take(np.arange(min(len(table), _SAMPLE)))
    if first.holds_numbers(role):
        return bool(np.nanmin(first.numbers(role)) > LEAST_EPOCH)
    return not is_nested(first.raw(role)) and first.strings(role).str.contains(r"\d{4}").any()


def _holds_day_numbers(table: Table, name: str) -> bool:
    if not re.search(r"(?i)date|[ _](at|on)$", name) or not table.holds_numbers(name):
        return False
    return bool(np.nanmin(table.times(name)) > LEAST_EPOCH)
