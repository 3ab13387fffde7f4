"""Where users' code runs. The command line imports this module always, so it stays light.

with hosted():                      # one child for the block, started when first needed
    ...
old = ChildHost(Launch(folder=checkout))
with old.current():                 # hosts live side by side
    ...
old.close()
"""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self

if TYPE_CHECKING:
    from recoeval.plugins.sessions import Session
    from recoeval.plugins.sources import SourceLog

# For a plugin's exit handlers and threads to finish.
_GRACE_SECONDS = 5.0


@dataclass(frozen=True)
class Launch:
    """How users' code is started.

    folder       Where it runs and is imported from. None is the current folder.
    interpreter  None is this one, with this `sys.path`. Another needs recoeval's dependencies.
    path         Entries to put first on `sys.path`, relative to `folder`.
    environment  Variables to add to those of this process.
    """

    folder: Path | None = None
    interpreter: Path | None = None
    path: tuple[Path, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)


class Host(Protocol):
    def session(self) -> "Session":
        """A live one."""

    def replay_on_restart(self, name: str, step: "Callable[[Session], object]") -> None:
        """For work that may have left state in a module. It replaces the last one of that name."""


class ChildHost:
    """One child process at a time, so that a module and its state serve all jobs."""

    def __init__(self, launch: Launch | None = None, log: "SourceLog | None" = None) -> None:
        launch = launch or Launch()
        self.launch = replace(launch, folder=(launch.folder or Path()).absolute())
        self._session: Session | None = None
        self._log = log
        self._replays: dict[str, Callable[[Session], object]] = {}
        self._lock = threading.RLock()

    @property
    def was_used(self) -> bool:
        return self._log is not None

    @property
    def log(self) -> "SourceLog":
        from recoeval.plugins.sources import SourceLog

        self._log = self._log or SourceLog()
        return self._log

    def session(self) -> "Session":
        from recoeval.plugins.child_session import ChildSession

        with self._lock:
            if self._session is None or not self._session.is_alive:
                self.close(at_once=True)
                self._session = session = ChildSession(self.launch, self.log)
                for name, step in list(self._replays.items()):
                    del self._replays[name]  # One that fails is not tried again.
                    step(session)
                    self._replays[name] = step
            assert self._session is not None
            return self._session

    def replay_on_restart(self, name: str, step: "Callable[[Session], object]") -> None:
        self._replays.pop(name, None)
        self._replays[name] = step

    @contextmanager
    def current(self) -> Iterator[Self]:
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)

    def close(self, *, at_once: bool = False) -> None:
        """Ends the child and all that it started."""
        session, self._session = self._session, None
        if session is not None:
            session.end(0 if at_once else _GRACE_SECONDS)


_current: ContextVar[ChildHost | None] = ContextVar("host", default=None)


@contextmanager
def hosted(launch: Launch | None = None) -> Iterator[ChildHost]:
    """Within the block, none of the user's code is run or imported by this process."""
    host = ChildHost(launch)
    try:
        with host.current():
            yield host
    except KeyboardInterrupt:
        host.close(at_once=True)
        raise
    finally:
        host.close()


def current_launch() -> Launch:
    host = _current.get()
    return Launch() if host is None else host.launch


def host_for(target: str, setting: str, timeout: float) -> Host:
    """The host in which `target` has been imported."""
    host = _current.get()
    if host is None or sys.platform == "win32":
        from recoeval.plugins import calling_program

        return calling_program.host_for(target, setting, timeout)
    host.session().load(target, setting, timeout)
    return host


def current_logs() -> "list[SourceLog]":
    if (host := _current.get()) is not None and sys.platform != "win32":
        return [host.log] if host.was_used else []
    default = sys.modules.get("recoeval.plugins.calling_program")
    return [] if default is None else list(default.logs())
