"""Rows of cells that are already apart, as in a sheet, but whose header is yet to be found."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from recoeval.core.errors import InputError
from recoeval.formats.tables.cells import CellError, as_text, is_nested
from recoeval.formats.tables.schema import Schema
from recoeval.formats.tables.shape import SAMPLE_ROWS
from recoeval.formats.tables.sniffing import find_shape
from recoeval.formats.tables.table import Table
from recoeval.formats.tables.tidying import tidied


def read_grid(columns: Sequence[pl.Series], schema: Schema, origin: str) -> Table:
    filled = [at for at, column in enumerate(columns) if column.null_count() < len(column)]
    # An empty column still has its position.
    columns = (
        columns[: filled[-1] + 1] if filled and schema.positions else [columns[at] for at in filled]
    )
    if not columns:
        raise InputError(f"no rows in the {schema.what}", origin, "check what wrote it")
    heads = [_shown(column.head(SAMPLE_ROWS)) for column in columns]
    rows = [(n, list(cells)) for n, cells in enumerate(zip(*heads, strict=True), 1) if any(cells)]
    if not rows:
        raise InputError(f"the {schema.what} starts with empty rows", origin, "remove them")
    shape = find_shape({"\t": rows}, replace(schema, members=None), origin)
    width, lines = len(shape.names), np.arange(shape.header_line, len(columns[0])) + 1
    if len(columns) < width or (len(columns) > width and not shape.open_ended):
        raise schema.lacks(schema.required[-1], rows[0][1], origin)
    body = [column.slice(shape.header_line) for column in columns[:width]]
    table = Table.of(origin, shape.names, body, shape.roles, lines, "row")
    return tidied(replace(table, named=shape.named))


def _shown(column: pl.Series) -> list[str]:
    try:
        return as_text(column).fill_null("").to_list()
    except CellError:
        return ["[]" if is_nested(column) else "?"] * len(column)
