"""Refuses a column that was taken for a role by its name, where another column fits as well.

A rival matters only if its values would give another result.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from recoeval.io.tables.cells import is_nested
from recoeval.io.tables.ids import sample_of, undecided
from recoeval.io.tables.members import declares_lists
from recoeval.io.tables.paths import better_named
from recoeval.io.tables.schema import UNUSED, Schema, is_id_name, name_key
from recoeval.io.tables.table import Table
from recoeval.model.arrays import Floats, Ints

_CODE = r"^[A-Za-z_-]+\d\S*$"


def is_guessed(table: Table, role: str) -> bool:
    """Whether a role has a column because of its name alone."""
    return table.named and table.has(role) and role not in table.chosen


def is_among(name: str, names: Iterable[str]) -> bool:
    return name_key(name) in map(name_key, names)


def columns_of_numbers(table: Table) -> list[str]:
    """The columns without a role that hold numbers, other than ids."""
    plain = (name for name in table.others if not is_nested(table.raw(name)))
    return [name for name in plain if not is_id_name(name) and table.holds_numbers(name)]


def columns_of_codes(table: Table) -> list[str]:
    """The columns without a role that hold codes such as `W17`."""
    cells = {name: sample_of(table, name) for name in table.others}
    return [name for name, own in cells.items() if len(own) and own.str.contains(_CODE).all()]


def unshadowed(table: Table) -> Table:
    """Capitalise a column that is named like a role but lacks it, so that it can be a rival."""
    hidden = (table.columns.keys() & table.roles.keys()) - set(table.roles.values())
    names = {name: name.capitalize() for name in hidden if name.capitalize() not in table.columns}
    return replace(table, columns={names.get(n, n): own for n, own in table.columns.items()})


def refuse_row_numbers(table: Table, role: str, key: str) -> None:
    """Refuse a column `id` that only counts the rows, beside another that holds codes."""
    if is_guessed(table, role) and name_key(table.name_of(role)) == "id" and len(table) > 2:
        steps = sample_of(table, role).cast(pl.Int64, strict=False).diff().slice(1)
        if len(steps) and steps.eq_missing(1).all():
            refuse_rivals(table, role, columns_of_codes(table), key, is_vague=True)


def refuse_nested_rivals(table: Table, schema: Schema) -> None:
    """Refuse a role's column if a field inside another column has a better name for the role."""
    for role in ("user", "item", "grade", "score", "time"):
        # Without ranks or lists, a score that is left unread leaves the rows in the file's order.
        is_needed = role == "score" and role in schema.roles and not table.has("rank")
        is_needed = is_needed and table.has("item") and not declares_lists(table, "item")
        if is_guessed(table, role) or is_needed:
            rivals = nested_rivals(table, role, schema)
            refuse_rivals(table, role, rivals, schema.key_of(role), is_vague=True)


def nested_rivals(table: Table, role: str, schema: Schema) -> list[str]:
    """The fields inside other columns with a better name for a role that the user left open."""
    if role in table.chosen or not table.named:
        return []
    first = {name: table.raw(name).head(1).to_list()[0] for name in table.others}
    return better_named(first, table.name_of(role) if table.has(role) else "", role, schema)


def other_lists(table: Table, role: str) -> list[str]:
    """The columns without a role that hold other lists, if `role` holds lists."""
    if table.grouped is None or not is_guessed(whole := table.grouped, role):
        return []
    own = whole.raw(role).to_list()
    listed = (name for name in whole.others if declares_lists(whole, name))
    return [name for name in listed if whole.raw(name).to_list() != own]


def contradicts(own: Floats, other: Floats, groups: Ints | None = None) -> bool:
    """Whether some two rows of a group stand in opposite orders by `own` and by `other`."""
    rows = pl.DataFrame({"own": own, "other": other, "group": 0 if groups is None else groups})
    rows = rows.drop_nans().sort("group", "own", "other")
    falls = (pl.col("other").diff() < 0) & (pl.col("group").diff() == 0)
    return bool(rows.select(falls.any()).item())


def refuse_rivals(
    table: Table, role: str, rivals: Sequence[str], key: str, *, is_vague: bool = False
) -> None:
    """Raise if there are rivals. `key` names the role's column, and a vague one is offered last."""
    if not rivals:
        return
    own = table.name_of(role) if table.has(role) else None
    names = filter(None, (*rivals, own) if is_vague else (own, *rivals))
    readings = {f"{name!r} is the {role}": {key: name} for name in names}
    if own is None:
        readings[f"there is no {role}"] = {key: UNUSED}
    cause = "several columns could be" if own else "a column of an unusual name could be"
    raise undecided(table, f"{cause} the {role}, and the choice matters", readings)
