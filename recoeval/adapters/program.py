"""A program as the user's system: one line of JSON in, one line out."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any

from recoeval.adapters.asking import known_ids
from recoeval.adapters.own_system import OwnSystem
from recoeval.adapters.replies import (
    TOO_LARGE,
    MalformedError,
    OutageError,
    UnrecognisedError,
    shown,
)
from recoeval.adapters.wire import Wire, over_lines, parse_json
from recoeval.hosting.hosts import program_launch
from recoeval.hosting.launch import Launch
from recoeval.io.text import MAX_RESPONSE_BYTES
from recoeval.model.context import Context
from recoeval.model.ids import Ids
from recoeval.model.interrupts import register_cleanup
from recoeval.model.plugin import Query
from recoeval.model.secrets import HiddenStream

_GRACE_SECONDS = 2.0
# A process that left the group may keep the command's standard error open.
_LAST_LOGS_SECONDS = 0.5
_LOGS = "write one line for each query, and logs to standard error"


def connect(argv: Sequence[str], wire: Wire, context: Context) -> OwnSystem:
    hint = f"; flush the output after each line, or raise {wire.role}.timeout"
    launch, known = program_launch(), known_ids(context)
    return over_lines(lambda: _CommandLine(argv, launch, wire, known), wire, hint, context)


class _Child:
    """A running command. It leads a process group, so that ending it ends what it started."""

    def __init__(self, argv: Sequence[str], launch: Launch) -> None:
        try:
            self._process = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=launch.folder,
                env=launch.variables(),
                start_new_session=True,
            )
        except OSError as error:
            raise OutageError(f"the command cannot be started: {error.strerror}") from None
        self._take_back = register_cleanup(lambda: self.end(0))
        self._lines: SimpleQueue[bytes] = SimpleQueue()
        self._asked = self._answered = 0
        self._is_writing = False
        Thread(target=self._read, name="recoeval-child-output", daemon=True).start()
        self._logs = Thread(target=self._relay_logs, name="recoeval-child-logs", daemon=True)
        self._logs.start()

    def exchange(self, request: bytes) -> bytes:
        assert self._process.stdin is not None
        is_ahead = self._answered > self._asked
        self._asked += 1
        self._is_writing = True
        # A child that has gone shows as the end of its output.
        with suppress(OSError):
            if not is_ahead:
                self._process.stdin.write(request + b"\n")
                self._process.stdin.flush()
        self._is_writing = False
        line = self._lines.get()
        if not line:
            raise OutageError(f"the command {self._ending()} before it replied", is_passing=True)
        if len(line) > MAX_RESPONSE_BYTES:
            raise MalformedError(TOO_LARGE)
        if is_ahead or self._answered > self._asked:
            raise MalformedError(f"the command wrote more lines than it was sent; {_LOGS}")
        return line

    def end(self, grace: float) -> None:
        """End the process group. With `grace` seconds, first close its input and let it exit."""
        assert self._process.stdin is not None
        if grace:
            with suppress(OSError, subprocess.TimeoutExpired):
                self._process.stdin.close()
                self._process.wait(grace)
        with suppress(OSError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._logs.join(_LAST_LOGS_SECONDS)
        self._take_back()
        # Closing waits for a write in progress, which a process that left the group could block.
        if not self._is_writing:
            with suppress(OSError):
                self._process.stdin.close()

    def _read(self) -> None:
        """Queue the output's lines. Stop at unrequested ones, so that a flood costs no memory."""
        assert self._process.stdout is not None
        with self._process.stdout as output:
            while line := output.readline(MAX_RESPONSE_BYTES + 1):
                if line.strip():
                    self._answered += 1
                    self._lines.put(line)
                    if self._answered > self._asked + 1:
                        break
        self._lines.put(b"")

    def _relay_logs(self) -> None:
        assert self._process.stderr is not None
        stream = HiddenStream()
        with self._process.stderr as logs:
            while data := os.read(logs.fileno(), 1 << 16):
                stream.relay(data)
        stream.relay(b"")

    def _ending(self) -> str:
        try:
            code = self._process.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            return "closed its output"
        return f"exited with code {code}" if code >= 0 else f"was ended by signal {-code}"


class _CommandLine:
    """A `Line` to one child. A fault restarts it, as its output may be out of step."""

    def __init__(self, argv: Sequence[str], launch: Launch, wire: Wire, known: Ids) -> None:
        self._argv, self._launch, self._wire, self._known = argv, launch, wire, known
        self._child: _Child | None = None

    def ask(self, queries: Sequence[Query], given: Any) -> Sequence[Any]:
        query = queries[0]
        request = self._wire.request(self._wire.values(query, given))
        child = self._child = self._child or _Child(self._argv, self._launch)
        try:
            value = parse_json(child.exchange(request))
            has_id = self._wire.sends_id and isinstance(value, dict)
            if has_id and str(value.get("id", query.id)) != query.id:
                raise MalformedError(f"it has the id {shown(value['id'])}; {_LOGS}")
        except (MalformedError, OutageError) as error:
            raise self._out_of_step(error) from None
        try:
            return [self._wire.reply(value, query, self._known)]
        except UnrecognisedError as error:
            raise self._out_of_step(error) from None

    def _out_of_step(self, error: MalformedError | OutageError) -> OutageError:
        self.close(is_hung=True)
        return OutageError(str(error), is_passing=error.is_passing)

    def close(self, *, is_hung: bool) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.end(0 if is_hung else _GRACE_SECONDS)
