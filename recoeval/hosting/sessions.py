"""Sessions, in which calls to users' code run on threads and are timed out.

A session is one life of a host, from its start until its code ends it or has to be stopped.
"""

from __future__ import annotations

import contextvars
import itertools
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from operator import call
from queue import Empty, SimpleQueue
from typing import Any, ClassVar, TypeVar

from recoeval.hosting.user_code import crash_text, import_target, split_target
from recoeval.model.errors import InputError, RecoevalError
from recoeval.model.progress import stage
from recoeval.model.provider import Provider

T = TypeVar("T")
# For a process to start and take in a request. None of it is the plugin's time.
ARRIVAL_SECONDS = 120.0
# An inbox gets (index, result) for each task, and `Lost` if the session ends.
Inbox = SimpleQueue[Any]

# In place of a task's index: the request has arrived, and its time starts.
BEGUN = -1


class Session:
    """A transport for the scheduler. `is_explained` says that a query was blamed for its end."""

    is_alive = True
    is_explained = False
    _is_debugged = False

    def start(self, tasks: Tasks, inbox: Inbox) -> None:
        """Start as many of the tasks as may run at once."""
        raise NotImplementedError

    def send(self, index: int, wait: float) -> None:
        """Start one more after `wait` seconds. Hosted code does so itself, to save a round trip."""

    def abandon(self, index: int) -> bool:
        """Stop waiting for one task. False where that takes the end of the whole session."""
        return False

    def end(self, grace: float = 0) -> None:
        raise NotImplementedError

    def fault(self) -> Lost | None:
        """Return a fault that is about to end the session. It is checked before the last result."""
        return None

    def edited_modules(self) -> list[str]:
        """Return the modules that the next session would load in another version than this one."""
        return []

    def share(self, provider: Provider) -> Provider:
        """The provider in the form that hosted code can be given."""
        return provider

    def running(self) -> AbstractContextManager[None]:
        """Surrounds a wait for hosted code."""
        return nullcontext()

    def paused(self) -> AbstractContextManager[None]:
        """Surrounds recoeval's own work in the middle of a wait for hosted code."""
        return nullcontext()

    def debugger_entered(self) -> None:
        """Lift the time-outs, if a person can be at the debugger's prompt."""
        self._is_debugged = bool(os.environ.get("RECOEVAL_DEBUG")) or os.isatty(0)

    def next_event(self, inbox: Inbox, seconds: float) -> Any:
        """Wait for the next event, and return None once the time is up."""
        try:
            return inbox.get(timeout=max(0, seconds))
        except Empty:
            return inbox.get() if self._is_debugged else None

    def call(self, work: Callable[[], T], timeout: float, *, own_errors: bool = True) -> T:
        """Run `work` in the session and return its result.

        With `own_errors`, a RecoevalError is raised as it is. Any other failure is a HostedError.
        """
        inbox = Inbox()
        with self.running():
            try:
                self.start(Tasks(call, [work]), inbox)
                event = self.next_event(inbox, ARRIVAL_SECONDS)
                if isinstance(event, tuple) and event[0] == BEGUN:
                    event = self.next_event(inbox, timeout)
                if isinstance(event, tuple):
                    event = self.fault() or event
            except BaseException:
                self.end()
                raise
        if not isinstance(event, tuple):
            self.end()
            if event is None:
                raise HostedTimeoutError(f"did not finish within {timeout:g} s")
            raise HostedError(event.message)
        if isinstance(raised := event[1], Raised):
            raise (own_errors and raised.error) or HostedError(raised.message)
        result: T = event[1]
        return result

    def load(self, target: str, setting: str, timeout: float) -> None:
        self.examine(partial(_load, target, setting), target, setting, timeout)

    @stage("loading your code")
    def examine(self, work: Callable[[], T], target: str, setting: str, timeout: float) -> T:
        """Run work that imports or inspects the target, and report any failure as bad input."""
        module, place = split_target(target, setting)[0], f"{setting}={target}"
        try:
            return self.call(work, timeout)
        except HostedTimeoutError as error:
            raise InputError(error.about("the import"), place, "raise its timeout") from None
        except HostedError as error:
            fix = f"make `python -c 'import {module}'` work"
            raise InputError(f"cannot import {module}: {error}", place, fix) from None


