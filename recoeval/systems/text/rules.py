"""A request's constraints, applied to a ranked list of documents."""

import numpy as np

from recoeval.core.arrays import Ints
from recoeval.core.context import Context
from recoeval.systems.eligibility import GroupCaps, allowed_items


class Rules:
    def __init__(self, context: Context) -> None:
        self.allowed = allowed_items(context.items, context.request)
        self._caps = GroupCaps(context.items, context.request)

    def select(self, documents: Ints, limit: int | None) -> Ints:
        """The positions that are kept: each eligible document's first, within the caps."""
        positions = np.sort(np.unique(documents, return_index=True)[1])
        positions = positions[documents[positions] < len(self.allowed)]
        positions = positions[self.allowed[documents[positions]]]
        return positions[self._caps.select(documents[positions], limit)]
