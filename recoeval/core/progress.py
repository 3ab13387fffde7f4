"""Progress of long work. It is silent until the command line installs a display."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[int], None]
Display = Callable[[str, int], AbstractContextManager[Advance]]


@contextmanager
def _silent(label: str, total: int) -> Iterator[Advance]:
    yield lambda _steps: None


display: ContextVar[Display] = ContextVar("progress_display", default=_silent)


def progress(label: str, total: int) -> AbstractContextManager[Advance]:
    """Use as `with progress("ranking users", n) as advance: ... advance(len(block))`."""
    return display.get()(label, total)
