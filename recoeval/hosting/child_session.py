"""A session in a child process: starts the process, exchanges messages with it, and ends it."""

import io
import itertools
import json
import logging
import os
import pickle
import selectors
import signal
import socket
import subprocess
import sys
import threading
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any
from weakref import WeakValueDictionary

from recoeval.hosting.channel import Frames, PlainReader, ProviderServer, Writer, frame
from recoeval.hosting.launch import Launch
from recoeval.hosting.sessions import Callback, Inbox, Lost, Session, Tasks
from recoeval.hosting.source_log import SourceLog
from recoeval.model.errors import IncompleteError, InputError
from recoeval.model.interrupts import register_cleanup
from recoeval.model.provider import Provider
from recoeval.model.secrets import HiddenStream, hide, known_secrets, remember_all, spellings

# After the channel has closed, for the exit code to follow.
_EXIT_SECONDS = 2.0

_CHUNK = 1 << 18
_WATCHDOG_SECONDS = 10.0


class ChildSession(Session):
    """A session in a child process. Threads read and write, so a stuck child blocks no caller."""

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
        self._process = _ChildProcess(launch, self._environment)
        self._take_back = register_cleanup(self.end)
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
            self._has_ended.wait(2 * _WATCHDOG_SECONDS)

    def _send_changes(self) -> None:
        """Send the child changed variables and new secrets.

        It hides secrets itself, as one that it cut in half could not be found here.
        """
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
        """Handle messages and output until the watchdog reports the end of the worker.

        The channel's end is no sure sign, because a fork of the worker may keep it open.
        """
        frames = Frames()
        with selectors.DefaultSelector() as selector:
            for source in (self._process.channel, self._process.output, self._process.control):
                selector.register(source, selectors.EVENT_READ)
            patience = None
            while ready := [key.fileobj for key, _ in selector.select(patience)]:
                data = _receive(self._process.channel) if self._process.channel in ready else None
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
                        patience = _WATCHDOG_SECONDS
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
        """Pass on what the child printed. Return False at the end of its output."""
        try:
            data = os.read(self._process.output.fileno(), _CHUNK)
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


class _ChildProcess:
    """The process that runs `watchdog.py`, and through it the worker.

    `channel` leads to the worker, `control` to the watchdog, and `output` has all that they print.
    """

    def __init__(self, launch: Launch, environment: dict[str, str]) -> None:
        self.control, control = socket.socketpair()
        self.channel, channel = socket.socketpair()
        for held in (self.control, control, self.channel, channel):
            held.setblocking(True)  # Whatever default time-out the calling program has set.
        with control, channel:
            self._watchdog = _start_watchdog(launch, environment, control, channel)
        assert self._watchdog.stdout is not None
        self.output = self._watchdog.stdout
        os.set_blocking(self.output.fileno(), False)
        self._said, self._one_question = b"", threading.Lock()
        self._answers: SimpleQueue[bool] = SimpleQueue()

    def is_well(self) -> bool:
        """Ask the watchdog whether all is well. Another thread must be calling `hear_watchdog`."""
        with self._one_question, suppress(OSError, Empty):
            self.control.send(b"?")
            return self._answers.get(timeout=_WATCHDOG_SECONDS)
        return False

    def hear_watchdog(self) -> bool:
        """Read from the watchdog. Return False once it has said how the worker ended."""
        said = _receive(self.control)
        if b"." in said:
            self._answers.put(True)
        self._said += said.replace(b".", b"")
        return bool(said) and self._said.count(b"\n") < 2

    def stop(self) -> None:
        with suppress(OSError):
            self.control.shutdown(socket.SHUT_WR)
            self._watchdog.send_signal(signal.SIGCONT)

    def ending(self) -> str | None:
        """Makes sure that nothing is left, and says how the worker ended if it did so by itself."""
        self.stop()
        try:
            self._watchdog.wait(_WATCHDOG_SECONDS)
        except subprocess.TimeoutExpired:
            self._watchdog.kill()
        worker, code, *_ = [*self._said.split(b"\n"), b""]
        if self._watchdog.wait():
            with suppress(OSError, ValueError):
                os.killpg(int(worker), signal.SIGKILL)
            return (
                f"lost the process that started it, which {_described(self._watchdog.returncode)}"
            )
        if code == b"signal":
            return "sent a signal to the process that started it"
        return _described(int(code)) if code else None

    def close(self) -> None:
        for held in (self.control, self.channel, self.output):
            held.close()
        self._answers.put(False)


def _receive(source: socket.socket) -> bytes:
    try:
        return source.recv(_CHUNK)
    except ConnectionError:
        return b""


def _described(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    name = next((known.name for known in signal.Signals if known == -code), -code)
    return f"was ended by signal {name}"


def _start_watchdog(
    launch: Launch, environment: dict[str, str], *sockets: socket.socket
) -> "subprocess.Popen[bytes]":
    assert launch.folder is not None
    # The current folder is left out, so that another folder's code cannot fall back on it.
    inherited = [path for entry in sys.path if (path := Path(entry).absolute()) != Path.cwd()]
    start = {
        "path": [] if launch.interpreter else list(map(str, inherited)),
        "first": [str(launch.folder / entry) for entry in (*launch.path, Path())],
        "argv": sys.argv[:1],
        "log_level": logging.getLogger().level,
    }
    flags = ["-P", "-u", *["-O"] * sys.flags.optimize, *(f"-W{rule}" for rule in sys.warnoptions)]
    descriptors = [held.fileno() for held in sockets]
    interpreter = launch.interpreter.absolute() if launch.interpreter else sys.executable
    script = Path(__file__).with_name("watchdog.py")
    try:
        return subprocess.Popen(
            [
                interpreter,
                *flags,
                script,
                *map(str, [*descriptors, os.getpid()]),
                json.dumps(start),
            ],
            cwd=launch.folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=descriptors,
            start_new_session=True,
        )
    except OSError as error:
        cause = f"cannot start a process for your Python code: {error.strerror}"
        raise InputError(cause, str(error.filename or ""), "check that the path exists") from None
