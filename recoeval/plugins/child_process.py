"""The process that runs `watchdog.py`, and through it the worker, as recoeval holds it."""

import json
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from recoeval.core.errors import InputError
from recoeval.plugins.launch import Launch

CHUNK = 1 << 18
WATCHDOG_SECONDS = 10.0


class ChildProcess:
    """`channel` leads to the worker, `control` to the watchdog, and `output` has all they print."""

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
        """Some thread must be calling `hear_watchdog`."""
        with self._one_question, suppress(OSError, Empty):
            self.control.send(b"?")
            return self._answers.get(timeout=WATCHDOG_SECONDS)
        return False

    def hear_watchdog(self) -> bool:
        """False once it has said how the worker ended."""
        said = receive(self.control)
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
            self._watchdog.wait(WATCHDOG_SECONDS)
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


def receive(source: socket.socket) -> bytes:
    try:
        return source.recv(CHUNK)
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
