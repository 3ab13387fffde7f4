"""One job's sections."""

from recoeval.records.outcome import Outcome
from recoeval.records.verdict import MEAN_REGRESSED
from recoeval.render.blocks import Bullets, counted
from recoeval.render.fault_sections import audit
from recoeval.render.job_sections import findings, notes
from recoeval.render.review_section import review
from recoeval.render.view import View
from recoeval.render.web.drawing import Part, draw, parts_of, subsections
from recoeval.render.web.markup import Markup, tag
from recoeval.render.web.queries import MOST_QUERIES, queries_part
from recoeval.render.web.rivals import rival_of

_MOST_REASONS = 100


def view_of(job: Outcome) -> View | None:
    if job.results is None or job.verdict is None:
        return None
    return View(job, job.results, job.verdict, roomy=True)


def reasons(job: Outcome) -> Markup:
    """The gate's own words for each regression, of which the top of the page tells the first."""
    if not (texts := job.verdict.texts(MEAN_REGRESSED) if job.verdict else []):
        return Markup("")
    title = tag("summary", f"The gate found {counted(len(texts), 'regression')}")
    return tag("details", title, draw(Bullets(texts[:_MOST_REASONS])), class_="terms")


def job_parts(
    view: View, peer: tuple[str, Outcome] | None = None, most: int = MOST_QUERIES
) -> list[Part]:
    said, *tally = parts_of(review(view))
    return [
        *parts_of([block for section in findings(view) for block in section(view)]),
        *queries_part(view, rival_of(view, peer), most),
        Part(said.title, [said.body, subsections(tally)]),
        *parts_of([*audit(view), *notes(view)]),
    ]
