"""Calls to a service or a program: a bounded number at once, each under a time-out."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from threading import Lock
from typing import Any, Protocol, TypeVar

from recoeval.core.context import Context
from recoeval.core.plugin import Query
from recoeval.plugins.supervision import Outages, Rows
from recoeval.plugins.threads import OwnThread
from recoeval.systems.adapters.asking import Asking, FailureTexts
from recoeval.systems.adapters.failures import CallError, OutageError
from recoeval.systems.adapters.own_system import Answered, OwnSystem
from recoeval.systems.adapters.wire import Wire

T = TypeVar("T")


class Line(Protocol):
    """Carries one call at a time to the system."""

    def ask(self, queries: Sequence[Query], given: Any) -> Sequence[Any]:
        """A reply for each query. `given` is a retriever's depth, or each query's candidates."""

    def close(self, *, is_hung: bool) -> None: ...


@dataclass(eq=False)
class _Lane:
    thread: OwnThread
    line: Line
    task: int | None = None
    started: float = 0.0


Finished = Callable[[int, Any, float], None]


class Dispatcher:
    """All bookkeeping happens on the thread that calls `run`; the others only make calls."""

    def __init__(self, open_line: Callable[[], Line], wire: Wire, hang_hint: str) -> None:
        self._open_line, self._concurrency = open_line, wire.concurrency
        self._timeout, self._hang_hint = wire.timeout, hang_hint
        self._lanes: list[_Lane] = []
        self._inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._one_run = Lock()
        self._pause: tuple[float, float | None] = (0.0, None)
        self._outages, self._failures = Outages("system"), FailureTexts()

    def run(self, asking: Asking, batches: Sequence[Rows], answered: Answered) -> None:
        def call(rows: Rows, line: Line) -> Any:
            return asking.replies(rows, line.ask, self._failures)

        def finished(index: int, result: Any, seconds: float) -> None:
            is_error = isinstance(result, BaseException)
            answered(batches[index], self._failures.text(result) if is_error else result, seconds)

        with self._one_run:
            for index, rows in enumerate(batches):
                while len(self._busy()) == self._concurrency:
                    self._wait(finished)
                if self._outages.given_up is None:
                    self._start(index, partial(call, rows), finished)
                else:
                    finished(index, CallError(self._outages.given_up), 0.0)
            while self._busy():
                self._wait(finished)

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

    def _start(self, index: int, task: Callable[[Line], Any], finished: Finished) -> None:
        lane = next((lane for lane in self._lanes if lane.task is None), None)
        if lane is None:
            lane = _Lane(OwnThread(), self._open_line())
            self._lanes.append(lane)
        lane.task, lane.started = index, self._clock()

        def call() -> None:
            started = self._clock()
            try:
                result = task(lane.line)
            except BaseException as error:
                result = error
            self._inbox.put(partial(self._land, lane, result, self._clock() - started, finished))

        lane.thread.submit(call)

    def _wait(self, finished: Finished) -> None:
        oldest = min(self._busy(), key=lambda lane: lane.started)
        try:
            event = self._inbox.get(timeout=max(0, oldest.started + self._timeout - self._clock()))
        except Empty:
            index = oldest.task
            self._drop(oldest)
            error = OutageError(f"timed out: no reply within {self._timeout:g} s{self._hang_hint}")
            self._outages.count(is_outage=True)
            assert index is not None
            finished(index, error, self._timeout)
        else:
            event()

    def _land(self, lane: _Lane, result: Any, seconds: float, finished: Finished) -> None:
        if lane in self._lanes and (index := lane.task) is not None:
            lane.task = None
            self._outages.count(is_outage=isinstance(result, OutageError))
            finished(index, result, seconds)

    def _drop(self, lane: _Lane) -> None:
        self._lanes.remove(lane)
        lane.thread.retire()
        lane.line.close(is_hung=lane.task is not None)


def over_lines(open_line: Callable[[], Line], wire: Wire, hint: str, context: Context) -> OwnSystem:
    dispatcher = Dispatcher(open_line, wire, hint)
    context.on_close(dispatcher.close)
    return OwnSystem(context, dispatcher)
