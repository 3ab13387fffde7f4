"""`drift.queries=unpaired`: the checks that differ when two sides were asked other questions."""

from collections.abc import Iterator, Sequence

import numpy as np

from recoeval.core.arrays import Mask
from recoeval.core.job import DriftSettings
from recoeval.core.tolerances import amount, spelt
from recoeval.records.baseline import Baseline
from recoeval.records.results import Questions
from recoeval.records.verdict import QUESTIONS_DIFFER, UNANSWERED, Note
from recoeval.stats.unpaired import p_of_a_rise


def unpaired_notes(before: Baseline, after: Baseline, questions: Questions) -> Iterator[Note]:
    yield Note(
        QUESTIONS_DIFFER,
        f"The questions differ from the baseline's ({len(before.query_ids):,} then, "
        f"{len(after.query_ids):,} now), so a change may come from what was asked.",
    )
    if questions.slices and before.head.slice_samples is None:
        text = (
            "The baseline holds no values for its slices. To test them, accept a run that was "
            "made with drift.queries=unpaired."
        )
        yield Note("slices-not-stored", text)


def unanswered_share(
    before: Baseline, after: Baseline, drift: DriftSettings
) -> tuple[list[Note], list[Note]]:
    """Regressions, and notes on a rise that passes. An abstention is a response."""
    reasons, notes = [], []
    limit = f"drift.max_unanswered={spelt(drift.max_unanswered)}"
    for what, had, has in (
        ("an answer", _has_text(before), _has_text(after)),
        ("a list", before.items.lengths > 0, after.items.lengths > 0),
    ):
        old, new = ((int((~side).sum()), len(side)) for side in (had, has))
        if (rise := round(new[0] / new[1] - old[0] / old[1], 9)) <= 0:
            continue
        text = (
            f"{new[0]:,} of {new[1]:,} queries are without {what}, against {old[0]:,} of "
            f"{old[1]:,} in the baseline"
        )
        if rise <= amount(drift.max_unanswered, 1):
            notes.append(Note("few-unanswered", f"{text}, a rise that {limit} lets pass."))
        elif p_of_a_rise(old, new) <= drift.alpha:
            reasons.append(Note(UNANSWERED, f"{text}, a rise beyond {limit}."))
        else:
            notes.append(Note("few-unanswered", f"{text}; noise could explain that rise."))
    return reasons, notes


def _has_text(side: Baseline) -> Mask:
    return np.zeros(len(side.query_ids), bool) if side.has_text is None else side.has_text


def thinned_values(before: Baseline, after: Baseline, names: Sequence[str]) -> list[Note]:
    """Gaps, for measures that cover under half the share of queries that they did."""
    gaps = []
    for name in (name for name in names if name in before.values and name in after.values):
        old, new = (float((~np.isnan(side.values[name])).mean()) for side in (before, after))
        if new < old / 2:
            text = (
                f"{name} has a value for {new:.0%} of the queries, against {old:.0%} in the "
                "baseline, so those cannot stand for the rest."
            )
            gaps.append(Note("values-lost", text))
    return gaps
