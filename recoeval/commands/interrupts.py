"""Ends a command promptly on Ctrl-C, even while its main thread is inside a long native call.

The first signal raises KeyboardInterrupt as usual. A thread hears of it at once, and if the command
has not ended a moment later, it runs the clean-up steps of `model.progress` and ends the process.
That thread needs the interpreter's lock, so long native calls must release it.
"""

import _thread
import atexit
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from recoeval.model.errors import Exit
from recoeval.model.interrupts import is_waited_for, run_cleanups, waited_for

_GRACE_SECONDS = 0.5
_POLL_SECONDS = 0.05
# Limits the clean-up, in case a step needs a lock that the abandoned thread holds.
_ENDING_SECONDS = 20.0


class Interrupts:
    """The process's signal handling. Only the entry point may start it."""

    def __init__(self) -> None:
        self.has_arrived = self._is_abandoned = self._is_deferred = False
        self._signals: list[int] = []

    def watch(self) -> None:
        self._signals = [signal.SIGTERM]
        # Under `nohup` and in a shell's background job one is ignored, and stays so.
        for name in ("SIGINT", "SIGHUP"):
            if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
                self._signals.append(getattr(signal, name))
        if os.name != "posix":
            self.stop_watching()
            return
        self._arrivals, wake_up = os.pipe()
        os.set_blocking(wake_up, False)
        signal.set_wakeup_fd(wake_up, warn_on_full_buffer=False)
        for number in self._signals:
            signal.signal(number, self._handle)
        # A launcher may fork its workers, whose signals are their own.
        os.register_at_fork(after_in_child=self.stop_watching)
        threading.Thread(target=self._wait, name="recoeval-interrupts", daemon=True).start()

    def stop_watching(self) -> None:
        """Let signals only raise KeyboardInterrupt from now on, as a server needs."""
        if self._signals:
            signal.set_wakeup_fd(-1)
        while self._signals:
            signal.signal(self._signals.pop(), signal.default_int_handler)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Hold an interrupt back until a short block, which must not be left half done, ends."""
        self._is_deferred = True
        try:
            with waited_for():
                yield
        finally:
            self._is_deferred = False
        if self.has_arrived:
            raise KeyboardInterrupt

    def _handle(self, *_: object) -> None:
        while self._is_abandoned:
            # The main thread must not work on beside the steps that stand in for it.
            time.sleep(_ENDING_SECONDS)
        # A further KeyboardInterrupt would cut the cleaning up short.
        is_first, self.has_arrived = not self.has_arrived, True
        if is_first and not self._is_deferred:
            raise KeyboardInterrupt

    def _wait(self) -> None:
        while (number := os.read(self._arrivals, 1)[0]) not in self._signals:
            pass
        os.set_blocking(self._arrivals, False)
        deadline, is_patient = time.monotonic() + _GRACE_SECONDS, True
        while time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            with suppress(BlockingIOError):
                is_patient &= os.read(self._arrivals, 1)[0] not in self._signals
            if is_patient and is_waited_for():
                deadline = time.monotonic() + _GRACE_SECONDS
        self._abandon(signal.Signals(number))

    def _abandon(self, number: signal.Signals) -> NoReturn:
        try:
            self._is_abandoned = True
            _thread.interrupt_main(number)
            steps = threading.Thread(target=_clean_up, daemon=True)
            steps.start()
            steps.join(_ENDING_SECONDS)
        finally:
            os._exit(Exit.INCOMPLETE)


def _clean_up() -> None:
    run_cleanups()
    # Each TemporaryDirectory has an exit handler that removes it.
    atexit._run_exitfuncs()


interrupts = Interrupts()
