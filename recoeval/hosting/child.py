"""The host that runs users' code in a child process. It is cheap to import until it starts one."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self

from recoeval.hosting.launch import Launch
from recoeval.hosting.source_log import SourceLog

if TYPE_CHECKING:
    from recoeval.hosting.sessions import Session

# For a plugin's exit handlers and threads to finish.
_GRACE_SECONDS = 5.0


class Host(Protocol):
    """A place where users' code runs. It gives one live session after another."""

    def session(self) -> Session:
        """Return a live session, starting one if needed."""

    def replay_on_restart(self, name: str, step: Callable[[Session], object]) -> None:
        """Repeat `step` in each new session, to restore state.

        It replaces the last of that name.
        """


class ChildHost:
    """A host with one child process at a time, so that a module and its state serve all jobs."""

    def __init__(self, launch: Launch | None = None, log: SourceLog | None = None) -> None:
        launch = launch or Launch()
        self.launch = replace(launch, folder=(launch.folder or Path()).absolute())
        self._session: Session | None = None
        self._log = log
        self._replays: dict[str, Callable[[Session], object]] = {}
        self._companions: dict[Hashable, ChildHost] = {}
        self._lock = threading.RLock()

    @property
    def was_used(self) -> bool:
        return self._log is not None

    @property
    def log(self) -> SourceLog:
        self._log = self._log or SourceLog()
        return self._log

    def session(self) -> Session:
        from recoeval.hosting.child_session import ChildSession

        with self._lock:
            if self._session is None or not self._session.is_alive:
                self._end_session(at_once=True)
                self._session = session = ChildSession(self.launch, self.log)
                for name, step in list(self._replays.items()):
                    del self._replays[name]  # One that fails is not tried again.
                    step(session)
                    self._replays[name] = step
            assert self._session is not None
            return self._session

    def load(self, target: str, setting: str, timeout: float) -> None:
        self.session().load(target, setting, timeout)

    def companion(self, key: Hashable, make: Callable[[], ChildHost]) -> ChildHost:
        """A host for code that needs other surroundings. It is closed with this one."""
        with self._lock:
            if key not in self._companions:
                self._companions[key] = make()
            return self._companions[key]

    def replay_on_restart(self, name: str, step: Callable[[Session], object]) -> None:
        self._replays.pop(name, None)
        self._replays[name] = step

    @contextmanager
    def current(self) -> Iterator[Self]:
        token = current_host.set(self)
        try:
            yield self
        finally:
            current_host.reset(token)

    def close(self, *, at_once: bool = False) -> None:
        """Ends the child and all that it started."""
        try:
            self.close_companions(at_once=at_once)
        finally:
            self._end_session(at_once=at_once)

    def close_companions(self, *, at_once: bool = False) -> None:
        while self._companions:
            self._companions.popitem()[1].close(at_once=at_once)

    def _end_session(self, *, at_once: bool) -> None:
        session, self._session = self._session, None
        if session is not None:
            session.end(0 if at_once else _GRACE_SECONDS)


current_host: ContextVar[ChildHost | None] = ContextVar("host", default=None)
