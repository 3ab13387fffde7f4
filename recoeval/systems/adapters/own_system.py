"""The user's system as a retriever or a strategy, whichever way it is reached."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from recoeval.core.case import Queries
from recoeval.core.context import Candidates, Context
from recoeval.core.ids import Ids
from recoeval.core.progress import progress
from recoeval.core.run import Run
from recoeval.formats.text.secrets import scrub
from recoeval.plugins.plain_objects import with_absolute_paths
from recoeval.plugins.sessions import Callback
from recoeval.plugins.supervision import Rows
from recoeval.systems.adapters.asking import Asking
from recoeval.systems.adapters.candidates import CandidateSource, Offer
from recoeval.systems.adapters.collecting import Collector
from recoeval.systems.adapters.replies import Reply

T = TypeVar("T")
DEPTH_WITHOUT_LIMIT = 1000


class Timing(NamedTuple):
    """`seconds` is the system's own time. The rest is by `time.monotonic`, in any process."""

    seconds: float = 0.0
    began: float = math.inf
    ended: float = math.inf


# Given a call's rows, a reply or a message for each or else one message for all, and its time.
Answered = Callable[[Rows, Sequence[Reply | str] | str, Timing], None]


class Caller(Protocol):
    def run(self, asking: Asking, batches: Sequence[Rows], answered: Answered) -> None: ...

    def off_the_clock(self, work: Callable[[], T]) -> T:
        """For a call that needs work of ours done. A failure of that work ends the whole `run`."""


def known_ids(context: Context) -> Ids:
    return Ids() if context.corpus is None else context.corpus.ids


class OwnSystem:
    def __init__(
        self,
        context: Context,
        caller: Caller,
        batch_size: int = 1,
        *,
        dedupe: bool = False,
        mapping_key: str | None = None,
    ) -> None:
        # A history may come back under `allow_seen`; a playlist's own seeds never may.
        allow_seen = context.request.allow_seen and context.interactions is not None
        self._context = replace(context, request=replace(context.request, allow_seen=allow_seen))
        self._caller, self._batch_size = caller, batch_size
        self._timings: list[tuple[Rows, Timing]] = []
        self._dedupe, self._mapping_key = dedupe, mapping_key
        self._known = known_ids(context)

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        asking = replace(self._asking(queries), depth=depth or DEPTH_WITHOUT_LIMIT)
        return self._answer(asking, "retrieving").run()

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        def fetch() -> Offer:
            return self._caller.off_the_clock(
                lambda: Offer.of(candidates.fetch(), self._context, queries)
            )

        left_out = None if self._context.request.allow_seen else queries.seed_items
        source = CandidateSource(Callback(fetch), left_out)
        replies = self._answer(replace(self._asking(queries), candidates=source), "selecting")
        if (fetched := candidates.fetched) is not None:
            if fetched.latency_ms is not None:
                replies.latency_ms += np.nan_to_num(fetched.latency_ms)
            for row, message in fetched.errors.items():
                replies.fail(row, message)
        return replies.run()

    def _asking(self, queries: Queries) -> Asking:
        seed_ids = Ids() if queries.seed_items is None else self._known
        return Asking(with_absolute_paths(queries), seed_ids, self._context.request)

    def _answer(self, asking: Asking, label: str) -> Collector:
        replies = Collector(len(asking.queries), self._known, self._mapping_key)
        rows, size = range(len(asking.queries)), self._batch_size
        batches = [tuple(rows[start : start + size]) for start in rows[::size]]
        if (history := asking.queries.history) is not None and history.turns is not None:
            batches = history.batches(size)
        crashed = self._ask(batches, asking, replies, label)
        if crashed:
            # Asking again one at a time finds the query at fault, and saves the others.
            self._ask([(row,) for batch, _ in crashed for row in batch], asking, replies, label)
            for batch, message in crashed:
                if not any(row in replies.errors for row in batch):
                    replies.fail(batch[0], f"the batch that starts with it failed: {message}")
        self._blame_for_proxy_faults(replies)
        return replies

    def _blame_for_proxy_faults(self, replies: Collector) -> None:
        """Code may hide a failed model call, so each query fails that was running at the time."""
        timings, self._timings = self._timings, []
        if not (faults := self._context.provider.proxy_faults):
            return
        moments, blamed = [fault.moment for fault in faults], set[int]()
        for rows, timing in timings:
            during = range(bisect_left(moments, timing.began), bisect_left(moments, timing.ended))
            blamed.update(during)
            for row in rows if during else ():
                replies.fail(row, faults[during[0]].message)
        for at in sorted(blamed, reverse=True):
            del faults[at]

    def _ask(
        self, batches: Sequence[Rows], asking: Asking, replies: Collector, label: str
    ) -> list[tuple[Rows, str]]:
        """Returns the batches of several queries that failed as a whole."""
        crashed: list[tuple[Rows, str]] = []

        def answered(rows: Rows, result: Sequence[Reply | str] | str, timing: Timing) -> None:
            advance(len(rows))
            if self._context.provider.proxy_faults is not None:
                self._timings.append((rows, timing))
            if isinstance(result, str):
                if len(rows) > 1:
                    crashed.append((rows, scrub(result)))
                    return
                result = [result]
            for row, reply in zip(rows, result, strict=True):
                if isinstance(reply, Reply):
                    kept = reply.deduplicated() if self._dedupe else reply
                    replies.add(row, kept, timing.seconds if len(rows) == 1 else math.nan)
                else:
                    replies.fail(row, scrub(reply))

        with progress(label, sum(map(len, batches))) as advance:
            self._caller.run(asking, batches, answered)
        return crashed
