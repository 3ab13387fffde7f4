"""Fitting a table into a terminal's width. Nothing is cropped, and no number is broken."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.cells import cell_len, chop_cells

from recoeval.render.blocks import Table

GAP = 2
_LONGEST_UNBROKEN = 24
# Where a line may break, from the best place to the worst.
_BREAKS = tuple(map(re.compile, ("(?<= )", "(?<=[+/,])", "(?<=_)")))


def _pieces(text: str, width: int, level: int = 0) -> list[str]:
    if cell_len(text.rstrip()) <= width:
        return [text]
    if level == len(_BREAKS):
        return chop_cells(text, width)
    return [p for part in _BREAKS[level].split(text) for p in _pieces(part, width, level + 1)]


def wrapped(text: str, width: int) -> list[str]:
    lines = [""]
    for piece in _pieces(text, width):
        if lines[-1] and cell_len((lines[-1] + piece).rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    return [line.strip() for line in lines]


def fitted(table: Table, width: int) -> Iterator[tuple[Table, list[int]]]:
    """One table with the width of each column, or several that each repeat the first columns."""
    count = len(table.header)
    least = [_least(table, column) for column in range(count)]
    keys = list(range(1 if table.details else min(table.text_columns, 2)))
    parts = [list(range(count))]
    if count > table.text_columns and _span(least) > width:
        parts = [keys.copy()]
        for column in range(len(keys), count):
            is_full = _span([least[index] for index in (*parts[-1], column)]) > width
            if (is_full or column == table.details) and parts[-1] != keys:
                parts.append(keys.copy())
            parts[-1].append(column)
    for index, columns in enumerate(parts):
        rows = [[row[column] for column in columns] for row in table.rows]
        rows = [row for row in rows if not index or any(row[len(keys) :])]
        text_columns = sum(column < table.text_columns for column in columns)
        header = [table.header[column] for column in columns]
        part = replace(table, header=header, rows=rows, text_columns=text_columns)
        if rows:
            yield part, _widths(part, width)


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + GAP * (len(widths) - 1)


def _least(table: Table, column: int) -> int:
    cells = [row[column] for row in table.rows]
    if column < table.text_columns:
        cells = [word for cell in cells for word in cell.split()]
    longest = max(map(cell_len, [*cells, *re.split("(?<=[_+/,])| ", table.header[column])]))
    return max(1, min(longest, _LONGEST_UNBROKEN))


def _widths(table: Table, width: int) -> list[int]:
    """Headings wrap first, then cells of text, and only then are words broken."""
    columns = range(len(table.header))
    least = [_least(table, column) for column in columns]
    cells = [max(least[c], *(cell_len(row[c]) for row in table.rows)) for c in columns]
    words = [max(cells[c], *map(cell_len, table.header[c].split(" "))) for c in columns]
    widths = [max(cells[c], cell_len(table.header[c])) for c in columns]
    broken = [2 if c < table.text_columns else least[c] for c in columns]
    for floor in (words, cells, least, broken, [2] * len(widths)):
        while _span(widths) > width and (loose := [c for c in columns if widths[c] > floor[c]]):
            widths[max(loose, key=widths.__getitem__)] -= 1
    # A wrapped heading may need less than it was left.
    return [
        max(1, *(cell_len(line) for cell in column for line in wrapped(cell, room)))
        for column, room in zip(zip(table.header, *table.rows, strict=True), widths, strict=True)
    ]
