"""A job with its data loaded, for timing parts of it against a peer's function."""

from dataclasses import dataclass

from recoeval.config.jobs import one_job
from recoeval.config.library import Library, bundled_root
from recoeval.model.job import Job
from recoeval.model.provider import Provider
from recoeval.model.records.results import Results
from recoeval.pipeline.evaluation.answering import Answer, answer
from recoeval.pipeline.evaluation.design import design
from recoeval.pipeline.evaluation.evaluate import evaluate
from recoeval.pipeline.evaluation.fingerprints import PreparedCase
from recoeval.pipeline.prepare import CaseStore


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
