"""Seeded data for the benchmarks."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

_DOCUMENTS = 8_800_000
_BLOCK_LINES = 1_000_000


def trec_files(
    folder: Path, queries: int, depth: int, name: str = "run.txt", seed: int = 0
) -> None:
    """Like MS MARCO: numeric ids from a large collection, and a few judgments for each query.

    The judgments are the same for every seed; the seed moves the judged documents in the run.
    """
    shared, own = np.random.default_rng(1), np.random.default_rng([2, seed])
    with (folder / name).open("wb") as run, (folder / "qrels.txt").open("wb") as qrels:
        for start in range(0, queries, step := _BLOCK_LINES // depth):
            ids = np.arange(start, min(start + step, queries))
            gaps = shared.integers(1, _DOCUMENTS // depth, (len(ids), depth))
            documents = shared.permuted(gaps.cumsum(axis=1), axis=1)
            judged = np.column_stack([documents[:, :4], np.full(len(ids), _DOCUMENTS)])
            grades = np.maximum(shared.integers(0, 4, judged.shape), [1, 0, 0, 0, 0])
            _write(qrels, ids.repeat(5), 0, judged.ravel(), grades.ravel())
            scores = own.normal(10, 1, documents.shape)
            scores[:, :4] += 2
            order = np.argsort(-scores, axis=1)
            ranked = [np.take_along_axis(table, order, 1).ravel() for table in (documents, scores)]
            ranks = np.tile(np.arange(1, depth + 1), len(ids))
            _write(run, ids.repeat(depth), "Q0", ranked[0], ranks, ranked[1], "generated")


def _write(stream: BinaryIO, *columns: object) -> None:
    frame = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
    frame.write_csv(stream, separator=" ", include_header=False, float_precision=5)


def slice_table(path: Path, queries: int, columns: int, values: int) -> None:
    random = np.random.default_rng(3)
    slices = {f"trait{n}": random.integers(0, values, queries) for n in range(columns)}
    pl.DataFrame({"query": np.arange(queries), **slices}).write_csv(path)


def factor_files(folder: Path, users: int, items: int, factors: int) -> None:
    """Vectors, with 20 training items and 5 test items for each user."""
    random = np.random.default_rng(4)
    user_vectors = random.normal(size=(users, factors)).astype(np.float32)
    item_vectors = random.normal(size=(items, factors)).astype(np.float32)
    gaps = random.integers(1, items // 25, (users, 25))
    had = (gaps.cumsum(axis=1) + random.integers(0, items, (users, 1))) % items
    had = random.permuted(had, axis=1)
    # Users lean towards their test items, so that the measures are not all zero.
    user_vectors += item_vectors[had[:, 20:]].sum(axis=1) / 2
    for name, vectors in (("users", user_vectors), ("items", item_vectors)):
        np.savez(folder / f"{name}.npz", ids=np.arange(len(vectors)), vectors=vectors)
    for name, part in (("train", had[:, :20]), ("test", had[:, 20:])):
        owners = np.arange(users).repeat(part.shape[1])
        pl.DataFrame({"user": owners, "item": part.ravel()}).write_parquet(
            folder / f"{name}.parquet"
        )


def interaction_log(path: Path, rows: int) -> None:
    """100 rows for each user, over 20,000 items with a long tail."""
    random = np.random.default_rng(5)
    log = {
        "user": random.integers(0, rows // 100, rows),
        "item": (20_000 * random.random(rows) ** 3).astype(int),
        "rating": random.integers(1, 6, rows),
        "timestamp": random.integers(1_500_000_000, 1_600_000_000, rows),
    }
    pl.DataFrame(log).write_csv(path)


def shop_log(path: Path, rows: int, items: int = 20_000) -> None:
    """20 rows for each user on average, with a long tail of users' activity and of items' sales.

    Each user takes most items from two of many shelves, so that a model has something to learn.
    """
    random = np.random.default_rng(6)
    users, shelves = rows // 20, items // 100
    activity = random.lognormal(0, 0.7, users)
    user = random.choice(users, rows, p=activity / activity.sum())
    sales = np.arange(1, items + 1) ** -0.9
    popular = random.choice(items, rows, p=sales / sales.sum())
    shelf = random.integers(0, shelves, (users, 2))[user, random.integers(0, 2, rows)]
    on_shelf = shelf + shelves * (100 * random.random(rows) ** 2).astype(int)
    item = np.where(random.random(rows) < 0.6, on_shelf, popular)
    log = {
        "user": user,
        "item": random.permutation(items)[item],
        "timestamp": np.sort(random.integers(1_500_000_000, 1_600_000_000, rows)),
    }
    pl.DataFrame(log).write_csv(path)


def daily_files(folder: Path, days: int, rows_a_day: int, users: int) -> Path:
    """A Parquet file for each day, over 50,000 items. Files that are already there are kept."""
    for day in range(days):
        path = folder / f"date={np.datetime64('2024-01-01') + day}" / "part-0.parquet"
        if path.exists():
            continue
        random, start = np.random.default_rng([7, day]), 1_704_067_200 + 86_400 * day
        log = {
            "user_id": (users * random.random(rows_a_day) ** 1.5).astype(np.int64),
            "item_id": (50_000 * random.random(rows_a_day) ** 3).astype(np.int64),
            "timestamp": np.sort(random.integers(start, start + 86_400, rows_a_day)),
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame(log).write_parquet(draft := folder.with_suffix(".draft"))
        draft.rename(path)
    return folder
