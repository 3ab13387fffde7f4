"""Blocks in a terminal, within 80 columns. Colour follows NO_COLOR and whether it is a terminal."""

from collections.abc import Sequence
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from recoeval.render.blocks import Block, Bullets, Command, Heading, Paragraph, Table, printable

WIDTH = 80
_WIDEST_NAME = 26
_STYLES = {"plain": "", "good": "green", "bad": "red", "quiet": "dim"}
_ALARMS = ("regressed", "FAILED", "failed", "incomplete", "invariants-violated", "no-baseline")


def show(blocks: Sequence[Block], stream: TextIO) -> None:
    console = Console(file=stream, highlight=False)
    console.width = min(console.width, WIDTH)
    if console.no_color:
        console = Console(file=stream, highlight=False, width=console.width, color_system=None)
    for index, block in enumerate(blocks):
        follows_title = index > 0 and isinstance(blocks[index - 1], Heading)
        if index and not follows_title and not isinstance(block, Command):
            console.print()
        _draw(block, console)


def _draw(block: Block, console: Console) -> None:
    match block:
        case Heading(text, level, tone):
            emphasis = "bold underline" if level == 2 else "bold"
            console.print(Text(printable(text), f"{emphasis} {_STYLES[tone]}"))
        case Paragraph(text, tone):
            console.print(Text(printable(text), _STYLES[tone]))
        case Bullets(items):
            grid = Grid.grid(padding=(0, 1))
            grid.add_column()
            grid.add_column(overflow="fold")
            for item in items:
                grid.add_row("-", Text(printable(item)))
            console.print(grid)
        case Command(text):
            # Wrapping would break a pasted command.
            console.print(Text(f"  {printable(text)}", "bold"), soft_wrap=True)
        case Table():
            console.print(_table(block))


def _table(table: Table) -> Grid:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(table.header):
        is_text = index < table.text_columns
        # A heading may break at its underscores; a number or a measure's name may not break.
        widest = max(len(row[index]) for row in table.rows)
        keeps_width = not is_text or (index == 0 and widest <= _WIDEST_NAME)
        grid.add_column(
            Text(printable(title).replace("_", " ") if len(title) > 16 else printable(title)),
            justify="left" if is_text else "right",
            overflow="fold",
            min_width=widest if keeps_width else None,
        )
    for row in table.rows:
        grid.add_row(*(Text(printable(cell, 200), "red" * (cell in _ALARMS)) for cell in row))
    return grid
