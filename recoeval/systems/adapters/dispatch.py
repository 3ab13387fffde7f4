"""The scheduler's transport for a service or a program: a thread and a line for each call."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from recoeval.core.context import Context
from recoeval.core.plugin import Query
from recoeval.plugins.sessions import Inbox, Session
from recoeval.plugins.supervision import Limits, Rows, Scheduler
from recoeval.plugins.tasks import BEGUN, Raised, Tasks
from recoeval.plugins.threads import OwnThread
from recoeval.systems.adapters.asking import Asking, FailureTexts
from recoeval.systems.adapters.failures import CallError, OutageError
from recoeval.systems.adapters.own_system import OwnSystem
from recoeval.systems.adapters.wire import Wire


class Line(Protocol):
    """Carries one call at a time to the system."""

    def ask(self, queries: Sequence[Query], given: Any) -> Sequence[Any]:
        """A reply for each query. `given` is a retriever's depth, or each query's candidates."""

    def close(self, *, is_hung: bool) -> None: ...


@dataclass(frozen=True, eq=False)
class _Lane:
    line: Line
    thread: OwnThread = field(default_factory=OwnThread)
    is_closed: threading.Event = field(default_factory=threading.Event)

    def close(self, *, is_hung: bool) -> None:
        self.is_closed.set()
        self.thread.retire()
        self.line.close(is_hung=is_hung)


class _Lines(Session):
    """Unlike a process, it can abandon one call while the others go on."""

    def __init__(self, open_line: Callable[[], Line]) -> None:
        self._open_line, self._failures = open_line, FailureTexts()
        self._idle: list[_Lane] = []
        self._busy: dict[int, _Lane] = {}
        self._of_thread = threading.local()

    def answer(self, asking: Asking, rows: Rows) -> Any:
        try:
            return asking.replies(rows, self._of_thread.line.ask, self._failures)
        except CallError as error:
            is_outage = isinstance(error, OutageError)
            return Raised(str(error), None, is_outage, error.is_passing, error.wait)
        except BaseException as error:
            return Raised(self._failures.text(error))

    def start(self, tasks: Tasks, inbox: Inbox) -> None:
        self._tasks, self._inbox = tasks, inbox
        inbox.put((BEGUN, None))
        for index in range(min(tasks.concurrency, len(tasks.inputs))):
            self.send(index, 0)

    def send(self, index: int, wait: float) -> None:
        lane = self._busy[index] = self._idle.pop() if self._idle else _Lane(self._open_line())
        work, inbox = partial(self._tasks.work, self._tasks.inputs[index]), self._inbox

        def call() -> None:
            self._of_thread.line = lane.line
            if not (wait and lane.is_closed.wait(wait)):
                inbox.put([lane, index, work()])

        lane.thread.submit(call)

    def next_event(self, inbox: Inbox, seconds: float) -> Any:
        """Skip the late result of an abandoned call, whose task may have been sent again."""
        deadline = time.monotonic() + seconds
        while isinstance(event := super().next_event(inbox, deadline - time.monotonic()), list):
            lane, index, result = event
            if self._busy.get(index) is lane:
                self._idle.append(self._busy.pop(index))
                return index, result
        return event

    def abandon(self, index: int) -> bool:
        self._busy.pop(index).close(is_hung=True)
        return True

    def end(self, grace: float = 0) -> None:
        for index in list(self._busy):
            self.abandon(index)
        while self._idle:
            self._idle.pop().close(is_hung=False)


def over_lines(open_line: Callable[[], Line], wire: Wire, hint: str, context: Context) -> OwnSystem:
    lines = _Lines(open_line)
    context.on_close(lines.end)
    scheduler = Scheduler(lambda: lines, "system")
    limits = Limits(wire.timeout, wire.concurrency, hint, wire.retries)
    return OwnSystem(
        context, wire.role, scheduler, limits, lines.answer, dedupe=wire.dedupe, is_json=True
    )
