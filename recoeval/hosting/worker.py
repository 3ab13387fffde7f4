"""The child process in which users' code runs. Its first calls are made on the main thread."""

import faulthandler
import fcntl
import gc
import hashlib
import io
import itertools
import logging
import os
import pickle
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from importlib.machinery import SourceFileLoader
from typing import Any

from recoeval.hosting.channel import Frames, PlainWriter, frame
from recoeval.hosting.recording import DEBUGGER_EVENTS, MODULE, absolute, is_own, stamping, watch
from recoeval.hosting.sessions import OwnThread, Raised
from recoeval.model.errors import IncompleteError
from recoeval.model.secrets import Reach, remember, remember_all, secrets_of_variable

# Far from the numbers that a plugin's own files get, should it close descriptors blindly.
_LOWEST_DESCRIPTOR = 200
_CHANNEL_LOST = 70


def serve(descriptor: int, log_level: int) -> None:
    parent, main = _Parent(descriptor), OwnThread(start=False)
    if os.environ.get("RECOEVAL_DEBUG"):
        faulthandler.enable()
    for stream in (sys.stdout, sys.stderr):
        assert isinstance(stream, io.TextIOWrapper)
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # As in recoeval's own process: a large case is millions of acyclic objects.
    gc.set_threshold(200_000, 50, 100)
    _forward_logs(parent, log_level)
    _load_own_modules_from_source(parent)
    _audit(parent)
    main.release()
    threading.Thread(target=parent.listen, args=(main,), name="recoeval", daemon=True).start()
    try:
        main.serve()
    except BaseException as error:
        # A plugin's signal handler raised between calls. Its threads must not delay the end.
        with suppress(Exception):
            print(Raised.of(error).message, file=sys.stderr)
        os._exit(1)


class _Parent:
    """recoeval, as the worker sees it."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _LOWEST_DESCRIPTOR)
        os.close(descriptor)
        self._process, self._lock = os.getpid(), threading.RLock()
        self._asked: dict[int, Future[Any]] = {}
        self._numbers, self._listener = itertools.count(), 0

    @property
    def is_reachable(self) -> bool:
        return os.getpid() == self._process

    def tell(self, *message: Any) -> None:
        if not self.is_reachable:
            return
        stream = io.BytesIO()
        PlainWriter(stream, 5).dump(message)
        data = memoryview(frame(stream))
        with self._lock:
            try:
                while data:
                    data = data[os.write(self._descriptor, data) :]
            except OSError:
                os._exit(_CHANNEL_LOST)

    def ask(self, callback: int, *arguments: Any) -> Any:
        if not self.is_reachable:
            raise IncompleteError(
                "a forked process cannot reach the provider or the candidates",
                fix="use threads, or read them before the fork",
            )
        return self._exchange("ask", callback, arguments)

    def share_secrets(self, name: bytes, value: bytes) -> None:
        """Report a variable that a plugin sets, and wait, so that it cannot be printed first."""
        secrets = secrets_of_variable(os.fsdecode(name), os.fsdecode(value))
        found = {secret: int(reach) for secret, reach in secrets.items()}
        remember_all(found)
        if found and self.is_reachable and threading.get_ident() != self._listener:
            self._exchange("secrets", found)

    def _exchange(self, kind: str, *parts: Any) -> Any:
        number, future = next(self._numbers), Future[Any]()
        self._asked[number] = future
        self.tell(kind, number, *parts)
        return future.result()

    def listen(self, main: OwnThread) -> None:
        frames, self._listener = Frames(), threading.get_ident()
        try:
            while data := os.read(self._descriptor, 1 << 20):
                for stream in frames.feed(data):
                    self._obey(main, *_Reader(stream, self).load())
        except OSError:
            pass
        except BaseException:
            sys.excepthook(*sys.exc_info())
        os._exit(_CHANNEL_LOST)

    def _obey(self, main: OwnThread, kind: str, *parts: Any) -> None:
        if kind == "start":
            ticket, tasks = parts
            tasks.start(partial(self._emit, ticket), lambda: True)
        elif kind == "answer":
            number, value, error = parts
            future = self._asked.pop(number)
            future.set_result(value) if error is None else future.set_exception(error)
        elif kind == "update":
            _update(*parts)
        else:
            main.retire()

    def _emit(self, ticket: int, index: int, result: Any) -> None:
        try:
            self.tell("result", ticket, index, result)
        except Exception as error:
            self.tell("result", ticket, index, Raised.of(error))


class _Reader(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, parent: _Parent) -> None:
        super().__init__(stream)
        self._parent = parent

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("recoeval.hosting.sessions", "Callback"):
            return lambda number: partial(self._parent.ask, number)
        return super().find_class(module, name)


def _update(variables: dict[str, str | None], secrets: list[str]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    for secret in secrets:
        remember(secret, Reach.PROSE)


class _Forward(logging.Handler):
    def __init__(self, parent: _Parent) -> None:
        super().__init__()
        self._parent = parent

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if self._parent.is_reachable:
                self._parent.tell("log", record.name, record.levelno, self.format(record))
            else:
                print(self.format(record), file=sys.stderr)
        except Exception:
            self.handleError(record)


def _forward_logs(parent: _Parent, level: int) -> None:
    """Send logs to the parent, as the last resort only, so that a plugin can set up its own."""
    logging.lastResort = handler = _Forward(parent)
    logging.getLogger().setLevel(level)
    ours = logging.getLogger("recoeval")
    ours.addHandler(handler)
    ours.setLevel(logging.INFO)
    ours.propagate = False


def _load_own_modules_from_source(parent: _Parent) -> None:
    """Bypass cached bytecode, which would hide an edit of the same length within one second."""
    cached = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        if not is_own(path := absolute(loader.path)):
            return cached(loader, name)
        source = loader.get_data(path)
        parent.tell("source", MODULE, path, hashlib.sha256(source).hexdigest())
        return loader.source_to_code(source, loader.path)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def _audit(parent: _Parent) -> None:
    listener, watchdog = stamping(partial(parent.tell, "source")), os.getppid()

    def guard(process: int, signal: int) -> None:
        if process == watchdog and signal:
            # The watchdog would end this process a moment later, in the middle of another query.
            raise PermissionError("a plugin may not signal the process that started it")

    debugging = dict.fromkeys(DEBUGGER_EVENTS, lambda *_: parent.tell("debugger"))
    signals = {"os.kill": guard, "os.killpg": guard}
    watch(lambda: listener, {**debugging, **signals, "os.putenv": parent.share_secrets})
