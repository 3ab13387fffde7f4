"""Shards of a sweep, handed to a launcher's workers through the run folder."""

import os
import pickle
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from recoeval.config.jobs import job_of
from recoeval.config.launchers import Launcher
from recoeval.config.library import Library
from recoeval.config.sweeps import Invocation
from recoeval.core.files import write_atomic
from recoeval.core.job import Job, Label
from recoeval.plugins import hosts
from recoeval.records.outcome import Outcome
from recoeval.runner.run_folder import SCRATCH
from recoeval.runner.shards import Ledger
from recoeval.runner.workspace import Workspace
from recoeval.studies.gate import run_job_of_sweep
from recoeval.studies.new_side import NewSide


def run_launched(
    jobs: Sequence[Job],
    workspace: Workspace,
    run_folder: Path,
    invocation: Invocation,
    library: Library,
    finished: Callable[[Outcome], None],
) -> None:
    launcher = Launcher(invocation.launcher, invocation.launcher_settings, library.config_dirs)
    rounds = count()

    def launch(labels: Sequence[Label]) -> None:
        folder = (workspace.scratch / f"round-{next(rounds)}").absolute()
        shards = min(len(labels), launcher.shards)
        for shard in range(shards):
            own = labels[shard * len(labels) // shards : (shard + 1) * len(labels) // shards]
            # Recipes and not jobs: a value from the environment is never written down.
            work = [(invocation.recipes[label.source], label) for label in own]
            write_atomic(
                folder / str(shard),
                pickle.dumps((work, run_folder, workspace.repository, library.given_dirs)),
            )
        start = partial(_work, Path.cwd(), folder, os.getpid(), hosts.current_launch())
        launcher.run(start, shards, run_folder / "launcher")

    Ledger(run_folder).run([job.label for job in jobs], launch, finished)


def _work(current_folder: Path, shards: Path, parent: int, start: hosts.Launch, shard: int) -> None:
    os.chdir(current_folder)
    work, run_folder, repository, config_dirs = pickle.loads((shards / str(shard)).read_bytes())
    workspace = Workspace(run_folder / SCRATCH, repository)
    jobs = (replace(job_of(recipe), label=label) for recipe, label in work)
    recipes = {label.source: recipe for recipe, label in work}

    def run(job: Job) -> Outcome:
        side = NewSide(job, recipes[job.label.source], workspace, config_dirs)
        return run_job_of_sweep(side, run_folder)

    # A launcher may also work in the process that called it, which has its host already.
    host = nullcontext() if os.getpid() == parent else hosts.hosted(start)
    with redirect_stdout(sys.stderr), host:
        Ledger(run_folder).work_through(jobs, run)
