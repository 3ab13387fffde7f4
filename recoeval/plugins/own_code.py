"""The user's own code runs on daemon threads, which can be left behind when it hangs.

An idle thread is used again, so that what a module binds to its thread when it is imported, such
as a SQLite connection, still works in the calls that follow.
"""

import contextvars
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager, redirect_stdout, suppress
from queue import SimpleQueue
from typing import Any, ClassVar, NoReturn, TypeVar

from recoeval.core.capabilities import CAPABILITIES
from recoeval.core.errors import IncompleteError, InputError, RecoevalError, suggest
from recoeval.formats.text.secrets import scrub
from recoeval.plugins.imports import describe_exception, import_target

T = TypeVar("T")
_LONGEST_MESSAGE = 500
_THREAD_NAME = "recoeval-own-code"


@contextmanager
def contained() -> Iterator[None]:
    """Prints go to standard error, and `os._exit(0)` cannot end the process as a success."""
    process, real_exit = os.getpid(), os._exit

    def exit_the_call(status: int) -> NoReturn:
        if os.getpid() == process and threading.current_thread().name == _THREAD_NAME:
            raise SystemExit(status)
        real_exit(status)

    os._exit = exit_the_call
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os._exit = real_exit


class OwnThread:
    any_abandoned: ClassVar[bool] = False
    _idle: ClassVar[list["OwnThread"]] = []

    def __init__(self) -> None:
        self._tasks: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._is_abandoned = False
        self._thread = threading.Thread(target=self._serve, name=_THREAD_NAME, daemon=True)
        self._thread.start()

    @classmethod
    def borrow(cls) -> "OwnThread":
        """The one that was released last. A forked process inherits only dead ones."""
        with suppress(IndexError):
            while not (found := cls._idle.pop())._thread.is_alive():
                pass
            return found
        return cls()

    def release(self) -> None:
        if not self._is_abandoned:
            self._idle.append(self)

    def submit(self, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        context = contextvars.copy_context()
        self._tasks.put((lambda: context.run(work), future))
        return future

    def call(self, work: Callable[[], T], timeout: float | None, what: str) -> Future[T]:
        """Waits for `work`, and returns its finished future. `what` names it, should it hang."""
        with contained():
            future = self.submit(work)
            try:
                wait([future], timeout)
            finally:
                if not (is_done := future.done()):
                    self.abandon()
        if not is_done:
            raise IncompleteError(
                f"{what} did not finish within {timeout:g} s", fix="raise its timeout"
            )
        return future

    def abandon(self) -> None:
        """A busy loop ends at once, and a call that is blocked ends if it ever returns."""
        import ctypes

        self._is_abandoned = OwnThread.any_abandoned = True
        self.submit(lambda: None)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(SystemExit)
        )

    def _serve(self) -> None:
        with suppress(SystemExit):
            while not self._is_abandoned:
                _settle(*self._tasks.get())


def _settle(work: Callable[[], T], future: Future[T]) -> None:
    try:
        result = work()
    except BaseException as error:
        future.set_exception(error)
    else:
        future.set_result(result)


def run_own(work: Callable[[], T], timeout: float | None = None, what: str = "") -> Future[T]:
    thread = OwnThread.borrow()
    try:
        return thread.call(work, timeout, what)
    finally:
        thread.release()


def import_own(target: str, setting: str, timeout: float | None = None) -> Any:
    try:
        with _without_bytecode():
            done = run_own(lambda: import_target(target, setting), timeout, "the import")
            # A module that installs a signal handler can be imported on the main thread alone.
            if "main thread" in str(done.exception()):
                with contained():
                    return import_target(target, setting)
    except IncompleteError as error:
        raise InputError(error.cause, f"{setting}={target}", error.fix) from None
    return done.result()


@contextmanager
def _without_bytecode() -> Iterator[None]:
    """Cached bytecode would hide an edit of the same length made within the same second."""
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = before


def declared(owner: Any, name: str) -> Any:
    """An attribute's value. A property of a class has none until there is an instance."""
    value = getattr(owner, name, None)
    return None if callable(value) or inspect.isdatadescriptor(value) else value


def declared_needs(owner: Any, place: str) -> frozenset[str]:
    given = declared(owner, "needs") or ()
    names = frozenset(
        map(str, given if isinstance(given, list | tuple | set | frozenset) else [given])
    )
    for name in sorted(names - CAPABILITIES.keys()):
        raise InputError(f"unknown need {name!r}", place, suggest(name, CAPABILITIES))
    return names


def declared_version(owner: Any) -> str | None:
    version = declared(owner, "version")
    return None if version is None else str(version)


def check_call(
    function: Any, arguments: tuple[str, ...], keywords: Mapping[str, Any], place: str
) -> None:
    """Refuses, once and as bad input, a signature on which every call would fail."""
    name = getattr(function, "__name__", type(function).__name__)
    call = f"{name}({', '.join([*arguments, *(f'{key}=...' for key in keywords)])})"
    if not callable(function):
        raise InputError(f"a {name} cannot be called", place, "name a function or a class")
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        fix = "change its parameters" + " or the params in the config" * bool(keywords)
        raise InputError(f"cannot call {call}: {error}", place, fix) from None


def crash_text(error: BaseException) -> str:
    if isinstance(error, RecoevalError):
        return one_short_line(error.one_line())
    return one_short_line(describe_exception(error))


def one_short_line(text: str) -> str:
    """Secrets go first, since one that is cut in half would no longer be found."""
    line = " ".join(scrub(text).split()).encode(errors="replace").decode()
    if len(line) <= _LONGEST_MESSAGE:
        return line
    return f"{line[: _LONGEST_MESSAGE - 100]} ... {line[-95:]}"
