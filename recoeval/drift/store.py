"""Where baselines lie, and the only code that writes one."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal

import orjson

from recoeval.core.files import safe_name, write_atomic
from recoeval.core.job import OUTPUTS, DriftSettings, Job
from recoeval.core.progress import stage
from recoeval.drift.baseline_file import baseline_text, read_baseline
from recoeval.evaluation.design import depends_on_provider
from recoeval.records.baseline import Baseline

LOCAL = OUTPUTS / "baselines"
_EXPERIMENT = re.compile(rb'"experiment":\s*(null|"(?:[^"\\]|\\.)*")')


def system_name(job: Job, with_provider: bool) -> str:
    provider = [job.provider.baseline_name or job.provider_name] if with_provider else []
    return "+".join([job.system.retriever_name, job.system.strategy_name, *provider])


def job_name(job: Job, with_provider: bool) -> str:
    """From the names of options and never from values, so a changed weight keeps its baseline."""
    parts = [job.experiment, job.case_name, system_name(job, with_provider), f"seed-{job.seed}"]
    return "/".join(filter(None, parts))


def baseline_name(job: Job) -> str:
    return job.pinned_name or job_name(job, depends_on_provider(job))


def baseline_path(folder: Path, name: str) -> Path:
    *parents, last = map(safe_name, name.split("/"))
    return folder.joinpath(*parents, f"{last}.json")


def find_baseline(
    drift: DriftSettings, name: str
) -> tuple[Baseline | None, Literal["accepted", "local"] | None]:
    """The baseline, and where it was found."""
    if drift.type != "none" and (path := baseline_path(drift.dir, name)).exists():
        return read_baseline(path), "accepted"
    if drift.type == "local" and (path := baseline_path(LOCAL, name)).exists():
        return read_baseline(path), "local"
    return None, None


@stage("writing the baseline")
def write_baseline(folder: Path, baseline: Baseline, *, replace: bool) -> bool:
    path = baseline_path(folder, baseline.head.name)
    # A baseline that a run makes by itself is not worth a wait for the disk.
    return write_atomic(path, baseline_text(baseline), replace=replace, durable=replace)


def without_job(folder: Path, experiment: str, claimed: Collection[str]) -> list[Path]:
    """Baselines of this experiment that none of its jobs is compared with."""
    own_folder = baseline_path(folder, f"{experiment}/_").parent
    return [
        path
        for path, owner in _unclaimed(folder, claimed)
        if (owner[1] == orjson.dumps(experiment) if owner else path.is_relative_to(own_folder))
    ]


def without_experiment(
    folder: Path, experiments: Collection[str], claimed: Collection[str]
) -> list[tuple[Path, str]]:
    """Baselines of an experiment that is not among these, each with its name."""
    owned = ((path, orjson.loads(owner[1])) for path, owner in _unclaimed(folder, claimed) if owner)
    return [(path, name) for path, name in owned if name is not None and name not in experiments]


def _unclaimed(
    folder: Path, claimed: Collection[str]
) -> Iterator[tuple[Path, re.Match[bytes] | None]]:
    expected = {baseline_path(folder, name) for name in claimed}
    for path in sorted(set(folder.rglob("*.json")) - expected):
        with path.open("rb") as stream:
            yield path, _EXPERIMENT.search(stream.read(4096))
