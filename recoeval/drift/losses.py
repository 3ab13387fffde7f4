"""Queries that had a response or a value in the baseline, and have none now."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recoeval.core.arrays import Mask
from recoeval.core.job import DriftSettings
from recoeval.core.tolerances import amount, spelt
from recoeval.evaluation.comparison import MIN_SLICE
from recoeval.records.baseline import Baseline
from recoeval.records.results import Questions
from recoeval.records.verdict import UNANSWERED, Note

_FEWEST_UNANSWERED = 2
_NAMED_SLICES = 3


class _Loss(NamedTuple):
    lost: int
    had: int
    slice: str | None = None

    def __str__(self) -> str:
        where = f" of {self.slice}" if self.slice else ""
        return f"{self.lost:,} of the {self.had:,} queries{where}"


def _beyond(
    lost: Mask, had: Mask, questions: Questions, limit: float | str, fewest: int
) -> list[_Loss]:
    """The whole case if it lost more than the limit, or else the tested slices that did."""

    def is_beyond(loss: _Loss) -> bool:
        return loss.lost >= fewest and loss.lost > round(amount(limit, 1) * loss.had, 9)

    if is_beyond(overall := _Loss(int(lost.sum()), int(had.sum()))):
        return [overall]
    parts = (
        _Loss(int(lost[rows].sum()), int(had[rows].sum()), label)
        for label, rows in sorted(questions.slices.items())
        if len(rows) >= MIN_SLICE
    )
    worst = sorted(filter(is_beyond, parts), key=lambda loss: -loss.lost / loss.had)
    return worst[:_NAMED_SLICES]


def _should_answer(questions: Questions) -> Mask:
    """To give nothing is right for a question that has no answer."""
    unanswerable = questions.unanswerable
    return np.ones(len(questions.ids), bool) if unanswerable is None else ~unanswerable


def unanswered(
    before: Baseline, after: Baseline, questions: Questions, drift: DriftSettings
) -> tuple[list[Note], list[Note]]:
    """Regressions, and notes on a loss within the limit. An abstention is a response."""
    nobody = np.zeros(len(questions.ids), bool)
    had_list, has_list = before.items.lengths > 0, after.items.lengths > 0
    had_text, has_text = (nobody if t is None else t for t in (before.has_text, after.has_text))
    lost = (had_list & ~has_list) | (had_text & ~has_text)
    counted = _should_answer(questions)
    lost, had = lost & counted, (had_list | had_text) & counted
    if not lost.any():
        return [], []
    gone = "that had a list or an answer in the baseline now have none"
    limit = f"drift.max_unanswered={spelt(drift.max_unanswered)}"
    if losses := _beyond(lost, had, questions, drift.max_unanswered, _FEWEST_UNANSWERED):
        return [Note(UNANSWERED, f"{loss} {gone}, which is beyond {limit}.") for loss in losses], []
    text = f"{_Loss(int(lost.sum()), int(had.sum()))} {gone}, which {limit} lets pass."
    return [], [Note("few-unanswered", text)]


def lost_values(
    before: Baseline,
    after: Baseline,
    questions: Questions,
    names: Sequence[str],
    drift: DriftSettings,
) -> tuple[list[Note], list[Note]]:
    """Gaps, and notes: a comparison on the queries that are left is never made silently."""
    gaps, notes = [], []
    counted = _should_answer(questions)
    for name in (name for name in names if name in before.values and name in after.values):
        had, has = ~np.isnan(before.values[name]), ~np.isnan(after.values[name])
        lost = had & ~has
        losses = _beyond(lost & counted, had, questions, drift.max_unanswered, 1)
        gaps += [
            Note(
                "values-lost",
                f"{name} has no value for {loss} that had one in the baseline, so the rest cannot "
                "stand for them.",
            )
            for loss in losses
        ]
        if not losses and (had != has).any():
            text = (
                f"{name} was tested on the {int((had & has).sum()):,} queries that have a value on "
                f"both sides; {int(lost.sum()):,} lost theirs and {int((has & ~had).sum()):,} "
                "gained one."
            )
            notes.append(Note("values-differ", text))
    return gaps, notes
