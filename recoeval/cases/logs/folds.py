"""The folds of a backtest as one case, which is scored and tested as a whole."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recoeval.core.arrays import Ints, Ragged, offsets_from
from recoeval.core.case import Case, Judgments, Queries
from recoeval.core.ids import Ids, encode
from recoeval.core.prefixes import Prefixes, as_prefixes


def backtest_of(folds: Sequence[Case]) -> Case:
    """It has the corpus and the training side of the last fold, which hold those of the others."""
    last, starts = folds[-1], offsets_from([len(fold.queries) for fold in folds]).tolist()
    slices: dict[str, list[Ints]] = defaultdict(list)
    for number, (fold, start) in enumerate(zip(folds, starts, strict=False), 1):
        for name, rows in {**fold.slices, f"fold={number}": np.arange(len(fold.queries))}.items():
            slices[name].append(start + rows)
    queries = Queries(
        Ids(query for fold in folds for query in fold.queries.ids),
        seed_items=_seed_items(folds),
        users=[user for fold in folds for user in fold.queries.user_ids],
    )
    return replace(
        last,
        queries=queries,
        judgments=_judgments(folds, starts),
        slices={name: np.concatenate(parts) for name, parts in slices.items()},
        folds=folds,
    )


def _seed_items(folds: Sequence[Case]) -> Prefixes:
    parts = [
        as_prefixes(fold.queries.seed_items).recoded(fold.item_ids.codes_in(folds[-1].item_ids))
        for fold in folds
        if fold.queries.seed_items is not None
    ]
    whole = Ragged(
        offsets_from(np.concatenate([part.whole.lengths for part in parts])),
        np.concatenate([part.whole.codes for part in parts]),
    )
    firsts = offsets_from([len(part.whole) for part in parts])
    sources = [part.sources + first for part, first in zip(parts, firsts, strict=False)]
    return Prefixes(whole, np.concatenate(sources), np.concatenate([p.lengths for p in parts]))


def _judgments(folds: Sequence[Case], starts: Sequence[int]) -> Judgments:
    """Every fold has all of the log's items, in its corpus or among its extra ids."""
    rows, codes, grades = [], [], []
    for fold, start in zip(folds, starts, strict=False):
        own = fold.judgments.grades
        assert own is not None
        assert own.values is not None
        recoding, _ = encode([*fold.item_ids, *fold.judgments.extra_ids], folds[-1].item_ids)
        rows.append(start + own.owners())
        codes.append(recoding[own.codes])
        grades.append(own.values)
    pairs = np.concatenate(rows), np.concatenate(codes), np.concatenate(grades)
    return Judgments(
        Ragged.from_pairs(starts[-1], *pairs),
        folds[-1].judgments.extra_ids,
        min(fold.judgments.relevant_from for fold in folds),
    )
