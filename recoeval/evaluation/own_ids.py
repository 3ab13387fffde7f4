"""Leaves out of a list the document that has its query's id, as BEIR does."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recoeval.core.case import Queries
from recoeval.core.context import Retriever
from recoeval.core.ids import Ids
from recoeval.core.run import Run
from recoeval.systems.text.passages import without_documents


@dataclass(frozen=True)
class SkippingOwnIds:
    """Asks for one more, so that the document costs the list no place."""

    retriever: Retriever
    item_ids: Ids

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        found = self.retriever.retrieve(queries, depth and depth + 1)
        return without_own_ids(found, queries, self.item_ids, depth)


def without_own_ids(run: Run, queries: Queries, item_ids: Ids, length: int | None) -> Run:
    """`length` is what was wanted of a system that was asked for one more.

    A list that used the spare place gives it back. A longer one is left for the checker to find.
    """
    lists, owners = run.lists, run.lists.owners()
    keep = lists.codes != queries.ids.codes_in(item_ids)[owners]
    if length is not None:
        is_full = np.bincount(owners, keep, len(lists)) == length + 1
        keep[lists.offsets[1:][is_full & (lists.lengths == length + 1)] - 1] = False
    if keep.all():
        return run
    evidence = None if run.evidence is None else list(run.evidence)
    for row in np.unique(owners[~keep]).tolist():
        if evidence is not None and (own := evidence[row]):
            kept, codes = keep[lists.span(row)], lists.row(row)
            dropped = np.setdiff1d(codes[~kept], codes[kept])
            own = without_documents(own, set(item_ids.take(dropped[dropped < len(item_ids)])))
            evidence[row] = _with_signals_of(own, kept.tolist())
    return replace(run, lists=lists.where(keep), evidence=evidence)


def _with_signals_of(evidence: dict[str, Any], kept: list[bool]) -> dict[str, Any]:
    if not isinstance(signals := evidence.get("signals"), Mapping):
        return evidence
    return evidence | {
        "signals": {
            name: [value for value, keep in zip(values, kept, strict=True) if keep]
            if isinstance(values, list) and len(values) == len(kept)
            else values
            for name, values in signals.items()
        }
    }
