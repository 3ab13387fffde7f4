"""Two sets of jobs, before and after a change, and what that means for their baselines."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from recoeval.core.job import Job
from recoeval.drift.config_diff import config_changes
from recoeval.drift.redaction import hidden_config, without_data
from recoeval.drift.store import job_name
from recoeval.records.config_diff import BaselineEffect, ExperimentDiff, JobDiff
from recoeval.records.verdict import SettingChange

_BESIDE_THE_INPUTS = (
    "case.name",
    "case.slices",
    "case.cluster",
    "case.item_groups",
    "case.diversity_over",
)


def diff_jobs(
    name: str, before: Mapping[str, Job], after: Mapping[str, Job], files: Collection[Path]
) -> ExperimentDiff:
    """The keys are the jobs' names. `files` are those whose content changed."""
    pairs = _pair(before, after)
    added = [name for name in after if name not in pairs.values()]
    removed = [name for name in before if name not in pairs]
    if len(added) == len(removed) == len(before) == len(after) == 1:
        # The one job has a new name. Its values still say why.
        pairs[removed[0]] = added[0]
    changed = []
    for old, new in pairs.items():
        changes, touched = _changes(before[old], after[new]), _changed_files(after[new], files)
        if changes or touched:
            status, why = _baseline_effect(before[old], after[new], changes, touched)
            changed.append(JobDiff(new, changes, tuple(touched), status, why))
    return ExperimentDiff(name, tuple(added), tuple(removed), tuple(changed), {})


def _identity(job: Job) -> str:
    """A baseline's name but for its provider, which only the user's code could tell for sure."""
    return job.pinned_name or job_name(job, with_provider=False)


def _pair(before: Mapping[str, Job], after: Mapping[str, Job]) -> dict[str, str]:
    groups: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, jobs in enumerate((before, after)):
        for name, job in jobs.items():
            groups[_identity(job)][side].append(name)
    pairs = {}
    for old, new in groups.values():
        if len(old) == len(new) == 1:
            pairs[old[0]] = new[0]
            continue
        # In a parameter sweep a job's name holds its values, unless it was the only job.
        for name in old:
            same = (other for other in new if after[other].config == before[name].config)
            if twin := name if name in after else next(same, None):
                pairs[name] = twin
    return pairs


def _changes(before: Job, after: Job) -> tuple[SettingChange, ...]:
    if before.redact or after.redact:
        hide = without_data()
        return config_changes(hidden_config(before.config, hide), hidden_config(after.config, hide))
    return config_changes(before.config, after.config)


def _paths(job: Job) -> dict[str, Path]:
    parts = {"case": job.case, **job.system.parts, "provider": job.provider}
    return {
        f"{group}.{key}": value
        for group, part in parts.items()
        for key, value in part
        if isinstance(value, Path)
    }


def _changed_files(job: Job, files: Collection[Path]) -> list[str]:
    """The settings that name a changed file, or a folder that holds one."""
    wholes = {key: Path(str(path).partition("#")[0]).resolve() for key, path in _paths(job).items()}
    return [key for key, path in wholes.items() if any(f.is_relative_to(path) for f in files)]


def _baseline_effect(
    before: Job, after: Job, changes: tuple[SettingChange, ...], files: list[str]
) -> tuple[BaselineEffect, str]:
    keys = [change.key for change in changes]
    if _identity(before) != _identity(after) or "drift.dir" in keys:
        return "new-name", "The job looks for another baseline; drift.name would keep the old one."
    inputs = [k for k in keys + files if k.split(".")[0] == "case" and k not in _BESIDE_THE_INPUTS]
    if "seed" in keys and after.case.uses_seed():
        inputs.append("seed")
    by_content = _paths(before).keys() & _paths(after).keys()
    if certain := [k for k in inputs if k not in by_content and not k.startswith("case.columns")]:
        return (
            "incomparable",
            f"The inputs change with {', '.join(certain)}; accept a new baseline.",
        )
    redefined = [key for key in keys if key.split(".")[0] in ("dialect", "judge")]
    if redefined or set(before.measures) - set(after.measures):
        cause = ", ".join(redefined) or "measures"
        return "incomparable", f"Measures are dropped or defined anew with {cause}."
    if inputs:
        return "depends", f"It stays comparable only if {', '.join(inputs)} gives the same data."
    if "provider" in keys and _provider_name(before) != _provider_name(after):
        return "depends", "A system that calls the provider looks for another baseline."
    return "comparable", "The inputs and the measures stay the same."


def _provider_name(job: Job) -> str:
    return job.provider.baseline_name or job.provider_name
