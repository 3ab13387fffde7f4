"""The layouts that fit rows without a header."""

import re

from recoeval.core.errors import InputError
from recoeval.formats.tables.cells import is_number
from recoeval.formats.tables.schema import Schema
from recoeval.formats.tables.shape import Rows, Shape, has_width, numbers_at, share, trimmed
from recoeval.formats.tables.splitting import SEPARATORS, SPACES

LEAST_EPOCH = 1e8
_LARGEST_USUAL_GRADE = 10
_TWO_IDS = re.compile(r"[A-Za-z]?\d+:? [A-Za-z]?\d+")
_TREC_MARKS = ("0", "Q0", "q0")


def without_header(separator: str, rows: Rows, schema: Schema) -> list[Shape]:
    table = [cells for _, cells in rows]
    if separator != SPACES and share([len(cells) > 1 for cells in table]) < 0.5:
        return []
    marked = share([len(cells) > 3 and cells[1] in _TREC_MARKS for cells in table])
    if (
        schema.members
        and len(table)
        and all(map(_ends_in_brackets, table))
        and any(len(cells) > 2 for cells in table)
    ):
        roles = {schema.members[0]: 0, schema.members[1]: 1}
        return [Shape(separator, ["1", "2"], roles, form="lists", merit=(False, True, 1, 2))]
    others = [mark for mark in SEPARATORS if mark != SPACES or schema.has_text_lines]
    clean = share([not any(mark in cells[0] for mark in others) for cells in table])
    if schema.members and separator in ",;|":
        # In `7 11,12,13`, the space ends the key.
        clean *= not all(_TWO_IDS.fullmatch(cells[0]) for cells in table)
    # Numbers in the right places outweigh a mark that ids often hold, such as `|`.
    usual = 0 if separator == SPACES else 2 if separator in ",\t" else 1
    shapes = []
    for layout in schema.layouts:
        typed = [at for at, role in enumerate(layout) if role in schema.numeric]
        wide = share([has_width(cells, layout) for cells in table])
        fit = share([has_width(cells, layout) and numbers_at(cells, typed) for cells in table])
        if wide and not (separator == SPACES and schema.has_text_lines and not typed):
            roles = {role: at for at, role in enumerate(layout) if role}
            has_last = share([len(cells) >= len(layout) for cells in table]) >= 0.5
            names = [str(at + 1) for at in range(len(layout) - (not (layout[-1] or has_last)))]
            is_trec = marked >= 0.5 and layout[1] is None
            first = has_width(table[0], layout)
            merit = (
                is_trec,
                clean > 0.5,
                fit,
                max(usual, 2 * bool(typed)),
                bool(usual),
                wide,
                len(layout),
                first,
            )
            open_ended = layout[-1] is None
            shapes.append(Shape(separator, names, roles, 0, len(names), open_ended, merit=merit))
    best_fit = max((shape.merit[2] for shape in shapes), default=0)
    if schema.members and _are_lists(table, best_fit):
        roles = {schema.members[0]: 0, schema.members[1]: 1}
        merit = (False, clean > 0.5, 1, usual, bool(usual), 2, 0, True)
        return [Shape(separator, ["1", "2"], roles, form="lists", merit=merit)]
    if schema.text and schema.has_text_lines and separator in (SPACES, "\t") and clean > 0.5:
        roles = {schema.required[0]: 0, schema.text: 1}
        merit = (False, True, 0.75, usual, bool(usual), 0, 0, True)
        shapes.append(Shape(separator, ["1", "2"], roles, form="text", merit=merit))
    return shapes


def _ends_in_brackets(cells: list[str]) -> bool:
    """A line such as `7,[11, 12]`, whose list was not quoted."""
    return (
        len(cells) > 1
        and cells[1].startswith("[")
        and cells[-1].endswith("]")
        and not any(cell.endswith("]") for cell in cells[1:-1])
    )


def _are_lists(table: list[list[str]], best_fit: float) -> bool:
    """Lines of `user item item ...`, as against a table with a damaged row."""
    table = [trimmed(cells) for cells in table]
    members = [cell for cells in table for cell in cells[1:]]
    if not members or len({cells[0] for cells in table}) < len(table):
        return False
    marked = share([len(cells) > 1 and cells[1] in _TREC_MARKS for cells in table])
    numbers = [cell for cell in members if is_number(cell)]
    if marked == 1 or not all(cell.isdigit() for cell in numbers):
        return False
    widths = {len(cells) for cells in table}
    if len(numbers) in (0, len(members)):
        return len(widths) > 1 or best_fit == 0 or (min(widths) > 4 and not _has_times(table))
    return best_fit < 0.5 and marked < 0.5 and len(widths) > 2


def _has_times(table: list[list[str]]) -> bool:
    """Whether some columns, and not all, hold numbers as large as epoch seconds."""
    columns = list(zip(*table, strict=False))[1:]
    large = [all(cell.isdecimal() and float(cell) > LEAST_EPOCH for cell in c) for c in columns]
    return any(large) and not all(large)


def refuse_short_lists(shape: Shape, rows: Rows, schema: Schema, origin: str) -> None:
    """`7 120 455` on a user's only line may be two items, or one item and its value."""
    table = [cells for _, cells in rows]
    typed = [shape.roles[role] for role in schema.numeric if role in shape.roles]
    if not schema.members or schema.setting or shape.separator != SPACES or not typed:
        return
    if len(table) < 2 or len({cells[0] for cells in table}) < len(table) or _has_times(table):
        return
    if all(len(c) == len(shape.names) and "".join(c[1:]).isdecimal() for c in table) and (
        any(float(cells[typed[0]]) > _LARGEST_USUAL_GRADE for cells in table)
        and any(cells[1] not in _TREC_MARKS for cells in table)
    ):
        key, member, value = schema.members
        raise InputError(
            f"each line could be a list of {member}s, or one {member} with its {value}",
            f"{origin}, line {rows[0][0]}",
            f"add a first line that says which: '{key} {member}s', or the name of each column",
        )
