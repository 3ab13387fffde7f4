"""Delimited text: TREC files, CSV, TSV and their kin."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl

from recoeval.core.arrays import Ints
from recoeval.core.errors import InputError
from recoeval.formats import limits
from recoeval.formats.schema import Schema
from recoeval.formats.shape import SAMPLE_ROWS, Rows, Shape, find_shape
from recoeval.formats.splitting import SEPARATORS, SPACES, split_line, split_plainly, split_quoted
from recoeval.formats.table import Table
from recoeval.formats.tidying import tidied

log = logging.getLogger(__name__)
_SAMPLE_BYTES = 256 * 1024
_BLOCK_ROWS = 50_000
_FENCE = "```"


def read_delimited(data: bytes, schema: Schema, origin: str) -> Table:
    """`data` is UTF-8 with `\\n` line ends."""
    limits.check_lines(data, origin)
    shape = sniff(data, schema, origin)
    start = 0
    for _ in range(shape.header_line):
        start = data.find(b"\n", start) + 1 or len(data)
    if shape.form == "table":
        columns, lines = _regular(data, start, shape) or _irregular(data[start:], shape, origin)
    else:
        columns, lines = _key_and_rest(data[start:], shape)
    table = Table.of(origin, shape.names, columns, shape.roles, lines, "line")
    return tidied(replace(table, named=shape.header_line > 0, decimal_comma=shape.separator == ";"))


def sniff(data: bytes, schema: Schema, origin: str) -> Shape:
    head = data[: data.find(b"\n", _SAMPLE_BYTES) + 1 or len(data)].decode()
    numbered = enumerate(head.split("\n"), 1)
    filled = ((n, line) for n, line in numbered if line.strip() and not line.startswith(_FENCE))
    sample = list(islice(filled, SAMPLE_ROWS))
    readings: dict[str, Rows] = {}
    for separator in SEPARATORS:
        if separator == SPACES or separator in head:
            rows = [(n, split_line(line[: 4 * _SAMPLE_BYTES], separator)) for n, line in sample]
            readings[separator] = [row for row in rows if any(row[1])]
    if not all(readings.values()):
        raise InputError(f"the {schema.what} file is empty", origin, "check what wrote it")
    shape = find_shape(readings, schema, origin)
    if len(shape.names) > limits.MAX_COLUMNS:
        raise InputError(f"more than {limits.MAX_COLUMNS:,} columns", origin, "use a list column")
    if len(shape.names) == 1 and shape.separator == SPACES:
        return replace(shape, separator="\t")
    return shape


def _lines(body: bytes) -> pl.Series:
    # Polars would take text that starts with `x^` for zlib.
    return pl.read_lines(b"\n" + body).to_series().slice(1)


def _regular(data: bytes, start: int, shape: Shape) -> tuple[list[pl.Series], Ints] | None:
    """The quick way, where each line is a well-formed row of the same width, or is empty."""
    body, separator = data[start:], shape.separator
    if separator == "::" and b"\x1f" not in body:
        body, separator = body.replace(b"::", b"\x1f"), "\x1f"
    if separator == SPACES and b"\t" in body:
        body = body.replace(b"\t", b" ")
    if len(separator) > 1 or not body:
        return None
    width = len(shape.names)
    lines = _lines(body)
    mark = f"\\x{ord(separator):02x}"
    cell = r'[^ "]+' if separator == SPACES else rf'(?:[^"{mark}]*|"(?:[^"]|"")*")'
    rest = rf'(?:{mark}[^"]*)?' if shape.open_ended else ""
    if width > 300 and b'"' not in body and separator != SPACES:
        fits = lines.str.count_matches(separator, literal=True) == width - 1
    elif width > 300:
        return None
    else:
        fits = lines.str.contains(f"^{cell}(?:{mark}{cell}){{{width - 1}}}{rest}$")
    skipped = lines == ""
    if separator == SPACES:
        skipped |= lines.str.starts_with("#") & ~lines.str.contains('"', literal=True)
    elif not shape.header_line and lines.str.starts_with("#").any():
        return None
    if not (fits | skipped).all():
        return None
    del lines
    header = separator.join(f"c{at}" for at in range(width)).encode()
    frame = pl.read_csv(
        b"%b\n%b" % (header, body),
        separator=separator,
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    if len(frame) != len(skipped):
        return None
    numbers = np.flatnonzero(~skipped.to_numpy()) + shape.header_line + 1
    return (frame.filter(~skipped) if skipped.any() else frame).get_columns(), numbers


def _key_and_rest(body: bytes, shape: Shape) -> tuple[list[pl.Series], Ints]:
    lines = _lines(body).str.strip_chars()
    kept = (lines != "") & ~lines.str.starts_with("#") & ~lines.str.starts_with(_FENCE)
    mark = r" \t" if shape.separator == SPACES else re.escape(shape.separator[0])
    parts = lines.filter(kept).str.extract_groups(rf"^([^{mark}]*)[{mark}]*(.*)$")
    keys, rest = parts.struct.unnest().get_columns()
    if shape.form == "lists":
        keys = keys.str.strip_suffix(":").str.strip_chars('"')
        rest = rest.str.extract_all(rf'[^{mark}"]*[^{mark}"\s][^{mark}"]*')
    return [keys, rest], np.flatnonzero(kept.to_numpy()) + shape.header_line + 1


def _irregular(body: bytes, shape: Shape, origin: str) -> tuple[list[pl.Series], Ints]:
    schema = dict.fromkeys(map(str, range(len(shape.names))), pl.String)
    blocks, numbers = [pl.DataFrame(schema=schema)], [np.empty(0, np.int64)]
    rows = _rows(body.decode(), shape, origin)
    while block := list(islice(rows, _BLOCK_ROWS)):
        lines, cells = zip(*block, strict=True)
        columns = dict(zip(schema, zip(*cells, strict=True), strict=True))
        blocks.append(pl.DataFrame(columns, schema=schema))
        numbers.append(np.array(lines))
    return pl.concat(blocks).get_columns(), np.concatenate(numbers)


def _rows(text: str, shape: Shape, origin: str) -> Iterator[tuple[int, list[str]]]:
    width, start, number, short = len(shape.names), 0, shape.header_line, []
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text) + 1
        line, number, spanned = text[start : end - 1], number + 1, 0
        cells = split_plainly(line, shape.separator)
        if not "".join(cells).strip() or line.startswith(_FENCE) or _is_comment(line, cells, shape):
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
