"""Compares a judge's scores with people's labels of the same rows, and corrects its mean."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from recoeval.model.arrays import Floats, Ints, Mask
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids
from recoeval.model.records.report import Calibration, Disagreement, Estimate, Interval, Leaning
from recoeval.stats import agreement
from recoeval.stats.agreement import (
    Bounds,
    Z,
    corrected_mean,
    covers_few_groups,
    differs_from_rest,
    wilson,
)

_WORST = 10
_NEEDS_A_SAMPLE = "The corrected mean holds only if the labelled rows are a random sample."

_MOST_GRADES = 11
# With fewer labels of yes or of no, the rank test's approximation finds skill in luck.
_FEWEST_OF_EACH = 5
# A judge with a lower AUC may beat chance, and still orders three pairs in ten wrongly.
WEAK_BELOW = 0.7


@dataclass(frozen=True, eq=False)
class Scores:
    """All of a judge's scores of one measure. `by_rule` are values that were set without it."""

    measure: str
    queries: Sequence[str]
    items: Sequence[str] | None
    values: Floats
    reasons: Sequence[str | None] | None = None
    by_rule: Floats = field(default_factory=lambda: np.empty(0))
    sign: int = 1


@dataclass(frozen=True, eq=False)
class Labelled:
    """People's `labels` of some `rows` of the scores."""

    scores: Scores
    rows: Ints
    labels: Floats
    stale: int = 0
    notes: Sequence[str] = ()


class Cuts(NamedTuple):
    """The lowest label and score that count as yes, if the user set them, and their setting."""

    human: float | None = None
    judge: float | None = None
    setting: str = "--relevant-from"


@dataclass(frozen=True, eq=False)
class _Scaled:
    """People's labels and the judge's scores on one scale.

    `judge` has all rows, and the other arrays have the labelled ones. Means are taken over `human`
    and `judge`. `judge_cut` is set if the judge's values were made binary for that.
    """

    human: Floats
    judge: Floats
    scale: Bounds
    human_grades: Floats
    judge_grades: Floats
    human_says_yes: Mask
    judge_says_yes: Mask
    judge_cut: float | None
    notes: list[str]

    def on_judge_scale(self, values: Floats) -> Floats:
        return values if self.judge_cut is None else _binary(values, self.judge_cut)


def calibration_of(labelled: Labelled, cuts: Cuts) -> Calibration:
    scores, rows = labelled.scores, labelled.rows
    own = _scaled(labelled.labels, scores.values, rows, cuts)
    grades, counts = agreement.confusion_matrix(own.human_grades, own.judge_grades)
    shares = {
        "agreement": own.human_grades == own.judge_grades,
        "sensitivity": own.judge_says_yes[own.human_says_yes],
        "specificity": ~own.judge_says_yes[~own.human_says_yes],
    }
    figures = {name: _share(hits) for name, hits in shares.items()}
    for name, statistic in (("kappa", agreement.kappa), ("alpha", agreement.ordinal_alpha)):
        value = float(statistic(counts))
        is_defined = value == value
        figures[name] = (
            (value if is_defined else None),
            agreement.resampled_interval(statistic, counts),
        )
    apart = agreement.separation(own.human_says_yes, scores.values[rows])
    figures["auc"] = (apart.auc, apart.interval) if apart else (None, None)
    flaw = _flaw(own, scores.values[rows], apart)
    leans, doubts = _leaning(own, rows, scores.sign), _doubts(scores, rows)
    names = [f"{grade:g}" for grade in grades]
    return Calibration(
        measure=scores.measure,
        summary=_summary(labelled, own, apart, flaw, leans),
        rows=len(scores.values) + len(scores.by_rule),
        labelled=len(rows),
        stale=labelled.stale,
        better_than_chance=flaw is None,
        leans=leans,
        agreement=float(shares["agreement"].mean()),
        kappa=figures["kappa"][0],
        alpha=figures["alpha"][0],
        sensitivity=figures["sensitivity"][0],
        specificity=figures["specificity"][0],
        auc=figures["auc"][0],
        intervals={name: interval for name, (_, interval) in figures.items()},
        confusion={
            name: dict(zip(names, row, strict=True))
            for name, row in zip(names, counts.tolist(), strict=True)
        },
        estimate=_estimate(own, rows, scores.by_rule, looks_random=not doubts),
        disagreements=_disagreements(labelled, own),
        notes=(*doubts, *labelled.notes, *own.notes, _NEEDS_A_SAMPLE),
    )


def _share(hits: Mask) -> tuple[float | None, Interval | None]:
    if not len(hits):
        return None, None
    return float(hits.mean()), wilson(float(hits.mean()), len(hits))


def _scaled(human: Floats, judge: Floats, rows: Ints, cuts: Cuts) -> _Scaled:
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
    return _Scaled(human, judge, scale, *grades, human >= cut, judge[rows] >= cut, None, notes)


def _made_binary(human: Floats, judge: Floats, rows: Ints, cuts: Cuts, is_share: bool) -> _Scaled:
    human_cut = cuts.human if cuts.human is not None else 1.0 if _is_graded(human) else 0.5
    # A share, such as faithfulness, has no grade 2. It keeps its own mean.
    keeps_mean = cuts.judge is None and is_share and human_cut > 1
    judge_cut = 0.5 if keeps_mean else human_cut if cuts.judge is None else cuts.judge
    notes = [f"Yes is a label of {human_cut:g} or more, and a score of {judge_cut:g} or more."]
    if judge.max() < judge_cut:
        notes.append("No score of the judge is that high. Check that both sides use one scale.")
    says, judged = _binary(human, human_cut), _binary(judge, judge_cut)
    return _Scaled(
        *(says, judge if keeps_mean else judged, (0, 1), says, judged[rows]),
        *(says > 0, judged[rows] > 0, None if keeps_mean else judge_cut, notes),
    )


