"""What a page's sections need to know about the job and about where they will be shown."""

from collections.abc import Callable
from typing import NamedTuple

from recoeval.evaluation.results import Json, Results
from recoeval.render.blocks import Block
from recoeval.render.sentences import id_view
from recoeval.render.summary import JobOutcome


class View(NamedTuple):
    """A `public` page gets posted, and a `roomy` one has space for every row and column."""

    job: JobOutcome
    results: Results
    verdict: Json
    public: bool = False
    roomy: bool = False

    @property
    def report(self) -> Json:
        return self.results.report

    @property
    def comparison(self) -> Json | None:
        comparison: Json | None = self.verdict["comparison"]
        return comparison

    @property
    def hides(self) -> bool:
        return self.public and self.job.redact

    @property
    def show(self) -> Callable[[str], str]:
        return id_view(self.job, self.public)

    def label(self, measure: str) -> str:
        return measure_label(self.report, measure, self.roomy)


Section = Callable[[View], list[Block]]


def measure_label(report: Json, name: str, with_direction: bool = False) -> str:
    definition = report["definitions"][name]
    is_falling = with_direction and definition["direction"] == "lower"
    remarks = ", ".join(filter(None, [definition["label"], "lower is better" * is_falling]))
    return f"{name} ({remarks})" if remarks else name
