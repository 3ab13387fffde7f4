"""A catalogue's columns as fields, with a value for each row."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from recoeval.cases.items.columns import TRUTH_VALUES, UNUSED, field_name
from recoeval.core.corpus import Field, Labels, Numbers, Tags
from recoeval.core.errors import InputError
from recoeval.formats.tables.cells import MISSING, blank_where, is_nested
from recoeval.formats.tables.schema import name_key
from recoeval.formats.tables.table import Table

_log = logging.getLogger(__name__)
_YEAR_IN_TITLE = re.compile(r"\(((?:18|19|20)\d\d)(?:[-–]\d*)?\)+$")
_WITH_UNIT = r"^([$€£¥] ?\d[\d.,]*|\d[\d.,]*( ?[$€£¥%]| [A-Za-z]{1,3}))$"
_PLURALS = {"artists", "artistnames", "artistname(s)", "playlists", "playlistids"}
_LARGEST_COUNT = 2**63


def signal_fields(table: Table) -> dict[str, Field]:
    readers: dict[str, Callable[[], Field]] = {
        "artist": lambda: credited(table, "artist"),
        "year": lambda: Numbers(table.years("year")),
        "popularity": lambda: _bounded(table, "popularity", 100, "between 0 and 100"),
        "plays": lambda: _bounded(_ungrouped(table, "plays"), "plays", _LARGEST_COUNT, "a count"),
        "styles": lambda: table.tags("styles"),
        "genres": lambda: table.tags("genres"),
    }
    return {role: read() for role, read in readers.items() if table.has(role)}


def _ungrouped(table: Table, role: str) -> Table:
    """Counts are whole, so among them 1.200 and 1,200 both mean twelve hundred."""
    if table.raw(role).dtype != pl.String:
        return table
    text = table.strings(role)
    numerals = text.filter(text.str.contains(r"\d"))
    grouped = numerals.str.contains(r"^(0|[1-9]\d{0,2}([.,]\d{3})*)$").all()
    if not grouped or numerals.str.contains(r"^\d+[.,]000$").all():
        return table
    plain = text.str.replace_all(r"[.,](\d{3})", "$1")
    return replace(table, columns={**table.columns, table.name_of(role): plain})


def _bounded(table: Table, role: str, highest: float, expected: str) -> Numbers:
    values = table.numbers(role)
    if len(odd := np.flatnonzero((values < 0) | (values > highest))):
        raise InputError(
            f"{role}: {values[odd[0]]:g} is not {expected}",
            f"{table.place(int(odd[0]))}, column {table.name_of(role)}",
            f"correct or empty the cell, or ignore the column with case.columns.{role}={UNUSED}",
        )
    return Numbers(values)


def _holds_lists(table: Table, role: str) -> bool:
    """Names may hold commas and the like, so cells are split only where they are plainly lists."""
    if is_nested(table.raw(role)):
        return True
    text = table.strings(role).drop_nulls()
    if (
        len(text)
        and text.str.contains(
            r"""(?s)^(\[(\s*(['"\d]|np\.).*)?\]|array\(\[.*\)|\(['"].*['"],?\))$"""
        ).all()
    ):
        return True
    if name_key(table.name_of(role)) in _PLURALS:
        return text.str.contains("[|;]").any()
    return text.str.contains(r"\S\|\S").any() and not table.ids("id").is_duplicated().any()


def credited(table: Table, role: str) -> Labels | Tags:
    """A row's artist or playlist, or several of them."""
    if not _holds_lists(table, role):
        return table.labels(role)
    tags = table.tags(role)
    if tags.rows.lengths.max() > 1:
        return tags
    codes = np.full(len(table), -1, np.int32)
    codes[tags.rows.owners()] = tags.rows.codes
    return Labels(codes, tags.names)


def other_fields(table: Table, spent: Sequence[str]) -> dict[str, Field]:
    fields: dict[str, Field] = {}
    columns: dict[str, str] = {}
    for name in table.others:
        if name in spent or (column := table.inferred(name)) is None:
            continue
        if isinstance(column, Labels) and set(column.names) <= TRUTH_VALUES.keys():
            # As numbers, because that is all that SQLite keeps of them.
            column = Numbers(table.numbers(name))
        elif isinstance(column, Labels):
            _warn_of_stray_text(table, name)
        if (earlier := columns.setdefault(field_name(name), name)) != name:
            cause = f"the columns {earlier!r} and {name!r} have nearly the same name"
            raise InputError(cause, table.origin, "rename one")
        fields[field_name(name)] = column
    return fields


def _warn_of_stray_text(table: Table, name: str) -> None:
    """One cell such as "about 5" turns a column of numbers into labels."""
    cells = table.strings(name)
    cells = blank_where(cells.is_in(MISSING), cells)
    is_text = cells.is_not_null() & cells.cast(pl.Float64, strict=False).is_null()
    has_units = cells.count() > 0 and cells.str.contains(_WITH_UNIT).all()
    if has_units or 0 < is_text.sum() * 2 < cells.count():
        row = int(is_text.arg_true()[0])
        message = "%s: column %r holds mostly numbers, but is read as labels because of %r."
        _log.warning(message, table.place(row), name, cells[row][:60])


def years_in(titles: Sequence[str]) -> Numbers | None:
    """From titles such as "Heat (1995)", where at least half are written so."""
    found = map(_YEAR_IN_TITLE.search, titles)
    years = np.array([float(match[1]) if match else np.nan for match in found])
    return Numbers(years) if np.isnan(years).mean() <= 0.5 else None
