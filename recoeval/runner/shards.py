"""Jobs under a launcher. Workers and their parent share nothing but the run folder.

A worker holds a job's lock while it runs it, and leaves a mark at the start and a record at the
end. A free lock with a mark and no record therefore means that the worker died.
"""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import orjson

from recoeval.core.ending import waited_for
from recoeval.core.errors import Exit
from recoeval.core.files import locked, write_atomic
from recoeval.core.job import Job, Label
from recoeval.core.progress import stage
from recoeval.core.secrets import hide
from recoeval.records.outcome import Failure
from recoeval.runner.run_folder import SCRATCH

logger = logging.getLogger(__name__)

# Has workers run these jobs, somewhere, and returns or raises when they have stopped.
Launch = Callable[[Sequence[Label]], None]
Ended = Callable[[Label, Failure | None], None]
_POLL_SECONDS = 0.3


@dataclass(frozen=True)
class Ledger:
    """Which jobs of a run have been started, and how each one ended."""

    run_folder: Path

    def work_through(self, jobs: Iterable[Job], run: Callable[[Job], Failure | None]) -> None:
        """A worker's side."""
        for job in jobs:
            with locked(self._folder(job.label)):
                is_open = not self._has_ended(job.label)
                if is_open and write_atomic(self._mark(job.label), b"", replace=False):
                    self._end(job.label, run(job))

    @waited_for()
    def run(self, labels: Sequence[Label], launch: Launch, ended: Ended) -> None:
        """The parent's side. When it is interrupted, only the launcher can end its workers."""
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
                self._launch_until_all_end(list(labels), launch)
        finally:
            stop.set()
            watcher.join()
            collect()

    def _launch_until_all_end(self, labels: list[Label], launch: Launch) -> None:
        while labels:
            fault = "it gave no reason"
            try:
                launch(labels)
            except Exception as error:
                fault = hide(f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}")
            cut_short = list(filter(self._was_cut_short, labels))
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
        return self.run_folder / SCRATCH / "jobs" / str(label.source)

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
        """Waits for a worker that is still at it: a launcher may give up at the first death."""
        with locked(self._folder(label)):
            return self._mark(label).exists() and not self._has_ended(label)

    def _failure(self, label: Label) -> Failure | None:
        failed = orjson.loads(self._record(label).read_bytes())
        return Failure(failed[0], Exit(failed[1])) if failed else None
