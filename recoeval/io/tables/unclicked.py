"""Notices a log of impressions in a table that is read as interactions or as judgments."""

from collections.abc import Iterable, Iterator

import polars as pl

from recoeval.io.tables.cells import is_nested
from recoeval.io.tables.rivals import is_among
from recoeval.io.tables.table import Table
from recoeval.model.arrays import Mask

EVENT_NAMES = (
    *("event_type", "event", "event_name", "action", "action_type", "behavior", "behaviour"),
    *("behavior_type", "interaction_type", "interaction", "activity", "type", "action_name"),
)
ADVICE = (
    "People click what stands first, so these scores favour the ranker that made the log; "
    "case=impressions corrects for that."
)
_CLICKS = (
    *("click", "clicked", "clicks", "is_click", "is_clicked", "was_clicked", "has_click"),
    *("has_clicked", "did_click", "click_bool", "click_flag", "click_count", "num_clicks"),
)
# These say that a row is an impression only beside a column of `_SHOWN`.
_REWARDS = (
    *("reward", "label", "target", "converted", "conversion", "purchased", "engaged"),
    *("clicked_at", "click_time", "click_timestamp"),
)
_SHOWN = ("position", "pos", "slot", "impression_id", "search_id", "slate_id", "propensity")
_NO_CLICK = ("false", "f", "no", "n", "na", "nan", "null", "none", "\\n")
_SHOWINGS = ("impression", "impressions", "impressed", "shown", "exposure")


def says_what_was_shown(table: Table) -> bool:
    return any(_named(table, _SHOWN))


def may_tell_clicks(name: str) -> bool:
    """Whether `unclicked_rows` could look at a column of this name."""
    return is_among(name, (*_CLICKS, *_REWARDS, *_SHOWN, *EVENT_NAMES, "request_id"))


def unclicked_rows(table: Table, also: Iterable[str] = ()) -> tuple[str, Mask] | None:
    """Return the column that tells clicks from mere impressions, and the rows without a click.

    `also` are further names of such a column, which count where it holds only zeros and ones.
    """
    rewards = _REWARDS if says_what_was_shown(table) or any(_named(table, ["request_id"])) else ()
    for name in (*_named(table, _CLICKS), *_named(table, rewards), *_named(table, also)):
        cells = table.strings(name).str.to_lowercase()
        numbers = cells.cast(pl.Float64, strict=False)
        if not is_among(name, (*_CLICKS, *rewards)) and not numbers.is_in([0.0, 1.0]).all():
            continue
        unclicked = (cells.is_in(_NO_CLICK) | (numbers <= 0) | cells.is_null()).fill_null(False)
        if unclicked.any() and (is_among(name, _CLICKS) or not unclicked.all()):
            return name, unclicked.to_numpy()
    for name in _named(table, EVENT_NAMES):
        shown = table.strings(name).str.to_lowercase().is_in(_SHOWINGS).fill_null(False)
        if shown.any() and not shown.all():
            return name, shown.to_numpy()
    return None


def _named(table: Table, names: Iterable[str]) -> Iterator[str]:
    ids = {table.roles.get(role) for role in ("user", "query", "item")}
    flat = (name for name, own in table.columns.items() if name not in ids and not is_nested(own))
    return (name for name in flat if is_among(name, names))
