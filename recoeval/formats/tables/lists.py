"""Cells that hold several values: tags, ids or the numbers of a vector."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from recoeval.core.arrays import Ints, Vectors
from recoeval.formats.tables.cells import (
    CODE,
    MISSING,
    CellError,
    as_ids,
    as_labels,
    as_numbers,
    as_text,
    choose,
    refuse,
)
from recoeval.formats.tables.values import column_of, is_sequence, objects_of
from recoeval.formats.text.literals import PRINTED_LIST, printed_list

_SEPARATORS = ("|", ";", ",")
_AROUND_NUMBERS = r"[a-z_][\w.]*\(|\w+=[^,)]*|\)"
_NO_TAGS = (*MISSING, "(no genres listed)")


def is_list(column: pl.Series) -> bool:
    return column.dtype in (pl.List, pl.Array)


def flattened(column: pl.Series) -> tuple[pl.Series, Ints]:
    """The members of a column of lists, and the row of each."""
    lists = column.arr.to_list() if column.dtype == pl.Array else column
    lengths = lists.list.len().fill_null(0)
    flat = lists.filter(lengths > 0).explode()
    return flat, np.repeat(np.arange(len(column)), lengths.to_numpy())


def as_lists(column: pl.Series, spaces: bool = False) -> pl.Series:
    """Native lists from `a|b`, `a; b`, `a, b`, `['a', 'b']` and, with `spaces`, `a b`.

    The whole column has one separator, so `Folk, World|Jazz` is two tags. Deeper data is Object.
    """
    if is_list(column):
        return column
    if column.dtype in (pl.Object, pl.Struct):
        cells = [printed_list(cell) if isinstance(cell, str) else cell for cell in column.to_list()]
        return _lists_or_objects(cells)
    text = as_ids(column)
    bracketed = text.str.contains(PRINTED_LIST)
    plain = text.filter(~bracketed)
    marks = (*_SEPARATORS, " ") if spaces else _SEPARATORS
    mark = next((mark for mark in marks if plain.str.contains(mark, literal=True).any()), "|")
    cut_short = bracketed & text.str.contains(r"[\d'\"],?\s+\.\.\.,?\s+[\d'\"]")
    cut_short &= ~text.str.replace_all(r"""'[^']*'|"[^"]*\"""", "").str.count_matches(r"\.{3}").eq(
        0
    )
    fix = "NumPy shortens long arrays when it prints them; save array.tolist(), or use Parquet"
    refuse(cut_short, text, "was shortened with ..., so some of its values are missing", fix)
    if mark == " ":
        text = choose(bracketed, text, text.str.replace_all(r"\s+", " "))
    if not bracketed.any():
        return text.str.split(mark)
    cells = [
        None if cell is None else printed_list(cell) if is_literal else cell.split(mark)
        for cell, is_literal in zip(text, bracketed, strict=True)
    ]
    return _lists_or_objects(cells)


def _lists_or_objects(cells: list[Any]) -> pl.Series:
    if any(isinstance(cell, Mapping) for cell in cells):
        return objects_of(cells)
    return column_of([list(c) if is_sequence(c) else [] if c is None else [c] for c in cells])


def as_tags(column: pl.Series, spaces: bool = False) -> tuple[pl.Series, Ints]:
    """Every tag, in order, and the row of each. An object's keys or its `name` are its tags."""
    lists = as_lists(column, spaces)
    if not is_list(lists) or lists.dtype == pl.List(pl.Struct):
        lists = column_of([_names_in(cell) for cell in lists.to_list()])
    if not is_list(lists):
        raise CellError(0, "these are not lists of plain values", "write tags as a|b")
    flat, rows = flattened(lists)
    try:
        flat = as_ids(flat)
    except CellError as error:
        raise CellError(int(rows[error.row]), error.cause, error.fix) from None
    keep = (~flat.is_in(_NO_TAGS)).fill_null(False)
    # Among codes such as EU, NA is a region or a country.
    if keep.any() and not keep.all() and flat.filter(keep).str.contains(CODE).all():
        keep |= (flat == "NA").fill_null(False)
    return flat.filter(keep), rows[keep.to_numpy()]


def _names_in(cell: Any) -> list[Any]:
    tags = cell if is_sequence(cell) or isinstance(cell, Mapping) else [cell]
    return [tag.get("name", tag) if isinstance(tag, Mapping) else tag for tag in tags]


def as_vectors(column: pl.Series) -> Vectors:
    """A row of zeros stands for a missing vector."""
    if column.dtype == pl.String:
        inner = as_labels(column)
        if inner.str.ends_with(")").any() or inner.str.ends_with(")]").any():
            inner = inner.str.replace_all(_AROUND_NUMBERS, "")
        inner = inner.str.strip_chars("[](){}, \n")
        column = inner.str.extract_all(r"[^\s,;|]+")
    elif column.dtype == pl.Object:
        column = as_lists(column)
    if not is_list(column):
        column = as_text(column).str.split(" ")
    flat, rows = flattened(column)
    try:
        numbers = as_numbers(flat) if not flat.dtype.is_float() else flat
    except CellError as error:
        raise CellError(int(rows[error.row]), error.cause, error.fix) from None
    lengths = np.bincount(rows, minlength=len(column))
    width = int(np.bincount(lengths[lengths > 0]).argmax()) if len(rows) else 0
    if len(odd := np.flatnonzero((lengths > 0) & (lengths != width))):
        cause = f"this vector has {lengths[odd[0]]} numbers, and most have {width}"
        raise CellError(int(odd[0]), cause, "give every vector the same length")
    vectors = np.zeros((len(column), width), np.float32)
    if width:
        vectors[lengths > 0] = numbers.cast(pl.Float32).to_numpy().reshape(-1, width)
    vectors[np.isnan(vectors).all(axis=1)] = 0
    if len(odd := np.flatnonzero(~np.isfinite(vectors).all(axis=1))):
        raise CellError(int(odd[0]), "this vector has a gap or an infinity", "fill it or empty it")
    return vectors
