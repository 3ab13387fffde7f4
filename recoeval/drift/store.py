"""Where baselines lie, and the only code that writes one."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import orjson

from recoeval.core.files import safe_name, write_atomic
from recoeval.core.job import OUTPUTS, DriftSettings, Job
from recoeval.drift.baseline import Baseline, baseline_text, read_baseline
from recoeval.evaluation.design import uses_provider

LOCAL = OUTPUTS / "baselines"
_EXPERIMENT = re.compile(rb'"experiment":\s*(null|"(?:[^"\\]|\\.)*")')


@dataclass(frozen=True, eq=False)
class Found:
    baseline: Baseline
    source: str


def system_name(job: Job, with_provider: bool) -> str:
    provider = [job.provider.baseline_name or job.provider_name] if with_provider else []
    return "+".join([job.system.retriever_name, job.system.strategy_name, *provider])


def job_name(job: Job, with_provider: bool) -> str:
    """From the names of options and never from values, so a changed weight meets its baseline."""
    parts = [job.experiment, job.case_name, system_name(job, with_provider), f"seed-{job.seed}"]
    return "/".join(filter(None, parts))


def baseline_name(job: Job) -> str:
    return job.drift.name or job_name(job, uses_provider(job.system))


def baseline_path(folder: Path, name: str) -> Path:
    *parents, last = map(safe_name, name.split("/"))
    return folder.joinpath(*parents, f"{last}.json")


def find_baseline(drift: DriftSettings, name: str) -> Found | None:
    places = {"gate": ["accepted"], "local": ["accepted", "local"], "none": []}[drift.type]
    for source in places:
        path = baseline_path(drift.dir if source == "accepted" else LOCAL, name)
        if path.exists():
            return Found(read_baseline(path), source)
    return None


def write_baseline(folder: Path, baseline: Baseline, *, replace: bool) -> bool:
    path = baseline_path(folder, baseline.head["name"])
    # A baseline that a run makes by itself is not worth a wait for the disk.
    return write_atomic(path, baseline_text(baseline), replace=replace, durable=replace)


def unclaimed(folder: Path, experiment: str, claimed: Collection[str]) -> list[Path]:
    """Baselines of this experiment that none of its jobs is compared with any more."""
    expected = {baseline_path(folder, name) for name in claimed}
    own_folder = baseline_path(folder, f"{experiment}/_").parent
    found = []
    for path in sorted(set(folder.rglob("*.json")) - expected):
        with path.open("rb") as stream:
            owner = _EXPERIMENT.search(stream.read(4096))
        if owner[1] == orjson.dumps(experiment) if owner else path.is_relative_to(own_folder):
            found.append(path)
    return found
