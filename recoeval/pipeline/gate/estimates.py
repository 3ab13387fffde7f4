"""The gate's check of measures that are estimated from a log, which may be unable to tell."""

from dataclasses import replace

from recoeval.model.job import DriftSettings
from recoeval.model.records.report import Change, Comparison, Uncertainty, share_of
from recoeval.model.records.results import BaselineHead
from recoeval.model.records.verdict import Check

# Unless drift.max_drop is set, a pass has to rule out a drop of this share of an estimate.
OPEN_SHARE = 0.1


def with_doubts(
    comparison: Comparison,
    before: BaselineHead,
    after: BaselineHead,
    drift: DriftSettings,
    *,
    is_same: bool,
) -> tuple[Comparison, list[Check]]:
    """Mark the gated measures on which the log can show neither a pass nor a regression.

    Equal values are no excuse: a log that cannot tell lists apart gives them equal values.
    """
    reasons = {}
    for name in after.gated_measures:
        old, new = before.uncertainty.get(name), after.uncertainty.get(name)
        change = comparison.measures[name]
        if old is None or new is None or change.difference is None:
            continue
        if new.doubt or old.doubt:
            whose = name if new.doubt else f"The baseline's {name}"
            reasons[name] = f"{whose} cannot be relied on: {new.doubt or old.doubt}."
        elif not is_same and (why := _left_open(change, old, new, drift)):
            reasons[name] = (
                f"{name} went from {change.before:.4f} to {change.after:.4f}, but {why}."
            )

    def marked(name: str, change: Change) -> Change:
        return replace(change, status="inconclusive", rules=()) if name in reasons else change

    measures = {name: marked(name, change) for name, change in comparison.measures.items()}
    slices = tuple(marked(change.measure, change) for change in comparison.slices)
    checks = [Check.not_made("log-cannot-tell", text, "inconclusive") for text in reasons.values()]
    return replace(comparison, measures=measures, slices=slices), checks


def _left_open(
    change: Change, old: Uncertainty, new: Uncertainty, drift: DriftSettings
) -> str | None:
    before, after = change.before or 0, change.after or 0
    # Where only shared queries are compared, their mean may lie outside the whole log's range.
    olds, news = (before, *(old.unshown_range or ())), (after, *(new.unshown_range or ()))
    worst, best, least = min(news) - max(olds), max(news) - min(olds), drift.min_effect * before
    has_regressed = change.status == "regressed"
    if best - worst > least and (best >= 0 if has_regressed else worst < -least):
        return (
            f"items that the log never showed leave the change between {worst:+.4f} and "
            f"{best:+.4f}. Show them on a share of the requests, or rank only the logged items"
        )
    drop = change.possible_drop
    if has_regressed or drift.max_drop is not None or drop is None or drop <= OPEN_SHARE * before:
        return None
    return (
        f"the log does not rule out a drop of {share_of(drop, change)}. Log more requests and "
        "queries, or swap neighbours on more of them"
    )
