"""The folds of a backtest as one case, which is scored and tested as a whole."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recoeval.core.arrays import Ints, offsets_from
from recoeval.core.case import Case, Judgments, Queries


def backtest_of(folds: Sequence[Case]) -> Case:
    """The whole backtest as one case. It uses the last fold's data, which contains the others'."""
    last, starts = folds[-1], offsets_from([len(fold.queries) for fold in folds]).tolist()
    slices: dict[str, list[Ints]] = defaultdict(list)
    for number, (fold, start) in enumerate(zip(folds, starts, strict=False), 1):
        for name, rows in {**fold.slices, f"fold={number}": np.arange(len(fold.queries))}.items():
            slices[name].append(start + rows)
    sizes, items = [len(fold.queries) for fold in folds], [fold.items for fold in folds]
    queries = Queries.joined([fold.queries for fold in folds], sizes, items)
    judgments = Judgments.joined([fold.judgments for fold in folds], sizes, items)
    lowest = min(fold.judgments.relevant_from for fold in folds)
    return replace(
        last,
        queries=queries,
        judgments=replace(judgments, relevant_from=lowest),
        slices={name: np.concatenate(parts) for name, parts in slices.items()},
        folds=folds,
    )