def _is_graded(values: Floats) -> bool:
    return bool((values % 1 == 0).all()) and len(np.unique(values)) <= _MOST_GRADES


def _binary(values: Floats, cut: float) -> Floats:
    return (values >= cut).astype(np.float64)


def _estimate(own: _Scaled, rows: Ints, by_rule: Floats, looks_random: bool) -> Estimate:
    """Estimate the true mean. Only the judge's part is corrected, as a rule's scores are exact."""
    mean, (low, high) = corrected_mean(
        own.human, own.judge[rows], np.delete(own.judge, rows), own.scale
    )
    known = own.on_judge_scale(by_rule)

    def overall(judged: float) -> float:
        return float((judged * len(own.judge) + known.sum()) / (len(own.judge) + len(known)))

    judge, people = overall(float(own.judge.mean())), float(own.human.mean())
    return Estimate(judge, people, overall(mean), (overall(low), overall(high)), looks_random)


def _leaning(own: _Scaled, rows: Ints, sign: int) -> Leaning:
    gaps = sign * (own.judge[rows] - own.human)
    if abs(gaps.mean()) <= max(Z * gaps.std(ddof=1) / len(gaps) ** 0.5, 1e-9):
        return "neither"
    return "lenient" if gaps.mean() > 0 else "strict"


def _flaw(own: _Scaled, scores: Floats, apart: agreement.Separation | None) -> str | None:
    """Say why the labels do not show the judge to be better than chance, or None if they do."""
    yes, no = int(own.human_says_yes.sum()), int((~own.human_says_yes).sum())
    if np.ptp(scores) == 0:
        return "it is no better than chance, as it gave them all the same score"
    if apart is None or min(yes, no) < _FEWEST_OF_EACH:
        return (
            f"people said yes to {yes:,} and no to {no:,}, which is too few to tell it from "
            f"chance; label at least {_FEWEST_OF_EACH} of each"
        )
    if apart.interval[1] < 0.5:
        return f"it is worse than chance (AUC {apart.auc:.2f}), so check which way both scales run"
    if apart.p > 0.025:
        return f"it is no better than chance (AUC {apart.auc:.2f}, where guessing gives 0.50)"
    if np.ptp(own.judge_grades) == 0:
        answer = "yes" if own.judge_says_yes[0] else "no"
        return (
            f"it is no better than chance, as every score counts as {answer}; its order of the "
            f"rows is better (AUC {apart.auc:.2f}), so another threshold may help"
        )
    return None


def _summary(
    labelled: Labelled,
    own: _Scaled,
    apart: agreement.Separation | None,
    flaw: str | None,
    leans: Leaning,
) -> str:
    rows, judge = labelled.rows, f"The judge of {labelled.scores.measure}"
    sample = f"{len(rows):,} labelled rows"
    verdict = f"{judge} cannot be trusted. On {sample}, {flaw}."
    if apart is not None and flaw is None:
        only = "only a little " * (apart.auc < WEAK_BELOW)
        verdict = f"{judge} is {only}better than chance. On {sample}, its AUC is {apart.auc:.2f}."
    lean = "shows no clear lean" if leans == "neither" else f"is too {leans}"
    return (
        f"{verdict} It {lean}: its mean there is {own.judge[rows].mean():.2f} where people's is "
        f"{own.human.mean():.2f}."
    )


def _doubts(scores: Scores, rows: Ints) -> list[str]:
    """Warn if the labelled rows look picked rather than drawn at random."""
    if len(rows) == len(scores.values):
        return []
    signs = []
    if differs_from_rest(scores.values, rows):
        signs.append("the judge scored them differently from the rest")
    if differs_from_rest(np.arange(len(scores.values), dtype=np.float64), rows):
        signs.append("they are concentrated in one part of the rows")
    if scores.items is not None:
        groups = Ids(dict.fromkeys(scores.queries)).find(scores.queries)
        signs += ["they come from too few of the queries"] * covers_few_groups(groups, rows)
    warning = (
        f"The labelled rows do not look like a random sample: {', and '.join(signs)}. The "
        "corrected mean may be biased; `recoeval export RUN --format labels` draws a sample."
    )
    return [warning] if signs else []


def _disagreements(labelled: Labelled, own: _Scaled) -> tuple[Disagreement, ...]:
    scores, rows, labels = labelled.scores, labelled.rows, labelled.labels
    gaps = abs(_from_0_to_1(scores.values)[rows] - _from_0_to_1(labels))
    differing = np.flatnonzero(own.human_grades != own.judge_grades)
    worst = differing[np.argsort(-gaps[differing], kind="stable")[:_WORST]]
    return tuple(
        Disagreement(
            scores.queries[row],
            float(label),
            float(scores.values[row]),
            scores.items[row] if scores.items else None,
            scores.reasons[row] if scores.reasons else None,
        )
        for row, label in zip(rows[worst].tolist(), labels[worst], strict=True)
    )


def _from_0_to_1(values: Floats) -> Floats:
    lowest, highest = min(float(values.min()), 0), max(float(values.max()), 1)
    return (values - lowest) / (highest - lowest)
