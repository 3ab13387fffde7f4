"""A log of shown items and their rewards, as a column of the query table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from recoeval.model.arrays import Floats, Ints, Mask, Ragged, spans
from recoeval.model.columns import ITEM_VALUES, Hashes, Items, Json, Part
from recoeval.model.corpus import Labels
from recoeval.model.hashing import Digest

REQUEST_NAMES = (
    *("request_id", "search_id", "srch_id", "serp_id", "slate_id", "list_id"),
    *("ranking_id", "page_view_id", "req_id", "impression_id"),
)


@dataclass(frozen=True, eq=False)
class Impressions:
    """Each query's shown items, by request and then by position. `rows.values` has the rewards.

    The other arrays have an entry for each row. The rows of one request share a number in
    `requests`, and `positions` count from 0. A propensity is the chance that the logging system
    put that item at that position. `position_bias` is the user's own curve.
    """

    rows: Ragged
    requests: Ints
    positions: Ints | None = None
    propensities: Floats | None = None
    arms: Labels | None = None
    position_bias: tuple[float, ...] | None = None
    # By a request's number, the hash of its id, through which a file of scores finds its rows.
    request_hashes: Hashes | None = None
    request_column: str = ""

    @property
    def rewards(self) -> Floats:
        assert self.rows.values is not None
        return self.rows.values

    @cached_property
    def queries(self) -> Ints:
        """The query of each row."""
        return self.rows.owners()

    @cached_property
    def starts_request(self) -> Mask:
        starts: Mask = np.diff(self.requests, prepend=-1) != 0
        return starts

    @cached_property
    def request_counts(self) -> Floats:
        """The number of requests of each query."""
        counts = np.bincount(self.queries[self.starts_request], minlength=len(self.rows))
        return counts.astype(np.float64)

    def take(self, queries: Ints) -> Self:
        at = spans(self.rows.offsets[queries], self.rows.lengths[queries])
        return replace(
            self,
            rows=self.rows.take(queries),
            requests=self.requests[at],
            positions=None if self.positions is None else self.positions[at],
            propensities=None if self.propensities is None else self.propensities[at],
            arms=self.arms and self.arms.take(at),
        )


class ImpressionRows(Json):
    """The column type of `Impressions`. They stay with their own table when tables are joined."""

    def take(self, values: Impressions, rows: Ints) -> Impressions:
        return values.take(rows)

    def join(self, parts: Sequence[Part], items: Items) -> None:
        return None

    def hash_into(self, digest: Digest, values: Impressions) -> None:
        ITEM_VALUES.hash_into(digest, values.rows)
        digest.array(values.starts_request, "u1").array(values.positions, "<i4")
        digest.array(values.propensities, "<f8").data(values.position_bias)

    def row_hashes(self, values: Impressions, items: Items, salt: str) -> Hashes:
        # Irrational factors fold a row's numbers into one that differs whenever one of them does.
        folded = values.rewards.copy()
        for factor, column in ((np.pi, values.positions), (np.e, values.propensities)):
            if column is not None:
                folded += factor * column
        return ITEM_VALUES.row_hashes(replace(values.rows, values=folded), items, salt)


IMPRESSIONS = ImpressionRows()
