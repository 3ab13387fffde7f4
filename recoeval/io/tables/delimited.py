"""Reads delimited text: TREC files, CSV, TSV and the like.

`sniffing` finds the shape. Each block of lines is then split by polars if its lines are all alike,
or else line by line. Last, the rows that are not data are removed.
"""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl

from recoeval.io.layouts import KnownLayout
from recoeval.io.tables.schema import Schema
from recoeval.io.tables.shape import (
    FENCE,
    SPACES,
    Shape,
    single_spaced,
    split_line,
    split_plainly,
    split_quoted,
    tidied,
)
from recoeval.io.tables.sniffing import sniff
from recoeval.io.tables.table import Table
from recoeval.io.text import MIB, check_lines
from recoeval.model.arrays import Ints
from recoeval.model.errors import InputError

BLOCK_BYTES = 8 * MIB

_WIDEST_PATTERN = 100

log = logging.getLogger(__name__)
_BLOCK_ROWS = 50_000


def read_delimited(data: bytes, schema: Schema, origin: str) -> Table:
    """Read a table from UTF-8 with `\\n` line ends."""
    check_lines(data, origin)
    shape = sniff(data, schema, origin)
    start = 0
    for _ in range(shape.header_line):
        start = data.find(b"\n", start) + 1 or len(data)
    if shape.form == "table":
        columns, lines = _split(data, start, shape, origin)
    else:
        columns, lines = _split_after_key(data[start:], shape)
    table = Table.of(origin, shape.names, columns, shape.roles, lines, "line")
    return tidied(replace(table, named=shape.named, decimal_comma=shape.separator == ";"))


def read_by_pattern(data: bytes, layout: KnownLayout, schema: Schema, origin: str) -> Table:
    """Read the lines of a known layout, whose pattern has a named group for each column."""
    check_lines(data, origin)
    lines, pattern = _lines(data), f"^(?:{layout.line})$"
    is_data = ~lines.str.contains(r"^\s*(#|$)")
    lines, numbers = lines.filter(is_data), np.flatnonzero(is_data.to_numpy()) + 1
    if len(odd := (~lines.str.contains(pattern)).arg_true()):
        cause = f"the file starts like {layout.name}, but has the line {lines[odd[0]][:80]!r}"
        raise InputError(cause, f"{origin}, line {numbers[odd[0]]}", "check what wrote it")
    frame = lines.str.extract_groups(pattern).struct.unnest()
    return Table.of(origin, frame.columns, frame.get_columns(), schema, numbers, "line")


def _split(data: bytes, start: int, shape: Shape, origin: str) -> tuple[list[pl.Series], Ints]:
    """Split the text in blocks, so that one odd line does not slow down the whole file."""
    parts, before = [_split_carefully(b"", 0, shape, origin)], shape.header_line
    while start < len(data):
        stop = data.find(b"\n", start + BLOCK_BYTES) + 1 or len(data)
        part = _split_quickly(data[start:stop], before, shape)
        if part is None:
            # A quoted cell may reach into the next block.
            stop = len(data) if data.find(b'"', start, stop) >= 0 else stop
            part = _split_carefully(data[start:stop], before, shape, origin)
        parts.append(part)
        start, before = stop, before + data.count(b"\n", start, stop)
    frames, numbers = zip(*parts, strict=True)
    return pl.concat(frames, rechunk=False).get_columns(), np.concatenate(numbers)


