"""Standard error, shared between progress and everything else that is written there."""

import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TextIO, cast

from recoeval.core.secrets import hide

_USUAL_WIDTH = 80


def safe(message: str) -> str:
    """Messages quote users' files, which must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in hide(message))


class Screen:
    """Progress never lands within another line, and a status line gives way to other output."""

    def __init__(self, errors: TextIO, is_terminal: bool) -> None:
        self.is_terminal, self.written_at = is_terminal, time.monotonic()
        self._errors, self._process = errors, os.getpid()
        self._lock = threading.RLock()
        self._drawn, self._is_within_a_line = 0, False

    def sharing(self, stream: TextIO) -> TextIO:
        """A stand-in for a stream that may lead to the same place. A closed one is None."""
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


def _columns(text: str) -> int:
    from unicodedata import east_asian_width

    return sum(1 + (east_asian_width(letter) in "WF") for letter in text)


def _shortened(text: str, room: int) -> str:
    """The middle goes, as the time is at the start and the current step at the end."""
    start, _, rest = text.partition("] ")
    while text and _columns(text) > room:
        rest = rest[1:]
        text = f"{start}] ...{rest}" if rest else ""
    return text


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
