"""Blocks in a terminal, within 80 columns. Colour follows NO_COLOR and whether it is a terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from recoeval.render.blocks import (
    STATE_COLUMNS,
    STATE_TONES,
    Block,
    Bullets,
    Command,
    Heading,
    Paragraph,
    Table,
    printable,
)
from recoeval.render.columns import GAP, fitted, wrapped

WIDTH = 80
_NARROWEST = 20
_LONGEST_TEXT = 4000
_STYLES = {"plain": "", "good": "green", "bad": "red", "quiet": "dim"}


def show(blocks: Sequence[Block], stream: TextIO) -> None:
    console = Console(file=stream, highlight=False)
    if console.no_color:
        console = Console(file=stream, highlight=False, color_system=None)
    width = max(_NARROWEST, min(console.width, WIDTH))
    lines: list[Text] = []
    for index, block in enumerate(blocks):
        before = blocks[index - 1] if index else None
        follows_title = isinstance(before, Heading) and not isinstance(block, Heading)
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


def _lines(block: Block, width: int) -> Iterator[Text]:
    match block:
        case Heading(text, level, tone):
            emphasis = "bold underline" if level == 2 else "bold"
            yield from _text(text, width, f"{emphasis} {_STYLES[tone]}")
        case Paragraph(text, tone):
            yield from _text(text, width, _STYLES[tone])
        case Bullets(items):
            for item in items:
                for index, line in enumerate(_text(item, width - 2)):
                    yield Text("  " if index else "- ") + line
        case Command(text):
            # Wrapping would break a pasted command.
            yield Text(f"  {printable(text, _LONGEST_TEXT)}", "bold")
        case Table():
            rows = [[printable(cell, 300) for cell in row] for row in block.rows[: block.most]]
            clean = replace(block, header=[printable(t, 300) for t in block.header], rows=rows)
            for index, (part, widths) in enumerate(fitted(clean, width)):
                yield from [Text()] * bool(index)
                yield from _table(part, widths)
            yield from _text(block.left_out, width, "dim") if block.left_out else ()


def _table(table: Table, widths: list[int]) -> Iterator[Text]:
    def drawn(cells: Sequence[str], styles: Sequence[str]) -> Text:
        line = Text()
        for index, (cell, style, room) in enumerate(zip(cells, styles, widths, strict=True)):
            fill = " " * (room - cell_len(cell))
            before, after = ("", fill) if index < table.text_columns else (fill, "")
            line.append(before).append(cell, style).append(after + " " * GAP)
        return line

    headings = [reversed(lines) for lines in map(wrapped, table.header, widths)]
    for cells in reversed(list(zip_longest(*headings, fillvalue=""))):
        yield drawn(cells, ["dim"] * len(widths))
    yield Text("─" * (sum(widths) + GAP * (len(widths) - 1)), "dim")
    for row in table.rows:
        styles = [
            _STYLES[STATE_TONES.get(cell, "plain")] if title in STATE_COLUMNS else ""
            for title, cell in zip(table.header, row, strict=True)
        ]
        for cells in zip_longest(*map(wrapped, row, widths), fillvalue=""):
            yield drawn(cells, styles)
