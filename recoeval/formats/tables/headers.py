"""Finds the row that names the columns, below any title."""

import re
from collections.abc import Mapping

from recoeval.formats.tables.cells import is_number
from recoeval.formats.tables.schema import Schema, name_key
from recoeval.formats.tables.shape import Rows, Shape, has_width, numbers_at, share, trimmed
from recoeval.formats.tables.splitting import SPACES

_MOST_TITLE_ROWS = 40
_DIGIT = re.compile(r"\d")


def with_header(separator: str, rows: Rows, schema: Schema) -> list[Shape]:
    shapes = []
    for at, (line, names) in enumerate(rows[:_MOST_TITLE_ROWS]):
        commented = names[0].startswith("#")
        if separator == SPACES and names[0] == "#":
            names = names[1:]
        roles = schema.match(names)
        if not roles.keys() >= set(schema.required) or _is_data(names, schema):
            continue
        above = [cells for _, cells in rows[:at] if len(cells) == len(names)]
        below = [cells for _, cells in rows[at + 1 :] if not cells[0].startswith("#")]
        even = share([len(trimmed(cells)) <= len(names) <= len(cells) for cells in below])
        typed = [roles[role] for role in schema.numeric if role in roles]
        form = _form(names, roles, even, schema) if separator == SPACES else "table"
        # Words of a comment, a title or a text can happen to be the names of columns.
        if commented and (even < 1 or not all(numbers_at(cells, typed) for cells in below)):
            continue
        if any(_is_data(cells, schema) for cells in above):
            continue
        if separator == SPACES and form == "table" and _is_prose(names, roles, even, schema):
            continue
        if len(roles) == 1 and _is_chance(names, above, even, schema):
            continue
        least = 1 + max([*typed, *(roles[role] for role in schema.required)], default=0)
        merit = (len(names) > 1, len(roles), even, not commented, separator != SPACES, -at)
        shapes.append(Shape(separator, names, roles, line, least, form=form, merit=merit))
    return shapes


def _form(names: list[str], roles: Mapping[str, int], even: float, schema: Schema) -> str:
    if len(names) == 2 and roles.get(schema.required[0]) == 0:
        if schema.members and schema.members[1] in roles and even < 1:
            return "lists"
        if schema.text in roles:
            return "text"
    return "table"


def _is_prose(names: list[str], roles: Mapping[str, int], even: float, schema: Schema) -> bool:
    unknown = len(names) - len(roles)
    if names[0].startswith("#") or even < 0.5:
        return unknown > 1
    return bool(schema.text and schema.layouts) and unknown > 0 and 0 not in roles.values()


def _is_chance(names: list[str], above: list[list[str]], even: float, schema: Schema) -> bool:
    if any(all(cells) for cells in above) and len(names) > 1:
        return True
    could_be_data = any(has_width(names, layout) for layout in schema.layouts)
    return bool(schema.layouts) and (even < 0.5 or (could_be_data and is_number(names[0])))


def _is_data(cells: list[str], schema: Schema) -> bool:
    for layout in schema.layouts:
        typed = [at for at, role in enumerate(layout) if role in schema.numeric]
        if typed and has_width(cells, layout) and all(is_number(cells[at]) for at in typed):
            return True
    return False


def under_unknown_header(shape: Shape, rows: Rows, schema: Schema, origin: str) -> Shape:
    """A first row of names that are not all known must not pass for data."""
    line, first = rows[0]
    found = schema.match(first)
    if any(map(is_number, first)) or (shape.form == "text" and len(first) > 2):
        return shape
    below = [cells for _, cells in rows[1:]]
    known = {role: at for role, at in found.items() if len(name_key(first[at]).strip("0")) > 1}
    over_numbers = len(below) > 1 and all(_DIGIT.search(cells[0]) for cells in below)
    over_numbers &= not _DIGIT.search("".join(first))
    if not known and not (over_numbers and len(first) == len(shape.names) and all(first)):
        return shape
    in_place = all(shape.roles.get(role) == at for role, at in known.items())
    may_guess = schema.trusts_order and (schema.guessing or not schema.ids)
    if known and in_place and len(first) == len(shape.names) and may_guess:
        return Shape(shape.separator, first, shape.roles, line, shape.least, form=shape.form)
    role = next((role for role in schema.required if role not in found), schema.required[0])
    raise schema.lacks(role, first, f"{origin}, line {line}")