@dataclass(frozen=True)
class Lost:
    """The event that a session has ended, with the cause."""

    message: str


@dataclass(frozen=True)
class Raised:
    """The result of a task that failed.

    error         The exception, if it is one of recoeval's own.
    is_outage     The system hung or went away. After a few of these it is given up on.
    is_transient  The same call may succeed later.
    wait          The seconds that the system asked for before that.
    """

    message: str
    error: RecoevalError | None = None
    is_outage: bool = False
    is_transient: bool = False
    wait: float | None = None

    @classmethod
    def of(cls, error: BaseException) -> Raised:
        if isinstance(error, RecoevalError) and type(error).__module__ == RecoevalError.__module__:
            return cls(crash_text(error), error)
        return cls(crash_text(error))


class HostedError(Exception):
    """Hosted code raised an exception, ended its process or ran out of time."""

    def about(self, what: str) -> str:
        return f"{what} failed: {self}"


class HostedTimeoutError(HostedError):
    def about(self, what: str) -> str:
        return f"{what} {self}"


class Callback:
    """A function of this process that hosted code can call, for as long as this object is kept."""

    _numbers = itertools.count()

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.number = function, next(self._numbers)

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


@dataclass(frozen=True)
class Tasks:
    """Calls of `work` on each input, started in order and several at once.

    Each result frees its thread for the next task, so the results tell which are running.
    """

    work: Callable[[Any], Any]
    inputs: Sequence[Any]
    concurrency: int = 1

    def start(self, emit: Callable[[int, Any], None], is_wanted: Callable[[], bool]) -> None:
        waiting, lock, process = iter(range(len(self.inputs))), threading.Lock(), os.getpid()

        def work_through(thread: OwnThread, index: int | None) -> None:
            while index is not None:
                try:
                    result = self.work(self.inputs[index])
                except BaseException as error:
                    result = Raised.of(error)
                if os.getpid() != process:
                    os._exit(0)  # A forked copy came back from the call, and must not answer.
                with lock:
                    done, index = index, next(waiting, None) if is_wanted() else None
                    if index is None:
                        thread.release()
                    emit(done, result)

        emit(BEGUN, None)
        first = [next(waiting) for _ in range(min(self.concurrency, len(self.inputs)))]
        for thread, index in [(OwnThread.borrow(), index) for index in first]:
            thread.submit(partial(work_through, thread, index))


class OwnThread:
    """A daemon thread for calls to users' code, which can be left behind when one hangs.

    The oldest idle thread is used first, so that what a module binds to its thread when it is
    imported, such as a SQLite connection, still works in the calls that follow.
    """

    _idle: ClassVar[list[OwnThread]] = []
    _lock: ClassVar[threading.Lock] = threading.Lock()
    _ages: ClassVar[itertools.count[int]] = itertools.count()

    def __init__(self, *, start: bool = True) -> None:
        """Start a thread. Without `start`, the caller lends its own by calling `serve`."""
        self._tasks: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._age = next(self._ages)
        if start:
            threading.Thread(target=self.serve, name="recoeval-own-code", daemon=True).start()

    @classmethod
    def borrow(cls) -> OwnThread:
        with cls._lock:
            if cls._idle:
                return cls._idle.pop()
        return cls()

    @classmethod
    def forget_all(cls) -> None:
        cls._idle, cls._lock = [], threading.Lock()

    def release(self) -> None:
        with self._lock:
            self._idle.append(self)
            self._idle.sort(key=lambda thread: -thread._age)

    def submit(self, work: Callable[[], object]) -> None:
        self._tasks.put(partial(contextvars.copy_context().run, work))

    def retire(self) -> None:
        """Let the thread end once its current work is done."""
        self._tasks.put(None)

    def serve(self) -> None:
        while (task := self._tasks.get()) is not None:
            task()
            del task  # It may hold a whole case.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=OwnThread.forget_all)


def _load(target: str, setting: str) -> None:
    # Cached bytecode would hide an edit of the same length made within the same second.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        import_target(target, setting)
    finally:
        sys.dont_write_bytecode = before
