"""Writes a split out, for a model that is trained elsewhere."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from recoeval.cases.logs.rows import Log
from recoeval.cases.logs.splits import Split
from recoeval.io.files import cannot_write, write_atomic
from recoeval.io.own_files import check_replaceable, starts_with
from recoeval.io.tables.cells import is_nested, series_of
from recoeval.model.arrays import Floats, first_positions
from recoeval.model.case import Queries
from recoeval.model.hashing import hash_path

logger = logging.getLogger(__name__)
# A table cannot say who wrote it, so this file has the hash of each that recoeval wrote beside it.
_LIST = ".recoeval-split"
_BLOCK_ROWS = 1 << 20
_LARGEST_EXACT = 2**53


def write_split(split: Split, queries: Queries, folder: Path, *later_folders: Path) -> None:
    """Write the split as CSV files, with ids as they were read, since a run must return them.

    The folders of later folds are checked too, so that a refusal comes before any writing.
    """
    frames = {folder / name: frame for name, frame in _frames(split, queries).items()}
    hashes = {path: _hash(_csv(frame)) for path, frame in frames.items()}
    changed = [p for p in frames if not (p.is_file() and hash_path(p) == hashes[p])]
    for path in [*changed, *(later / path.name for later in later_folders for path in changed)]:
        check_replaceable(path, _is_written, "case.write_split")
    # Before the files, so that a run that is killed leaves none that is not on the list.
    _add_to_list(folder, [*hashes.values(), *map(hash_path, filter(Path.is_file, changed))])
    for path in changed:
        if path.exists():
            logger.warning("%s held other rows, and was replaced.", path)
        write_atomic(path, _csv(frames[path]))


def _hash(blocks: Iterator[bytes]) -> str:
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
    return digest.hexdigest()


def _listed(folder: Path) -> list[str]:
    return (folder / _LIST).read_text(errors="replace").split() if (folder / _LIST).exists() else []


def _add_to_list(folder: Path, hashes: Sequence[str]) -> None:
    if new := sorted(set(hashes) - set(_listed(folder))):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # Appended, because the workers of a sweep may write to one folder at once.
            with (folder / _LIST).open("a") as stream:
                stream.write("".join(f"\n{line}" for line in new))
        except OSError as error:
            raise cannot_write(folder, error) from None


def _is_written(path: Path) -> bool:
    if (path.parent / _LIST).exists():
        return hash_path(path) in _listed(path.parent)
    return _is_of_an_unlisted_split(path)


def _is_of_an_unlisted_split(path: Path) -> bool:
    """Recognise a split that 0.2.0 or earlier wrote, without a list of hashes.

    Those releases wrote users.csv last, with the users of test.csv.
    """
    test, users = path.with_name("test.csv"), path.with_name("users.csv")
    if path.stat().st_mtime_ns > users.stat().st_mtime_ns:
        return False
    has_our_columns = starts_with(rb"(query_id,)?user_id,item_id(,rating)?(,timestamp)?[,\n]")
    lists_users = starts_with(rb"(query_id,)?user_id(,history_rows)?\n")
    if not (lists_users(users) and all(map(has_our_columns, {test, path} - {users}))):
        return False
    try:
        ids = [
            set(pl.read_csv(own, infer_schema=False, glob=False)["user_id"])
            for own in (test, users)
        ]
    except pl.exceptions.PolarsError:
        return False
    return ids[0] == ids[1]


def _frames(split: Split, queries: Queries) -> dict[str, pl.DataFrame]:
    """Return the tables by file name.

    A user's rows are oldest first, and a repeated item stands where it first came.
    """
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
