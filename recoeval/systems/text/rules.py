"""A request's constraints, applied to a ranked list of documents."""

import numpy as np

from recoeval.core.arrays import Ints
from recoeval.core.context import Context
from recoeval.core.corpus import Corpus
from recoeval.core.run import Run
from recoeval.systems.eligibility import GroupCaps, allowed_items


class Rules:
    def __init__(self, context: Context) -> None:
        self.allowed = allowed_items(context.items, context.request)
        self._caps = GroupCaps(context.items, context.request)

    def eligible(self, documents: Ints) -> Ints:
        """The first position of each document that is in the corpus and allowed."""
        positions = np.sort(np.unique(documents, return_index=True)[1])
        positions = positions[documents[positions] < len(self.allowed)]
        return positions[self.allowed[documents[positions]]]

    def select(self, documents: Ints, limit: int | None) -> Ints:
        """Those of the eligible positions that the caps and the limit leave."""
        positions = self.eligible(documents)
        return positions[self._caps.select(documents[positions], limit)]


def unknown_candidates(corpus: Corpus, found: Run) -> list[str]:
    """A strategy that reads documents must drop these, which would hide the retriever's fault."""
    count = int((found.lists.codes >= len(corpus)).sum())
    return [f"{count:,} candidates are not in the corpus, and were left out."] if count else []
