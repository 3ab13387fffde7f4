"""Measures jobs, and decides which finished ones `output.resume` may keep.

Nothing here compares with a baseline or writes a run's files.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from contextvars import Context, copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from recoeval.config.composition import JobConfig
from recoeval.config.jobs import job_of
from recoeval.hosting.hosts import Sources, current_launch, hosted, used_sources, watching_programs
from recoeval.hosting.launch import Launch
from recoeval.hosting.source_log import SourceLog
from recoeval.io.files import temporary_folder
from recoeval.io.own_files import note_read
from recoeval.measures.measure import Measure
from recoeval.measures.registry import is_import_path
from recoeval.model.case import Case
from recoeval.model.errors import RecoevalError
from recoeval.model.hashing import Digest, canonical, hash_path
from recoeval.model.job import Job, Label, System
from recoeval.model.provider import MODELS, Provider
from recoeval.model.records.outcome import Failure
from recoeval.model.records.results import Baseline, Results
from recoeval.model.records.verdict import Finding
from recoeval.model.version import __version__
from recoeval.pipeline.evaluation.answering import builder
from recoeval.pipeline.evaluation.design import Design, design, with_todays_approval
from recoeval.pipeline.evaluation.evaluate import evaluate, identify
from recoeval.pipeline.evaluation.fingerprints import LoadedData, PreparedCase, prepared_from
from recoeval.pipeline.evaluation.judging import before_checks
from recoeval.pipeline.evaluation.proxying import host_of, in_its_host, proxy_to
from recoeval.pipeline.footprint import footprint_of
from recoeval.pipeline.plan import check_system
from recoeval.pipeline.prepare import CaseStore
from recoeval.pipeline.provenance import Repository, repository_state, stamped
from recoeval.store.job_folder import read_job, report_file

if TYPE_CHECKING:
    from recoeval.config.hydra_plugins import Launcher

# What a worker does with one job. It must be picklable, and leaves its results in the run folder.
Work = Callable[[Job, JobConfig, "Workspace"], Failure | None]

_PROVIDER = "provider"

# recoeval cannot see the code behind these, and so cannot know that it is unchanged.
_OUT_OF_SIGHT = ("http", "command")

SYSTEM_GROUPS = ("retriever", "strategy", "provider")


@dataclass(frozen=True)
class Workspace:
    """What the jobs of one invocation share: the loaded data, and one provider budget.

    `scratch` is a folder for this invocation alone, which its workers on other machines can reach.
    A caller may measure a job, read the results, and only then choose the next. Under a `repeat`
    above 0, a system is fitted anew and its model calls are new requests. Without a `launcher`,
    workers are local processes. `kept_shards` is the folder in which finished shards outlast a run.
    """

    scratch: Path
    repository: Repository = field(default_factory=repository_state)
    cases: CaseStore = field(default_factory=CaseStore)
    repeat: int = 0
    launcher: "Launcher | None" = None
    kept_shards: Path | None = None

    def prepare(self, job: Job) -> PreparedCase:
        with host_of(job):
            prepared = self.cases.prepare(job.case, job.seed)
        return (
            replace(prepared, loaded=LoadedData(prepared.loaded.data)) if self.repeat else prepared
        )

    def measure(self, job: Job) -> Results:
        prepared = self.prepare(job)
        return self._measured(job, design(job, prepared.case), prepared, None, job)

    def on_workers(
        self,
        jobs: Sequence[tuple[JobConfig, Label]],
        work: Work,
        ended: Callable[[Label, Failure | None], None],
    ) -> None:
        """Have the launcher's workers do the jobs. Each reads its own environment and its data."""
        from recoeval.pipeline.launching import Workers

        theirs = Workspace(self.scratch, self.repository)
        tasks = [(label, partial(_do, work, config, label, theirs)) for config, label in jobs]
        Workers(self.launcher, self.scratch).run(tasks, ended)

    def measure_instead(
        self, job: Job, other: Job, launch: Launch | None = None, shown: Case | None = None
    ) -> Results:
        """Run the system of `other`, started by `launch`, with the measures and judge of `job`.

        `shown` is the case as that system sees it, where it has tables of its own.
        """
        prepared = self.prepare(job)
        if shown is not None:
            prepared = replace(prepared, shown=prepared_from(shown))
        designed = design(job, prepared.case)
        designed = replace(
            designed,
            # Only an oracle's run goes into the system's own values.
            references={
                name: system
                for name, system in designed.references.items()
                if system.strategy.type == "exhaustive_oracle"
            },
        )
        with ExitStack() as stack:
            has_judge = job.judge.type != "none"
            judges_provider = stack.enter_context(self.provider_for(job)) if has_judge else None
            # The user's own measures stay in today's process, and under today's provider.
            stack.enter_context(host_of(job))
            if any(map(is_import_path, job.measures)):
                provider = stack.enter_context(self.provider_for(job))
                stack.enter_context(proxy_to(provider, job, len(prepared.case.queries)))
            today = copy_context()
            measures = tuple(_computed_in(today, measure) for measure in designed.measures)
            designed = replace(designed, measures=measures)
            if launch is not None:
                stack.enter_context(hosted(launch))
                other = with_todays_approval(other, job)
            check_system(other, prepared.case)
            return self._measured(other, designed, prepared, judges_provider, job)

    def provider_for(self, job: Job) -> AbstractContextManager[Provider]:
        provider = job.provider.open(self.scratch / _PROVIDER)
        provider.repeat = self.repeat
        return closing(provider)

    def can_afford(self, job: Job, calls: int, usd: float) -> bool:
        """Whether the approved budget has room for this much more."""
        from recoeval.providers.served.budget import Budget

        if (most := getattr(job.provider, "max_calls", None)) is None or not calls:
            return True
        budget = Budget(self.scratch / _PROVIDER / "budget", most, vars(job.provider)["max_usd"])
        return budget.has_room(calls, usd)

    @property
    def is_budget_spent(self) -> bool:
        from recoeval.providers.served.budget import has_refused

        return has_refused(self.scratch / _PROVIDER / "budget")

    def _measured(
        self,
        job: Job,
        designed: Design,
        prepared: PreparedCase,
        judges_provider: Provider | None,
        today: Job,
    ) -> Results:
        started = time.perf_counter()
        has_program = any(part.type == "command" for part in job.system.parts.values())
        with (
            self.provider_for(job) as provider,
            watching_programs(has_program) as programs,
            self._divided(job, today, designed, prepared, programs),
        ):
            results = evaluate(job, designed, prepared, provider, judges_provider)
        case, inputs = results.report.case, results.report.fingerprints.inputs
        version = "" if case.version is None else f" v{case.version}"
        provenance = replace(
            stamped(results.provenance, self.repository),
            seconds=round(time.perf_counter() - started, 3),
            dataset_version=f"{case.name}{version} ({inputs[:12]})",
            resume_key=resume_key(job, designed, prepared),
            footprint=footprint_of(job, programs),
        )
        if _has_own_code(job):
            sources = used_sources()
            # A child that is kept from an earlier call does not report its files again.
            note_read(*sources.modules, *sources.files)
            provenance = replace(provenance, code=sources.modules, files_read=sources.files)
        return replace(results, provenance=provenance)

    @contextmanager
    def _divided(
        self, job: Job, today: Job, designed: Design, prepared: PreparedCase, programs: SourceLog
    ) -> Iterator[None]:
        """Divide the job's system within the block, into as many shards as today's job asks for."""
        if not replace(job, shards=today.shards).is_divided:
            yield
            return
        from recoeval.pipeline.launching import Workers
        from recoeval.pipeline.sharding import Shards

        may_keep = job is today and not _may_have_changed_unseen(job)
        kept = self.kept_shards if may_keep else None
        workers, key = Workers(self.launcher, self.scratch), resume_key(job, designed, prepared)
        shards = Shards(today.shards, workers, job, current_launch(), programs, kept, key)
        token = builder.set(shards.build)
        try:
            yield
        finally:
            builder.reset(token)


