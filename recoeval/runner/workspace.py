"""Measuring jobs. Nothing here compares with a baseline or writes a run's files."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from contextvars import Context, copy_context
from dataclasses import dataclass, field, replace
from pathlib import Path

from recoeval.core.job import Job
from recoeval.core.own_files import note_read
from recoeval.core.provider import Provider
from recoeval.core.temporary import temporary_folder
from recoeval.evaluation.design import Design, design, with_todays_approval
from recoeval.evaluation.evaluate import evaluate
from recoeval.evaluation.prepared import PreparedCase
from recoeval.evaluation.proxying import host_of, proxy_to
from recoeval.measures.measure import Measure
from recoeval.measures.registry import is_import_path
from recoeval.plugins.hosts import hosted
from recoeval.plugins.launch import Launch
from recoeval.records.results import Results
from recoeval.runner.case_store import CaseStore
from recoeval.runner.plan import check_system
from recoeval.runner.provenance import Repository, repository_state, stamped
from recoeval.runner.resuming import resume_key

_PROVIDER = "provider"


@dataclass(frozen=True)
class Workspace:
    """What the jobs of one invocation share: the loaded data, and one provider budget.

    `scratch` is a folder for this invocation alone, which its workers on other machines can reach.
    A caller may measure a job, read the results, and only then choose the next.
    """

    scratch: Path
    repository: Repository = field(default_factory=repository_state)
    cases: CaseStore = field(default_factory=CaseStore)

    def prepare(self, job: Job) -> PreparedCase:
        with host_of(job):
            return self.cases.prepare(job.case, job.seed)

    def measure(self, job: Job) -> Results:
        prepared = self.prepare(job)
        return self._measured(job, design(job, prepared.case), prepared, None)

    def measure_instead(self, job: Job, other: Job, launch: Launch | None = None) -> Results:
        """The system of `other`, started by `launch`, under the measures and the judge of `job`."""
        prepared = self.prepare(job)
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
            return self._measured(other, designed, prepared, judges_provider)

    def provider_for(self, job: Job) -> AbstractContextManager[Provider]:
        return closing(job.provider.open(self.scratch / _PROVIDER))

    @property
    def is_budget_spent(self) -> bool:
        from recoeval.providers.served.budget import has_refused

        return has_refused(self.scratch / _PROVIDER / "budget")

    def _measured(
        self, job: Job, designed: Design, prepared: PreparedCase, judges_provider: Provider | None
    ) -> Results:
        started = time.perf_counter()
        with self.provider_for(job) as provider:
            results = evaluate(job, designed, prepared, provider, judges_provider)
        case, inputs = results.report.case, results.report.fingerprints.inputs
        version = "" if case.version is None else f" v{case.version}"
        provenance = replace(
            stamped(results.provenance, self.repository),
            seconds=round(time.perf_counter() - started, 3),
            dataset_version=f"{case.name}{version} ({inputs[:12]})",
            resume_key=resume_key(job, designed, prepared),
        )
        if _has_own_code(job):
            from recoeval.plugins.sources import used_sources

            sources = used_sources()
            # A child that is kept from an earlier call does not report its files again.
            note_read(*sources.modules, *sources.files)
            provenance = replace(provenance, code=sources.modules, files_read=sources.files)
        return replace(results, provenance=provenance)


def _computed_in(context: Context, measure: Measure) -> Measure:
    return replace(measure, compute=lambda scoring: context.run(measure.compute, scoring))


def _has_own_code(job: Job) -> bool:
    systems = job.system, *job.references.values()
    parts = job.case, *(part for system in systems for part in system.parts.values())
    return any(part.type == "python" for part in parts) or any(map(is_import_path, job.measures))


@contextmanager
def temporary_workspace() -> Iterator[Workspace]:
    """For a study that leaves no run folder."""
    with temporary_folder() as scratch:
        yield Workspace(scratch)
