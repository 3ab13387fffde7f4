"""Blocks in a terminal, within 80 columns. Colour follows NO_COLOR and whether it is a terminal."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import TextIO

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from recoeval.report.blocks import (
    STATE_COLUMNS,
    STATE_TONES,
    Block,
    Bullets,
    Command,
    Heading,
    Paragraph,
    TableBlock,
    TextBlock,
    printable,
)
from recoeval.report.page import in_text

WIDTH = 80
_NARROWEST = 20
_LONGEST_TEXT = 4000
_STYLES = {"plain": "", "good": "green", "bad": "red", "quiet": "dim"}

_GAP = 2
_LONGEST_UNBROKEN = 24
# Where a line may break, from the best place to the worst.
_BREAKS = tuple(map(re.compile, ("(?<= )", "(?<=[+/,])", "(?<=_)")))


def show(blocks: Sequence[Block], stream: TextIO) -> None:
    console = Console(file=stream, highlight=False)
    if console.no_color:
        console = Console(file=stream, highlight=False, color_system=None)
    width = max(_NARROWEST, min(console.width, WIDTH))
    lines: list[Text] = []
    blocks = in_text(blocks)
    for index, block in enumerate(blocks):
        before = blocks[index - 1] if index else None
        follows_title = isinstance(before, Heading) and not isinstance(block, Heading)
        follows_title &= not (isinstance(block, Paragraph) and block.lead and index == 1)
        if before and not follows_title and not isinstance(block, Command):
            lines.append(Text())
        lines += _lines(block, width)
    if console.is_terminal and len(lines) >= console.height and _is_verdict(blocks[0]):
        # It has scrolled out of sight by now.
        lines += [Text(), *_lines(blocks[0], width)]
    for line in lines:
        line.rstrip()
    console.print(Text("\n").join(lines), soft_wrap=True)


def _is_verdict(block: Block) -> bool:
    return isinstance(block, Heading) and block.level == 1


def _text(text: str, width: int, style: str = "") -> list[Text]:
    return [Text(line, style) for line in wrapped(printable(text, _LONGEST_TEXT), width)]


def _lines(block: TextBlock, width: int) -> Iterator[Text]:
    match block:
        case Heading(text, level, tone, remark):
            title = text if level == 1 else text + remark
            emphasis = "bold underline" if level == 2 else "bold"
            yield from _text(title, width, f"{emphasis} {_STYLES[tone]}")
            yield from _text(remark, width) if remark and level == 1 else ()
        case Paragraph(text, tone, lead):
            lines = _text(f"{lead}: {text}" if lead else text, width, _STYLES[tone])
            lines[0].stylize("bold", 0, len(lead))
            yield from lines
        case Bullets():
            for item in block.in_text:
                for index, line in enumerate(_text(item, width - 2)):
                    yield Text("  " if index else "- ") + line
        case Command(text):
            # Wrapping would break a pasted command.
            yield Text(f"  {printable(text, _LONGEST_TEXT)}", "bold")
        case TableBlock():
            rows = [[printable(cell, 300) for cell in row] for row in block.rows[: block.most]]
            clean = replace(block, header=[printable(t, 300) for t in block.header], rows=rows)
            for index, (part, widths) in enumerate(fitted(clean, width)):
                yield from [Text()] * bool(index)
                yield from _table(part, widths)
            yield from _text(block.left_out, width, "dim") if block.left_out else ()


def _table(table: TableBlock, widths: list[int]) -> Iterator[Text]:
    def drawn(cells: Sequence[str], styles: Sequence[str]) -> Text:
        line = Text()
        for index, (cell, style, room) in enumerate(zip(cells, styles, widths, strict=True)):
            fill = " " * (room - cell_len(cell))
            before, after = ("", fill) if index < table.text_columns else (fill, "")
            line.append(before).append(cell, style).append(after + " " * _GAP)
        return line

    headings = [reversed(lines) for lines in map(wrapped, table.header, widths)]
    for cells in reversed(list(zip_longest(*headings, fillvalue=""))):
        yield drawn(cells, ["dim"] * len(widths))
    yield Text("─" * (sum(widths) + _GAP * (len(widths) - 1)), "dim")
    for row in table.rows:
        styles = [
            _STYLES[STATE_TONES.get(cell, "plain")] if title in STATE_COLUMNS else ""
            for title, cell in zip(table.header, row, strict=True)
        ]
        for cells in zip_longest(*map(wrapped, row, widths), fillvalue=""):
            yield drawn(cells, styles)


def fitted(table: TableBlock, width: int) -> Iterator[tuple[TableBlock, list[int]]]:
    """Fit a table into a width, and yield its parts with their column widths.

    A table that is too wide is split, and each part repeats the first columns. Nothing is cropped,
    and no number is broken.
    """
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
    return sum(widths) + _GAP * (len(widths) - 1)


def _least(table: TableBlock, column: int) -> int:
    cells = [row[column] for row in table.rows]
    if column < table.text_columns:
        cells = [word for cell in cells for word in cell.split()]
    longest = max(map(cell_len, [*cells, *re.split("(?<=[_+/,])| ", table.header[column])]))
    return max(1, min(longest, _LONGEST_UNBROKEN))


def _widths(table: TableBlock, width: int) -> list[int]:
    """Choose column widths. Headings wrap first, then text cells, and words break last."""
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


def wrapped(text: str, width: int) -> list[str]:
    lines = [""]
    for piece in _pieces(text, width):
        if lines[-1] and cell_len((lines[-1] + piece).rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    return [line.strip() for line in lines]


def _pieces(text: str, width: int, level: int = 0) -> list[str]:
    if cell_len(text.rstrip()) <= width:
        return [text]
    if level == len(_BREAKS):
        return chop_cells(text, width)
    return [p for part in _BREAKS[level].split(text) for p in _pieces(part, width, level + 1)]
