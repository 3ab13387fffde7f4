"""Puts queries to the user's system and reads its replies, in whichever process it runs."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from recoeval.adapters.replies import CallError, Reply, read_reply
from recoeval.hosting.plain_objects import query_at
from recoeval.hosting.user_code import crash_text
from recoeval.model.arrays import Mask, Prefixes, Ragged
from recoeval.model.case import Queries, Request, Run
from recoeval.model.context import Context
from recoeval.model.ids import Ids, decode
from recoeval.model.plugin import Query
from recoeval.systems.eligibility import Audiences, allowed_items

logger = logging.getLogger(__name__)
# Given a retriever's depth, or each query's candidates, it returns a reply for each query.
Ask = Callable[[Sequence[Query], Any], Sequence[Any]]
# A call's replies, the system's own seconds, and its start and end by `time.monotonic`.
Answers = tuple[list[Reply | str], float, float, float]


@dataclass
class FailureTexts:
    """Turns exceptions into messages. With RECOEVAL_DEBUG, it logs the first traceback."""

    _has_traced: bool = False

    def text(self, error: BaseException) -> str:
        if isinstance(error, CallError):
            return str(error)
        if not self._has_traced and os.environ.get("RECOEVAL_DEBUG"):
            import traceback

            self._has_traced = True
            logger.info("%s", "".join(traceback.format_exception(error)))
        return crash_text(error)


@dataclass(frozen=True, eq=False)
class Offer:
    """The retriever's run, with the ids needed to decode it.

    Where the retriever offers every eligible item unranked, `allowed` marks those items.
    """

    lists: Ragged
    known: Ids
    extra: Ids
    scored: Sequence[bool] | None
    allowed: Mask | None
    audiences: Audiences | None = None

    @classmethod
    def of(cls, run: Run, context: Context, queries: Queries) -> "Offer":
        allowed, audiences = None, None
        if run.all_eligible:
            allowed = allowed_items(context.items, context.request)
            audiences = Audiences.of(context.items, context.request, queries)
        return cls(run.lists, known_ids(context), run.extra_ids, run.scored, allowed, audiences)


class CandidateSource:
    """Fetches the retriever's candidates when a strategy first reads one.

    `left_out` holds each query's seed items, which an unranked set does not include.
    """

    def __init__(self, fetch: Callable[[], Offer], left_out: Ragged | Prefixes | None) -> None:
        self._fetch, self._left_out = fetch, left_out
        self._offer: Offer | None = None
        self.asked_at: float | None = None
        self.received_at: float | None = None

    def ids(self, row: int) -> list[str]:
        offer = self._fetched()
        if offer.allowed is None:
            return decode(offer.lists.row(row), offer.known, offer.extra)
        eligible = offer.allowed.copy()
        if self._left_out is not None:
            eligible[self._left_out.row(row)] = False
        items = np.flatnonzero(eligible)
        if (audiences := offer.audiences) is not None:
            items = items[audiences.allowed(int(audiences.numbers[row]), items)]
        return offer.known.take(items)

    def scores(self, row: int) -> list[float] | None:
        offer = self._fetched()
        if offer.lists.values is None or (offer.scored is not None and not offer.scored[row]):
            return None
        scores: list[float] = offer.lists.values[offer.lists.span(row)].tolist()
        return scores

    def _fetched(self) -> Offer:
        if self._offer is None:
            self.asked_at = self.asked_at or time.perf_counter()
            self._offer = self._fetch()
            self.received_at = self.received_at or time.perf_counter()
        return self._offer


@dataclass(frozen=True, eq=False)
class Asking:
    """The queries to ask, with a retriever's `depth` or a strategy's `candidates`."""

    queries: Queries
    seed_ids: Ids
    request: Request
    depth: int | None = None
    candidates: CandidateSource | None = None

    def replies(self, rows: Sequence[int], ask: Ask, failures: FailureTexts) -> Answers:
        """Ask about some rows, and time the call. An unreadable reply becomes a message."""
        started, began = time.perf_counter() - self._waited(), time.monotonic()
        asked = [query_at(row, self.queries, self.seed_ids, self.request) for row in rows]
        source = self.candidates
        given = self.depth if source is None else [CandidateIds(source, row) for row in rows]
        replies: list[Reply | str] = []
        for reply, query in zip(ask(list(asked), given), asked, strict=True):
            try:
                # A generator runs the user's code while it is read.
                replies.append(read_reply(reply, query))
            except Exception as error:
                replies.append(failures.text(error))
        return replies, time.perf_counter() - self._waited() - started, began, time.monotonic()

    def _waited(self) -> float:
        """Return the seconds spent so far in waiting for the retriever."""
        if self.candidates is None or (since := self.candidates.asked_at) is None:
            return 0.0
        return (self.candidates.received_at or time.perf_counter()) - since


class CandidateIds(Sequence[str]):
    """One query's candidates, as a sequence of ids that is fetched on first use."""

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


def known_ids(context: Context) -> Ids:
    return Ids() if context.corpus is None else context.corpus.ids
