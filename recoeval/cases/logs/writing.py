"""Writes a split out, for a model that is trained elsewhere."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from recoeval.cases.logs.rows import Log
from recoeval.cases.logs.targets import Split
from recoeval.core.arrays import Floats
from recoeval.core.case import Queries
from recoeval.core.errors import InputError
from recoeval.core.files import write_atomic
from recoeval.core.hashing import hash_path
from recoeval.core.sorting import first_positions
from recoeval.formats.tables.cells import is_nested
from recoeval.formats.tables.coding import series_of

_log = logging.getLogger(__name__)
_BLOCK_ROWS = 1 << 20
_LARGEST_EXACT = 2**53


def write_split(split: Split, queries: Queries, folder: Path, sources: Sequence[Path]) -> None:
    """Ids are written exactly as they were read, because a run must come back with them."""
    frames = {folder / name: frame for name, frame in _frames(split, queries).items()}
    for path in frames:
        if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
            fix = "name another folder in case.write_split"
            raise InputError("writing the split would replace an input", str(path), fix)
    for path, frame in frames.items():
        before = hash_path(path) if path.is_file() else None
        write_atomic(path, _csv(frame))
        if before is not None and before != hash_path(path):
            _log.warning("%s held other rows, and was replaced.", path)


def _frames(split: Split, queries: Queries) -> dict[str, pl.DataFrame]:
    """Each user's rows are oldest first, and a repeated item stands where it first came."""
    firsts = first_positions(split.events.users, split.events.items)
    frames = {"train.csv": _frame(split.train.take(np.argsort(firsts)))}
    test = _frame(split.test.oldest_first())
    users = pl.DataFrame({"user_id": series_of(queries.user_ids)})
    if queries.users is not None:
        users.insert_column(0, series_of(queries.ids).alias("query_id"))
    if split.steps is not None:
        test.insert_column(0, users["query_id"])
        users = users.with_columns(history_rows=split.steps.lengths)
        frames["history.csv"] = _with_further_columns(split.steps.rows)
    elif queries.users is not None:
        test = users.join(test, on="user_id", maintain_order="right")
    return frames | {"test.csv": test, "users.csv": users}


def _with_further_columns(log: Log) -> pl.DataFrame:
    frame = _frame(log)
    columns = {} if log.further is None else log.further.columns
    return frame.with_columns(
        column.gather(log.lines).alias(name)
        for name, column in columns.items()
        if name not in frame.columns and not is_nested(column)
    )


def _frame(log: Log) -> pl.DataFrame:
    numbers = {"rating": log.ratings, "timestamp": log.times}
    return pl.DataFrame(
        {
            "user_id": series_of(log.user_ids).gather(log.users),
            "item_id": series_of(log.item_ids).gather(log.items),
            **{name: _column(values) for name, values in numbers.items() if values is not None},
        }
    )


def _column(values: Floats) -> pl.Series:
    column = pl.Series(values, nan_to_null=True)
    is_whole = np.isnan(values) | ((values % 1 == 0) & (abs(values) < _LARGEST_EXACT))
    return column.cast(pl.Int64) if is_whole.all() else column


def _csv(frame: pl.DataFrame) -> Iterator[bytes]:
    for start in range(0, len(frame), _BLOCK_ROWS):
        yield frame.slice(start, _BLOCK_ROWS).write_csv(include_header=not start).encode()
