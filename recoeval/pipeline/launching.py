"""Runs tasks, which are jobs or the shards of one, on a launcher's workers or in local processes.

Workers and their parent share nothing but the scratch folder. A worker holds a task's lock while it
runs it, and leaves a mark at the start and a record at the end. A free lock with a mark and no
record therefore means that the worker died.
"""

import hashlib
import io
import logging
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stdout, suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from recoeval.hosting.channel import Writer
from recoeval.hosting.hosts import current_launch, hosted
from recoeval.io.files import locked, write_atomic
from recoeval.io.own_files import guarding_inputs
from recoeval.model.errors import Exit
from recoeval.model.interrupts import run_cleanups, waited_for
from recoeval.model.job import Label
from recoeval.model.progress import stage
from recoeval.model.records.outcome import Failure
from recoeval.model.secrets import hide, pooled_secrets

if TYPE_CHECKING:
    from recoeval.config.hydra_plugins import Launcher

logger = logging.getLogger(__name__)

# A name, and what a worker does. It must be picklable.
Task = tuple[Label, Callable[[], Failure | None]]
# Starts workers on these tasks, and returns or raises when they have stopped.
StartShards = Callable[[Sequence[Label]], None]
Ended = Callable[[Label, Failure | None], None]
_POLL_SECONDS = 0.3
_MAIL_SECONDS, _UNREAD_SECONDS = 0.01, 600
_KEY_VARIABLE = "RECOEVAL_MAILBOX_SECRET"
_NONCE_BYTES = 16
_LOCAL_WORKER = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    f"import {__name__} as own; own.work_locally()"
)


@dataclass(frozen=True)
class Mailbox:
    """A folder through which a parent and its workers exchange values.

    Settings and replies can hold secrets, so the files are encrypted with a key that is in no file.
    """

    folder: Path
    key: str = field(default_factory=lambda: os.urandom(32).hex(), repr=False)

    def put(self, name: str, value: Any) -> None:
        Writer(stream := io.BytesIO()).dump((value, pooled_secrets({})))
        nonce = os.urandom(_NONCE_BYTES)
        write_atomic(self.folder / name, [nonce, self._masked(nonce, stream.getbuffer())])

    def get(self, name: str) -> Any:
        data = memoryview((self.folder / name).read_bytes())
        value, secrets = pickle.loads(self._masked(data[:_NONCE_BYTES], data[_NONCE_BYTES:]))
        pooled_secrets(secrets)
        return value

    def ask(self, *request: Any) -> Any:
        """In a worker, return the parent's reply to a request, or raise what the parent raised."""
        name, since = os.urandom(12).hex(), time.monotonic()
        self.put(f"{name}.request", request)
        # A network file system may remember that a file was absent, but lists a folder anew.
        while f"{name}.reply" not in (names := os.listdir(self.folder)):  # noqa: PTH208
            if f"{name}.request" in names and time.monotonic() - since > _UNREAD_SECONDS:
                raise TimeoutError("the command that started this worker has gone")
            time.sleep(_MAIL_SECONDS)
        reply, error = self.get(f"{name}.reply")
        (self.folder / f"{name}.reply").unlink()
        if error is not None:
            raise error
        return reply

    @contextmanager
    def served_by(self, serve: Callable[..., Any]) -> Iterator[None]:
        """In the parent, answer the workers' requests within the block, many at once."""
        context, stop = copy_context(), threading.Event()

        def reply(name: str) -> None:
            try:
                self.put(f"{name}.reply", (serve(*self.get(name)), None))
            except Exception as error:
                self.put(f"{name}.reply", (None, error))
            (self.folder / name).unlink()

        def watch() -> None:
            while not stop.wait(_MAIL_SECONDS):
                for path in self.folder.glob("*.request"):
                    pool.submit(context.copy().run, reply, path.rename(path.with_suffix("")).name)

        with ThreadPoolExecutor(1024) as pool:
            pool.submit(watch)
            try:
                yield
            finally:
                stop.set()

    def _masked(self, nonce: bytes | memoryview, data: memoryview) -> bytes:
        mask = hashlib.shake_256(self.key.encode() + nonce).digest(len(data))
        return (np.frombuffer(data, np.uint8) ^ np.frombuffer(mask, np.uint8)).tobytes()


