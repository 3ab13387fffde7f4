"""Tells from a table's first rows where its header is, or else which layout it has."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice, permutations

from recoeval.io.tables.cells import is_number
from recoeval.io.tables.ids import DATE, SHOWN_ROWS
from recoeval.io.tables.schema import UNUSED, Schema, name_key
from recoeval.io.tables.shape import (
    FENCE,
    SAMPLE_ROWS,
    SEPARATORS,
    SPACES,
    Rows,
    Shape,
    has_width,
    numbers_at,
    share,
    split_line,
    trimmed,
)
from recoeval.io.text import MAX_COLUMNS
from recoeval.model.errors import InputError, ambiguous

_SAMPLE_BYTES = 256 * 1024

_MOST_TITLE_ROWS = 40
_DIGIT = re.compile(r"\d")

LEAST_EPOCH = 1e8
_LARGEST_USUAL_GRADE = 10
_TWO_IDS = re.compile(r"[A-Za-z]?\d+:? [A-Za-z]?\d+")
_FRACTION = re.compile(r"-?\d*\.\d*[1-9]\d*")
_NUMBERED = re.compile(r"([A-Za-z_]{0,12})\d+")
_MOST_READINGS = 12
_TREC_MARKS = ("0", "Q0", "q0")


def sniff(data: bytes, schema: Schema, origin: str) -> Shape:
    head = data[: data.find(b"\n", _SAMPLE_BYTES) + 1 or len(data)].decode()
    numbered = enumerate(head.split("\n"), 1)
    filled = ((n, line) for n, line in numbered if line.strip() and not line.startswith(FENCE))
    sample = list(islice(filled, SAMPLE_ROWS))
    readings: dict[str, Rows] = {}
    for separator in SEPARATORS:
        if separator == SPACES or separator in head:
            rows = [(n, split_line(line[: 4 * _SAMPLE_BYTES], separator)) for n, line in sample]
            readings[separator] = [row for row in rows if any(row[1])]
    if not all(readings.values()):
        raise InputError(f"the {schema.what} file is empty", origin, "check what wrote it")
    shape = find_shape(readings, schema, origin)
    if len(shape.names) > MAX_COLUMNS:
        raise InputError(f"more than {MAX_COLUMNS:,} columns", origin, "use a list column")
    if len(shape.names) == 1 and shape.separator == SPACES:
        return replace(shape, separator="\t")
    return shape


def find_shape(readings: Mapping[str, Rows], schema: Schema, origin: str) -> Shape:
    """Choose the best shape.

    `readings` has the numbered first rows as each separator splits them.
    """
    if schema.positions:
        return _by_position(readings, schema, origin)
    even = [mark for mark, rows in readings.items() if mark != SPACES and _is_even(rows)]
    headed = [
        shape
        for separator, rows in readings.items()
        for shape in _with_header(separator, rows, schema)
        # Where one separator splits all rows alike, no other may find a header among them.
        if separator in even or not even or shape.header_line == rows[0][0]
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
        if shape.form != "lists" or separator in even or not _are_columns(readings, even)
        # Spaces inside a table's cells may split most rows alike by chance, but not its header.
        if separator != SPACES or not even or shape.merit[-1]
    ]
    if bare and set(schema.chosen.values()) <= {UNUSED}:
        best = max(bare, key=lambda shape: shape.merit)
        line, first = readings[best.separator][0]
        # As data, the header 0,1,2,3 of pandas would be one more user.
        if (
            best.form == "table"
            and best.separator != SPACES
            and len(first) > 3
            and first[0]
            and _is_numbered(first)
        ):
            return replace(best, header_line=line, numbered=True)
        best = _short_lists(best, readings[best.separator], schema, origin)
        return _under_unknown_header(best, readings[best.separator], schema, origin)
    raise _no_shape(readings, schema, origin)


def _is_even(rows: Rows) -> bool:
    width = len(rows[0][1])
    return len(rows) > 1 and width > 1 and share([len(c) == width for _, c in rows]) >= 0.9


def _are_columns(readings: Mapping[str, Rows], even: list[str]) -> bool:
    """Whether a separator splits the rows into columns, and is no mark within `7 11,12,13`."""
    return any(
        len(readings[mark][0][1]) > 2 and not any(" " in cells[0] for _, cells in readings[mark])
        for mark in even
    )


def _with_readings(error: InputError, rows: Rows, schema: Schema) -> InputError:
    """Add the first rows to an error, and each way to give the missing roles a column of ids."""
    first, *below = (cells for _, cells in rows)
    if not schema.setting or not schema.ids or not below or "there is no column" in error.cause:
        return error
    is_named = _is_header(first, below, schema) or bool(schema.chosen)
    found = replace(schema, guessing=False).match(first) if is_named else {}
    columns = zip(*(cells for cells in below if len(cells) == len(first)), strict=True)
    free = [
        first[at] if is_named else at + 1
        for at, cells in enumerate(columns)
        if at not in found.values()
        and first[at]
        and all(cells)
        and not any(_FRACTION.fullmatch(cell) or re.match(DATE, cell) for cell in cells)
    ]
    roles = [role for role in schema.required if role not in found]
    readings = {
        "column " + " and ".join(f"{n!r} is the {r}" for r, n in zip(roles, names, strict=True)): {
            schema.key_of(role): name for role, name in zip(roles, names, strict=True)
        }
        for names in islice(permutations(free, len(roles)), _MOST_READINGS)
    }
    shown = [" | ".join(cells) for _, cells in rows[:SHOWN_ROWS]]
    full = ambiguous(error.cause, error.place, readings, shown)
    fix = f"{full.fix}\n       otherwise, {error.fix}" if readings else error.fix
    return type(error)(full.cause, full.place, fix)


def _no_shape(readings: Mapping[str, Rows], schema: Schema, origin: str) -> InputError:
    def promise(candidate: tuple[str, int, list[str]]) -> tuple[int, bool, int, int]:
        separator, line, cells = candidate
        usual = Counter(len(row) for _, row in readings[separator]).most_common(1)[0][0]
        is_even = len(cells) == usual > 1
        return is_even * (1 + len(schema.match(cells))), separator != SPACES, -line, len(cells)

    candidates = [(mark, *row) for mark, rows in readings.items() for row in rows[:10]]
    separator, line, cells = max(candidates, key=promise)
    rows = [row for row in readings[separator] if row[0] >= line]
    return _with_readings(_fits_no_layout(cells, line, schema, origin), rows, schema)


def _fits_no_layout(cells: list[str], line: int, schema: Schema, origin: str) -> InputError:
    if schema.layouts and not schema.chosen and any(map(is_number, cells)):
        forms = " or ".join(repr(" ".join(r or "_" for r in one)) for one in schema.layouts[:3])
        fix = f"write each line as {forms}, or add a header row that names the columns"
        if schema.setting:
            chosen = " ".join(f"{schema.key_of(role)}=N" for role in schema.required)
            fix = f"name the columns by position, from 1, with {chosen}; or {fix}"
        return InputError(
            f"found {len(cells)} columns and no header, which fits no layout of the {schema.what}",
            f"{origin}, line {line}",
            fix,
        )
    try:
        schema.assign(cells, f"{origin}, line {line}")
    except InputError as error:
        return error
    return schema.lacks(schema.required[0], cells, f"{origin}, line {line}")


def _with_header(separator: str, rows: Rows, schema: Schema) -> list[Shape]:
    """Return a shape for each row that could name the columns, below any title."""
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
        # Only a usual name shows that the rows above are a title, and not data.
        is_unknown = schema.guessing and not schema.chosen and not _usual_names(names, schema)
        if is_unknown and any(len(trimmed(c)) > 1 and c[0][:1] != "#" for _, c in rows[:at]):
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


def _under_unknown_header(shape: Shape, rows: Rows, schema: Schema, origin: str) -> Shape:
    """Take a first row of partly unknown names as a header, or refuse it. It is never data."""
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
    raise _with_readings(schema.lacks(role, first, f"{origin}, line {line}"), rows, schema)


def _without_header(separator: str, rows: Rows, schema: Schema) -> list[Shape]:
    """Return the shapes that fit rows without a header."""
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
    if schema.members and _are_lists(table, best_fit) and not _has_a_column(table, schema):
        roles = {schema.members[0]: 0, schema.members[1]: 1}
        merit = (False, clean > 0.5, 1, usual, bool(usual), 2, 0, True)
        return [Shape(separator, ["1", "2"], roles, form="lists", merit=merit)]
    if schema.text and schema.has_text_lines and separator in (SPACES, "\t") and clean > 0.5:
        roles = {schema.required[0]: 0, schema.text: 1}
        merit = (False, True, 0.75, usual, bool(usual), 0, 0, True)
        shapes.append(Shape(separator, ["1", "2"], roles, form="text", merit=merit))
    return shapes


def _ends_in_brackets(cells: list[str]) -> bool:
    """Whether a line is like `7,[11, 12]`, whose list was not quoted."""
    return (
        len(cells) > 1
        and cells[1].startswith("[")
        and cells[-1].endswith("]")
        and not any(cell.endswith("]") for cell in cells[1:-1])
    )


def _are_lists(table: list[list[str]], best_fit: float) -> bool:
    """Whether the lines are `user item item ...`, and not a table with a damaged row."""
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


def _has_a_column(table: list[list[str]], schema: Schema) -> bool:
    """Whether one place in every line holds a kind of value, such as `U7`, that no other holds.

    The members of a list are alike. Lines of unequal length are held to that only in a log, where
    no other file would show the mistake.
    """

    def kind(cell: str) -> str | None:
        if numbered := _NUMBERED.fullmatch(cell):
            return f"{numbered[1]}0"
        return "date" if re.match(DATE, cell) else None if _DIGIT.search(cell) else "word"

    kinds = [[kind(cell) for cell in trimmed(cells)[1:]] for cells in table]
    counts = Counter(one for row in kinds for one in row)
    if counts["date"]:
        return True
    if len(table) < 2 or (len(set(map(len, kinds))) > 1 and schema.required[0] != "user"):
        return False
    columns = (set(column) for column in zip(*kinds, strict=False))
    alike = [one for own in columns if len(own) == 1 for one in own if one]
    return len(counts) > 1 and any(counts[one] == len(table) for one in alike)


def _has_times(table: list[list[str]]) -> bool:
    """Whether some columns, and not all, hold numbers as large as epoch seconds."""
    columns = list(zip(*table, strict=False))[1:]
    large = [all(cell.isdecimal() and float(cell) > LEAST_EPOCH for cell in c) for c in columns]
    return any(large) and not all(large)


def _short_lists(shape: Shape, rows: Rows, schema: Schema, origin: str) -> Shape:
    """Let the user say whether `7 120 455` has two items, or one item and its value."""
    table = [cells for _, cells in rows]
    typed = [shape.roles[role] for role in schema.numeric if role in shape.roles]
    if not schema.members or shape.separator != SPACES or not typed:
        return shape
    if schema.setting == "case.columns":
        return shape
    if len(table) < 2 or len({cells[0] for cells in table}) < len(table) or _has_times(table):
        return shape
    if all(len(c) == len(shape.names) and "".join(c[1:]).isdecimal() for c in table) and (
        any(float(cells[typed[0]]) > _LARGEST_USUAL_GRADE for cells in table)
        and any(cells[1] not in _TREC_MARKS for cells in table)
    ):
        key, member, value = schema.members
        if schema.chosen.get(value) == UNUSED:
            return Shape(SPACES, ["1", "2"], {key: 0, member: 1}, form="lists")
        setting = schema.key_of(value)
        raise InputError(
            f"each line could be a list of {member}s, or one {member} with its {value}",
            f"{origin}, line {rows[0][0]}",
            f"add a first line that says which: '{key} {member}s', or the name of each column"
            if schema.setting is None
            else f"set {setting}=none for lists, or {setting}={shape.roles[value] + 1}",
        )
    return shape


def _by_position(readings: Mapping[str, Rows], schema: Schema, origin: str) -> Shape:
    """Find the shape of a table in which the user named some columns by position.

    A row of data may hold the very numbers that were chosen, so they do not mark a header.
    """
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
    roles |= {r: at for r, at in _unchosen(roles, width, schema).items() if r not in schema.chosen}
    for role in schema.required:
        if role not in roles:
            raise schema.lacks(role, first, place)
    below = [cells for _, cells in rows[start:]]
    has_title = start > 0 and all(_is_header(cells, below, schema) for _, cells in rows[:start])
    above = rows[start - 1][0] if has_title else 0
    return Shape(separator, names, roles, above, 1 + max(roles.values()), numbered=has_title)


def _is_numbered(cells: list[str]) -> bool:
    """Whether this is the header 0, 1, 2 that pandas writes for columns without names."""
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
    if _is_numbered(first) and (len(first) > 2 or "0" in schema.chosen.values()):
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
    """Give the other roles their usual places, if the chosen ones leave the layout standing."""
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
