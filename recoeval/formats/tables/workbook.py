"""A workbook of one sheet for people to fill in. Every text is stored as text, never a formula."""

import io
from collections.abc import Sequence

from recoeval.formats.tables.spreadsheet import Cell

_WIDEST, _NARROWEST = 70, 12


def workbook_bytes(rows: Sequence[Sequence[Cell]]) -> bytes:
    """The first row is the header."""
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
