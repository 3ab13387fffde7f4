"""A judge's scores against people's labels of the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from recoeval.core.arrays import Floats, Ints, Mask
from recoeval.core.ids import Ids
from recoeval.evaluation.label_scales import Cuts, Scaled, scaled
from recoeval.records.calibration import Calibration, Disagreement, Estimate, Interval, Leaning
from recoeval.stats import agreement
from recoeval.stats.prediction_powered import corrected_mean, covers_few_groups, differs_from_rest
from recoeval.stats.proportions import Z, wilson

_WORST = 10
_NEEDS_A_SAMPLE = "The corrected mean holds only if the labelled rows are a random sample."


@dataclass(frozen=True, eq=False)
class Scores:
    """All that a judge scored. `by_rule` are further values of the measure that it never saw."""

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


def calibration_of(labelled: Labelled, cuts: Cuts) -> Calibration:
    scores, rows = labelled.scores, labelled.rows
    own = scaled(labelled.labels, scores.values, rows, cuts)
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
    is_better = apart is not None and apart.p <= 0.025
    leans, doubts = _leaning(own, rows, scores.sign), _doubts(scores, rows)
    names = [f"{grade:g}" for grade in grades]
    return Calibration(
        measure=scores.measure,
        summary=_summary(labelled, own, apart, is_better, leans),
        rows=len(scores.values) + len(scores.by_rule),
        labelled=len(rows),
        stale=labelled.stale,
        better_than_chance=is_better,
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


def _estimate(own: Scaled, rows: Ints, by_rule: Floats, looks_random: bool) -> Estimate:
    """What a rule scored is known exactly, and only the judge's part of the mean is corrected."""
    mean, (low, high) = corrected_mean(
        own.human, own.judge[rows], np.delete(own.judge, rows), own.scale
    )
    known = own.on_judge_scale(by_rule)

    def overall(judged: float) -> float:
        return float((judged * len(own.judge) + known.sum()) / (len(own.judge) + len(known)))

    judge, people = overall(float(own.judge.mean())), float(own.human.mean())
    return Estimate(judge, people, overall(mean), (overall(low), overall(high)), looks_random)


def _leaning(own: Scaled, rows: Ints, sign: int) -> Leaning:
    gaps = sign * (own.judge[rows] - own.human)
    if abs(gaps.mean()) <= max(Z * gaps.std(ddof=1) / len(gaps) ** 0.5, 1e-9):
        return "neither"
    return "lenient" if gaps.mean() > 0 else "strict"


def _summary(
    labelled: Labelled,
    own: Scaled,
    apart: agreement.Separation | None,
    is_better: bool,
    leans: Leaning,
) -> str:
    rows = labelled.rows
    if np.ptp(labelled.scores.values[rows]) == 0:
        evidence = "it gave them all the same score"
    elif apart is None:
        evidence = "people's labels are all yes or all no, so label more rows"
    else:
        evidence = f"AUC {apart.auc:.2f}"
    lean = "shows no clear lean" if leans == "neither" else f"is too {leans}"
    return (
        f"On {len(rows):,} labelled rows, the judge of {labelled.scores.measure} is "
        f"{'' if is_better else 'no '}better than chance ({evidence}), and it {lean}: its mean "
        f"there is {own.judge[rows].mean():.2f} where people's is {own.human.mean():.2f}."
    )


def _doubts(scores: Scores, rows: Ints) -> list[str]:
    """Signs that the labelled rows were picked, and not drawn."""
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


def _disagreements(labelled: Labelled, own: Scaled) -> tuple[Disagreement, ...]:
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
