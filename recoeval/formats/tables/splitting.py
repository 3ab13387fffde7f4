"""One line of delimited text as cells, forgiving quotes that open nothing."""

import re
from functools import cache

import numpy as np

FENCE = "```"
SPACES = " "
SEPARATORS = ("\t", "::", ";", ",", "|", SPACES)
_RUN_OF_SPACES = re.compile(r"[ \t]+")


def single_spaced(lines: bytes) -> bytes:
    """One space between cells and none at the ends of a line."""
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
