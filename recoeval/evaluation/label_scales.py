"""Puts people's labels and a judge's scores on one scale, and says how it did."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recoeval.core.arrays import Floats, Ints, Mask
from recoeval.core.errors import InputError
from recoeval.stats.proportions import Interval

_MOST_GRADES = 11


class Cuts(NamedTuple):
    """The lowest values that count as yes, where the user set them, and the `setting` for it."""

    human: float | None = None
    judge: float | None = None
    setting: str = "--relevant-from"


@dataclass(frozen=True, eq=False)
class Scaled:
    """`judge` has all rows, and the others the labelled ones. `human` and `judge` are averaged.

    `judge_cut` is set where the judge's values were made binary for that.
    """

    human: Floats
    judge: Floats
    scale: Interval
    human_grades: Floats
    judge_grades: Floats
    human_says_yes: Mask
    judge_says_yes: Mask
    judge_cut: float | None
    notes: list[str]

    def on_judge_scale(self, values: Floats) -> Floats:
        return values if self.judge_cut is None else _binary(values, self.judge_cut)


def scaled(human: Floats, judge: Floats, rows: Ints, cuts: Cuts) -> Scaled:
    is_share = not _is_graded(judge) and judge.min() >= 0 and judge.max() <= 1
    if cuts.human is not None or cuts.judge is not None:
        return _made_binary(human, judge, rows, cuts, bool(is_share))
    if is_share and (human.max() > 1 or human.min() < 0):
        raise InputError(
            f"the labels run from {human.min():g} to {human.max():g}, and the judge's scores "
            "from 0 to 1",
            fix=f"correct the labels, or give the lowest that counts as good with {cuts.setting}",
        )
    both = np.concatenate([human, judge])
    lowest, highest = float(both.min()), float(both.max())
    scale = (min(lowest, 0), max(highest, 1))
    notes = []
    if _is_graded(human) and _is_graded(judge):
        # Judgments count as relevant from 1. A rating scale has no 0, and turns in its middle.
        cut = 1.0 if lowest == 0 or highest == 1 else float(np.ceil((lowest + highest) / 2))
        grades = human, judge[rows]
        if highest > 1:
            notes.append(
                f"Sensitivity, specificity and AUC count a grade of {cut:g} or more as yes; "
                f"{cuts.setting} sets that."
            )
        if (human.max() > 1) != (judge.max() > 1):
            notes.append("Only one side has grades above 1. Check that both use one scale.")
    else:
        cut = 0.5 if scale == (0, 1) else (lowest + highest) / 2
        grades = _binary(human, cut), _binary(judge[rows], cut)
        notes.append(f"For agreement, a value of {cut:g} or more counts as yes.")
    return Scaled(human, judge, scale, *grades, human >= cut, judge[rows] >= cut, None, notes)


def _made_binary(human: Floats, judge: Floats, rows: Ints, cuts: Cuts, is_share: bool) -> Scaled:
    human_cut = cuts.human if cuts.human is not None else 1.0 if _is_graded(human) else 0.5
    # A share, such as faithfulness, has no grade 2. It keeps its own mean.
    keeps_mean = cuts.judge is None and is_share and human_cut > 1
    judge_cut = 0.5 if keeps_mean else human_cut if cuts.judge is None else cuts.judge
    notes = [f"Yes is a label of {human_cut:g} or more, and a score of {judge_cut:g} or more."]
    if judge.max() < judge_cut:
        notes.append("No score of the judge is that high. Check that both sides use one scale.")
    says, judged = _binary(human, human_cut), _binary(judge, judge_cut)
    return Scaled(
        *(says, judge if keeps_mean else judged, (0, 1), says, judged[rows]),
        *(says > 0, judged[rows] > 0, None if keeps_mean else judge_cut, notes),
    )


def _is_graded(values: Floats) -> bool:
    return bool((values % 1 == 0).all()) and len(np.unique(values)) <= _MOST_GRADES


def _binary(values: Floats, cut: float) -> Floats:
    return (values >= cut).astype(np.float64)
