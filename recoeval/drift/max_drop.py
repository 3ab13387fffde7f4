"""`drift.max_drop`: a gate that passes only where the data rule out a drop of that size."""

from recoeval.core.job import DriftSettings
from recoeval.core.tolerances import amount, spelt
from recoeval.evaluation.comparison import MIN_SLICE, Pair, Side
from recoeval.records.comparison import Change, Comparison
from recoeval.records.report import Defined
from recoeval.records.results import Questions
from recoeval.records.verdict import Note


def leading_measure(report: Defined, comparison: Comparison) -> str | None:
    """The primary measure, or else the first gated one that was compared."""
    names = sorted(report.gated_measures, key=lambda name: not report.definitions[name].primary)
    return next((name for name in names if comparison.measures[name].difference is not None), None)


def share_of(drop: float, change: Change) -> str:
    """A drop in percent of the baseline's value, where that is not zero."""
    if not change.before:
        return f"{drop:.4f}"
    percent = 100 * drop / abs(change.before)
    return f"{percent:.0f}%" if abs(percent) >= 10 else f"{percent:.2g}%"


def open_drop(
    before: Side,
    after: Side,
    head: Defined,
    questions: Questions,
    comparison: Comparison,
    drift: DriftSettings,
) -> Note | None:
    """For results that differ from the baseline's: why they do not settle it, if they do not."""
    name = leading_measure(head, comparison)
    if drift.max_drop is None or name is None:
        return None
    change, sign = comparison.measures[name], head.definitions[name].sign
    limit, drop = amount(drift.max_drop, change.before or 0), -change.gain(sign)
    asked = f"drift.max_drop={spelt(drift.max_drop)}"
    possible = _possible_drop(change, drop, drift.alpha)
    if round(possible - limit, 12) <= 0:
        return None
    text = f"{name} went from {change.before:.4f} to {change.after:.4f}"
    if change.possible_drop is None:
        return Note("drop-not-ruled-out", f"{text}, a drop beyond {asked}.")
    text += (
        f"; on {change.queries:,} queries a drop of up to {share_of(possible, change)} cannot be "
        f"ruled out, and {asked}. "
    )
    if change.queries_before is not None:
        return Note("drop-not-ruled-out", f"{text}More queries on both sides would narrow it.")
    paired = Pair.of(before, after, name, questions).paired
    if drop - (change.possible_drop - drop) > limit:
        text += "The drop is shown to be beyond that limit, and more queries would not change that."
    elif drop == limit:
        text += "The drop lies on that limit, so no number of queries would settle it."
    elif (needed := paired.size_to_show(abs(limit - drop), drift.alpha)) is None:
        text += "Runs vary too much for more queries to settle it; raise drift.seeds or repeats."
    else:
        way = "it" if drop < limit else "it, most likely as a drop beyond the limit"
        text += f"About {float(f'{max(needed, MIN_SLICE):.2g}'):,.0f} queries would settle {way}."
    return Note("drop-not-ruled-out", text)


def _possible_drop(change: Change, drop: float, alpha: float) -> float:
    if change.possible_drop is None or change.queries is None:
        return drop
    if change.has_moved or change.queries >= MIN_SLICE:
        return change.possible_drop
    # A few values that stayed the same have no spread, yet this share of others could be lost.
    unseen: float = 1 - alpha ** (1 / change.queries)
    return unseen * abs(change.before or 0)
