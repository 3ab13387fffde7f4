"""Says what a reader took for granted. A table may be read on trial, so its user calls this."""

import logging
from collections.abc import Sequence

import polars as pl

from recoeval.core.arrays import Floats
from recoeval.formats.tables.dates import count_day_numbers
from recoeval.formats.tables.table import Table

log = logging.getLogger(__name__)


def announce(table: Table) -> list[str]:
    """Prints the assumptions and the layout of a table without a header, and gives the former."""
    if not table.named:
        say_layout(table.origin, layout_of(table))
    return warn(table.origin, table.assumed)


def warn(origin: str, observations: Sequence[str]) -> list[str]:
    for observation in observations:
        log.warning("%s: %s", origin, observation)
    return list(observations)


def say_layout(origin: str, layout: str) -> None:
    log.info("%s has no header, so its columns are read as: %s", origin, layout)


def layout_of(table: Table) -> str:
    """Such as "1 user, 2 time, 3 item"."""
    roles = {name: role for role, name in table.roles.items()}
    layout = ", ".join(f"{name} {roles[name]}" for name in table.columns if name in roles)
    if table.grouped is None:
        return layout
    return f"{layout_of(table.grouped)}, with a list in each row"


def note_day_numbers(table: Table, role: str, values: Floats) -> Table:
    """`values` are the times or the years that were read for `role`."""
    count = count_day_numbers(table.raw(role), pl.Series(values), table.decimal_comma)
    if not count:
        return table
    name = table.name_of(role)
    return table.assuming(f"{count:,} values of {name!r} are read as a spreadsheet's day numbers.")
