"""Shards of a sweep, handed to a launcher's workers through the run folder."""

import os
import pickle
import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from functools import partial
from itertools import count
from pathlib import Path

from recoeval.config.launchers import Launcher
from recoeval.config.library import Library
from recoeval.config.sweeps import Invocation
from recoeval.config.validation import validate
from recoeval.core.files import write_atomic
from recoeval.plugins import hosts
from recoeval.runner.execute import Workspace
from recoeval.runner.plan import Slot
from recoeval.runner.shards import Launch, work_through


def launch_with(invocation: Invocation, library: Library) -> Launch:
    launcher = Launcher(invocation.launcher, invocation.launcher_settings, library.config_dirs)
    rounds = count()

    def launch(slots: Sequence[Slot], workspace: Workspace) -> None:
        folder = (workspace.scratch / f"round-{next(rounds)}").absolute()
        shards = min(len(slots), launcher.shards)
        for shard in range(shards):
            own = slots[shard * len(slots) // shards : (shard + 1) * len(slots) // shards]
            # Recipes and not jobs: a value from the environment is never written down.
            work = [(invocation.recipes[slot.source], slot) for slot in own]
            write_atomic(folder / str(shard), pickle.dumps((work, workspace)))
        start = partial(_work, Path.cwd(), folder, os.getpid(), hosts.current_launch())
        launcher.run(start, shards, workspace.folder / "launcher")

    return launch


def _work(current_folder: Path, shards: Path, parent: int, start: hosts.Launch, shard: int) -> None:
    os.chdir(current_folder)
    work, workspace = pickle.loads((shards / str(shard)).read_bytes())
    # A launcher may also work in the process that called it, which has its host already.
    with (
        redirect_stdout(sys.stderr),
        nullcontext() if os.getpid() == parent else hosts.hosted(start),
    ):
        work_through(((validate(recipe), slot) for recipe, slot in work), workspace)
