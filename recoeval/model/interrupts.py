"""The clean-up that must run if an interrupted command cannot end by itself.

Python raises KeyboardInterrupt only once a native call has returned, which may take minutes. The
command line then abandons its main thread, whose `finally` blocks never run. Those that matter
outside the process are therefore also registered here. The Python API never abandons a call.
"""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

Step = Callable[[], object]

_steps: dict[object, Step] = {}
_last_steps: dict[object, Step] = {}
_waited_for: set[object] = set()


def register_cleanup(step: Step, *, is_last: bool = False) -> Step:
    """Register a clean-up step for an abandoned command, and return the call that removes it."""
    steps, key = _last_steps if is_last else _steps, object()
    steps[key] = step
    return lambda: steps.pop(key, None)


@contextmanager
def if_abandoned(step: Step, *, is_last: bool = False) -> Iterator[None]:
    """Register a clean-up step for the length of a block."""
    take_back = register_cleanup(step, is_last=is_last)
    try:
        yield
    finally:
        take_back()


def run_cleanups() -> None:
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
