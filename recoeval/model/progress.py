"""Progress of long work. It is silent until the command line installs a display."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[int], None]
# Takes a label, and the number of steps where they can be counted.
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

# The label of a stage in which the command waits for a person, and so shows nothing.
IDLE = ""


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
