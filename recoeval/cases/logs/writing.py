"""Writes a split out, for a model that is trained elsewhere."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from recoeval.cases.logs.parts import Parts
from recoeval.cases.logs.splits import Split
from recoeval.io.files import cannot_write, temporary_folder, write_atomic
from recoeval.io.own_files import check_replaceable, starts_with
from recoeval.io.tables.cells import series_of
from recoeval.model.arrays import first_positions
from recoeval.model.case import Queries
from recoeval.model.hashing import hash_path

logger = logging.getLogger(__name__)
# A table cannot say who wrote it, so this file has the hash of each that recoeval wrote beside it.
_LIST = ".recoeval-split"
_BLOCK_BYTES = 1 << 24


def write_split(
    split: Split, training: Parts[Split], queries: Queries, folder: Path, *later_folders: Path
) -> None:
    """Write the split as tables, with ids as they were read, since a run must return them.

    `split` has the tested users, and `training` all users, who are more under `case.sample`.
    The folders of later folds are checked too, so that a refusal comes before any writing.
    """
    with temporary_folder() as scratch:
        for name, frame in _frames(split, training, queries).items():
            if name.endswith(".parquet"):
                frame.sink_parquet(scratch / name)
            else:
                frame.select(~pl.selectors.nested()).sink_csv(scratch / name)
        _publish({folder / draft.name: draft for draft in sorted(scratch.iterdir())}, later_folders)


def _publish(drafts: Mapping[Path, Path], later_folders: Sequence[Path]) -> None:
    hashes = {path: hash_path(draft) for path, draft in drafts.items()}
    folder = next(iter(drafts)).parent
    changed = [p for p in drafts if not (p.is_file() and hash_path(p) == hashes[p])]
    for path in [*changed, *(later / path.name for later in later_folders for path in changed)]:
        check_replaceable(path, _is_written, "case.write_split")
    # Before the files, so that a run that is killed leaves none that is not on the list.
    _add_to_list(folder, [*hashes.values(), *map(hash_path, filter(Path.is_file, changed))])
    for path in changed:
        if path.exists():
            logger.warning("%s held other rows, and was replaced.", path)
        with drafts[path].open("rb") as draft:
            write_atomic(path, iter(partial(draft.read, _BLOCK_BYTES), b""))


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


def _pairs(split: Split) -> pl.LazyFrame:
    firsts = first_positions(split.events.users, split.events.items)
    return split.train.take(np.argsort(firsts)).frame().lazy()


def _frames(split: Split, training: Parts[Split], queries: Queries) -> dict[str, pl.LazyFrame]:
    """Return the tables by file name.

    A user's rows are oldest first. In train.csv a repeated item stands where it first came.
    """
    events = training.frame(lambda own: own.events.scan())
    frames = {
        "train.csv": training.frame(_pairs),
        "train_events.csv": events,
        "train_events.parquet": events,
    }
    test = split.test.oldest_first().frame()
    users = pl.DataFrame({"user_id": series_of(queries.user_ids)})
    if queries.users is not None:
        users.insert_column(0, series_of(queries.ids).alias("query_id"))
    if split.steps is not None:
        test.insert_column(0, users["query_id"])
        users = users.with_columns(history_rows=split.steps.lengths)
        frames["history.csv"] = split.steps.rows.scan()
    elif queries.users is not None:
        test = users.join(test, on="user_id", maintain_order="right")
    return frames | {"test.csv": test.lazy(), "users.csv": users.lazy()}
