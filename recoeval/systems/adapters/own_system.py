"""The user's system as a retriever or a strategy, whichever way it is reached."""

import logging
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from recoeval.core.case import Queries
from recoeval.core.context import Candidates, Context
from recoeval.core.ids import Ids
from recoeval.core.plugin import Query
from recoeval.core.progress import progress
from recoeval.core.run import Run
from recoeval.plugins.own_code import crash_text
from recoeval.plugins.plain_objects import query_at
from recoeval.systems.adapters.candidates import CandidateIds, CandidateSource
from recoeval.systems.adapters.collecting import Collector
from recoeval.systems.adapters.dispatch import Dispatcher, Line
from recoeval.systems.adapters.failures import CallError, OutageError
from recoeval.systems.adapters.replies import Reply, read_reply

logger = logging.getLogger(__name__)
DEPTH_WITHOUT_LIMIT = 1000
Given = Callable[[Sequence[int]], Any]


class OwnSystem:
    def __init__(self, context: Context, dispatcher: Dispatcher, batch_size: int = 1) -> None:
        # A history may come back under `allow_seen`; a playlist's own seeds never may.
        allow_seen = context.request.allow_seen and context.interactions is not None
        self._context = replace(context, request=replace(context.request, allow_seen=allow_seen))
        self._dispatcher, self._batch_size = dispatcher, batch_size
        self._known = Ids() if context.corpus is None else context.corpus.ids
        context.on_close(dispatcher.close)

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        return self._answer(queries, lambda _: depth or DEPTH_WITHOUT_LIMIT, "retrieving").run()

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        def fetch() -> Run:
            return candidates.fetched or self._dispatcher.off_the_clock(candidates.fetch)

        source = CandidateSource(fetch, queries, self._context)
        replies = self._answer(
            queries, lambda rows: [CandidateIds(source, row) for row in rows], "selecting"
        )
        if (fetched := candidates.fetched) is not None:
            if fetched.latency_ms is not None:
                replies.latency_ms += np.nan_to_num(fetched.latency_ms)
            for row, message in fetched.errors.items():
                replies.fail(row, message)
        return replies.run()

    def _answer(self, queries: Queries, given: Given, label: str) -> Collector:
        replies = Collector(len(queries), self._known)
        rows, size = range(len(queries)), self._batch_size
        batches = [rows[start : start + size] for start in rows[::size]]
        crashed = self._ask(batches, queries, given, replies, label)
        if crashed:
            # Asking again one at a time finds the query at fault, and saves the others.
            alone = [[row] for batch, _ in crashed for row in batch]
            self._ask(alone, queries, given, replies, label)
            for batch, message in crashed:
                if not any(row in replies.errors for row in batch):
                    replies.fail(batch[0], f"the batch that starts with it failed: {message}")
        return replies

    def _ask(
        self,
        batches: Sequence[Sequence[int]],
        queries: Queries,
        given: Given,
        replies: Collector,
        label: str,
    ) -> list[tuple[Sequence[int], str]]:
        """Returns the batches of several queries that failed as a whole."""
        crashed: list[tuple[Sequence[int], str]] = []

        def call(rows: Sequence[int], line: Line) -> list[Reply | Exception]:
            asked = [query_at(row, queries, self._known, self._context.request) for row in rows]
            return list(map(_read, line.ask(list(asked), given(rows)), asked))

        def finished(index: int, result: Any, seconds: float) -> None:
            rows = batches[index]
            advance(len(rows))
            if isinstance(result, BaseException):
                if len(rows) > 1 and not isinstance(result, OutageError):
                    crashed.append((rows, _message(result)))
                    return
                result = [result] * len(rows)
            for row, reply in zip(rows, result, strict=True):
                if isinstance(reply, Reply):
                    replies.add(row, reply, seconds if len(rows) == 1 else math.nan)
                else:
                    _trace(reply, is_first=not replies.errors)
                    replies.fail(row, _message(reply))

        with progress(label, sum(map(len, batches))) as advance:
            self._dispatcher.run([partial(call, rows) for rows in batches], finished)
        return crashed


def _read(reply: Any, query: Query) -> Reply | Exception:
    """A generator runs the user's code while it is read."""
    try:
        return read_reply(reply, query)
    except Exception as error:
        return error


def _message(error: BaseException) -> str:
    return str(error) if isinstance(error, CallError) else crash_text(error)


def _trace(error: BaseException, *, is_first: bool) -> None:
    if is_first and not isinstance(error, CallError) and os.environ.get("RECOEVAL_DEBUG"):
        import traceback

        logger.info("%s", "".join(traceback.format_exception(error)))
