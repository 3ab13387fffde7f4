"""Rows that people and spreadsheets leave in a table, and that are not data."""

import logging
import re

import numpy as np
import polars as pl

from recoeval.formats.tables.cells import is_number
from recoeval.formats.tables.table import Table

log = logging.getLogger(__name__)
_TOTALS = ("total", "totals", "grand total", "sum", "total:")


def tidied(table: Table) -> Table:
    """Without empty rows, repeats of the header (from joined files) and a last row of totals."""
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
