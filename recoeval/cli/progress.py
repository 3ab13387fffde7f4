"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

from recoeval.core.progress import Advance

_QUIET_SECONDS = 0.5
_LOG_EVERY_SECONDS = 10.0


@contextmanager
def show_progress(label: str, total: int) -> Iterator[Advance]:
    """Short work shows nothing, and does not pay for importing the bar."""
    due = time.monotonic() + _QUIET_SECONDS
    done, logged, lock = 0, False, Lock()
    move_bar: Advance | None = None

    def advance(steps: int) -> None:
        nonlocal done, due, logged, move_bar
        with lock:
            done += steps
            if move_bar is None and time.monotonic() >= due:
                if sys.stderr.isatty():
                    move_bar = cleanups.enter_context(_bar(label, total))
                else:
                    _log(label, done, total)
                    due, logged = time.monotonic() + _LOG_EVERY_SECONDS, done < total
            if move_bar is not None:
                move_bar(done)

    with ExitStack() as cleanups:
        yield advance
    if logged:
        _log(label, done, total)


def _log(label: str, done: int, total: int) -> None:
    print(f"{label}: {done:,}/{total:,} ({done / max(1, total):.0%})", file=sys.stderr)


@contextmanager
def _bar(label: str, total: int) -> Iterator[Advance]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(label), total=total)
        yield lambda done: bar.update(task, completed=done)
