"""The shape of a table some of whose columns the user named by position."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from recoeval.formats.tables.cells import is_number
from recoeval.formats.tables.schema import Schema, name_key
from recoeval.formats.tables.shape import Rows, Shape, share, trimmed
from recoeval.formats.tables.splitting import SEPARATORS, SPACES

_DIGIT = re.compile(r"\d")


def by_position(readings: Mapping[str, Rows], schema: Schema, origin: str) -> Shape:
    """A row of data may hold the very numbers that were chosen, so they do not mark a header."""
    separator = max(readings, key=lambda mark: _merit(mark, readings[mark], schema))
    rows = [row for row in readings[separator] if not _is_comment(row[1])] or readings[separator]
    width = _width(rows)
    start = next(at for at, (_, cells) in enumerate(rows) if len(cells) == width)
    if width > 1 and len(trimmed(rows[start][1])) == 1:
        start = next((at for at, row in enumerate(rows) if len(trimmed(row[1])) > 1), start)
    line, first = rows[start]
    place = f"{origin}, line {line}"
    if _is_header(first, [cells for _, cells in rows[start + 1 :]], schema):
        roles = schema.assign(first, place)
        return Shape(separator, first, roles, line, 1 + max(roles.values()))
    names = [str(at + 1) for at in range(width)]
    roles = replace(schema, required=()).assign(names, place)
    roles |= _unchosen(roles, width, schema)
    for role in schema.required:
        if role not in roles:
            raise schema.lacks(role, first, place)
    return Shape(separator, names, roles, 0, 1 + max(roles.values()))


def is_numbered(cells: list[str]) -> bool:
    """The header that pandas writes for columns without names."""
    numbers = cells[not cells[0] :]
    return len(numbers) > 1 and numbers == [str(at) for at in range(len(numbers))]


def _is_comment(cells: list[str]) -> bool:
    return cells[0] == "#" or cells[0].startswith("# ")


def _width(rows: Rows) -> int:
    return Counter(len(cells) for _, cells in rows).most_common(1)[0][0]


def _merit(separator: str, rows: Rows, schema: Schema) -> tuple[float, ...]:
    width = _width(rows)
    even = share([len(cells) == width for _, cells in rows])
    marks = [mark for mark in SEPARATORS if mark != SPACES]
    clean = share([not any(mark in cells[0] for mark in marks) for _, cells in rows])
    enough = width > max(schema.positions.values())
    return width > 1, clean > 0.5, separator != SPACES, enough, even, -SEPARATORS.index(separator)


def _is_header(first: list[str], below: list[list[str]], schema: Schema) -> bool:
    if is_numbered(first) and (len(first) > 2 or "0" in schema.chosen.values()):
        return True
    keys = set(map(name_key, first))
    if any(name_key(schema.chosen[r]) in keys for r in schema.chosen if r not in schema.positions):
        return True
    over_digits = [
        not _DIGIT.search(cell)
        for at, cell in enumerate(first)
        if cell and below and all(_DIGIT.search(row[at]) for row in below if at < len(row))
    ]
    if any(is_number(cell) for cell in first):
        # Columns such as those of a vector may be named by numbers.
        return bool(over_digits) and over_digits[0] and bool(_usual_names(first, schema))
    over_numbers = any(
        cell and below and all(is_number(row[at]) for row in below if at < len(row))
        for at, cell in enumerate(first)
    )
    if over_numbers or (over_digits and all(over_digits)):
        return True
    return bool(_usual_names(first, schema)) and (not over_digits or any(over_digits))


def _usual_names(cells: list[str], schema: Schema) -> list[str]:
    found = replace(schema, chosen={}, guessing=False).match(cells)
    return [cells[at] for at in found.values() if len(cells[at]) > 1]


def _unchosen(roles: Mapping[str, int], width: int, schema: Schema) -> dict[str, int]:
    """The other roles keep their usual places, if the chosen ones leave the layout standing."""
    fitting = [layout for layout in schema.layouts if len(layout) == width]
    layout = next(iter(fitting), schema.required)
    usual = {role: at for at, role in enumerate(layout) if role and at < width}
    id_places = {usual[role] for role in schema.required if role in usual}
    free = sorted(id_places - set(roles.values()))
    missing = [role for role in schema.required if role not in roles]
    found = dict(zip(missing, free, strict=False)) if len(missing) == len(free) else {}
    found = found or {role: usual[role] for role in missing if usual.get(role) in free}
    placed = {**roles, **found}
    if {placed.get(role) for role in schema.required} != id_places:
        return found
    return found | {
        r: at for r, at in usual.items() if r not in placed and at not in placed.values()
    }
