"""Timing of whole processes and of calls. Sides take turns, so that noise falls on all alike."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

RECOEVAL = (sys.executable, "-m", "recoeval")
# A child starts with its parent's peak memory, so a small process starts and measures it.
_MEASURER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n[{time.perf_counter() - started}, {usage.ru_maxrss}]", end="")
sys.exit(os.waitstatus_to_exitcode(status))
"""
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Sample:
    seconds: float
    megabytes: float | None = None
    output: str = ""


def run_process(command: Sequence[object], folder: Path) -> Sample:
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    arguments = [sys.executable, "-S", "-c", _MEASURER, *map(str, command)]
    done = subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    output, _, measured = done.stdout.rpartition("\n")
    seconds, peak = json.loads(measured)
    return Sample(seconds, peak * _RSS_UNIT / 1e6, output)


def processes(commands: Sequence[Sequence[object]], folder: Path, rounds: int) -> list[Sample]:
    """The median of each, after a round that compiles modules and warms the file cache."""
    samples = [[run_process(command, folder) for command in commands] for _ in range(rounds + 1)]
    return [
        Sample(
            statistics.median(sample.seconds for sample in own),
            statistics.median(sample.megabytes or 0 for sample in own),
            own[-1].output,
        )
        for own in zip(*samples[1:], strict=True)
    ]


def calls(functions: Sequence[Callable[[], object]], rounds: int) -> list[Sample]:
    def timed(function: Callable[[], object]) -> float:
        started = time.perf_counter()
        function()
        return time.perf_counter() - started

    seconds = [[timed(function) for function in functions] for _ in range(rounds + 1)]
    return [Sample(statistics.median(own)) for own in zip(*seconds[1:], strict=True)]


def commit(folder: Path, file: str) -> None:
    """Makes `folder` a repository whose last commit has `file`."""
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    for step in (["init"], ["add", file], ["commit", f"--message=Add {file}"]):
        run_process(["git", *identity, *step], folder)
