"""Delimited text whose lines are all alike, split by polars."""

import re

import numpy as np
import polars as pl

from recoeval.core.arrays import Ints
from recoeval.formats.tables.shape import Shape
from recoeval.formats.tables.splitting import FENCE, SPACES, single_spaced

_WIDEST_PATTERN = 100


def split_quickly(body: bytes, before: int, shape: Shape) -> tuple[pl.DataFrame, Ints] | None:
    """The quick way, where each line is a well-formed row of the same width, or is empty."""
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
    """No line is short if each has a last cell, and a count of separators then shows a long one."""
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


def split_after_key(body: bytes, shape: Shape) -> tuple[list[pl.Series], Ints]:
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
