"""Progress of long work. It is silent until the command line installs a display."""

import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar

Advance = Callable[[int], None]
# Takes a label, and the number of steps where they can be counted.
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

# The label of a stage in which the command waits for a person, and so shows nothing.
IDLE = ""

Step = Callable[[], object]

_steps: dict[object, Step] = {}
_last_steps: dict[object, Step] = {}
_waited_for: set[object] = set()


@contextmanager
def _silent(label: str, total: int | None) -> Iterator[Advance]:
    yield lambda _steps: None


display: ContextVar[Display] = ContextVar("progress_display", default=_silent)


def progress(label: str, total: int) -> AbstractContextManager[Advance]:
    """Use as `with progress("ranking users", n) as advance: ... advance(len(block))`."""
    return display.get()(label, total)


@contextmanager
def stage(label: str) -> Iterator[None]:
    """Names a block or a function whose steps cannot be counted."""
    with display.get()(label, None):
        yield


# What must happen before the process ends, if an interrupted command cannot end by itself.
#
# Python raises KeyboardInterrupt only once a native call has returned, which may take minutes. The
# command line then abandons its main thread, whose `finally` blocks never run. Those that matter
# outside the process are therefore also registered here. The Python API never abandons a call.


def register(step: Step, *, is_last: bool = False) -> Step:
    """Returns the call that takes it back. Steps run newest first, as blocks are left."""
    steps, key = _last_steps if is_last else _steps, object()
    steps[key] = step
    return lambda: steps.pop(key, None)


@contextmanager
def if_abandoned(step: Step, *, is_last: bool = False) -> Iterator[None]:
    take_back = register(step, is_last=is_last)
    try:
        yield
    finally:
        take_back()


def run_steps() -> None:
    while steps := _steps or _last_steps:
        with suppress(Exception):
            steps.popitem()[1]()


@contextmanager
def waited_for() -> Iterator[None]:
    """For work whose loss costs more than the wait. Only a second interrupt abandons it."""
    if hasattr(signal, "siginterrupt"):
        # Importing polars makes the system resume a wait after Ctrl-C, unseen by Python.
        signal.siginterrupt(signal.SIGINT, True)
    _waited_for.add(key := object())
    try:
        yield
    finally:
        _waited_for.remove(key)


def is_waited_for() -> bool:
    return bool(_waited_for)
