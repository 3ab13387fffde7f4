"""Calls to users' systems run on daemon threads, which can be left behind when one hangs.

The oldest idle thread is used first, so that what a module binds to its thread when it is
imported, such as a SQLite connection, still works in the calls that follow.
"""

import contextvars
import itertools
import os
import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import ClassVar


class OwnThread:
    _idle: ClassVar[list["OwnThread"]] = []
    _lock: ClassVar[threading.Lock] = threading.Lock()
    _ages: ClassVar["itertools.count[int]"] = itertools.count()

    def __init__(self, *, start: bool = True) -> None:
        """Without `start`, the caller lends its own thread by calling `serve`."""
        self._tasks: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._age = next(self._ages)
        if start:
            threading.Thread(target=self.serve, name="recoeval-own-code", daemon=True).start()

    @classmethod
    def borrow(cls) -> "OwnThread":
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
        """It ends when its work does, if ever."""
        self._tasks.put(None)

    def serve(self) -> None:
        while (task := self._tasks.get()) is not None:
            task()
            del task  # It may hold a whole case.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=OwnThread.forget_all)
