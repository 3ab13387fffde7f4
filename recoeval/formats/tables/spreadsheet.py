"""CSV for people's spreadsheets, in which no text can become a formula."""

import csv
import io
import re
from collections.abc import Iterable

Cell = str | int | float | None
# Some spreadsheets skip leading blanks, and some read the full-width signs as the plain ones.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
# Where the list separator is a semicolon or a tab, a cell can begin inside an unquoted one.
_QUOTE_ALL = re.compile(r"[;\t]")


def inert(text: str) -> str:
    """With an apostrophe in front, where a spreadsheet would run it."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def csv_text(rows: Iterable[Iterable[Cell]]) -> str:
    """Numbers stay numbers, and None is an empty cell."""
    out = io.StringIO()
    plain, quoted = csv.writer(out), csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        cells = [inert(cell) if isinstance(cell, str) else cell for cell in row]
        needs_quotes = any(isinstance(cell, str) and _QUOTE_ALL.search(cell) for cell in cells)
        (quoted if needs_quotes else plain).writerow(cells)
    return out.getvalue()
