"""Delimited text: TREC files, CSV, TSV and their kin.

The text goes one way: `sniffing` finds its shape, each block of lines is split by `regular` or else
by `irregular`, and `tidying` removes the rows that are not data.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from recoeval.core.arrays import Ints
from recoeval.formats import limits
from recoeval.formats.tables.irregular import split_carefully
from recoeval.formats.tables.regular import split_after_key, split_quickly
from recoeval.formats.tables.schema import Schema
from recoeval.formats.tables.shape import Shape
from recoeval.formats.tables.sniffing import sniff
from recoeval.formats.tables.table import Table
from recoeval.formats.tables.tidying import tidied

BLOCK_BYTES = 8 * limits.MIB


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
        columns, lines = split_after_key(data[start:], shape)
    table = Table.of(origin, shape.names, columns, shape.roles, lines, "line")
    return tidied(replace(table, named=shape.named, decimal_comma=shape.separator == ";"))


def _split(data: bytes, start: int, shape: Shape, origin: str) -> tuple[list[pl.Series], Ints]:
    """In blocks, so that one odd line does not slow down the whole file."""
    parts, before = [split_carefully(b"", 0, shape, origin)], shape.header_line
    while start < len(data):
        stop = data.find(b"\n", start + BLOCK_BYTES) + 1 or len(data)
        part = split_quickly(data[start:stop], before, shape)
        if part is None:
            # A quoted cell may reach into the next block.
            stop = len(data) if data.find(b'"', start, stop) >= 0 else stop
            part = split_carefully(data[start:stop], before, shape, origin)
        parts.append(part)
        start, before = stop, before + data.count(b"\n", start, stop)
    frames, numbers = zip(*parts, strict=True)
    return pl.concat(frames, rechunk=False).get_columns(), np.concatenate(numbers)
