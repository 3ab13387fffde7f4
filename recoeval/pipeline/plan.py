"""Plans every job before any runs: drops duplicates, names the rest, and skips misfits."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from recoeval.config.sweeps import Invocation
from recoeval.io.files import safe_name
from recoeval.model.case import Case
from recoeval.model.errors import Exit, InputError, MisfitError, raise_all
from recoeval.model.hashing import compact_json, hash_path, split_part
from recoeval.model.job import DriftSettings, Job
from recoeval.model.records.outcome import Failure
from recoeval.model.records.verdict import Note
from recoeval.model.settings import Settings
from recoeval.pipeline.evaluation.design import (
    check_provider,
    depends_on_provider,
    design,
    system_misfits,
    uses_provider,
)
from recoeval.pipeline.evaluation.judging import check_judge
from recoeval.pipeline.evaluation.proxying import in_its_host, is_proxied
from recoeval.pipeline.prepare import CaseStore, data_key
from recoeval.report.blocks import setting
from recoeval.store.baselines import LOCAL, baseline_path, without_experiment, without_job
from recoeval.store.job_folder import QUERIES, report_file
from recoeval.store.redaction import KEYS_WITH_IDS, without_data


@dataclass(frozen=True)
class Plan:
    """An invocation's jobs. `to_run` is grouped by data, and `skipped` is keyed by `source`."""

    jobs: Sequence[Job]
    to_run: Sequence[Job]
    skipped: Mapping[int, Failure]
    duplicates: int


def plan(proposed: Sequence[Job], cases: CaseStore, *, is_sweep: bool) -> Plan:
    """Check and name the jobs. In a sweep each gets its own folder, and misfits are skipped."""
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
    _refuse_self_grading(job)
    designed = design(job, cases.prepare(job.case, job.seed).case)
    for system in (job.system, *designed.references.values()):
        for group, part in system.parts.items():
            _check_files(group, part)
    check_judge(job, designed.measures, designed.unasked)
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


def _refuse_self_grading(job: Job) -> None:
    """Refuse one file as both the questions and the responses."""
    if job.case.type not in ("qa", "traces") or job.system.strategy.type != "file":
        return
    questions, responses = (dict(part)["path"] for part in (job.case, job.system.strategy))
    if _have_same_content(questions, responses):
        raise InputError(
            "case.path and strategy.path hold the same rows, so each answer would be graded "
            "against itself",
            str(responses),
            f"to score recorded answers, run case=traces case.path={responses} without a strategy",
        )


def _have_same_content(first: Path, second: Path) -> bool:
    """Whether two paths hold the same data. A copy does, and two sheets of one workbook do not."""
    (one, one_part), (other, other_part) = split_part(first), split_part(second)
    if one_part != other_part or not (one.is_file() and other.is_file()):
        return False
    return one.stat().st_size == other.stat().st_size and hash_path(one) == hash_path(other)


def parameters(jobs: Sequence[Job], names: Sequence[str]) -> list[str]:
    """Return for each job the settings that set it apart from the others of its name, as text."""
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


def job_name(job: Job, with_provider: bool, retriever: str | None = None) -> str:
    """Name a job by its options and not by values, so that a changed weight keeps its baseline."""
    provider = [job.provider.baseline_name or job.provider_name] if with_provider else []
    system = "+".join([retriever or job.system.used_retriever, job.system.strategy_name, *provider])
    return "/".join(filter(None, [job.experiment, job.case_name, system, f"seed-{job.seed}"]))


def baseline_names(job: Job, with_provider: bool) -> list[str]:
    """The baseline's name up to version 0.2, which had a retriever that is ignored, and today's."""
    retrievers = dict.fromkeys([job.system.retriever_name, job.system.used_retriever])
    return [job.pinned_name or job_name(job, with_provider, own) for own in retrievers]


def baseline_name(job: Job) -> str:
    names = baseline_names(job, depends_on_provider(job))
    places = ((folder, name) for folder in (job.drift.dir, LOCAL) for name in names if names[1:])
    return next((name for own, name in places if baseline_path(own, name).exists()), names[-1])


def unclaimed_baselines(planned: Plan, invocation: Invocation) -> list[Note]:
    """Return a reason to fail for each baseline whose job or experiment no longer exists."""
    gates = [job for job in planned.jobs if job.drift.type == "gate"]
    claimed = [job.label.baseline for job in planned.jobs]
    whole = {(job.drift.dir, job.experiment or "") for job in gates}
    notes = [
        Note(
            "baseline-without-job",
            f"The baseline {path} is for a job that experiment {experiment} no longer runs, so it "
            "was not checked. Bring the job back, or delete that file.",
        )
        for folder, experiment in sorted(whole)
        if experiment in invocation.whole_experiments
        for path in without_job(folder, experiment, claimed)
    ]
    if (known := invocation.known_experiments) is None or not gates:
        return notes
    return notes + [
        Note(
            "baseline-without-experiment",
            f"The baseline {path} is for the experiment {experiment}, which no longer exists, so "
            "it was not checked. Bring the experiment back, or delete that file.",
        )
        for folder in sorted({DriftSettings().dir, *(job.drift.dir for job in gates)})
        for path, experiment in without_experiment(folder, known, claimed)
    ]
