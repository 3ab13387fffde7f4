"""Calls to a service or a program: a bounded number at once, each under a time-out."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from queue import Empty, SimpleQueue
from threading import Event, Lock
from typing import Any, Protocol, TypeVar

from recoeval.core.context import Activity, Context
from recoeval.core.plugin import Query
from recoeval.core.retries import LONGEST_WAIT
from recoeval.plugins.supervision import Outages, Rows
from recoeval.plugins.threads import OwnThread
from recoeval.systems.adapters.asking import Asking, FailureTexts
from recoeval.systems.adapters.failures import CallError, OutageError
from recoeval.systems.adapters.own_system import Answered, OwnSystem, Timing
from recoeval.systems.adapters.wire import Wire

T = TypeVar("T")
logger = logging.getLogger(__name__)


class Line(Protocol):
    """Carries one call at a time to the system."""

    def ask(self, queries: Sequence[Query], given: Any) -> Sequence[Any]:
        """A reply for each query. `given` is a retriever's depth, or each query's candidates."""

    def close(self, *, is_hung: bool) -> None: ...


@dataclass(frozen=True)
class _Task:
    index: int
    call: Callable[[Line], Any]
    retries: int = 0
    seconds: float = 0.0


@dataclass(eq=False)
class _Lane:
    thread: OwnThread
    line: Line
    task: _Task | None = None
    started: float = 0.0
    is_dropped: Event = field(default_factory=Event)


Finished = Callable[[int, Any, float], None]


class Dispatcher:
    """All bookkeeping happens on the thread that calls `run`; the others only make calls."""

    def __init__(
        self, open_line: Callable[[], Line], wire: Wire, hang_hint: str, activity: Activity
    ) -> None:
        self._role, self._retries, self._activity = wire.role, wire.retries, activity
        self._sent_again = 0
        self._open_line, self._concurrency = open_line, wire.concurrency
        self._timeout, self._hang_hint = wire.timeout, hang_hint
        self._lanes: list[_Lane] = []
        self._inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._one_run = Lock()
        self._pause: tuple[float, float | None] = (0.0, None)
        self._outages, self._failures = Outages("system"), FailureTexts()

    def run(self, asking: Asking, batches: Sequence[Rows], answered: Answered) -> None:
        began: dict[int, float] = {}

        def call(rows: Rows, line: Line) -> Any:
            return asking.replies(rows, line.ask, self._failures)

        def finished(index: int, result: Any, seconds: float) -> None:
            is_error = isinstance(result, BaseException)
            timing = Timing(seconds, began.pop(index), time.monotonic())
            answered(batches[index], self._failures.text(result) if is_error else result, timing)

        with self._one_run:
            self._sent_again = 0
            for index, rows in enumerate(batches):
                while len(self._busy()) == self._concurrency:
                    self._wait(finished)
                began[index] = time.monotonic()
                if self._outages.given_up is None:
                    self._start(_Task(index, partial(call, rows)), finished)
                else:
                    finished(index, CallError(self._outages.given_up), 0.0)
            while self._busy():
                self._wait(finished)
            if self._sent_again:
                message = "The %s needed %d retries. Latencies count every attempt, but no waits."
                logger.warning(message, self._role, self._sent_again)

    def off_the_clock(self, work: Callable[[], T]) -> T:
        """For a call that needs work of ours done. A failure of that work ends the whole `run`."""
        future: Future[T] = Future()

        def serve() -> None:
            lost, since = self._pause[0], time.perf_counter()
            self._pause = lost, since
            result = work()
            self._pause = lost + time.perf_counter() - since, None
            future.set_result(result)

        self._inbox.put(serve)
        return future.result()

    def close(self) -> None:
        while self._lanes:
            self._drop(self._lanes[-1])

    def _clock(self) -> float:
        lost, paused_at = self._pause
        return (paused_at or time.perf_counter()) - lost

    def _busy(self) -> list[_Lane]:
        return [lane for lane in self._lanes if lane.task is not None]

    def _start(self, task: _Task, finished: Finished, wait: float = 0.0) -> None:
        lane = next((lane for lane in self._lanes if lane.task is None), None)
        if lane is None:
            lane = _Lane(OwnThread(), self._open_line())
            self._lanes.append(lane)
        wait = max(wait, self._retries.held_back())
        lane.task, lane.started = task, self._clock() + wait

        def call() -> None:
            if wait and lane.is_dropped.wait(wait):
                return
            started = self._clock()
            try:
                result = task.call(lane.line)
            except BaseException as error:
                result = error
            self._inbox.put(partial(self._land, lane, result, self._clock() - started, finished))

        lane.thread.submit(call)

    def _wait(self, finished: Finished) -> None:
        oldest = min(self._busy(), key=lambda lane: lane.started)
        try:
            event = self._inbox.get(timeout=max(0, oldest.started + self._timeout - self._clock()))
        except Empty:
            task = oldest.task
            self._drop(oldest)
            cause = f"timed out: no reply within {self._timeout:g} s{self._hang_hint}"
            assert task is not None
            self._settle(
                task, OutageError(cause, is_passing=self._retries.timeouts), self._timeout, finished
            )
        else:
            event()

    def _land(self, lane: _Lane, result: Any, seconds: float, finished: Finished) -> None:
        if lane in self._lanes and (task := lane.task) is not None:
            lane.task = None
            self._settle(task, result, seconds, finished)

    def _settle(self, task: _Task, result: Any, seconds: float, finished: Finished) -> None:
        may_retry = self._retries.retries and isinstance(result, CallError) and result.is_passing
        if not may_retry:
            self._retries.note_answer()
        elif (result.wait or 0) > LONGEST_WAIT:
            result = CallError(f"{result}; it asks for a wait of more than {LONGEST_WAIT:g} s")
        elif self._outages.given_up is None:
            wait = self._retries.wait_after(task.retries + 1, result.wait)
            if wait is not None:
                self._sent_again += 1
                self._activity.retries += 1
                self._activity.retry_seconds += seconds + wait
                again = replace(task, retries=task.retries + 1, seconds=task.seconds + seconds)
                self._start(again, finished, wait)
                return
        # A fault that outlasts its retries is as slow as a time-out, and counts as one.
        self._outages.count(is_outage=bool(may_retry) or isinstance(result, OutageError))
        finished(task.index, result, task.seconds + seconds)

    def _drop(self, lane: _Lane) -> None:
        self._lanes.remove(lane)
        lane.is_dropped.set()
        lane.thread.retire()
        lane.line.close(is_hung=lane.task is not None)


def over_lines(open_line: Callable[[], Line], wire: Wire, hint: str, context: Context) -> OwnSystem:
    dispatcher = Dispatcher(open_line, wire, hint, context.activity)
    context.on_close(dispatcher.close)
    return OwnSystem(context, dispatcher, dedupe=wire.dedupe, mapping_key=f"{wire.role}.reply")
