"""One life of a host, from its start until its code ends it or has to be stopped."""

import itertools
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from operator import call
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from recoeval.core.errors import InputError
from recoeval.core.progress import stage
from recoeval.core.provider import Provider
from recoeval.plugins.imports import import_target, split_target
from recoeval.plugins.tasks import BEGUN, Raised, Tasks

T = TypeVar("T")
# For a process to start and take in a request. None of it is the plugin's time.
ARRIVAL_SECONDS = 120.0
# It gets (index, result) for each task, and `Lost` if the session ends.
Inbox = SimpleQueue[Any]


@dataclass(frozen=True)
class Lost:
    message: str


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
        """Asked before a last result is accepted: what the code did may end the session late."""
        return None

    def edited_modules(self) -> list[str]:
        """Those that the next session would load in another version than this one did."""
        return []

    def share(self, provider: Provider) -> Provider:
        """The provider in the form that hosted code can be given."""
        return provider

    def running(self) -> AbstractContextManager[None]:
        """Surrounds a wait for hosted code."""
        return nullcontext()

    def paused(self) -> AbstractContextManager[None]:
        """Surrounds work of ours in the middle of such a wait."""
        return nullcontext()

    def debugger_entered(self) -> None:
        """Time-outs are lifted where a person can be at the prompt."""
        self._is_debugged = bool(os.environ.get("RECOEVAL_DEBUG")) or os.isatty(0)

    def next_event(self, inbox: Inbox, seconds: float) -> Any:
        """None once the time is up."""
        try:
            return inbox.get(timeout=max(0, seconds))
        except Empty:
            return inbox.get() if self._is_debugged else None

    def call(self, work: Callable[[], T], timeout: float, *, own_errors: bool = True) -> T:
        """With `own_errors`, a RecoevalError is raised as it is. All else is a HostedError."""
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
        """For work that imports the target or looks at it. Any failure of that is bad input."""
        module, place = split_target(target, setting)[0], f"{setting}={target}"
        try:
            return self.call(work, timeout)
        except HostedTimeoutError as error:
            raise InputError(error.about("the import"), place, "raise its timeout") from None
        except HostedError as error:
            fix = f"make `python -c 'import {module}'` work"
            raise InputError(f"cannot import {module}: {error}", place, fix) from None


def _load(target: str, setting: str) -> None:
    # Cached bytecode would hide an edit of the same length made within the same second.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        import_target(target, setting)
    finally:
        sys.dont_write_bytecode = before
