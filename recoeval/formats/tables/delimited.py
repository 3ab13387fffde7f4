"""Delimited text: TREC files, CSV, TSV and their kin."""

import re
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl

from recoeval.core.arrays import Ints
from recoeval.core.errors import InputError
from recoeval.formats import limits
from recoeval.formats.tables.irregular import split_carefully
from recoeval.formats.tables.schema import Schema
from recoeval.formats.tables.shape import SAMPLE_ROWS, Rows, Shape
from recoeval.formats.tables.sniffing import find_shape
from recoeval.formats.tables.splitting import FENCE, SEPARATORS, SPACES, single_spaced, split_line
from recoeval.formats.tables.table import Table
from recoeval.formats.tables.tidying import tidied

_SAMPLE_BYTES = 256 * 1024
BLOCK_BYTES = 8 * limits.MIB
_WIDEST_PATTERN = 100


def read_delimited(data: bytes, schema: Schema, origin: str) -> Table:
    """`data` is UTF-8 with `\\n` line ends."""
    limits.check_lines(data, origin)
    shape = sniff(data, schema, origin)
    start = 0
    for _ in range(shape.header_line):
        start = data.find(b"\n", start) + 1 or len(data)
    if shape.form == "table":
        columns, lines = _split(data, start, shape, origin)
    else:
        columns, lines = _key_and_rest(data[start:], shape)
    table = Table.of(origin, shape.names, columns, shape.roles, lines, "line")
    return tidied(replace(table, named=shape.header_line > 0, decimal_comma=shape.separator == ";"))


def sniff(data: bytes, schema: Schema, origin: str) -> Shape:
    head = data[: data.find(b"\n", _SAMPLE_BYTES) + 1 or len(data)].decode()
    numbered = enumerate(head.split("\n"), 1)
    filled = ((n, line) for n, line in numbered if line.strip() and not line.startswith(FENCE))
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


def _split(data: bytes, start: int, shape: Shape, origin: str) -> tuple[list[pl.Series], Ints]:
    """In blocks, so that one odd line does not slow down the whole file."""
    parts, before = [split_carefully(b"", 0, shape, origin)], shape.header_line
    while start < len(data):
        stop = data.find(b"\n", start + BLOCK_BYTES) + 1 or len(data)
        part = _regular(data[start:stop], before, shape)
        if part is None:
            # A quoted cell may reach into the next block.
            stop = len(data) if data.find(b'"', start, stop) >= 0 else stop
            part = split_carefully(data[start:stop], before, shape, origin)
        parts.append(part)
        start, before = stop, before + data.count(b"\n", start, stop)
    frames, numbers = zip(*parts, strict=True)
    return pl.concat(frames, rechunk=False).get_columns(), np.concatenate(numbers)


def _regular(body: bytes, before: int, shape: Shape) -> tuple[pl.DataFrame, Ints] | None:
    """The quick way, where each line is a well-formed row of the same width, or is empty."""
    separator, width = shape.separator, len(shape.names)
    if separator == "::" and b"\x1f" not in body and b'"' not in body:
        body, separator = body.replace(b"::", b"\x1f"), "\x1f"
    if separator == SPACES:
        body = single_spaced(body)
    if len(separator) > 1 or (width > _WIDEST_PATTERN and b'"' in body):
        return None
    lines = _lines(body)
    if width > _WIDEST_PATTERN:
        fits = lines.str.count_matches(separator, literal=True) == width - 1
    else:
        mark = f"\\x{ord(separator):02x}"
        cell = r'[^ "]+' if separator == SPACES else rf'(?:[^"{mark}]*|"(?:[^"]|"")*")'
        rest = rf'(?:{mark}[^"]*)?' if shape.open_ended else ""
        fits = lines.str.contains(f"^{cell}(?:{mark}{cell}){{{width - 1}}}{rest}$")
    skipped = lines == ""
    may_comment = separator == SPACES or not shape.header_line or width == 1
    if not (fits | skipped).all() or (may_comment and lines.str.contains(r"^\s*[#`]").any()):
        return None
    header = separator.join(map(str, range(width))).encode()
    frame = pl.read_csv(
        b"%b\n%b" % (header, body),
        separator=separator,
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    if len(frame) != len(lines):
        return None
    numbers = np.flatnonzero(~skipped.to_numpy()) + before + 1
    return frame.filter(~skipped) if skipped.any() else frame, numbers


def _key_and_rest(body: bytes, shape: Shape) -> tuple[list[pl.Series], Ints]:
    lines = _lines(body).str.strip_chars()
    kept = (lines != "") & ~lines.str.starts_with("#") & ~lines.str.starts_with(FENCE)
    mark = r" \t" if shape.separator == SPACES else re.escape(shape.separator[0])
    parts = lines.filter(kept).str.extract_groups(rf"^([^{mark}]*)[{mark}]*(.*)$")
    keys, rest = parts.struct.unnest().get_columns()
    if shape.form == "lists":
        keys = keys.str.strip_suffix(":").str.strip_chars('"')
        rest = rest.str.extract_all(rf'[^{mark}"]*[^{mark}"\s][^{mark}"]*')
    return [keys, rest], np.flatnonzero(kept.to_numpy()) + shape.header_line + 1
