"""Runs shards of jobs on a launcher's workers.

Workers and their parent share nothing but the run folder. A worker holds a job's lock while it runs
it, and leaves a mark at the start and a record at the end. A free lock with a mark and no record
therefore means that the worker died.
"""

import logging
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path

import orjson

from recoeval.config.composition import JobConfig
from recoeval.config.hydra_plugins import Launcher
from recoeval.config.jobs import job_of
from recoeval.hosting.hosts import current_launch, hosted
from recoeval.hosting.launch import Launch
from recoeval.io.files import locked, write_atomic
from recoeval.io.own_files import guarding_inputs
from recoeval.model.errors import Exit
from recoeval.model.interrupts import waited_for
from recoeval.model.job import Job, Label
from recoeval.model.progress import stage
from recoeval.model.records.outcome import Failure
from recoeval.model.secrets import hide
from recoeval.pipeline.workspace import Workspace
from recoeval.store.run_folder import SCRATCH

logger = logging.getLogger(__name__)


# What a worker does with one job. It must be picklable, and leaves its results in the run folder.
Work = Callable[[Job, JobConfig, Workspace], Failure | None]


# Starts workers on these jobs, and returns or raises when they have stopped.
StartShards = Callable[[Sequence[Label]], None]
Ended = Callable[[Label, Failure | None], None]
_POLL_SECONDS = 0.3


@dataclass(frozen=True)
class Workers:
    """A launcher's workers. They can run several rounds, if each job has a new `source`."""

    launcher: Launcher
    workspace: Workspace
    run_folder: Path
    _rounds: Iterator[int] = field(default_factory=count)

    def run(self, jobs: Sequence[tuple[JobConfig, Label]], work: Work, ended: Ended) -> None:
        # Job configs and not jobs: a value from the environment is never written down.
        job_configs = {label.source: job_config for job_config, label in jobs}

        def launch(labels: Sequence[Label]) -> None:
            folder = (self.workspace.scratch / f"round-{next(self._rounds)}").absolute()
            shards = min(len(labels), self.launcher.shards)
            for shard in range(shards):
                own = labels[shard * len(labels) // shards : (shard + 1) * len(labels) // shards]
                tasks = [(job_configs[label.source], label) for label in own]
                content = tasks, work, self.run_folder, self.workspace.repository
                write_atomic(folder / str(shard), pickle.dumps(content))
            start = partial(_work, Path.cwd(), folder, os.getpid(), current_launch())
            self.launcher.run(start, shards, self.run_folder / "launcher")

        _Ledger(self.run_folder).run([label for _, label in jobs], launch, ended)


def _work(current_folder: Path, shards: Path, parent: int, start: Launch, shard: int) -> None:
    os.chdir(current_folder)
    tasks, work, run_folder, repository = pickle.loads((shards / str(shard)).read_bytes())
    workspace = Workspace(run_folder / SCRATCH, repository)
    jobs = (replace(job_of(job_config), label=label) for job_config, label in tasks)
    job_configs = {label.source: job_config for job_config, label in tasks}
    # A launcher may also work in the process that called it, which has its host already.
    host = nullcontext() if os.getpid() == parent else hosted(start)
    with redirect_stdout(sys.stderr), guarding_inputs(), host:
        _Ledger(run_folder).work_through(
            jobs, lambda job: work(job, job_configs[job.label.source], workspace)
        )


@dataclass(frozen=True)
class _Ledger:
    """Which jobs of a run have been started, and how each one ended."""

    run_folder: Path

    def work_through(self, jobs: Iterable[Job], run: Callable[[Job], Failure | None]) -> None:
        """In a worker, run each job that has not been started yet."""
        for job in jobs:
            with locked(self._folder(job.label)):
                is_open = not self._has_ended(job.label)
                if is_open and write_atomic(self._mark(job.label), b"", replace=False):
                    self._end(job.label, run(job))

    @waited_for()
    def run(self, labels: Sequence[Label], launch: StartShards, ended: Ended) -> None:
        """In the parent, launch the jobs and report each one's end.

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
                self._launch_until_all_end(list(labels), launch)
        finally:
            stop.set()
            watcher.join()
            collect()

    def _launch_until_all_end(self, labels: list[Label], launch: StartShards) -> None:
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
        """Whether the job's worker died.

        It waits for a worker that is still running, as a launcher may give up at the first death.
        """
        with locked(self._folder(label)):
            return self._mark(label).exists() and not self._has_ended(label)

    def _failure(self, label: Label) -> Failure | None:
        failed = orjson.loads(self._record(label).read_bytes())
        return Failure(failed[0], Exit(failed[1])) if failed else None
