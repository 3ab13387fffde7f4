"""The user's system as a retriever or a strategy, whichever way it is reached."""

import logging
import math
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from recoeval.adapters.asking import Asking, CandidateSource, Offer, known_ids
from recoeval.adapters.replies import Reply, advice, shown
from recoeval.adapters.streams import BROKE_OFF
from recoeval.hosting.plain_objects import with_absolute_paths
from recoeval.hosting.scheduler import Limits, Rows, Scheduler
from recoeval.hosting.sessions import Callback, Raised
from recoeval.model.arrays import Floats, Ints, Ragged
from recoeval.model.case import Queries, Run
from recoeval.model.context import Candidates, Context
from recoeval.model.ids import Ids, decode
from recoeval.model.progress import progress

logger = logging.getLogger(__name__)
DEPTH_WITHOUT_LIMIT = 1000

# For each query, its reply or why it failed, and its seconds.
Replies = Sequence[tuple[Reply | str, float]]

_NO_CODES = np.empty(0, np.int32)
_NO_REPLY = Reply([])


class Collector:
    """Gathers replies, in whatever order they arrive, into the columns of a run.

    `mapping_key` is the setting that says where a reply's parts are, if there is one.
    """

    def __init__(self, size: int, known: Ids, mapping_key: str | None = None) -> None:
        self._known, self._mapping_key = known, mapping_key
        self._extra: dict[str, int] = {}
        self._codes: list[Ints] = [_NO_CODES] * size
        self._replies = [_NO_REPLY] * size
        self.latency_ms = np.full(size, np.nan)
        self.errors: dict[int, str] = {}

    def add(self, row: int, reply: Reply, seconds: float = np.nan) -> None:
        """Store a reply with its ids as codes, since a large run has tens of millions of ids."""
        codes = self._known.find(reply.ids)
        unknown = np.flatnonzero(codes < 0).tolist()
        extra, start = self._extra, len(self._known)
        codes[unknown] = [extra.setdefault(reply.ids[at], start + len(extra)) for at in unknown]
        self._codes[row] = codes
        self._replies[row] = replace(reply, ids=[])
        self.latency_ms[row] = 1000 * seconds

    def fail(self, row: int, message: str) -> None:
        self.add(row, _NO_REPLY)
        self.errors[row] = message

    def replies(self) -> Replies:
        """What has been gathered so far, for another collector's `add_all`."""
        extra, errors = Ids(list(self._extra)), self.errors
        return [
            (errors.get(row) or replace(reply, ids=decode(codes, self._known, extra)), ms / 1000)
            for row, (reply, codes, ms) in enumerate(
                zip(self._replies, self._codes, self.latency_ms.tolist(), strict=True)
            )
        ]

    def add_all(self, rows: Sequence[int], replies: Replies) -> None:
        for row, (reply, seconds) in zip(rows, replies, strict=True):
            if isinstance(reply, str):
                self.fail(row, reply)
            else:
                self.add(row, reply, seconds)

    def after(self, fetched: Run | None) -> "Collector":
        """Add the time and the errors of the candidates, if they were fetched."""
        if fetched is not None:
            if fetched.latency_ms is not None:
                self.latency_ms += np.nan_to_num(fetched.latency_ms)
            for row, message in fetched.errors.items():
                self.fail(row, message)
        return self

    def run(self) -> Run:
        self._fail_streams_without_an_end()
        self._drop_sources_that_are_no_ids()
        replies = self._replies
        answered = [len(codes) > 0 for codes in self._codes]
        listed = [reply for reply, has_items in zip(replies, answered, strict=True) if has_items]
        has_scores = [reply.scores is not None for reply in listed]
        scores = [
            np.zeros(len(codes)) if reply.scores is None else reply.scores
            for reply, codes in zip(replies, self._codes, strict=True)
        ]
        lists = Ragged.from_rows(self._codes, scores if any(has_scores) else None)
        # Ids outside the corpus were numbered as they came, which depends on timing.
        extra, start = Ids.in_tie_order(self._extra), len(self._known)
        outside = lists.codes >= start
        lists.codes[outside] = start + extra.find(self._extra)[lists.codes[outside] - start]
        is_mixed = any(has_scores) and not all(has_scores)
        texts, evidence = [r.text for r in replies], [r.evidence for r in replies]
        return Run(
            lists,
            extra,
            scored=[reply.scores is not None for reply in replies] if is_mixed else None,
            ties_matter=bool(listed) and all(reply.by_score for reply in listed),
            texts=texts if any(text is not None for text in texts) else None,
            evidence=evidence if any(evidence) else None,
            errors=dict(sorted(self.errors.items())),
            latency_ms=self.latency_ms,
            first_token_ms=self._first_token_ms(),
            observations=self._about_other_keys(),
        )

    def _first_token_ms(self) -> Floats | None:
        """Where some replies were streams, one that came whole counts with its latency."""
        if not any(reply.streamed for reply in self._replies):
            return None
        pairs = zip(self._replies, self.latency_ms, strict=True)
        return np.array([1000 * r.streamed.first_token if r.streamed else ms for r, ms in pairs])

    def _fail_streams_without_an_end(self) -> None:
        """A service that closes some streams with an event has broken off those that lack it."""
        ends = {row: r.streamed.end for row, r in enumerate(self._replies) if r.streamed}
        if usual := next(filter(None, ends.values()), None):
            for row in (row for row, end in ends.items() if end is None):
                self.fail(row, f"{BROKE_OFF}: other replies end with {usual}, and this one did not")

    def _drop_sources_that_are_no_ids(self) -> None:
        """Drop the sources unless the corpus has one, as they may be links or file names."""
        size = len(self._known)
        keys = {row: reply.ids_from for row, reply in enumerate(self._replies) if reply.ids_from}
        if size and not any((self._codes[row] < size).any() for row in keys):
            for row, key in keys.items():
                reply, self._codes[row] = self._replies[row], _NO_CODES
                self._replies[row] = replace(reply, ids_from=None, ignored=(*reply.ignored, key))

    def _about_other_keys(self) -> list[str]:
        notes = []
        if used := sorted({reply.ids_from for reply in self._replies if reply.ids_from}):
            notes.append(f'Replies had no "items", so {_listed(used)} was read as the list of ids.')
        if ignored := sorted({key for reply in self._replies for key in reply.ignored}):
            notes.append(
                f"The replies' {_listed(ignored)} was ignored, and counts in no measure. "
                f"To have it measured, {advice(ignored, self._mapping_key)}."
            )
        return notes


