"""One job's sections."""

from recoeval.records.outcome import Outcome
from recoeval.render.fault_sections import audit
from recoeval.render.job_sections import findings, how_to_accept, notes, problem_list
from recoeval.render.review_section import review
from recoeval.render.view import View
from recoeval.render.web.drawing import Part, draw, parts_of, subsections
from recoeval.render.web.markup import Markup, joined
from recoeval.render.web.queries import MOST_QUERIES, queries_part
from recoeval.render.web.rivals import rival_of


def view_of(job: Outcome) -> View | None:
    if job.results is None or job.verdict is None:
        return None
    return View(job, job.results, job.verdict, roomy=True)


def reasons(job: Outcome) -> Markup:
    view = view_of(job)
    return joined(map(draw, [*problem_list(job, False), *(how_to_accept(view) if view else ())]))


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
