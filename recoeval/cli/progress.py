"""Progress on standard error: a status line in a terminal, and a line now and then in a log.

A thread shows it, so a step that reports nothing is shown too. Short commands show nothing.
"""

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field
from typing import Any, TextIO, cast

from recoeval.model.interrupts import if_abandoned
from recoeval.model.progress import IDLE, Advance, display
from recoeval.model.secrets import hide

_TICK_SECONDS = 0.2
_TERMINAL_QUIET_SECONDS = 1.0
_LOG_QUIET_SECONDS = 2.0
_LONGEST_GAP_SECONDS = 10.0
# The lines about a long step thin out: the gap is this share of its time so far.
_GAP_SHARE = 0.1
_BAR_WIDTH = 20

_USUAL_WIDTH = 80


@contextmanager
def showing_progress(label: str) -> Iterator[None]:
    """Show progress while the block runs. `label` names work that has no step of its own."""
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
        stack.enter_context(if_abandoned(end))
        thread.start()
        stack.callback(end)
        yield


def safe(message: str) -> str:
    """Hide secrets and escape control characters, as messages quote users' files."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in hide(message))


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


class Screen:
    """Standard error, shared between progress and other output.

    Progress never lands within another line, and the status line gives way to other output.
    """

    def __init__(self, errors: TextIO, is_terminal: bool) -> None:
        self.is_terminal, self.written_at = is_terminal, time.monotonic()
        self._errors, self._process = errors, os.getpid()
        self._lock = threading.RLock()
        self._drawn, self._is_within_a_line = 0, False

    def sharing(self, stream: TextIO) -> TextIO:
        """Wrap a stream that may lead to the same terminal. A closed stream is None."""
        return stream and cast(TextIO, _SharedStream(stream, self))

    def write(self, stream: TextIO, text: str) -> int:
        text = hide(text) if stream is self._errors else text
        # In a forked copy, the lock may be held by a thread that is not there.
        if os.getpid() != self._process or not text:
            return stream.write(text)
        with self._lock:
            self.draw("")
            written = stream.write(text)
            if self.is_terminal:
                # A pager blocks this, and nothing is drawn over it meanwhile.
                stream.flush()
            if stream is self._errors or stream.isatty():
                self.written_at, self._is_within_a_line = time.monotonic(), text[-1] != "\n"
            return written

    def log(self, line: str) -> None:
        if os.getpid() != self._process:
            return
        with self._lock:
            if not self._is_within_a_line or time.monotonic() - self.written_at > 1:
                self._send("\n" * self._is_within_a_line + line + "\n")
                self.written_at, self._is_within_a_line = time.monotonic(), False

    def draw(self, text: str, extra: str = "") -> None:
        """Replaces the status line. An unfinished line, such as a debugger's prompt, stays."""
        with self._lock:
            if self._is_within_a_line or not (text or self._drawn):
                return
            room = self._width() - 1
            line = text + extra if _columns(text + extra) <= room else _shortened(text, room)
            # The cursor goes back, so that a child process's own output starts at the margin.
            self._send(f"\r{line}{' ' * (min(self._drawn, room) - _columns(line))}\r")
            self._drawn = _columns(line)

    def _width(self) -> int:
        with suppress(OSError, ValueError):
            return os.get_terminal_size(self._errors.fileno()).columns or _USUAL_WIDTH
        return _USUAL_WIDTH

    def _send(self, text: str) -> None:
        with suppress(OSError, ValueError, AttributeError):
            self._errors.write(text)
            self._errors.flush()


class _SharedStream:
    def __init__(self, stream: TextIO, screen: Screen) -> None:
        self._stream, self._screen = stream, screen

    def write(self, text: str) -> int:
        return self._screen.write(self._stream, text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Ticker:
    """Tracks the open steps, and draws or logs them from its thread."""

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


def _columns(text: str) -> int:
    from unicodedata import east_asian_width

    return sum(1 + (east_asian_width(letter) in "WF") for letter in text)


def _shortened(text: str, room: int) -> str:
    """Cut the middle, since the time is at the start and the current step at the end."""
    start, _, rest = text.partition("] ")
    while text and _columns(text) > room:
        rest = rest[1:]
        text = f"{start}] ...{rest}" if rest else ""
    return text
