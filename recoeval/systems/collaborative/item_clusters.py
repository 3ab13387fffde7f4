"""Clusters of related items, each with the other items that explain most about it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from recoeval.core.arrays import Floats, Ints

# A cluster grows by this share of its size at a time.
_GROWTH = 0.25
# The share of a block that goes to the most popular items, which every history has.
_POPULAR_SHARE = 0.125


def clusters_with_context(nearest: Any, counts: Floats, block: int) -> Iterator[tuple[Ints, Ints]]:
    """Every item is in one cluster. It and its context fill a block, in about equal parts.

    `nearest` has each item's neighbours. Each cluster grows from the most popular item left.
    """
    if len(counts) <= block:
        yield np.arange(len(counts)), np.arange(0)
        return
    by_popularity = np.argsort(-counts, kind="stable")
    related, is_left = (nearest + nearest.T).tocsr(), np.ones(len(counts), bool)
    clusters = -(-len(counts) // (block // 2))
    size = -(-len(counts) // clusters)

    def strongest(pull: Floats, among: Ints, most: int) -> Ints:
        return among[np.argsort(-pull[among], kind="stable")[:most]]

    while is_left.any():
        added: Ints = by_popularity[is_left[by_popularity]][:1]
        cluster, pull = added, np.zeros(len(counts))
        while len(added):
            is_left[added] = False
            pull += related[added].sum(axis=0)
            most = min(size - len(cluster), 1 + int(_GROWTH * len(cluster)))
            added = strongest(pull, by_popularity[is_left[by_popularity]], most)
            cluster = np.concatenate([cluster, added])
        pull = nearest[cluster].sum(axis=0)
        pull[by_popularity[: int(_POPULAR_SHARE * block)]] = np.inf
        others = by_popularity[~np.isin(by_popularity, cluster)]
        yield cluster, strongest(pull, others, block - len(cluster))
