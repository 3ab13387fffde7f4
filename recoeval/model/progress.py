"""Progress of long work, and the clean-up that must run if that work is interrupted.

Progress is silent until the command line installs a display.

Python raises KeyboardInterrupt only once a native call has returned, which may take minutes. The
command line then abandons its main thread, whose `finally` blocks never run. Those that matter
outside the process are therefore also registered here. The Python API never abandons a call.
"""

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
    """Show counted steps: `with progress("ranking", n) as advance: advance(len(block))`."""
    return display.get()(label, total)


@contextmanager
def stage(label: str) -> Iterator[None]:
    """Names a block or a function whose steps cannot be counted."""
    with display.get()(label, None):
        yield


def register(step: Step, *, is_last: bool = False) -> Step:
    """Register a clean-up step for an abandoned command, and return the call that removes it."""
    steps, key = _last_steps if is_last else _steps, object()
    steps[key] = step
    return lambda: steps.pop(key, None)


@contextmanager
def if_abandoned(step: Step, *, is_last: bool = False) -> Iterator[None]:
    """Register a clean-up step for the length of a block."""
    take_back = register(step, is_last=is_last)
    try:
        yield
    finally:
        take_back()


def run_steps() -> None:
    """Run the clean-up steps, newest first, and then those registered with `is_last`."""
    while steps := _steps or _last_steps:
        with suppress(Exception):
            steps.popitem()[1]()


@contextmanager
def waited_for() -> Iterator[None]:
    """Mark work that is too costly to lose, so that only a second interrupt abandons it."""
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
