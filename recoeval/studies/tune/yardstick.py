"""What all trials are measured by: one measure, on the same queries with the same right answers."""

from dataclasses import dataclass
from typing import Self

from recoeval.core.case import Case, Judgments
from recoeval.core.hashing import Digest
from recoeval.core.job import Job
from recoeval.evaluation.design import design
from recoeval.evaluation.evaluate import identify
from recoeval.evaluation.fingerprints import query_hashes
from recoeval.evaluation.prepared import PreparedCase
from recoeval.records.report import Definition


@dataclass(frozen=True)
class Yardstick:
    """`measure_hash` covers the measure's judge, and the provider that the judge calls."""

    measure: str
    measure_hash: str
    definition: Definition
    queries: int
    input_parts: dict[str, str]
    questions: str

    @classmethod
    def of(cls, job: Job, prepared: PreparedCase, measure: str) -> Self:
        case = prepared.case
        designed = design(job, case)
        hashed = identify(job, designed, prepared).measures[measure]
        definition, size = designed.definitions[measure], len(case.queries)
        return cls(measure, hashed, definition, size, prepared.input_parts, _asked(case))

    def has_the_same_data(self, prepared: PreparedCase) -> bool:
        return prepared.input_parts == self.input_parts

    def asks_the_same(self, prepared: PreparedCase) -> bool:
        return self.has_the_same_data(prepared) or _asked(prepared.case) == self.questions


def _asked(case: Case) -> str:
    """A hash of the questions and their judgments. Histories and the corpus may differ."""
    hashes = query_hashes(case, ["texts", *Judgments.columns()])
    return Digest("asked").texts(case.queries.ids.tolist()).array(hashes, "<u8").hex()
