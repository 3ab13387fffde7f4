"""Shards of jobs, handed to a launcher's workers through the run folder."""

import os
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path

from recoeval.config.composition import Recipe
from recoeval.config.jobs import job_of
from recoeval.config.launchers import Launcher
from recoeval.config.library import Library
from recoeval.config.sweeps import Invocation
from recoeval.core.files import write_atomic
from recoeval.core.job import Job, Label
from recoeval.core.own_files import guarding_inputs
from recoeval.plugins import hosts
from recoeval.records.job_folder import read_job, read_verdict
from recoeval.records.outcome import Failure, Outcome
from recoeval.runner.run_folder import SCRATCH
from recoeval.runner.shards import Ended, Ledger
from recoeval.runner.workspace import Workspace
from recoeval.studies.gate import run_job_of_sweep
from recoeval.studies.new_side import NewSide

# What a worker does with one job. It must be picklable, and leaves its results in the run folder.
Work = Callable[[Job, Recipe, Workspace], Failure | None]


@dataclass(frozen=True)
class Workers:
    """They may be called on again, with labels of other sources."""

    launcher: Launcher
    workspace: Workspace
    run_folder: Path
    _rounds: Iterator[int] = field(default_factory=count)

    def run(self, jobs: Sequence[tuple[Recipe, Label]], work: Work, ended: Ended) -> None:
        # Recipes and not jobs: a value from the environment is never written down.
        recipes = {label.source: recipe for recipe, label in jobs}

        def launch(labels: Sequence[Label]) -> None:
            folder = (self.workspace.scratch / f"round-{next(self._rounds)}").absolute()
            shards = min(len(labels), self.launcher.shards)
            for shard in range(shards):
                own = labels[shard * len(labels) // shards : (shard + 1) * len(labels) // shards]
                tasks = [(recipes[label.source], label) for label in own]
                content = tasks, work, self.run_folder, self.workspace.repository
                write_atomic(folder / str(shard), pickle.dumps(content))
            start = partial(_work, Path.cwd(), folder, os.getpid(), hosts.current_launch())
            self.launcher.run(start, shards, self.run_folder / "launcher")

        Ledger(self.run_folder).run([label for _, label in jobs], launch, ended)


def _work(current_folder: Path, shards: Path, parent: int, start: hosts.Launch, shard: int) -> None:
    os.chdir(current_folder)
    tasks, work, run_folder, repository = pickle.loads((shards / str(shard)).read_bytes())
    workspace = Workspace(run_folder / SCRATCH, repository)
    jobs = (replace(job_of(recipe), label=label) for recipe, label in tasks)
    recipes = {label.source: recipe for recipe, label in tasks}
    # A launcher may also work in the process that called it, which has its host already.
    host = nullcontext() if os.getpid() == parent else hosts.hosted(start)
    with redirect_stdout(sys.stderr), guarding_inputs(), host:
        Ledger(run_folder).work_through(
            jobs, lambda job: work(job, recipes[job.label.source], workspace)
        )


def run_launched(
    jobs: Sequence[Job],
    workers: Workers,
    invocation: Invocation,
    library: Library,
    finished: Callable[[Outcome], None],
) -> None:
    """The jobs of a sweep."""

    def ended(label: Label, failure: Failure | None) -> None:
        folder = workers.run_folder / label.folder
        if failure is None:
            finished(Outcome(label, folder, read_job(folder), read_verdict(folder)))
        else:
            finished(Outcome(label, folder, failure=failure))

    tasks = [(invocation.recipes[job.label.source], job.label) for job in jobs]
    work = partial(_run_job_of_sweep, workers.run_folder, library.given_dirs)
    workers.run(tasks, work, ended)


def _run_job_of_sweep(
    run_folder: Path, config_dirs: Sequence[Path], job: Job, recipe: Recipe, workspace: Workspace
) -> Failure | None:
    return run_job_of_sweep(NewSide(job, recipe, workspace, config_dirs), run_folder).failure