@dataclass(frozen=True)
class NewSide:
    """Today's job, with what it takes to compose and measure other versions of it.

    `standing` are the command line's keys that hold for an old system too.
    """

    job: Job
    job_config: JobConfig
    workspace: Workspace
    config_dirs: Sequence[Path] = ()
    standing: frozenset[str] = frozenset()


class Compared(NamedTuple):
    results: Results
    finding: Finding
    baseline: Baseline | None


@contextmanager
def temporary_workspace() -> Iterator[Workspace]:
    """Yield a workspace for a study that leaves no run folder."""
    with temporary_folder() as scratch:
        yield Workspace(scratch)


def _do(work: Work, job_config: JobConfig, label: Label, workspace: Workspace) -> Failure | None:
    return work(replace(job_of(job_config), label=label), job_config, workspace)


def _may_have_changed_unseen(job: Job) -> bool:
    is_unseen = any(part.type in _OUT_OF_SIGHT for part in job.system.parts.values())
    return is_unseen and job.drift.type == "gate"


def _computed_in(context: Context, measure: Measure) -> Measure:
    return replace(measure, compute=lambda scoring: context.run(measure.compute, scoring))


def _has_own_code(job: Job) -> bool:
    systems = job.system, *job.references.values()
    parts = job.case, *(part for system in systems for part in system.parts.values())
    return any(part.type == "python" for part in parts) or any(map(is_import_path, job.measures))


@in_its_host
def resume_key(job: Job, designed: Design, prepared: PreparedCase) -> str:
    """A hash of what decides a job's results beside its config and its fingerprints."""
    digest = Digest("resume").data(__version__).array(prepared.clusters, "<i8")
    for label, rows in sorted(prepared.case.slices.items()):
        digest.data(label).array(rows, "<i8")
    if prepared.case.recorded is not None:
        digest.data(job.case.identity())
    for system in designed.references.values():
        digest.data({group: part.identity() for group, part in system.parts.items()})
    if job.judge.labels is not None:
        digest.data(hash_path(job.judge.labels))
    return digest.data(_program_files(job.system)).hex()


def _program_files(system: System) -> list[str]:
    """The hashes of the files that a command's arguments name."""
    words = [
        w for part in system.parts.values() for a in getattr(part, "argv", ()) for w in a.split()
    ]
    return [hash_path(Path(word)) for word in words if len(word) < 255 and Path(word).is_file()]


def kept_results(folder: Path, job: Job, prepared: PreparedCase) -> Results | None:
    """Return an earlier run's results, if its config, inputs, system and code were the same."""
    if report_file(folder) is None or _may_have_changed_unseen(job):
        return None
    try:
        results = read_job(folder)
    except RecoevalError:
        return None
    designed = design(job, prepared.case).with_reported(results.report.definitions)
    provenance = results.provenance
    parts = results.report.fingerprint_parts
    system = {name: hashed for name, hashed in parts.system.items() if name != MODELS}
    is_same = (
        results.report.status != "incomplete"
        and canonical(results.config) == canonical(job.config)
        and before_checks(results.report.definitions) == before_checks(designed.definitions)
        and replace(parts, system=system, results={}) == identify(job, designed, prepared)
        and provenance.resume_key == resume_key(job, designed, prepared)
        and not Sources(provenance.code, provenance.files_read).changed()
    )
    return results if is_same else None
