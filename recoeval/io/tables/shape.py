"""How a table is laid out, how a line splits into cells, and which rows are not data."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import polars as pl

from recoeval.io.tables.cells import MISSING, is_number
from recoeval.io.tables.schema import Layout
from recoeval.io.tables.table import Table

Rows = Sequence[tuple[int, list[str]]]
SAMPLE_ROWS = 200

FENCE = "```"
SPACES = " "
SEPARATORS = ("\t", "::", ";", ",", "|", SPACES)
_RUN_OF_SPACES = re.compile(r"[ \t]+")

log = logging.getLogger(__name__)
_TOTALS = ("total", "totals", "grand total", "sum", "total:")


@dataclass(frozen=True)
class Shape:
    """The layout of a table's rows.

    `header_line` is 0 without a header. `least` is how many cells a row must have. `form` is
    "table", "lists" (`user item item`) or "text" (`id some text`). Of several shapes that fit, the
    one with the highest `merit` is taken. A `numbered` header names nothing.
    """

    separator: str
    names: Sequence[str]
    roles: Mapping[str, int]
    header_line: int = 0
    least: int = 0
    open_ended: bool = False
    form: str = "table"
    numbered: bool = False
    merit: tuple[float, ...] = field(default=(), compare=False)

    @property
    def named(self) -> bool:
        return self.header_line > 0 and not self.numbered


def trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end > 1 and not cells[end - 1]:
        end -= 1
    return cells[:end]


def has_width(cells: list[str], layout: Layout) -> bool:
    if layout[-1] is None:
        return len(cells) >= len(layout) - 1
    return len(trimmed(cells)) == len(layout)


def numbers_at(cells: list[str], positions: list[int]) -> bool:
    return all(
        at < len(cells) and (is_number(cells[at]) or cells[at] in MISSING) for at in positions
    )


def share(flags: list[bool]) -> float:
    return sum(flags) / len(flags) if flags else 1.0


def single_spaced(lines: bytes) -> bytes:
    """Leave one space between cells, and none at the ends of a line."""
    codes = np.frombuffer(b"\n%b\n" % lines.replace(b"\t", b" "), np.uint8)
    space, end = codes == ord(" "), codes == ord("\n")
    codes = codes[1:][~(space[1:] & (space[:-1] | end[:-1]))]
    trailing = (codes[:-1] == ord(" ")) & (codes[1:] == ord("\n"))
    return bytes(codes[:-1][~trailing].data)


def split_plainly(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        return _RUN_OF_SPACES.split(line.strip(" \t"))
    return line.split(separator)


@cache
def _cell_pattern(separator: str, backslashes: bool) -> re.Pattern[str]:
    inside = r'(?:[^"\\]++|\\.|"")*+' if backslashes else r'(?:[^"]++|"")*+'
    if separator == SPACES:
        return re.compile(rf'[ \t]*+(?:"({inside})"|([^ \t\n]*+))(?:[ \t]*+(\n|\Z)|[ \t]++)')
    mark = re.escape(separator)
    return re.compile(rf'(?: *+"({inside})" *+|((?:(?!{mark})[^\n])*+))(?:(\n|\Z)|{mark})')


def split_quoted(
    text: str, start: int, separator: str, backslashes: bool = False
) -> tuple[list[str], int]:
    """The cells of the record at `start`, and where the next one starts.

    A quote counts only if it opens a cell and its partner closes one; then it may span lines.
    """
    pattern, cells = _cell_pattern(separator, backslashes), []
    while True:
        found = pattern.match(text, start)
        assert found is not None
        quoted, plain, end = found.groups()
        if quoted is not None:
            plain = (quoted.replace('\\"', '"') if backslashes else quoted).replace('""', '"')
        cells.append(plain)
        start = found.end()
        if end is not None:
            return cells, start


def split_line(line: str, separator: str) -> list[str]:
    cells = split_quoted(line, 0, separator)[0] if '"' in line else split_plainly(line, separator)
    return [cell.strip() for cell in cells]


def tidied(table: Table) -> Table:
    """Drop empty rows, repeats of the header (from joined files) and a last row of totals."""
    if not len(table) or any(column.dtype != pl.String for column in table.columns.values()):
        return table
    first_name, first = next(iter(table.columns.items()))
    trimmed = pl.first().str.strip_chars_start().fill_null("")
    is_suspect = (trimmed == "") | trimmed.str.starts_with(first_name)
    found = first.to_frame().lazy().select(is_suspect.arg_true()).collect()
    suspects = found.to_series().to_numpy()
    is_empty, is_header = np.ones(len(suspects), bool), np.full(len(suspects), table.named)
    for name, column in table.take(suspects).columns.items():
        cells = column.str.strip_chars().fill_null("")
        is_empty &= (cells == "").to_numpy()
        is_header &= (cells.str.replace(r":(token|float)(_seq)?$", "") == name).to_numpy()
    keep = np.ones(len(table), bool)
    keep[suspects[is_empty | is_header]] = False
    # The rule under the header of a Markdown table.
    keep[0] &= not all(re.fullmatch(r" *:?-+:? *", c[0] or "") for c in table.columns.values())
    if keep.any():
        last = len(keep) - 1 - int(keep[::-1].argmax())
        if table.named and _is_total([(c[last] or "").strip() for c in table.columns.values()]):
            log.warning("%s: left out a row of totals", table.place(last))
            keep[last] = False
    return table if keep.all() else table.take(np.flatnonzero(keep))


def _is_total(cells: list[str]) -> bool:
    words = [cell.casefold() for cell in cells if cell and not is_number(cell)]
    return len(words) == 1 and words[0] in _TOTALS and "" in cells
