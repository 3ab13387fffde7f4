"""What a user's system is asked and what it replies, in whichever process it is called."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from recoeval.core.case import Queries
from recoeval.core.ids import Ids
from recoeval.core.plugin import Query
from recoeval.core.request import Request
from recoeval.plugins.messages import crash_text
from recoeval.plugins.plain_objects import query_at
from recoeval.systems.adapters.candidates import CandidateIds, CandidateSource
from recoeval.systems.adapters.failures import CallError
from recoeval.systems.adapters.replies import Reply, read_reply

logger = logging.getLogger(__name__)
# Given a retriever's depth, or each query's candidates, it returns a reply for each query.
Ask = Callable[[Sequence[Query], Any], Sequence[Any]]
# A call's replies, the system's own seconds, and its start and end by `time.monotonic`.
Answers = tuple[list[Reply | str], float, float, float]


@dataclass
class FailureTexts:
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
class Asking:
    """A retriever is given `depth`, and a strategy `candidates`."""

    queries: Queries
    seed_ids: Ids
    request: Request
    depth: int | None = None
    candidates: CandidateSource | None = None

    def replies(self, rows: Sequence[int], ask: Ask, failures: FailureTexts) -> Answers:
        """A message stands for a reply that cannot be read."""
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
        """The seconds so far in which the retriever was at work."""
        if self.candidates is None or (since := self.candidates.asked_at) is None:
            return 0.0
        return (self.candidates.received_at or time.perf_counter()) - since
