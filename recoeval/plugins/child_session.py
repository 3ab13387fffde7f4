"""A child process that hosts users' code, as recoeval sees it."""

import io
import itertools
import logging
import os
import pickle
import selectors
import threading
from contextlib import AbstractContextManager, suppress
from queue import SimpleQueue
from typing import Any
from weakref import WeakValueDictionary

from recoeval.core import ending
from recoeval.core.errors import IncompleteError
from recoeval.core.provider import Provider
from recoeval.core.secrets import HiddenStream, hide, known_secrets, remember_all, spellings
from recoeval.plugins.channel import Frames, PlainReader, Writer, frame
from recoeval.plugins.child_process import CHUNK, WATCHDOG_SECONDS, ChildProcess, receive
from recoeval.plugins.launch import Launch
from recoeval.plugins.remote_provider import ProviderServer
from recoeval.plugins.sessions import Callback, Inbox, Lost, Session
from recoeval.plugins.source_log import SourceLog
from recoeval.plugins.tasks import Tasks

# After the channel has closed, for the exit code to follow.
_EXIT_SECONDS = 2.0


class ChildSession(Session):
    """One thread writes and one reads, so a child that is stuck blocks no caller."""

    def __init__(self, launch: Launch, log: SourceLog) -> None:
        self._launch, self._log, self._owner = launch, log, os.getpid()
        self._environment, self._secrets = launch.variables(), frozenset[str]()
        self._inboxes: WeakValueDictionary[int, Inbox] = WeakValueDictionary()
        self._callbacks: WeakValueDictionary[int, Callback] = WeakValueDictionary()
        self._tickets, self._lock = itertools.count(), threading.Lock()
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._provider = ProviderServer(self)
        self._output = HiddenStream()
        self._lost: Lost | None = None
        self._has_ended = threading.Event()
        self._process = ChildProcess(launch, self._environment)
        self._take_back = ending.register(self.end)
        for work in (self._write, self._read):
            threading.Thread(target=work, name="recoeval-child", daemon=True).start()

    def start(self, tasks: Tasks, inbox: Inbox) -> None:
        with self._lock:
            if self._lost is not None:
                inbox.put(self._lost)
                return
            ticket = next(self._tickets)
            self._inboxes[ticket] = inbox
            self._send_changes()
        self._send("start", ticket, tasks)

    def fault(self) -> Lost | None:
        if self._process.is_well():
            return None
        self.end()
        return self._lost or Lost("its process stopped the process that started it")

    def edited_modules(self) -> list[str]:
        return self._log.edited_modules()

    def running(self) -> AbstractContextManager[None]:
        return self._log.in_use()

    def share(self, provider: Provider) -> Provider:
        return self._provider.serve(provider)

    def end(self, grace: float = 0) -> None:
        self.is_alive = False
        if os.getpid() != self._owner:
            return
        try:
            if grace:
                self._send("leave")
                self._has_ended.wait(grace)
        finally:
            self._process.stop()
            self._has_ended.wait(2 * WATCHDOG_SECONDS)

    def _send_changes(self) -> None:
        """The child hides secrets itself, as one that it cut in half could not be found here."""
        before, now = self._environment, self._launch.variables()
        changed = {name: now.get(name) for name, _ in now.items() ^ before.items()}
        withheld = {form for secret in self._launch.stand_ins for form in spellings(secret)}
        secrets = frozenset(s for s in known_secrets() if not any(form in s for form in withheld))
        if secrets != self._secrets or changed:
            self._environment, self._secrets = now, secrets
            self._send("update", changed, list(secrets))

    def _send(self, *message: Any) -> None:
        stream = io.BytesIO()
        _Writer(stream, self._callbacks).dump(message)
        self._outbox.put(frame(stream))

    def _write(self) -> None:
        with suppress(OSError):
            while (data := self._outbox.get()) is not None:
                self._process.channel.sendall(data)
                del data

    def _read(self) -> None:
        fault = "closed its connection to recoeval, or replaced itself with another program"
        try:
            self._follow()
        except Exception as error:
            fault = f"sent what recoeval cannot read ({type(error).__name__}: {error})"
        finally:
            lost = Lost(f"its process {self._process.ending() or fault}")
            self._relay_output()
            self._output.relay(b"")
            self._outbox.put(None)
            self._process.close()
            with self._lock:
                self.is_alive, self._lost = False, lost
                for inbox in list(self._inboxes.values()):
                    inbox.put(lost)
            self._has_ended.set()
            self._take_back()

    def _follow(self) -> None:
        """Until the watchdog reports the end of the worker, whose fork may hold the channel."""
        frames = Frames()
        with selectors.DefaultSelector() as selector:
            for source in (self._process.channel, self._process.output, self._process.control):
                selector.register(source, selectors.EVENT_READ)
            patience = None
            while ready := [key.fileobj for key, _ in selector.select(patience)]:
                data = receive(self._process.channel) if self._process.channel in ready else None
                # What was printed before a result is shown before it.
                if self._process.output in ready and not self._relay_output():
                    selector.unregister(self._process.output)
                if data:
                    for stream in frames.feed(data):
                        self._take(*PlainReader(stream).load())
                elif data is not None:
                    selector.unregister(self._process.channel)
                    if self.is_alive:
                        timer = threading.Timer(_EXIT_SECONDS, self._process.stop)
                        timer.daemon = True
                        timer.start()
                        patience = WATCHDOG_SECONDS
                elif self._process.control in ready and not self._process.hear_watchdog():
                    return

    def _take(self, kind: str, *parts: Any) -> None:
        if kind == "result":
            if (inbox := self._inboxes.get(parts[0])) is not None:
                inbox.put(parts[1:])
        elif kind == "ask":
            threading.Thread(target=self._answer, args=parts, daemon=True).start()
        elif kind == "source":
            self._log.note(*parts)
        elif kind == "log":
            logging.getLogger(parts[0]).log(parts[1], "%s", hide(parts[2]))
        elif kind == "secrets":
            remember_all(parts[1])
            self._send("answer", parts[0], None, None)
        elif kind == "debugger":
            self.debugger_entered()

    def _answer(self, number: int, callback: int, arguments: tuple[Any, ...]) -> None:
        try:
            if (function := self._callbacks.get(callback)) is None:
                raise IncompleteError("the run that this belonged to is over")
            self._send("answer", number, function(*arguments), None)
        except BaseException as error:
            self._send("answer", number, None, _portable(error))

    def _relay_output(self) -> bool:
        """False at the end of the output."""
        try:
            data = os.read(self._process.output.fileno(), CHUNK)
        except BlockingIOError:
            return True
        self._output.relay(data)
        return bool(data)


class _Writer(Writer):
    def __init__(self, stream: io.BytesIO, callbacks: WeakValueDictionary[int, Callback]) -> None:
        super().__init__(stream, 5)
        self._callbacks = callbacks

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Callback):
            self._callbacks[value.number] = value
            return Callback, (value.number,)
        return super().reducer_override(value)


def _portable(error: BaseException) -> BaseException:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error
