"""The hosted side of a request: its tasks are worked through in order, several at once."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import Any

from recoeval.core.errors import RecoevalError
from recoeval.plugins.messages import crash_text
from recoeval.plugins.threads import OwnThread

# In place of a task's index: the request has arrived, and its time starts.
BEGUN = -1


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
    def of(cls, error: BaseException) -> "Raised":
        if isinstance(error, RecoevalError) and type(error).__module__ == RecoevalError.__module__:
            return cls(crash_text(error), error)
        return cls(crash_text(error))


@dataclass(frozen=True)
class Tasks:
    """Each result frees its thread for the next task, so the results tell which are running."""

    work: Callable[[Any], Any]
    inputs: Sequence[Any]
    concurrency: int = 1

    def start(self, emit: Callable[[int, Any], None], is_wanted: Callable[[], bool]) -> None:
        waiting, lock, process = iter(range(len(self.inputs))), Lock(), os.getpid()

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
