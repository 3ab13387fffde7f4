"""Progress on standard error: a status line in a terminal, and a line now and then in a log.

A thread shows it, so a step that reports nothing is shown too. Short commands show nothing.
"""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field

from recoeval.cli.screen import Screen, safe
from recoeval.core import ending
from recoeval.core.progress import IDLE, Advance, display

_TICK_SECONDS = 0.2
_TERMINAL_QUIET_SECONDS = 1.0
_LOG_QUIET_SECONDS = 2.0
_LONGEST_GAP_SECONDS = 10.0
# The lines about a long step thin out: the gap is this share of its time so far.
_GAP_SHARE = 0.1
_BAR_WIDTH = 20


@dataclass(eq=False)
class _Step:
    label: str
    total: int | None
    done: int = 0
    started: float = field(default_factory=time.monotonic)
    was_logged_unfinished: bool = False

    @property
    def share(self) -> float:
        return min(1, self.done / max(1, self.total or 0))

    @property
    def count(self) -> str:
        return "" if self.total is None else f": {self.done:,}/{self.total:,} ({self.share:.0%})"


class _Ticker:
    def __init__(self, label: str, screen: Screen) -> None:
        self._screen, self._whole = screen, _Step(label, None)
        self._steps: list[_Step] = []
        self._logged_at = self._whole.started

    @contextmanager
    def step(self, label: str, total: int | None) -> Iterator[Advance]:
        step, lock = _Step(label, total), threading.Lock()

        def advance(steps: int) -> None:
            with lock:
                step.done += steps

        self._steps.append(step)
        try:
            yield advance
            if step.was_logged_unfinished:
                self._screen.log(self._text([*self._steps[: self._steps.index(step)], step]))
        finally:
            self._steps.remove(step)

    def run(self, until: threading.Event) -> None:
        while not until.wait(_TICK_SECONDS):
            steps = list(self._steps) or [self._whole]
            if steps[-1].label == IDLE:
                self._screen.draw("")
            elif self._screen.is_terminal:
                self._draw(steps)
            else:
                self._log(steps)

    def _draw(self, steps: list[_Step]) -> None:
        if time.monotonic() - self._whole.started >= _TERMINAL_QUIET_SECONDS:
            filled = "#" * int(steps[-1].share * _BAR_WIDTH)
            bar = "" if steps[-1].total is None else f" [{filled:-<{_BAR_WIDTH}}]"
            self._screen.draw(self._text(steps), bar)

    def _log(self, steps: list[_Step]) -> None:
        now, step = time.monotonic(), steps[-1]
        # Other output, such as a sweep's line for each job, is a sign of life too.
        is_quiet = now - self._screen.written_at >= max(
            _LOG_QUIET_SECONDS, (now - step.started) * _GAP_SHARE
        )
        if is_quiet or now - self._logged_at >= _LONGEST_GAP_SECONDS:
            self._logged_at = now
            step.was_logged_unfinished = step.done < (step.total or 0)
            self._screen.log(self._text(steps))

    def _text(self, steps: list[_Step]) -> str:
        labels = " > ".join(dict.fromkeys(step.label for step in steps if step.label != IDLE))
        seconds = time.monotonic() - self._whole.started
        return f"[{seconds:.0f} s] {safe(' '.join(labels.split()))}{steps[-1].count}"


@contextmanager
def showing_progress(label: str) -> Iterator[None]:
    """`label` is shown for whatever has no name of its own."""
    is_terminal = False
    with suppress(AttributeError, ValueError):
        is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    screen, has_ended = Screen(sys.stderr, is_terminal), threading.Event()
    ticker = _Ticker(label, screen)
    thread = threading.Thread(
        target=ticker.run, args=[has_ended], name="recoeval-progress", daemon=True
    )

    def end() -> None:
        has_ended.set()
        thread.join()
        screen.draw("")

    with ExitStack() as stack:
        stack.enter_context(redirect_stderr(screen.sharing(sys.stderr)))
        if is_terminal:
            stack.enter_context(redirect_stdout(screen.sharing(sys.stdout)))
        stack.callback(display.reset, display.set(ticker.step))
        stack.enter_context(ending.if_abandoned(end))
        thread.start()
        stack.callback(end)
        yield
