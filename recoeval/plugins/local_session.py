"""Hosting in this process, for the objects of a program that calls recoeval.

A call that hangs is left behind on its thread. Nothing here can survive a crash in native code.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from recoeval.plugins.recording import DEBUGGER_EVENTS, stamping, watch
from recoeval.plugins.sessions import Inbox, Session
from recoeval.plugins.source_log import SourceLog
from recoeval.plugins.tasks import Tasks

_running: ContextVar["LocalSession | None"] = ContextVar("local_session", default=None)


class LocalHost:
    def __init__(self) -> None:
        self.log = SourceLog()
        self.listener = stamping(self.log.note)
        # Where the hosted code has gone with `os.chdir`. It is there only while it runs.
        self.folder: Path | None = None
        self.may_exit = False

    def session(self) -> Session:
        return LocalSession(self, self.may_exit)

    def replay_on_restart(self, name: str, step: Callable[[Session], object]) -> None:
        """Modules keep their state here."""


class LocalSession(Session):
    def __init__(self, host: LocalHost, may_exit: bool) -> None:
        self.host, self._home, self._may_exit = host, Path.cwd(), may_exit
        _listen()

    def start(self, tasks: Tasks, inbox: Inbox) -> None:
        if self._may_exit:
            tasks = replace(tasks, work=partial(_without_exit, tasks.work))
        token = _running.set(self)
        try:
            tasks.start(lambda index, result: inbox.put((index, result)), lambda: self.is_alive)
        finally:
            _running.reset(token)

    def end(self, grace: float = 0) -> None:
        self.is_alive = False

    @contextmanager
    def running(self) -> Iterator[None]:
        self._enter_folder()
        try:
            with redirect_stdout(sys.stderr):
                yield
        finally:
            self._leave_folder()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._leave_folder()
        try:
            yield
        finally:
            self._enter_folder()

    def _enter_folder(self) -> None:
        with suppress(OSError):
            os.chdir(self.host.folder or self._home)

    def _leave_folder(self) -> None:
        with suppress(OSError):
            self.host.folder = Path.cwd()
        os.chdir(self._home)


def _without_exit(work: Callable[[Any], Any], given: Any) -> Any:
    """`os._exit(0)` would end a test run as a success. Watching for it slows each call down."""
    process, before = os.getpid(), sys.getprofile()

    def watch(frame: object, event: str, function: object) -> None:
        if function is os._exit and event == "c_call" and os.getpid() == process:
            raise SystemExit("it called os._exit")

    sys.setprofile(watch)
    try:
        return work(given)
    finally:
        sys.setprofile(before)


@cache
def _listen() -> None:
    def listener() -> Callable[[str, str], None] | None:
        return None if (session := _running.get()) is None else session.host.listener

    def debugging(*_: object) -> None:
        if (session := _running.get()) is not None:
            session.debugger_entered()

    watch(listener, dict.fromkeys(DEBUGGER_EVENTS, debugging))
