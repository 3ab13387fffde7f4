"""Measuring jobs. Nothing here compares with a baseline or writes a run's files."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from recoeval.core.job import Job
from recoeval.evaluation.design import design
from recoeval.evaluation.evaluate import evaluate
from recoeval.evaluation.prepared import PreparedCase
from recoeval.evaluation.proxying import host_of
from recoeval.measures.registry import is_import_path
from recoeval.records.results import Results
from recoeval.runner.case_store import CaseStore
from recoeval.runner.provenance import Repository, repository_state, stamped
from recoeval.runner.resuming import resume_key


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
        designed = design(job, prepared.case)
        started = time.perf_counter()
        with closing(job.provider.open(self.scratch / "provider")) as provider:
            results = evaluate(job, designed, prepared, provider)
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
            provenance = replace(provenance, code=sources.modules, files_read=sources.files)
        return replace(results, provenance=provenance)


def _has_own_code(job: Job) -> bool:
    systems = job.system, *job.references.values()
    parts = job.case, *(part for system in systems for part in system.parts.values())
    return any(part.type == "python" for part in parts) or any(map(is_import_path, job.measures))


@contextmanager
def temporary_workspace() -> Iterator[Workspace]:
    """For a study that leaves no run folder."""
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="recoeval-") as scratch:
        yield Workspace(Path(scratch))
