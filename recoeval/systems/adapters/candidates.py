"""The retriever's candidates as sequences of ids, which are fetched when one is first read."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, overload

import numpy as np

from recoeval.core.arrays import Mask
from recoeval.core.case import Queries
from recoeval.core.context import Context
from recoeval.core.ids import Ids, decode
from recoeval.core.run import Run
from recoeval.systems.eligibility import allowed_items


class CandidateSource:
    def __init__(self, fetch: Callable[[], Run], queries: Queries, context: Context) -> None:
        self._fetch, self._seeds = fetch, queries.seed_items
        self._corpus, self._request = context.corpus, context.request

    def ids(self, row: int) -> list[str]:
        run = self._fetch()
        known = Ids() if self._corpus is None else self._corpus.ids
        if not run.all_eligible:
            return decode(run.lists.row(row), known, run.extra_ids)
        eligible = self._allowed.copy()
        if self._seeds is not None and not self._request.allow_seen:
            eligible[self._seeds.row(row)] = False
        return known.take(np.flatnonzero(eligible))

    def scores(self, row: int) -> list[float] | None:
        run = self._fetch()
        if run.lists.values is None or (run.scored is not None and not run.scored[row]):
            return None
        scores: list[float] = run.lists.values[run.lists.span(row)].tolist()
        return scores

    @cached_property
    def _allowed(self) -> Mask:
        assert self._corpus is not None
        return allowed_items(self._corpus, self._request)


class CandidateIds(Sequence[str]):
    def __init__(self, source: CandidateSource, row: int) -> None:
        self._source, self._row = source, row
        self._read: list[str] | None = None

    @property
    def scores(self) -> list[float] | None:
        """The retriever's score of each candidate, if it gave any."""
        return self._source.scores(self._row)

    @property
    def _ids(self) -> list[str]:
        # Before Python 3.12, cached_property holds one lock for all instances while it waits.
        if self._read is None:
            self._read = self._source.ids(self._row)
        return self._read

    @overload
    def __getitem__(self, at: int) -> str: ...
    @overload
    def __getitem__(self, at: slice) -> list[str]: ...
    def __getitem__(self, at: int | slice) -> Any:
        return self._ids[at]

    def __len__(self) -> int:
        return len(self._ids)

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)

    def __contains__(self, item: object) -> bool:
        return item in self._ids

    def __repr__(self) -> str:
        return repr(self._ids)