@dataclass(frozen=True)
class Workers:
    """A launcher's workers, or without one, processes on this machine."""

    launcher: "Launcher | None"
    scratch: Path

    def mailbox(self) -> Mailbox:
        # A worker that has outlived an earlier run must not find this run's files.
        return Mailbox((self.scratch / f"round-{os.urandom(6).hex()}").absolute())

    def run(self, tasks: Sequence[Task], ended: Ended, reruns: int = 0) -> None:
        """Run the tasks, and each of those whose worker dies up to `reruns` times more."""
        ledger, by_source = _Ledger(self.mailbox().folder), {t[0].source: t for t in tasks}

        def launch(labels: Sequence[Label]) -> None:
            mailbox, launcher = self.mailbox(), self.launcher
            shards = min(len(labels), launcher.shards if launcher else max(8, os.cpu_count() or 1))
            for shard in range(shards):
                own = labels[shard * len(labels) // shards : (shard + 1) * len(labels) // shards]
                content = ledger, [by_source[label.source] for label in own], current_launch()
                mailbox.put(str(shard), content)
            start = partial(_work, Path.cwd(), mailbox.folder, os.getpid())
            if launcher is None:
                return _run_locally(partial(start, mailbox.key), shards)
            # Slurm hands the environment to a job, where submitit writes the task to a file.
            os.environ[_KEY_VARIABLE] = mailbox.key
            try:
                start = partial(start, None if launcher.writes_tasks else mailbox.key)
                return launcher.run(start, shards, self.scratch.parent / "launcher")
            finally:
                os.environ.pop(_KEY_VARIABLE, None)

        ledger.run([label for label, _ in tasks], launch, ended, reruns)


def _work(current_folder: Path, folder: Path, parent: int, key: str | None, shard: int) -> None:
    os.chdir(current_folder)
    inherited = os.environ.pop(_KEY_VARIABLE, "")
    if not (key or inherited):
        raise RuntimeError(f"the launcher must pass the variable {_KEY_VARIABLE} to its workers")
    ledger, tasks, start = Mailbox(folder, key or inherited).get(str(shard))
    # A launcher may also work in the process that called it, which has its host already.
    host = nullcontext() if os.getpid() == parent else hosted(start)
    with redirect_stdout(sys.stderr), guarding_inputs(), host:
        ledger.work_through(tasks)


def _run_locally(task: Callable[[int], None], shards: int) -> None:
    """Call `task(0)` to `task(shards - 1)`, each in a new process."""
    with ExitStack() as stack:
        command = sys.executable, "-P", "-c", _LOCAL_WORKER
        workers = []
        for _ in range(shards):
            worker = subprocess.Popen(command, 0, stdin=subprocess.PIPE, start_new_session=True)
            workers.append(stack.enter_context(worker))
        for shard, worker in enumerate(workers):
            assert worker.stdin is not None
            with suppress(OSError):
                worker.stdin.write(pickle.dumps(sys.path) + pickle.dumps(partial(task, shard)))
        if codes := [code for worker in workers if (code := worker.wait())]:
            raise ChildProcessError(f"it ended with code {codes[0]}")


def work_locally() -> None:
    """Run the task on standard input. The parent closes that, even by dying, to end the worker."""

    def end_with_parent() -> None:
        os.read(0, 1)
        run_cleanups()
        os._exit(Exit.INCOMPLETE)

    task = pickle.load(sys.stdin.buffer)
    threading.Thread(target=end_with_parent, daemon=True).start()
    task()


@dataclass(frozen=True)
class _Ledger:
    """Which tasks have been started, and how each one ended."""

    folder: Path

    def work_through(self, tasks: Sequence[Task]) -> None:
        """In a worker, run each task that has not been started yet."""
        for label, run in tasks:
            with locked(self._folder(label)):
                is_open = not self._has_ended(label)
                if is_open and write_atomic(self._mark(label), b"", replace=False):
                    self._end(label, run())

    @waited_for()
    def run(self, labels: Sequence[Label], launch: StartShards, ended: Ended, reruns: int) -> None:
        """In the parent, launch the tasks and report each one's end.

        When the parent is interrupted, only the launcher can end its workers.
        """
        for label in labels:
            self._folder(label).mkdir(parents=True)
        waiting, stop = list(labels), threading.Event()

        def collect() -> None:
            for label in list(filter(self._has_ended, waiting)):
                ended(label, self._failure(label))
                waiting.remove(label)

        def watch() -> None:
            while not stop.wait(_POLL_SECONDS):
                collect()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            with stage("waiting for the launcher's workers"):
                self._launch_until_all_end(list(labels), launch, reruns)
        finally:
            stop.set()
            watcher.join()
            collect()

    def _launch_until_all_end(
        self, labels: list[Label], launch: StartShards, reruns: int = 0
    ) -> None:
        while labels:
            fault = "it gave no reason"
            try:
                launch(labels)
            except Exception as error:
                fault = hide(f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}")
            cut_short = list(filter(self._was_cut_short, labels))
            if cut_short and reruns:
                for label in cut_short:
                    logger.warning("A worker died; running %s again.", label.name)
                    self._mark(label).unlink()
                labels, reruns = [own for own in labels if not self._has_ended(own)], reruns - 1
                continue
            if len(cut_short) == 1:
                self._end(cut_short[0], Failure(f"Its worker died ({fault}).", Exit.INCOMPLETE))
            for label in cut_short if len(cut_short) > 1 else ():
                # A pool ends all its workers when one dies. Alone, each job shows whether it did.
                logger.warning("A worker died; running %s again by itself.", label.name)
                self._mark(label).unlink()
                self._launch_until_all_end([label], launch)
            remaining = [label for label in labels if not self._has_ended(label)]
            if len(remaining) == len(labels):
                failure = Failure(f"The launcher did not start it ({fault}).", Exit.INCOMPLETE)
                for label in remaining:
                    self._end(label, failure)
                return
            labels = remaining

    def _folder(self, label: Label) -> Path:
        return self.folder / str(label.source)

    def _mark(self, label: Label) -> Path:
        return self._folder(label) / "started"

    def _record(self, label: Label) -> Path:
        return self._folder(label) / "finished"

    def _has_ended(self, label: Label) -> bool:
        return self._record(label).exists()

    def _end(self, label: Label, failure: Failure | None) -> None:
        write_atomic(
            self._record(label), orjson.dumps(failure and [failure.text, failure.exit_code])
        )

    def _was_cut_short(self, label: Label) -> bool:
        """Whether the task's worker died.

        It waits for a worker that is still running, as a launcher may give up at the first death.
        """
        with locked(self._folder(label)):
            return self._mark(label).exists() and not self._has_ended(label)

    def _failure(self, label: Label) -> Failure | None:
        failed = orjson.loads(self._record(label).read_bytes())
        return Failure(failed[0], Exit(failed[1])) if failed else None
