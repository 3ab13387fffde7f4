"""Tells from a table's first rows where its header is, or else which layout it has."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from recoeval.core.errors import InputError
from recoeval.formats.cells import MISSING, is_number
from recoeval.formats.schema import Layout, Schema, name_key
from recoeval.formats.splitting import SEPARATORS, SPACES

Rows = Sequence[tuple[int, list[str]]]
SAMPLE_ROWS = 200
_MOST_TITLE_ROWS = 40
_TREC_MARKS = ("0", "Q0", "q0")


@dataclass(frozen=True)
class Shape:
    """`header_line` is 0 without a header. `least` is how many cells a row must have."""

    separator: str
    names: Sequence[str]
    roles: Mapping[str, int]
    header_line: int = 0
    least: int = 0
    open_ended: bool = False
    form: str = "table"
    merit: tuple[float, ...] = field(default=(), compare=False)


def find_shape(readings: Mapping[str, Rows], schema: Schema, origin: str) -> Shape:
    """`readings` holds the first rows with their line numbers, as each separator splits them."""
    headed = [
        shape
        for separator, rows in readings.items()
        for shape in _with_header(separator, rows, schema)
    ]
    if headed:
        best = max(headed, key=lambda shape: shape.merit)
        schema.assign(best.names, f"{origin}, line {best.header_line}")
        return best
    readings = {
        separator: [row for row in rows if not row[1][0].startswith("#")] or rows
        for separator, rows in readings.items()
    }
    bare = [
        shape
        for separator, rows in readings.items()
        for shape in _without_header(separator, rows, schema)
    ]
    if bare and not schema.chosen:
        best = max(bare, key=lambda shape: shape.merit)
        return _under_unknown_header(best, readings[best.separator], schema, origin)
    raise _no_shape(readings, schema, origin)


def _with_header(separator: str, rows: Rows, schema: Schema) -> list[Shape]:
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
        even = _share([len(_trimmed(cells)) <= len(names) <= len(cells) for cells in below])
        typed = [roles[role] for role in schema.numeric if role in roles]
        form = _form(names, roles, even, schema) if separator == SPACES else "table"
        # Words of a comment, a title or a text can happen to be the names of columns.
        if commented and (even < 1 or not all(_numbers_at(cells, typed) for cells in below)):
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
    could_be_data = any(_has_width(names, layout) for layout in schema.layouts)
    return bool(schema.layouts) and (even < 0.5 or (could_be_data and is_number(names[0])))


def _is_data(cells: list[str], schema: Schema) -> bool:
    for layout in schema.layouts:
        typed = [at for at, role in enumerate(layout) if role in schema.numeric]
        if typed and _has_width(cells, layout) and all(is_number(cells[at]) for at in typed):
            return True
    return False


def _without_header(separator: str, rows: Rows, schema: Schema) -> list[Shape]:
    table = [cells for _, cells in rows]
    if separator != SPACES and _share([len(cells) > 1 for cells in table]) < 0.5:
        return []
    marked = _share([len(cells) > 3 and cells[1] in _TREC_MARKS for cells in table])
    others = [mark for mark in SEPARATORS if mark != SPACES or schema.has_text_lines]
    clean = _share([not any(mark in cells[0] for mark in others) for cells in table])
    shapes = []
    for layout in schema.layouts:
        typed = [at for at, role in enumerate(layout) if role in schema.numeric]
        wide = _share([_has_width(cells, layout) for cells in table])
        fit = _share([_has_width(cells, layout) and _numbers_at(cells, typed) for cells in table])
        if wide and not (separator == SPACES and schema.has_text_lines and not typed):
            roles = {role: at for at, role in enumerate(layout) if role}
            has_last = _share([len(cells) >= len(layout) for cells in table]) >= 0.5
            names = [str(at + 1) for at in range(len(layout) - (not (layout[-1] or has_last)))]
            is_trec = marked >= 0.5 and layout[1] is None
            first = _has_width(table[0], layout)
            merit = (is_trec, clean > 0.5, fit, separator != SPACES, wide, len(layout), first)
            open_ended = layout[-1] is None
            shapes.append(Shape(separator, names, roles, 0, len(names), open_ended, merit=merit))
    best_fit = max((shape.merit[2] for shape in shapes), default=0)
    if schema.members and _are_lists(table, best_fit):
        roles = {schema.members[0]: 0, schema.members[1]: 1}
        merit = (False, clean > 0.5, 1, separator != SPACES, 2, 0, True)
        return [Shape(separator, ["1", "2"], roles, form="lists", merit=merit)]
    if schema.text and schema.has_text_lines and separator in (SPACES, "\t"):
        roles = {schema.required[0]: 0, schema.text: 1}
        merit = (False, clean > 0.5, 0.75, separator != SPACES, 0, 0, True)
        shapes.append(Shape(separator, ["1", "2"], roles, form="text", merit=merit))
    return shapes


def _are_lists(table: list[list[str]], best_fit: float) -> bool:
    """Lines of `user item item ...`, as against a table with a damaged row."""
    table = [_trimmed(cells) for cells in table]
    members = [cell for cells in table for cell in cells[1:]]
    if not members or len({cells[0] for cells in table}) < len(table):
        return False
    marked = _share([len(cells) > 1 and cells[1] in _TREC_MARKS for cells in table])
    numbers = [cell for cell in members if is_number(cell)]
    if marked == 1 or not all(cell.isdigit() for cell in numbers):
        return False
    widths = {len(cells) for cells in table}
    if len(numbers) in (0, len(members)):
        return len(widths) > 1 or best_fit == 0 or min(widths) > 4
    return best_fit < 0.5 and marked < 0.5 and len(widths) > 2


def _under_unknown_header(shape: Shape, rows: Rows, schema: Schema, origin: str) -> Shape:
    """A first row of names that are not all known must not pass for data."""
    line, first = rows[0]
    found = schema.match(first)
    if any(map(is_number, first)) or (shape.form == "text" and len(first) > 2):
        return shape
    below = [cells for _, cells in rows[1:]]
    known = {role: at for role, at in found.items() if len(name_key(first[at])) > 1}
    over_numbers = len(below) > 1 and all(is_number(cells[0]) for cells in below)
    if not known and not over_numbers:
        return shape
    in_place = all(shape.roles.get(role) == at for role, at in known.items())
    if known and in_place and len(first) == len(shape.names) and not schema.setting:
        return Shape(shape.separator, first, shape.roles, line, shape.least, form=shape.form)
    role = next((role for role in schema.required if role not in found), schema.required[0])
    raise schema.lacks(role, first, f"{origin}, line {line}")


def _no_shape(readings: Mapping[str, Rows], schema: Schema, origin: str) -> InputError:
    def promise(candidate: tuple[str, int, list[str]]) -> tuple[int, bool, int, int]:
        separator, line, cells = candidate
        usual = Counter(len(row) for _, row in readings[separator]).most_common(1)[0][0]
        is_even = len(cells) == usual > 1
        return is_even * (1 + len(schema.match(cells))), separator != SPACES, -line, len(cells)

    candidates = [(mark, *row) for mark, rows in readings.items() for row in rows[:10]]
    _, line, cells = max(candidates, key=promise)
    if schema.layouts and not schema.chosen and any(map(is_number, cells)):
        forms = " or ".join(repr(" ".join(r or "_" for r in one)) for one in schema.layouts[:3])
        return InputError(
            f"found {len(cells)} columns and no header, which is no layout of the {schema.what}",
            f"{origin}, line {line}",
            f"write each line as {forms}, or add a header row that names the columns",
        )
    try:
        schema.assign(cells, f"{origin}, line {line}")
    except InputError as error:
        return error
    return schema.lacks(schema.required[0], cells, f"{origin}, line {line}")


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end > 1 and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _has_width(cells: list[str], layout: Layout) -> bool:
    if layout[-1] is None:
        return len(cells) >= len(layout) - 1
    return len(_trimmed(cells)) == len(layout)


def _numbers_at(cells: list[str], positions: list[int]) -> bool:
    return all(
        at < len(cells) and (is_number(cells[at]) or cells[at] in MISSING) for at in positions
    )


def _share(flags: list[bool]) -> float:
    return sum(flags) / len(flags) if flags else 1.0
