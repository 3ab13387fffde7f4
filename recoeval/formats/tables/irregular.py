"""Delimited text a line at a time: comments, stray quotes, cells that span lines, short rows."""

import logging
from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl

from recoeval.core.arrays import Ints
from recoeval.core.errors import InputError
from recoeval.formats.tables.shape import Shape
from recoeval.formats.tables.splitting import FENCE, SPACES, split_line, split_plainly, split_quoted

log = logging.getLogger(__name__)
_BLOCK_ROWS = 50_000


def split_carefully(
    body: bytes, before: int, shape: Shape, origin: str
) -> tuple[pl.DataFrame, Ints]:
    """The rows and their line numbers; `before` lines precede `body` in the file."""
    schema = dict.fromkeys(map(str, range(len(shape.names))), pl.String)
    blocks, numbers = [pl.DataFrame(schema=schema)], [np.empty(0, np.int64)]
    rows = _rows(body.decode(), before, shape, origin)
    while block := list(islice(rows, _BLOCK_ROWS)):
        lines, cells = zip(*block, strict=True)
        columns = dict(zip(schema, zip(*cells, strict=True), strict=True))
        blocks.append(pl.DataFrame(columns, schema=schema))
        numbers.append(np.array(lines))
    return pl.concat(blocks), np.concatenate(numbers)


def _rows(text: str, before: int, shape: Shape, origin: str) -> Iterator[tuple[int, list[str]]]:
    width, start, number, short = len(shape.names), 0, before, []
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text) + 1
        line, number, spanned = text[start : end - 1], number + 1, 0
        cells = split_plainly(line, shape.separator)
        if not "".join(cells).strip() or line.startswith(FENCE) or _is_comment(line, cells, shape):
            start = end
            continue
        if '"' in line:
            cells, stop = _with_quotes(text, start, end, shape, f"{origin}, line {number}")
            spanned, end = text.count("\n", start, stop - 1), stop
        if len(cells) != width:
            cells = _fitted(cells, line, shape, f"{origin}, line {number}")
            if len(cells) < width:
                short.append(number)
                cells += [""] * (width - len(cells))
        yield number, cells
        start, number = end, number + spanned
    if short and shape.names[-1]:
        message = "%s: %d rows lack their last cells, which count as empty (first at line %d)"
        log.warning(message, origin, len(short), short[0])


def _is_comment(line: str, cells: list[str], shape: Shape) -> bool:
    """In CSV, a full row that starts with `#` is data: its id may be a hashtag."""
    if not line.lstrip().startswith("#"):
        return False
    if shape.separator == SPACES or not _has_width(split_line(line, shape.separator), shape):
        return True
    is_trec = shape.separator == "\t" and len(cells) > 3
    return not shape.header_line and (is_trec or line.startswith("# "))


def _has_width(cells: list[str], shape: Shape) -> bool:
    width = len(shape.names)
    return len(cells) >= width and (shape.open_ended or not "".join(cells[width:]).strip())


def _with_quotes(
    text: str, start: int, end: int, shape: Shape, place: str
) -> tuple[list[str], int]:
    """The reading that gives a row of the right width."""
    line, separator = text[start : end - 1], shape.separator
    cells, stop = split_quoted(text, start, separator)
    if stop > end:
        spanned = text[start:stop].rstrip("\n").split("\n")
        each_is_a_row = all(_has_width(split_line(part, separator), shape) for part in spanned)
        # Only CSV has a standard that lets a quoted cell span lines.
        if _has_width(cells, shape) and (separator in ",;" or not each_is_a_row):
            if each_is_a_row:
                log.warning("%s: a quote joins %d lines into one row", place, len(spanned))
            return cells, stop
        cells = split_quoted(line, 0, separator)[0]
    if not _has_width(cells, shape):
        for other in (split_quoted(line, 0, separator, True)[0], split_plainly(line, separator)):
            if _has_width(other, shape) and (separator not in ",;" or '\\"' in line):
                return other, end
    return cells, end


def _fitted(cells: list[str], line: str, shape: Shape, place: str) -> list[str]:
    width = len(shape.names)
    if _has_width(cells, shape):
        return cells[:width]
    if shape.separator == "\t" and not shape.header_line:
        # TREC files mix tabs and spaces.
        spaced = split_plainly(line, SPACES)
        if len(cells) < width and _has_width(spaced, shape):
            return spaced[:width]
    if shape.least <= len(cells) < width:
        return cells
    roles = {at: role for role, at in shape.roles.items()}
    wanted = shape.names if shape.header_line else [roles.get(at, "_") for at in range(width)]
    fix = f"write each line as: {' '.join(wanted[:12])}"
    if len(cells) > width:
        spaces = shape.separator == SPACES
        fix += "; " + (
            "separate by tabs if ids hold spaces"
            if spaces
            else f"quote a cell that holds {shape.separator!r}"
        )
    raise InputError(f"expected {width} columns, found {len(cells)}: {line[:80]!r}", place, fix)
