"""Plan every job before any runs: drop duplicates, name the rest, and skip what does not fit."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recoeval.core.canonical import compact_json
from recoeval.core.errors import Exit, InputError, MisfitError, raise_all
from recoeval.core.files import safe_name
from recoeval.core.hashing import split_part
from recoeval.core.job import Job
from recoeval.core.settings import Settings
from recoeval.drift.redaction import KEYS_WITH_IDS, Redactor
from recoeval.drift.store import baseline_name, baseline_path, job_name
from recoeval.drift.verdict import Claim
from recoeval.evaluation.case_store import CaseStore, data_key
from recoeval.evaluation.design import design, uses_provider
from recoeval.render.blocks import setting
from recoeval.render.summary import JobOutcome


@dataclass(frozen=True)
class Proposal:
    """A validated job with its overrides as text, and its value of each swept key."""

    job: Job
    overrides: Sequence[str]
    varied: Mapping[str, Any]


@dataclass(frozen=True)
class Slot:
    """A job's place in a run. It holds no settings, so it may be written down for a worker.

    `family` is its name without the seed, and `source` its position among the proposals.
    """

    source: int
    name: str
    family: str
    folder_name: str
    claim: Claim
    overrides: Sequence[str]
    varied: Mapping[str, Any]
    redact: bool

    def outcome(self, run_folder: Path, **details: Any) -> JobOutcome:
        folder = run_folder / self.folder_name
        return JobOutcome(self.name, folder, self.overrides, self.varied, self.redact, **details)


@dataclass(frozen=True)
class Plan:
    """`order` has the jobs to run, with those that share data side by side."""

    jobs: Sequence[Job]
    slots: Sequence[Slot]
    order: Sequence[int]
    skipped: Mapping[int, str]
    duplicates: int

    def skipped_outcome(self, index: int, run_folder: Path) -> JobOutcome:
        job, slot, reason = self.jobs[index], self.slots[index], self.skipped[index]
        if job.drift.type == "gate" and baseline_path(job.drift.dir, slot.claim.name).exists():
            reason += ". It has a baseline that was not checked, which fails the gate"
            return slot.outcome(run_folder, error=reason, is_skipped=True, error_code=Exit.FAILED)
        return slot.outcome(run_folder, error=reason, is_skipped=True)


def distinct(proposals: Sequence[Proposal]) -> list[int]:
    """The position of the first proposal with each config."""
    first: dict[bytes, int] = {}
    for source, proposal in enumerate(proposals):
        first.setdefault(compact_json(proposal.job.config), source)
    return list(first.values())


def plan(proposals: Sequence[Proposal], cases: CaseStore, *, is_sweep: bool) -> Plan:
    sources = distinct(proposals)
    jobs = [proposals[source].job for source in sources]
    by_data: dict[bytes, list[int]] = defaultdict(list)
    for index, job in enumerate(jobs):
        by_data[data_key(job.case, job.seed)].append(index)
    skipped: dict[int, str] = {}
    errors: list[InputError] = []
    for indexes in by_data.values():
        for index in indexes:
            try:
                _check(jobs[index], cases)
            except InputError as error:
                if is_sweep and isinstance(error, MisfitError):
                    skipped[index] = error.cause
                    continue
                errors.append(error)
                break
    raise_all(errors)
    order = [index for indexes in by_data.values() for index in indexes if index not in skipped]
    slots = _slots(proposals, sources, is_sweep)
    return Plan(jobs, slots, order, skipped, len(proposals) - len(sources))


def _check(job: Job, cases: CaseStore) -> None:
    designed = design(job, cases.prepare(job.case, job.seed).case)
    for system in (job.system, *designed.references.values()):
        for group, part in system.parts.items():
            _check_files(group, part)
    if designed.opens_provider or job.provider.type == "live":
        job.provider.preflight()


def _check_files(group: str, part: Settings) -> None:
    for key, value in part:
        if isinstance(value, Path) and not split_part(value)[0].exists():
            fix = f"check {group}.{key}; a relative path starts at the current folder"
            raise InputError("no such file or folder", str(value), fix)


def parameters(proposals: Sequence[Proposal], names: Sequence[str]) -> list[str]:
    """For each job, the values that set it apart from the others of its name."""
    sizes = Counter(names)
    spelt = [[f" {key}={_shown(p, key)}" for key in p.varied] for p in proposals]
    uses = Counter((name, text) for name, own in zip(names, spelt, strict=True) for text in own)
    return [
        "".join(text for text in own if uses[name, text] < sizes[name])
        for name, own in zip(names, spelt, strict=True)
    ]


def _shown(proposal: Proposal, key: str) -> str:
    text = setting(proposal.varied[key])
    return Redactor()(text) if proposal.job.redact and key.startswith(KEYS_WITH_IDS) else text


def _slots(proposals: Sequence[Proposal], sources: list[int], is_sweep: bool) -> list[Slot]:
    kept = [proposals[source] for source in sources]
    stems = [job_name(proposal.job, uses_provider(proposal.job.system)) for proposal in kept]
    baselines = [baseline_name(proposal.job) for proposal in kept]
    claims, seen, slots = Counter(baselines), Counter[str](), []
    for index, (proposal, suffix) in enumerate(zip(kept, parameters(kept, stems), strict=True)):
        name = stems[index] + suffix
        seen[name] += 1
        name += f" ({seen[name]})" * (seen[name] > 1)
        folder = f"{index:03d}-{safe_name(name.replace('/', '_').replace(' ', '_'))}"
        slots.append(
            Slot(
                source=sources[index],
                name=name,
                family=stems[index].rpartition("/")[0] + suffix,
                folder_name=folder if is_sweep else "",
                claim=Claim(baselines[index], claims[baselines[index]] > 1),
                overrides=proposal.overrides,
                varied=proposal.varied,
                redact=proposal.job.redact,
            )
        )
    return slots
