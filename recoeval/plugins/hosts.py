"""Where users' code runs. The command line imports this module always, so it stays light.

with hosted():                      # one child for the block, started when first needed
    ...
old = ChildHost(Launch(folder=checkout))
with old.current():                 # hosts live side by side
    ...
old.close()
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from recoeval.plugins.child_host import ChildHost, Host, current_host
from recoeval.plugins.launch import Launch

if TYPE_CHECKING:
    from recoeval.plugins.source_log import SourceLog

__all__ = [
    "ChildHost",
    "Launch",
    "child_host",
    "current_launch",
    "current_logs",
    "end_of_run",
    "host_for",
    "hosted",
]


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
    host = current_host.get()
    return Launch() if host is None else host.launch


def child_host() -> ChildHost:
    """The current host, or else the child that serves the calling program."""
    if (host := current_host.get()) is not None:
        return host
    from recoeval.plugins import calling_program

    return calling_program.child_host()


def end_of_run() -> None:
    """The calling program keeps its child from run to run, but not one that holds a token."""
    if (default := sys.modules.get("recoeval.plugins.calling_program")) is not None:
        default.close_companions()


def host_for(target: str, setting: str, timeout: float) -> Host:
    """The host in which `target` has been imported."""
    host = current_host.get()
    if host is None or sys.platform == "win32":
        from recoeval.plugins import calling_program

        return calling_program.host_for(target, setting, timeout)
    host.load(target, setting, timeout)
    return host


def current_logs() -> "list[SourceLog]":
    if (host := current_host.get()) is not None and sys.platform != "win32":
        return [host.log] if host.was_used else []
    default = sys.modules.get("recoeval.plugins.calling_program")
    return [] if default is None else list(default.logs())
