"""Plan every job before any runs: drop duplicates, name the rest, and skip what does not fit."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from recoeval.core.canonical import compact_json
from recoeval.core.case import Case
from recoeval.core.errors import Exit, InputError, MisfitError, raise_all
from recoeval.core.files import safe_name
from recoeval.core.hashing import split_part
from recoeval.core.job import Job
from recoeval.core.settings import Settings
from recoeval.drift.redaction import KEYS_WITH_IDS, without_data
from recoeval.drift.store import baseline_name, baseline_path, job_name
from recoeval.evaluation.design import (
    check_provider,
    depends_on_provider,
    design,
    system_misfits,
    uses_provider,
)
from recoeval.evaluation.judging import check_judge
from recoeval.evaluation.proxying import in_its_host, is_proxied
from recoeval.records.job_folder import report_file
from recoeval.records.outcome import Failure
from recoeval.records.run_files import QUERIES
from recoeval.render.blocks import setting
from recoeval.runner.case_store import CaseStore, data_key
from recoeval.runner.self_grading import refuse_self_grading


@dataclass(frozen=True)
class Plan:
    """`to_run` has those that share data side by side, and `skipped` is by a label's `source`."""

    jobs: Sequence[Job]
    to_run: Sequence[Job]
    skipped: Mapping[int, Failure]
    duplicates: int


def plan(proposed: Sequence[Job], cases: CaseStore, *, is_sweep: bool) -> Plan:
    """In a sweep each job gets a folder of its own, and one that does not fit is skipped."""
    distinct: dict[bytes, Job] = {}
    for job in proposed:
        # The config hides keys, and jobs with different keys may get different answers.
        given = [getattr(part, "params", None) for part in (job.case, *job.system.parts.values())]
        distinct.setdefault(compact_json([job.config, given]), job)
    by_data: dict[bytes, list[Job]] = defaultdict(list)
    for job in distinct.values():
        by_data[data_key(job.case, job.seed)].append(job)
    misfits: dict[int, str] = {}
    errors: list[InputError] = []
    for sharing in by_data.values():
        for job in sharing:
            try:
                check(job, cases)
            except InputError as error:
                if is_sweep and isinstance(error, MisfitError):
                    misfits[job.label.source] = error.cause
                    continue
                errors.append(error)
                break
    raise_all(errors)
    named = {job.label.source: job for job in _named(list(distinct.values()), is_sweep)}
    order = (job.label.source for sharing in by_data.values() for job in sharing)
    return Plan(
        list(named.values()),
        [named[source] for source in order if source not in misfits],
        {source: _skip(named[source], reason) for source, reason in misfits.items()},
        len(proposed) - len(distinct),
    )


def _skip(job: Job, reason: str) -> Failure:
    if job.drift.type == "gate" and baseline_path(job.drift.dir, job.label.baseline).exists():
        reason += ". It has a baseline that was not checked, which fails the gate"
        return Failure(reason, Exit.FAILED, is_skipped=True)
    return Failure(reason, Exit.DONE, is_skipped=True)


@in_its_host
def check(job: Job, cases: CaseStore) -> None:
    """Raises for all that can be known to be wrong before a job has cost anything."""
    refuse_self_grading(job)
    designed = design(job, cases.prepare(job.case, job.seed).case)
    for system in (job.system, *designed.references.values()):
        for group, part in system.parts.items():
            _check_files(group, part)
    check_judge(job, designed.measures)
    if not designed.only_judge_calls:
        check_provider(job, designed.opens_provider)


@in_its_host
def check_system(job: Job, case: Case) -> None:
    """As `check`, for a system that is measured under another job's design."""
    if misfits := list(system_misfits(job.system, case.offers | job.provider.offers())):
        raise MisfitError("; ".join(misfits))
    for group, part in job.system.parts.items():
        _check_files(group, part)
    if uses_provider(job.system) or is_proxied(job):
        check_provider(job, uses_provider(job.system))


def _check_files(group: str, part: Settings) -> None:
    for key, value in part:
        if isinstance(value, Path) and not split_part(value)[0].exists():
            fix = f"check {group}.{key}; a relative path starts at the current folder"
            if value.name == QUERIES and report_file(value.parent):
                run = shlex.quote(str(value.parent))
                fix = f"write it with `recoeval export {run} --to {shlex.quote(str(value))}`, or "
                fix += "run that job with output.compact=false"
            raise InputError("no such file or folder", str(value), fix)


def parameters(jobs: Sequence[Job], names: Sequence[str]) -> list[str]:
    """For each job, the values that set it apart from the others of its name."""
    sizes, hide = Counter(names), without_data()
    spelt = [[f" {key}={_shown(job, key, hide)}" for key in job.label.varied] for job in jobs]
    uses = Counter((name, text) for name, own in zip(names, spelt, strict=True) for text in own)
    return [
        "".join(text for text in own if uses[name, text] < sizes[name])
        for name, own in zip(names, spelt, strict=True)
    ]


def _shown(job: Job, key: str, hide: Callable[[str], str]) -> str:
    text = setting(job.label.varied[key])
    return hide(text) if job.redact and key.startswith(KEYS_WITH_IDS) else text


def _named(jobs: Sequence[Job], own_folders: bool) -> list[Job]:
    stems = [job_name(job, depends_on_provider(job)) for job in jobs]
    baselines = list(map(baseline_name, jobs))
    claims, seen, named = Counter(baselines), Counter[str](), []
    for index, (job, suffix) in enumerate(zip(jobs, parameters(jobs, stems), strict=True)):
        name = stems[index] + suffix
        seen[name] += 1
        name += f" ({seen[name]})" * (seen[name] > 1)
        folder = f"{index:03d}-{safe_name(name.replace('/', '_').replace(' ', '_'))}"
        label = replace(
            job.label,
            name=name,
            family=stems[index].rpartition("/")[0] + suffix,
            folder=folder if own_folders else "",
            baseline=baselines[index],
            shares_baseline=claims[baselines[index]] > 1,
        )
        named.append(replace(job, label=label))
    return named
