"""A job with its data loaded, for timing parts of it against a peer's function."""

from dataclasses import dataclass

from recoeval.config.jobs import one_job
from recoeval.config.library import Library
from recoeval.core.bundled import bundled_root
from recoeval.core.job import Job
from recoeval.core.provider import Provider
from recoeval.evaluation.answering import Answer, answer
from recoeval.evaluation.design import design
from recoeval.evaluation.evaluate import evaluate
from recoeval.evaluation.prepared import PreparedCase
from recoeval.records.results import Results
from recoeval.runner.case_store import CaseStore


@dataclass(frozen=True)
class Loaded:
    job: Job
    prepared: PreparedCase

    def answer(self) -> Answer:
        return answer(self.job.system, self.prepared, self.job.seed, Provider())

    def evaluate(self) -> Results:
        return evaluate(self.job, design(self.job, self.prepared.case), self.prepared, Provider())


def load(*overrides: str, cases: CaseStore | None = None) -> Loaded:
    job = one_job(overrides, Library(bundled_root()))
    return Loaded(job, (cases or CaseStore()).prepare(job.case, job.seed))