def _split_quickly(body: bytes, before: int, shape: Shape) -> tuple[pl.DataFrame, Ints] | None:
    """Split with polars, or return None unless each line is empty or a row of the right width."""
    separator, width = shape.separator, len(shape.names)
    if separator == "::" and b"\x1f" not in body and b'"' not in body:
        body, separator = body.replace(b"::", b"\x1f"), "\x1f"
    if separator == SPACES:
        body = single_spaced(body)
    if len(separator) > 1 or (width > _WIDEST_PATTERN and b'"' in body):
        return None
    may_comment = separator == SPACES or not shape.header_line or width == 1
    if not may_comment and (frame := _without_gaps(body, separator, width)) is not None:
        return frame, np.arange(len(frame)) + before + 1
    lines = _lines(body)
    if width > _WIDEST_PATTERN:
        fits = lines.str.count_matches(separator, literal=True) == width - 1
    else:
        mark = f"\\x{ord(separator):02x}"
        cell = r'[^ "]+' if separator == SPACES else rf'(?:[^"{mark}]*|"(?:[^"]|"")*")'
        rest = rf'(?:{mark}[^"]*)?' if shape.open_ended else ""
        fits = lines.str.contains(f"^{cell}(?:{mark}{cell}){{{width - 1}}}{rest}$")
    skipped = lines == ""
    if not (fits | skipped).all() or (may_comment and lines.str.contains(r"^\s*[#`]").any()):
        return None
    frame = _cells(body, separator, width)
    if len(frame) != len(lines):
        return None
    numbers = np.flatnonzero(~skipped.to_numpy()) + before + 1
    return frame.filter(~skipped) if skipped.any() else frame, numbers


def _without_gaps(body: bytes, separator: str, width: int) -> pl.DataFrame | None:
    """Split unquoted lines that are all full rows, or return None.

    No line is short if each has a last cell, and a count of separators then shows a long one.
    """
    if b'"' in body or not body.endswith(b"\n"):
        return None
    data = np.frombuffer(body, np.uint8)
    lines = np.count_nonzero(data == ord("\n"))
    if not separator.isascii() or np.count_nonzero(data == ord(separator)) != lines * (width - 1):
        return None
    frame = _cells(body, separator, width)
    return frame if len(frame) == lines and not frame.to_series(-1).has_nulls() else None


def _cells(body: bytes, separator: str, width: int) -> pl.DataFrame:
    header = separator.join(map(str, range(width))).encode()
    return pl.read_csv(
        b"%b\n%b" % (header, body),
        separator=separator,
        infer_schema=False,
        truncate_ragged_lines=True,
    )


def _split_after_key(body: bytes, shape: Shape) -> tuple[list[pl.Series], Ints]:
    """Split each line into its first cell and the rest, which is a list or a text."""
    lines = _lines(body).str.strip_chars()
    kept = (lines != "") & ~lines.str.starts_with("#") & ~lines.str.starts_with(FENCE)
    mark = r" \t" if shape.separator == SPACES else re.escape(shape.separator[0])
    parts = lines.filter(kept).str.extract_groups(rf"^([^{mark}]*)[{mark}]*(.*)$")
    keys, rest = parts.struct.unnest().get_columns()
    if shape.form == "lists":
        keys = keys.str.strip_suffix(":").str.strip_chars('"')
        if not rest.str.contains(r"^\s*\[.*\]$").all():
            rest = rest.str.extract_all(rf'[^{mark}"]*[^{mark}"\s][^{mark}"]*')
    return [keys, rest], np.flatnonzero(kept.to_numpy()) + shape.header_line + 1


def _lines(body: bytes) -> pl.Series:
    # Polars would take text that starts with `x^` for zlib.
    return pl.read_lines(b"\n" + body).to_series().slice(1)


def _split_carefully(
    body: bytes, before: int, shape: Shape, origin: str
) -> tuple[pl.DataFrame, Ints]:
    """Split line by line, allowing comments, stray quotes, short rows and multi-line cells.

    Returns the rows and their line numbers. `before` lines precede `body` in the file.
    """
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
    """Whether a line is a comment. In CSV, a full row is data, as its id may be a hashtag."""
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
    """Split a line that has quotes in the way that gives a row of the right width."""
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
    elif not shape.header_line and not any(map(str.isdigit, cells)):
        fix += "; to skip a title, name the columns by position under the file's `columns` key"
    raise InputError(f"expected {width} columns, found {len(cells)}: {line[:80]!r}", place, fix)
