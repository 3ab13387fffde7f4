"""Where judgments are pooled, whether one side only seems worse because less of it is judged."""

from dataclasses import replace

from recoeval.core.job import DriftSettings
from recoeval.drift.redaction import Redactor
from recoeval.evaluation.unjudged import Holes, moved_by_holes
from recoeval.records.baseline import Baseline
from recoeval.records.comparison import Comparison
from recoeval.records.results import IdRows, Questions
from recoeval.records.verdict import UNJUDGED, UNJUDGED_COULD_EXPLAIN, Note, VerdictStatus

_MOST_TRIED = 12
_ADVICE = (
    "`recoeval export RUN --format labels --unjudged` lists the documents to judge, and "
    "case.judged_only=true leaves them out."
)


def unjudged_notes(
    before: Baseline,
    after: Baseline,
    questions: Questions,
    comparison: Comparison,
    status: VerdictStatus,
    drift: DriftSettings,
    redactor: Redactor | None,
) -> list[Note]:
    """The baseline's lists are held against today's judgments, which the two sides share."""
    pool, head = questions.pool, after.head
    if pool is None or comparison.churn is None or not comparison.churn.lists_changed:
        return []
    if redactor is not None:
        pool = replace(pool, items=IdRows(pool.items.offsets, redactor.each(pool.items.flat)))
    changes = [
        (measure, change)
        for name, change in comparison.changes
        if change.difference is not None
        and (measure := moved_by_holes(name, head.definitions[name], head.config["dialect"]))
    ]
    if not changes:
        return []
    holes = Holes.of(pool, before.items, after.items, questions.unanswerable)
    deciding = [pair for pair in changes if pair[1].status == status in ("regressed", "improved")]
    for measure, change in deciding[:_MOST_TRIED]:
        gap = holes.gap(measure, change.difference or 0, questions.slices.get(change.slice))
        if gap and gap.could_explain(drift.min_effect * abs(change.before or 0)):
            where = f" for {change.slice}" if change.slice else ""
            text = f"Unjudged documents could explain this{where}: {gap.sentence('the baseline')}"
            return [Note(UNJUDGED_COULD_EXPLAIN, text), Note(UNJUDGED, _ADVICE)]
    measure, change = changes[0]
    if (gap := holes.wide_gap(measure, change.difference or 0)) is None:
        return []
    return [Note(UNJUDGED, f"{gap.sentence('the baseline')} {_ADVICE}")]
