"""A job with what it takes to compose and measure other versions of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from recoeval.config.composition import Recipe
from recoeval.core.job import Job
from recoeval.records.baseline import Baseline
from recoeval.records.results import Results
from recoeval.records.verdict import Finding
from recoeval.runner.workspace import Workspace

SYSTEM_GROUPS = ("retriever", "strategy", "provider")


@dataclass(frozen=True)
class NewSide:
    job: Job
    recipe: Recipe
    workspace: Workspace
    config_dirs: Sequence[Path] = ()


class Compared(NamedTuple):
    results: Results
    finding: Finding
    baseline: Baseline | None
