"""Writes CSV files and workbooks for people's spreadsheets, in which no text becomes a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

Cell = str | int | float | None
# Some spreadsheets skip leading blanks, and some read the full-width signs as the plain ones.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
# Where the list separator is a semicolon or a tab, a cell can begin inside an unquoted one.
_QUOTE_ALL = re.compile(r"[;\t]")

_WIDEST, _NARROWEST = 70, 12


def csv_text(rows: Iterable[Iterable[Cell]]) -> str:
    """Return the rows as CSV. Numbers stay numbers, and None is an empty cell."""
    out = io.StringIO()
    plain, quoted = csv.writer(out), csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        cells = [_escaped(cell) if isinstance(cell, str) else cell for cell in row]
        needs_quotes = any(isinstance(cell, str) and _QUOTE_ALL.search(cell) for cell in cells)
        (quoted if needs_quotes else plain).writerow(cells)
    return out.getvalue()


def _escaped(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def workbook_bytes(rows: Sequence[Sequence[Cell]]) -> bytes:
    """Return a workbook of one sheet for people to fill in. The first row is the header."""
    from xlsxwriter import Workbook

    content = io.BytesIO()
    with Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet("labels")
        bold = book.add_format({"bold": True})
        wrapped = book.add_format({"text_wrap": True, "valign": "top"})
        sheet.freeze_panes(1, 0)
        for at, column in enumerate(zip(*rows, strict=True)):
            longest = max(len(str(cell or "")) for cell in column)
            sheet.set_column(at, at, min(max(longest + 2, _NARROWEST), _WIDEST))
            for row, cell in enumerate(column):
                if isinstance(cell, str) and cell:
                    sheet.write_string(row, at, cell, wrapped if row else bold)
                elif isinstance(cell, int | float):
                    sheet.write_number(row, at, cell, wrapped)
    return content.getvalue()
