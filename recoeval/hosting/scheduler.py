"""The scheduler for calls to users' code, services and programs.

It keeps a bounded number of calls running, times each out, retries transient faults, and gives up
on a system that keeps failing. A crash or a hang fails only the query at fault. A `Session` is the
transport: a child process, this process, or the connections to a service or a program.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any, TypeVar

from recoeval.hosting.sessions import ARRIVAL_SECONDS, BEGUN, Inbox, Lost, Raised, Session, Tasks
from recoeval.hosting.source_log import short_path
from recoeval.io.retries import LONGEST_WAIT, RetryPolicy
from recoeval.model.errors import IncompleteError, RecoevalError

T = TypeVar("T")
Rows = tuple[int, ...]
Work = Callable[[Rows], Any]
# Given the rows of a task with what `Work` returned for them, or with `Raised`.
Finished = Callable[[Rows, Any], None]
# Given the rows of a failed attempt, its seconds, and the wait before the next if there is one.
AttemptFailed = Callable[[Rows, float, float | None], None]
OUTAGES_IN_A_ROW = 3
OUTAGES_IN_ALL = 20


@dataclass(frozen=True)
class Limits:
    """The time-out, concurrency and retries of calls. `hint` follows the message of a time-out."""

    timeout: float
    concurrency: int = 1
    hint: str = ""
    retries: RetryPolicy = field(default_factory=RetryPolicy)


class Scheduler:
    """Runs calls in one session after another.

    All bookkeeping is on the thread that calls `run`.

    `open_session` returns a session that is ready for calls. It is called at once, and again
    whenever a session has ended.
    """

    def __init__(self, open_session: Callable[[], Session], subject: str) -> None:
        self._open_session, self._subject = open_session, subject
        self._outages_in_a_row = self._outages = 0
        self._given_up: str | None = None
        self._inbox: Inbox | None = None
        self._one_run = Lock()
        self._session = open_session()

    def run(
        self,
        work: Work,
        inputs: Sequence[Rows],
        limits: Limits,
        finished: Finished,
        attempt_failed: AttemptFailed = lambda *_: None,
    ) -> None:
        with self._one_run:
            self._limits, self._attempt_failed = limits, attempt_failed
            self._run(Tasks(work, inputs, limits.concurrency), finished)

    def off_the_clock(self, work: Callable[[], T]) -> T:
        """Do work of ours that a call needs, with time-outs paused. Its failure ends the `run`."""
        if (inbox := self._inbox) is None:
            raise IncompleteError("candidates can be read only while a query is answered")
        future: Future[T] = Future()

        def serve() -> None:
            try:
                future.set_result(work())
            except BaseException:
                future.cancel()
                raise

        inbox.put(serve)
        return future.result()

    def _run(self, tasks: Tasks, finished: Finished) -> None:
        while tasks.inputs and self._has_session():
            session, self._inbox = self._session, Inbox()
            try:
                with session.running():
                    session.start(tasks, self._inbox)
                    running, waiting, fault = self._follow(tasks, self._inbox, finished)
            except BaseException:
                session.end()
                raise
            finally:
                self._inbox = None
            if running:
                # The session may have been ended by a query of another system that shares it.
                was_explained, session.is_explained = session.is_explained, True
                session.end()
                if was_explained:
                    waiting = [*running, *waiting]
                else:
                    self._blame(tasks.work, running, fault, finished)
            tasks = replace(tasks, inputs=waiting)
        for rows in tasks.inputs:
            finished(rows, Raised(f"not asked: {self._given_up}"))

    def _follow(
        self, tasks: Tasks, inbox: Inbox, finished: Finished
    ) -> tuple[list[Rows], Sequence[Rows], str]:
        """Return the tasks that were lost with the session, those not started, and the cause."""
        session, limits, now = self._session, self._limits, time.monotonic
        late = f"timed out: no reply within {limits.timeout:g} s{limits.hint}"
        total, attempts = len(tasks.inputs), Counter[int]()
        started = min(tasks.concurrency, total)
        due = dict.fromkeys(range(started), now() + ARRIVAL_SECONDS)

        def send(index: int, wait: float) -> None:
            due[index] = now() + wait + limits.timeout
            session.send(index, wait)

        while due:
            first = min(due, key=due.__getitem__)
            event = session.next_event(inbox, due[first] - now())
            if event is None and session.abandon(first):
                event = first, Raised(late, is_outage=True, is_transient=limits.retries.timeouts)
            if isinstance(event, tuple) and event[0] != BEGUN and (started, len(due)) == (total, 1):
                event = session.fault() or event
            if event is None or isinstance(event, Lost):
                running = [tasks.inputs[index] for index in due]
                return running, tasks.inputs[started:], late if event is None else event.message
            if callable(event):
                since = now()
                with session.paused():
                    event()
                pause = now() - since
                due.update({index: moment + pause for index, moment in due.items()})
                continue
            index, result = event
            if index == BEGUN:
                due.update(dict.fromkeys(due, now() + limits.timeout))
                continue
            deadline = due.pop(index)
            if isinstance(result, Raised):
                attempts[index] += 1
                result, wait = self._retry_or_fail(result, attempts[index])
                self._attempt_failed(tasks.inputs[index], now() - deadline + limits.timeout, wait)
                if wait is not None:
                    send(index, wait)
                    continue
            self._count(is_outage=isinstance(result, Raised) and result.is_outage)
            if started < total and self._given_up is None:
                send(started, limits.retries.held_back())
                started += 1
            finished(tasks.inputs[index], result)
        return [], tasks.inputs[started:], ""

    def _retry_or_fail(self, fault: Raised, attempts: int) -> tuple[Raised, float | None]:
        """Return the fault as it is to be reported, and the wait if it is retried instead."""
        policy, message = self._limits.retries, fault.message
        if not (fault.is_transient and policy.retries) or self._given_up is not None:
            return fault, None
        if (fault.wait or 0) > LONGEST_WAIT:
            message += f"; it asks for a wait of more than {LONGEST_WAIT:g} s"
        # A fault that outlasts its retries is as slow as a time-out, and counts as one.
        return Raised(message, is_outage=True), policy.wait_after(attempts, fault.wait)

    def _count(self, *, is_outage: bool) -> None:
        if not is_outage:
            self._outages_in_a_row = 0
            self._limits.retries.note_answer()
            return
        self._outages_in_a_row += 1
        self._outages += 1
        if self._outages_in_a_row >= OUTAGES_IN_A_ROW or self._outages >= OUTAGES_IN_ALL:
            self._given_up = f"gave up on the {self._subject} after repeated failures"

    def _blame(self, work: Work, running: list[Rows], message: str, finished: Finished) -> None:
        """Find the query that ended a session, by asking the suspects again one at a time.

        The fault counts even if all of them then succeed.
        """
        suspects = [(row,) for rows in running for row in rows]
        results: dict[Rows, Any] = {}
        if len(suspects) > 1:
            self._run(Tasks(work, suspects), results.__setitem__)
            what = "batch that starts with it" if len(running) == 1 else "calls that ran with it"
            message = f"the {what} failed: {message}"
        if not any(isinstance(result, Raised) for result in results.values()):
            self._count(is_outage=True)
            results[suspects[0]] = Raised(message)
        for rows, result in results.items():
            finished(rows, result)

    def _has_session(self) -> bool:
        """Replace a session that has ended. False once the system has been given up on."""
        if self._given_up is None and not self._session.is_alive:
            try:
                if edited := self._session.edited_modules():
                    raise IncompleteError(f"{short_path(edited[0])} was edited during the run")
                self._session = self._open_session()
            except RecoevalError as error:
                self._given_up = f"it could not be started again: {error.cause}"
        return self._given_up is None
