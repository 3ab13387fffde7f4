"""Runs hosted code on many queries, so that a crash or a hang fails only the query at fault."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from threading import Lock
from typing import Any, TypeVar

from recoeval.core.errors import IncompleteError, RecoevalError
from recoeval.plugins.child_host import Host
from recoeval.plugins.sessions import ARRIVAL_SECONDS, Inbox, Lost, Session
from recoeval.plugins.source_log import short_path
from recoeval.plugins.tasks import BEGUN, Raised, Tasks

T = TypeVar("T")
Rows = tuple[int, ...]
Work = Callable[[Rows], Any]
# Given the rows of a task with what `Work` returned for them, or with `Raised`.
Finished = Callable[[Rows, Any], None]
OUTAGES_IN_A_ROW = 3
OUTAGES_IN_ALL = 20


class Outages:
    """Counts time-outs and lost connections or processes, each of which is slow."""

    def __init__(self, subject: str) -> None:
        self._subject = subject
        self._in_a_row = self._in_all = 0
        self.given_up: str | None = None

    def count(self, *, is_outage: bool) -> None:
        self._in_a_row = self._in_a_row + 1 if is_outage else 0
        self._in_all += is_outage
        if self._in_a_row >= OUTAGES_IN_A_ROW or self._in_all >= OUTAGES_IN_ALL:
            self.given_up = f"not asked: gave up on the {self._subject} after repeated failures"


@dataclass(frozen=True)
class Limits:
    timeout: float
    concurrency: int = 1
    hint: str = ""


@dataclass(frozen=True)
class _Stop:
    """How a round ended early. `message` is None where another's query ended the session."""

    running: list[Rows]
    waiting: Sequence[Rows]
    message: str | None


class Supervisor:
    """`set_up` readies each session, the first one at once."""

    def __init__(self, host: Host, set_up: Callable[[Session], None], subject: str) -> None:
        self._host, self._set_up, self._limits = host, set_up, Limits(0)
        self._outages = Outages(subject)
        self._inbox, self._one_run = Inbox(), Lock()
        self._is_running = False
        self.session = host.session()
        set_up(self.session)

    def run(self, work: Work, tasks: Sequence[Rows], limits: Limits, finished: Finished) -> None:
        with self._one_run:
            self._limits = limits
            self._run(work, tasks, limits.concurrency, finished)

    def off_the_clock(self, work: Callable[[], T]) -> T:
        """For a call that needs work of ours done. A failure of that work ends the whole `run`."""
        if not self._is_running:
            raise IncompleteError("candidates can be read only while a query is answered")
        future: Future[T] = Future()

        def serve() -> None:
            try:
                future.set_result(work())
            except BaseException:
                future.cancel()
                raise

        self._inbox.put(serve)
        return future.result()

    def _run(self, work: Work, tasks: Sequence[Rows], concurrency: int, finished: Finished) -> None:
        while tasks:
            if (refusal := self._outages.given_up or self._revive()) is not None:
                for rows in tasks:
                    finished(rows, Raised(refusal))
                return
            if (stop := self._round(Tasks(work, tasks, concurrency), finished)) is None:
                return
            tasks = stop.waiting
            if stop.message is None:
                tasks = [*stop.running, *tasks]
            else:
                self._blame(work, stop.running, stop.message, finished)

    def _blame(self, work: Work, running: list[Rows], message: str, finished: Finished) -> None:
        """Several suspects are asked again one at a time. The fault counts even if all succeed."""
        suspects = [(row,) for rows in running for row in rows]
        results: dict[Rows, Any] = {}
        if len(suspects) > 1:
            self._run(work, suspects, 1, results.__setitem__)
            what = "batch that starts with it" if len(running) == 1 else "calls that ran with it"
            message = f"the {what} failed: {message}"
        if not any(isinstance(result, Raised) for result in results.values()):
            self._outages.count(is_outage=True)
            results[suspects[0]] = Raised(message)
        for rows, result in results.items():
            finished(rows, result)

    def _revive(self) -> str | None:
        """Returns why there is no session to go on in."""
        if self.session.is_alive:
            return None
        try:
            if edited := self.session.edited_modules():
                raise IncompleteError(f"{short_path(edited[0])} was edited during the run")
            session = self._host.session()
            self._set_up(session)
            self.session = session
        except RecoevalError as error:
            self._outages.given_up = f"not asked: it could not be started again: {error.cause}"
        return self._outages.given_up

    def _round(self, tasks: Tasks, finished: Finished) -> _Stop | None:
        session, self._inbox, self._is_running = self.session, Inbox(), True
        try:
            with session.running():
                session.start(tasks, self._inbox)
                stop = self._follow(tasks, finished)
        except BaseException:
            session.end()
            raise
        finally:
            self._is_running = False
        if stop is not None:
            session.is_explained = True
            session.end()
        return stop

    def _follow(self, tasks: Tasks, finished: Finished) -> _Stop | None:
        session, inbox, limits, now = self.session, self._inbox, self._limits, time.monotonic
        total = len(tasks.inputs)
        started = min(tasks.concurrency, total)
        # In the order of their starts, so the first is due first.
        due = dict.fromkeys(range(started), now() + ARRIVAL_SECONDS)
        while due:
            event = session.next_event(inbox, next(iter(due.values())) - now())
            if isinstance(event, tuple) and event[0] != BEGUN and (started, len(due)) == (total, 1):
                event = session.fault() or event
            if event is None or isinstance(event, Lost):
                late = f"timed out: no reply within {limits.timeout:g} s{limits.hint}"
                message = late if event is None else event.message
                running = [tasks.inputs[index] for index in due]
                waiting = tasks.inputs[started:]
                return _Stop(running, waiting, None if session.is_explained else message)
            if callable(event):
                since = now()
                with session.paused():
                    event()
                pause = now() - since
                due = {index: moment + pause for index, moment in due.items()}
            elif event[0] == BEGUN:
                due = dict.fromkeys(due, now() + limits.timeout)
            else:
                del due[event[0]]
                if started < total:
                    due[started] = now() + limits.timeout
                    started += 1
                self._outages.count(is_outage=False)
                finished(tasks.inputs[event[0]], event[1])
        return None
