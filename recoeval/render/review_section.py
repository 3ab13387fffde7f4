"""What people said of a job's results. It stands beside the report and is no part of it."""

import shlex

from recoeval.render.blocks import Block, Bullets, Command, Heading, Paragraph, Tone, titled_table
from recoeval.render.view import View

_TONES: dict[str, Tone] = {"accepted": "good", "rejected": "bad", "blocked": "bad"}
_UNANSWERED = ("pending", "stale")


def review(view: View) -> list[Block]:
    status, report = view.job.review, view.report
    if status is None and not view.roomy:
        return []
    blocks: list[Block] = [Heading("Review by people", 3)]
    if status is None or status.state not in ("accepted", "rejected", "compared"):
        blocks.append(Paragraph(unmeasured(list(report.human))))
    if status is not None:
        # It may name a file, and its tables name people and queries.
        text = f"The review's state: {status.state}." if view.hides else status.description
        blocks.append(Paragraph(text, _TONES.get(status.state, "plain")))
    if status is not None and status.tally and not view.public:
        for table in [*status.tally["tables"], *status.tally.get("letters", ())]:
            title, *parts = (table[key] for key in ("title", "header", "rows", "text_columns"))
            blocks += titled_table(title, *parts)
        blocks.append(Bullets(status.tally["notes"]))
    elif report.is_sound and (status is None or status.state in _UNANSWERED):
        questions = () if view.hides else report.case.review_questions
        blocks += [Bullets(questions)] if questions else []
        blocks += [
            Paragraph("To judge the responses blind:"),
            Command(f"python -m recoeval review {shlex.quote(str(view.job.folder))}"),
        ]
    return blocks


def unmeasured(names: list[str]) -> str:
    return f"{', '.join(names).replace('_', ' ').capitalize()}: unmeasured."
