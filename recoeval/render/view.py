"""What a page's sections need to know about the job and about where they will be shown."""

from collections.abc import Callable
from typing import NamedTuple

from recoeval.drift.redaction import own_redactor
from recoeval.records.comparison import Comparison
from recoeval.records.outcome import Outcome
from recoeval.records.report import Report
from recoeval.records.results import Results
from recoeval.records.verdict import Verdict
from recoeval.render.blocks import Block


def id_view(job: Outcome, public: bool) -> Callable[[str], str]:
    return own_redactor(job.results) if public and job.label.redact and job.results else str


class View(NamedTuple):
    """A `public` page gets posted, and a `roomy` one has space for every row and column."""

    job: Outcome
    results: Results
    verdict: Verdict
    public: bool = False
    roomy: bool = False

    @property
    def report(self) -> Report:
        return self.results.report

    @property
    def comparison(self) -> Comparison | None:
        return self.verdict.comparison

    @property
    def hides(self) -> bool:
        return self.public and self.job.label.redact

    @property
    def show(self) -> Callable[[str], str]:
        return id_view(self.job, self.public)

    def label(self, measure: str) -> str:
        return measure_label(self.report, measure, self.roomy)


Section = Callable[[View], list[Block]]


def measure_label(report: Report, name: str, with_direction: bool = False) -> str:
    definition = report.definitions[name]
    is_falling = with_direction and definition.direction == "lower"
    remarks = ", ".join(filter(None, [definition.label, "lower is better" * is_falling]))
    return f"{name} ({remarks})" if remarks else name