class OwnSystem:
    """A retriever or strategy that schedules calls to the user's system.

    `answer` makes one call in the scheduler's session, and returns `Answers` or `Raised`. `state`
    gives a hash of what a plugin holds, or of its random generators alone.
    """

    def __init__(
        self,
        context: Context,
        role: str,
        scheduler: Scheduler,
        limits: Limits,
        answer: Callable[[Asking, Rows], Any],
        batch_size: int = 1,
        *,
        dedupe: bool = False,
        is_json: bool = False,
        state: Callable[[bool], str] = lambda _only_generators: "",
    ) -> None:
        # A history may come back under `allow_seen`; a playlist's own seeds never may.
        allow_seen = context.request.allow_seen and context.interactions is not None
        self._context = replace(context, request=replace(context.request, allow_seen=allow_seen))
        self.role, self._scheduler, self._limits, self._call = role, scheduler, limits, answer
        self._batch_size, self._dedupe, self.state = batch_size, dedupe, state
        self._mapping_key = f"{role}.reply" if is_json else None
        # The rows of each call, with its start and end by `time.monotonic`.
        self._timings: list[tuple[Rows, float, float]] = []
        self._known = known_ids(context)

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        return self.collect(queries, depth).run()

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        return self.collect(queries, candidates).after(candidates.fetched).run()

    def collect(self, queries: Queries, given: Candidates | int | None) -> Collector:
        """Ask all queries. `given` is a strategy's candidates, or a retriever's depth."""
        asking = self._asking(queries)
        if not isinstance(given, Candidates):
            return self._answer(replace(asking, depth=given or DEPTH_WITHOUT_LIMIT), "retrieving")

        def fetch() -> Offer:
            return self._scheduler.off_the_clock(
                lambda: Offer.of(given.fetch(), self._context, queries)
            )

        left_out = None if self._context.request.allow_seen else queries.seed_items
        source = CandidateSource(Callback(fetch), left_out)
        return self._answer(replace(asking, candidates=source), "selecting")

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
        """Fail each query that was running when a model call failed, as code may hide that."""
        timings, self._timings = self._timings, []
        if not (faults := self._context.provider.proxy_faults):
            return
        moments, blamed = [fault.moment for fault in faults], set[int]()
        for rows, began, ended in timings:
            during = range(bisect_left(moments, began), bisect_left(moments, ended))
            blamed.update(during)
            for row in rows if during else ():
                replies.fail(row, faults[during[0]].message)
        for at in sorted(blamed, reverse=True):
            del faults[at]

    def _ask(
        self, batches: Sequence[Rows], asking: Asking, replies: Collector, label: str
    ) -> list[tuple[Rows, str]]:
        """Ask the batches, and return those of several queries that failed as a whole."""
        crashed: list[tuple[Rows, str]] = []
        activity = self._context.activity
        is_proxied = self._context.provider.proxy_faults is not None
        retried: dict[Rows, list[float]] = {}

        def attempt_failed(rows: Rows, seconds: float, wait: float | None) -> None:
            if is_proxied:
                self._timings.append((rows, time.monotonic() - seconds, time.monotonic()))
            if wait is not None:
                retried.setdefault(rows, []).append(seconds)
                activity.retries += 1
                activity.retry_seconds += seconds + wait

        def finished(rows: Rows, result: Any) -> None:
            advance(len(rows))
            if isinstance(result, Raised):
                result = result.message, 0.0, math.inf, math.inf
            given, seconds, began, ended = result
            seconds += sum(retried.get(rows, ()))
            if is_proxied:
                self._timings.append((rows, began, ended))
            if isinstance(given, str):
                if len(rows) > 1:
                    crashed.append((rows, given))
                    return
                given = [given]
            for row, reply in zip(rows, given, strict=True):
                if isinstance(reply, str):
                    replies.fail(row, reply)
                    continue
                whole = reply if isinstance(reply, Reply) else Reply.unpacked(reply)
                kept = whole.deduplicated() if self._dedupe else whole
                replies.add(row, kept, seconds if len(rows) == 1 else math.nan)

        with progress(label, sum(map(len, batches))) as advance:
            work = partial(self._call, asking)
            self._scheduler.run(work, batches, self._limits, finished, attempt_failed)
        if retried:
            message = "The %s needed %d retries. Latencies count every attempt, but no waits."
            logger.warning(message, self.role, sum(map(len, retried.values())))
        return crashed


def _listed(keys: list[str]) -> str:
    return shown(keys)[1:-1].replace("'", '"')
