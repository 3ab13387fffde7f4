"""The gate's checks beside its main rule.

They find comparisons that were expected and could not be made; queries that have lost their
response or value; a drop that the data do not rule out; a collapse of coverage; a gain that is too
good to be true; and a side that only seems worse because less of it is judged. The last ones take
over where the two sides were asked different questions.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recoeval.measures.comparison import MIN_SLICE, Pair, Side
from recoeval.model.arrays import Mask
from recoeval.model.hashing import Digest
from recoeval.model.job import DEFAULT_TOLERANCE, DriftSettings
from recoeval.model.records.report import Change, Comparison, Defined, leading_measure, share_of
from recoeval.model.records.results import (
    Baseline,
    BaselineHead,
    IdRows,
    Questions,
    Results,
    answered,
)
from recoeval.model.records.verdict import (
    DROP_OPEN,
    QUESTIONS_DIFFER,
    SLICES_HIDDEN,
    UNANSWERED,
    UNJUDGED,
    UNJUDGED_COULD_EXPLAIN,
    VALUES_LOST,
    Check,
    Note,
    VerdictStatus,
)
from recoeval.model.settings import amount, spelt
from recoeval.pipeline.evaluation.unjudged import Holes, moved_by_holes
from recoeval.stats.differences import mean_over_runs, p_of_a_rise
from recoeval.store import migrations
from recoeval.store.redaction import (
    HIDDEN_SLICE,
    Redactor,
    column_redactor_of,
    own_redactor,
    redactor_of,
)

# As shares of the baseline's value: a drop that has to be explained, and a collapse of coverage.
# A model that ranks clearly better may concentrate its lists more.
LARGE_SHARE = 0.2
_COLLAPSE, _COLLAPSE_WITH_A_GAIN = 0.5, 0.75
# The share of the way to a perfect score that an honest model does not cover in one change.
_LEAK = 2 / 3
_BY_HITS = ("ndcg", "map", "mrr", "recall", "precision", "hit_rate", "success")
# The other systems are recoeval's own, which never see the test rows.
_FROM_OUTSIDE = ("python", "command", "http", "file", "vectors")
_NO_LOG = Digest("split").hex()
# A system that answers no more than this share of the queries is taken to be down.
_BARELY_ANSWERED = 0.1
_ENOUGH_FOR_A_HIT = 100

_NAMED_SLICES = 8

_FEWEST_UNANSWERED = 2
_NAMED_LOSSES = 3

_MOST_TRIED = 12
_ADVICE = (
    "`recoeval export RUN --format labels --unjudged` lists the documents to judge, and "
    "case.judged_only=true leaves them out."
)


def measure_gaps(
    head: BaselineHead,
    now: BaselineHead,
    changes: Mapping[str, Change],
    drift: DriftSettings,
    excused: Container[str],
) -> list[Check]:
    made = [name for name in now.gated_measures if changes[name].difference is not None]
    gaps = [
        gap
        for name in now.gated_measures
        if name not in made and name not in excused
        for gap in _why_not_compared(name, head, now, changes[name], drift)
    ]
    for name, definition in head.definitions.items():
        was_checked = definition.gated and head.measures[name] is not None and name not in excused
        if was_checked and name not in changes and drift.measures is None:
            text = f"{name} was gated in the baseline and is no longer measured."
            gaps.append(Check.not_made("measure-dropped", text))
    if gaps or made:
        return gaps
    return [
        Check.not_made(
            "nothing-checked", "No gated measure could be compared, so nothing was checked."
        )
    ]


def _why_not_compared(
    name: str, head: BaselineHead, now: BaselineHead, change: Change, drift: DriftSettings
) -> Iterator[Check]:
    definition = now.definitions[name]
    if change.status == "incomparable":
        text = f"{name} is defined differently now (its formula, dialect, judge or quotes)."
        yield Check.not_made("measure-redefined", text)
    elif change.after is None and head.measures.get(name) is not None:
        yield Check.not_made(
            "measure-null", f"{name} became null: it could not be measured this time."
        )
    elif drift.measures is not None or definition.primary or not definition.ranks_systems:
        key = "primary" if definition.primary else "also" if drift.measures is None else "measures"
        text = f"{name} is in drift.{key}, but the baseline has no value for it."
        yield Check.not_made("measure-missing", text)


def slice_gaps(head: BaselineHead, results: Results) -> tuple[list[Check], list[Note]]:
    """Gaps, and notes. On the same data, a tested slice must stay testable and keep half."""
    sizes = {label: len(rows) for label, rows in results.questions.slices.items()}
    cluster = results.config["case"].get("cluster")
    if (expected := head.slices) is None:
        expected = migrations.slices_of_format_1(head.config, results.config, results.questions.ids)
    is_same_data = head.fingerprints.inputs == results.report.fingerprints.inputs
    # Among other questions a label may be absent, as long as its column is there.
    is_unpaired = results.is_of_traces or results.config["drift"].get("queries") == "unpaired"
    is_unpaired &= not is_same_data
    free_columns = {label.partition("=")[0] for label in sizes if is_unpaired}
    unnamed = tuple(f"{c}=" for c in (*head.unnamed_slices, *results.report.case.unnamed_slices))
    has_key = redactor_of(head, results) is not None
    unmatched: set[str] = set()
    lost: list[str] = []
    changed: list[str] = []
    for label, had in sorted(expected.items()):
        has, hidden = sizes.get(label, 0), HIDDEN_SLICE.fullmatch(label)
        if hidden and not has_key and any(own.startswith(f"{hidden[1]}=") for own in sizes):
            if (
                is_unpaired
                and had >= MIN_SLICE
                and not column_redactor_of(head, hidden[1], results)
            ):
                unmatched.add(hidden[1])
            continue
        if has >= had or (cluster and label.startswith(f"{cluster.casefold()}=")):
            continue
        is_lost = had >= MIN_SLICE and (has < max(MIN_SLICE, had / 2) if is_same_data else not has)
        if label.partition("=")[0] in free_columns and not had >= MIN_SLICE > has:
            continue
        is_lost &= label.partition("=")[0] not in free_columns
        if results.redact and not has and not hidden and label.startswith(unnamed):
            # The posted pages know only the labels that the results still have.
            label = own_redactor(results).slice(label)
        (lost if is_lost else changed).append(f"{label} ({had:,} queries, now {has:,})")
    gaps, notes = [], []
    if lost:
        text = (
            f"Slices of the baseline are gone or too small, and were not checked: {_some(lost)}. "
            "Check case.slices and its ids, or accept a baseline without them."
        )
        gaps.append(Check.not_made("slices-gone", text))
    if changed:
        notes.append(Note("slices-shrank", f"Smaller than in the baseline: {_some(changed)}."))
    if unmatched:
        columns = ", ".join(sorted(unmatched))
        key = "case.slice_by" if results.is_of_traces else "case.slices"
        text = (
            f"The slices of {columns} were not tested, because output.redact hides their values "
            "and these have changed. "
            f"To test them, set {key}=[{columns}] or RECOEVAL_REDACT_KEY, and accept a run."
        )
        notes.append(Note(SLICES_HIDDEN, text))
    return gaps, notes


def _some(names: list[str]) -> str:
    more = len(names) - _NAMED_SLICES
    return ", ".join(names[:_NAMED_SLICES]) + (f" and {more:,} more" if more > 0 else "")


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
    return worst[:_NAMED_LOSSES]


def _should_answer(questions: Questions) -> Mask:
    """To give nothing is right for a question that has no answer."""
    unanswerable = questions.unanswerable
    return np.ones(len(questions.ids), bool) if unanswerable is None else ~unanswerable


def unanswered(
    before: Baseline, after: Baseline, questions: Questions, drift: DriftSettings
) -> tuple[list[Check], list[Note]]:
    """Regressions, and notes on a loss within the limit. An abstention is a response."""
    nobody = np.zeros(len(questions.ids), bool)
    had_list, has_list = before.items.lengths > 0, after.items.lengths > 0
    had_text, has_text = (nobody if t is None else t for t in (before.has_text, after.has_text))
    lost = (had_list & ~has_list) | (had_text & ~has_text)
    counted = _should_answer(questions)
    lost, had = lost & counted, (had_list | had_text) & counted
    if not lost.any():
        return [], []
    if _misses_at_random(before, after, (has_list | has_text) & ~had & counted):
        old, new = (_unanswered_in_all_runs(side) for side in (before, after))
        return _rise("a response", old, new, drift, drift.alpha / 4)
    gone = "that had a list or an answer in the baseline now have none"
    limit = f"drift.max_unanswered={spelt(drift.max_unanswered)}"
    if losses := _beyond(lost, had, questions, drift.max_unanswered, _FEWEST_UNANSWERED):
        return [
            Check.failed(UNANSWERED, f"{loss} {gone}, which is beyond {limit}.") for loss in losses
        ], []
    text = f"{_Loss(int(lost.sum()), int(had.sum()))} {gone}, which {limit} lets pass."
    return [], [Note("few-unanswered", text)]


def _misses_at_random(before: Baseline, after: Baseline, regained: Mask) -> bool:
    """Whether the baseline's system, too, left other queries unanswered from run to run."""
    if by_run := before.head.unanswered_by_run:
        return len(set(by_run)) > 1
    return bool(regained.any()) and len(set(after.head.unanswered_by_run)) > 1


def _unanswered_in_all_runs(side: Baseline) -> tuple[int, int]:
    if by_run := side.head.unanswered_by_run:
        return sum(by_run), len(by_run) * (side.head.query_count or len(side.query_ids))
    return int((~answered(side)).sum()), len(side.query_ids)


def nothing_to_lose(
    after: Baseline, questions: Questions, comparison: Comparison, compared: Sequence[str]
) -> Iterator[Check]:
    """Two sides that both fail do not differ, and that shows nothing.

    A case of one query, such as a playlist with no fitting track, may rightly have no answer.
    """
    has = answered(after)[_should_answer(questions)]
    changes = [comparison.measures[name] for name in compared]
    fix = "Check that the system is up and that its ids are the case's, then accept a run."
    if any(change.status == "regressed" for change in changes) or len(has) < 2 or not changes:
        return
    if has.mean() <= _BARELY_ANSWERED and not any(c.status == "improved" for c in changes):
        text = f"The system answered {has.sum():,} of {len(has):,} queries, so nothing was tested."
        yield Check.not_made("nothing-answered", f"{text} {fix}")
    elif not any(change.before or change.after for change in changes):
        # On a few queries, a working system can miss them all.
        is_broken = len(has) >= _ENOUGH_FOR_A_HIT or len(set(map(tuple, after.items.rows()))) == 1
        if not is_broken or any(after.head.definitions[name].sign < 0 for name in compared):
            return
        text = "Every gated measure is 0 on both sides, so no drop could show."
        yield Check.not_made("nothing-to-lose", f"{text} {fix}")


def on_a_log(head: BaselineHead, comparison: Comparison, drift: DriftSettings) -> Iterator[Check]:
    """Check a recommender for a collapse of its coverage, and for a gain that suggests a leak."""
    leading = leading_measure(head, comparison)
    if head.fingerprint_parts.inputs.get("split", _NO_LOG) == _NO_LOG or leading is None:
        return
    has_gained = comparison.measures[leading].status == "improved"
    most = _COLLAPSE_WITH_A_GAIN if has_gained else _COLLAPSE
    systems = (head.config.get(group) or {} for group in ("retriever", "strategy"))
    can_leak = any(own.get("type") in _FROM_OUTSIDE for own in systems)
    leaks = []
    for name, change in comparison.measures.items():
        before, after, family = change.before, change.after, name.partition("@")[0]
        if change.difference is None or before is None or after is None:
            continue
        moved = f"{name} went from {before:.4f} to {after:.4f}"
        if family == "coverage" and change.status == "not-gated" and drift.measures is None:
            if before - after > most * before:
                text = f"{moved}: the lists have collapsed onto far fewer items."
                yield Check.failed("coverage-collapsed", text)
            else:
                yield Check.held("coverage-kept", f"{moved}, which is no collapse.")
        elif family in _BY_HITS and can_leak and "real" in change.rules and after >= 2 * before:
            is_ranking = family in _BY_HITS[:3] or name == leading
            leaks += [moved] if is_ranking and after - before >= _LEAK * (1 - before) else []
    if leaks:
        text = (
            f"{leaks[0]}, a gain that honest models do not make on a log. Look for a leak: the "
            "system may have been trained on the test rows, or may read them."
        )
        yield Check.not_made("possible-leak", text, "inconclusive")


def lost_values(
    before: Baseline,
    after: Baseline,
    questions: Questions,
    names: Sequence[str],
    drift: DriftSettings,
) -> tuple[list[Check], list[Note]]:
    """Gaps, and notes: a comparison on the queries that are left is never made silently."""
    gaps, notes = [], []
    counted = _should_answer(questions)
    for name in (name for name in names if name in before.values and name in after.values):
        # Where runs differ, a value is lost if the baseline always had it and no run has it now.
        old, new = (side.replicates.get(name, side.values[name][None]) for side in (before, after))
        had, has = ~np.isnan(old.sum(axis=0)), ~np.isnan(mean_over_runs(new))
        lost = had & ~has
        losses = _beyond(lost & counted, had, questions, drift.max_unanswered, 1)
        gaps += [
            Check.not_made(
                VALUES_LOST,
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


def open_drop(
    before: Side,
    after: Side,
    head: Defined,
    questions: Questions,
    comparison: Comparison,
    drift: DriftSettings,
) -> Check | None:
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
        return _undecided(f"{text}, a drop beyond {asked}.")
    text += (
        f"; on {change.queries:,} queries a drop of up to {share_of(possible, change)} cannot be "
        f"ruled out, and {asked}. "
    )
    if change.queries_before is not None or change.ratio is not None:
        return _undecided(f"{text}More queries on both sides would narrow it.")
    paired = Pair.of(before, after, name, questions).paired
    if drop - (change.possible_drop - drop) > limit:
        text += "The drop is shown to be beyond that limit, and more queries would not change that."
    elif drop == limit:
        text += "The drop lies on that limit, so no number of queries would settle it."
    else:
        needed = paired.size_to_show(abs(limit - drop), drift.alpha)
        is_beyond = needed is not None and drop > limit
        text += f"{_to_settle(needed)}{', most likely as a drop beyond the limit' * is_beyond}."
    return _undecided(text)


def large_open_drop(
    before: Side,
    after: Side,
    head: Defined,
    questions: Questions,
    comparison: Comparison,
    drift: DriftSettings,
) -> Check | None:
    """A measure has lost a large share of its value, but the choice of queries might explain it."""
    leading = leading_measure(head, comparison)
    if drift.max_drop is not None or leading is None:
        return None
    if comparison.measures[leading].gain(head.definitions[leading].sign) > 0:
        return None
    for name in sorted(head.gated_measures, key=lambda name: name != leading):
        change, definition = comparison.measures[name], head.definitions[name]
        drop, value = -change.gain(1), change.before or 0
        limit = amount(definition.tolerance or 0, value)
        is_allowed = definition.tolerance != DEFAULT_TOLERANCE and drop <= limit
        is_chance = change.p_rerun is not None and change.p_rerun > drift.alpha / 2
        is_chance |= change.queries_before is not None
        if definition.sign < 0 or change.p is None or is_allowed or is_chance:
            continue
        if drop > max(LARGE_SHARE, drift.min_effect) * value > 0:
            paired = Pair.of(before, after, name, questions).paired
            needed = paired.size_to_show(drop, drift.alpha / max(1, comparison.tests))
            return _undecided(
                f"{name} went from {value:.4f} to {change.after:.4f}, a drop of {drop / value:.0%}"
                f" that noise might explain on {change.queries:,} queries (corrected p = "
                f"{change.p:.2f}). {_to_settle(needed)}."
            )
    return None


def _to_settle(needed: int | None) -> str:
    if needed is None:
        return "Runs vary too much for more queries to settle it; raise drift.seeds or repeats"
    return f"About {float(f'{max(needed, MIN_SLICE):.2g}'):,.0f} queries would settle it"


def _undecided(text: str) -> Check:
    return Check.not_made(DROP_OPEN, text, "inconclusive")


def _possible_drop(change: Change, drop: float, alpha: float) -> float:
    if change.possible_drop is None or change.queries is None:
        return drop
    if change.has_moved or change.queries >= MIN_SLICE:
        return change.possible_drop
    # A few values that stayed the same have no spread, yet this share of others could be lost.
    unseen: float = 1 - alpha ** (1 / change.queries)
    return unseen * abs(change.before or 0)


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
) -> tuple[list[Check], list[Note]]:
    """Regressions, and notes on a rise that passes. An abstention is a response."""
    reasons, notes = [], []
    for what, had, has in (
        ("an answer", _has_text(before), _has_text(after)),
        ("a list", before.items.lengths > 0, after.items.lengths > 0),
    ):
        old, new = ((int((~side).sum()), len(side)) for side in (had, has))
        failed, passed = _rise(what, old, new, drift, drift.alpha / 4)
        reasons += failed
        notes += passed
    return reasons, notes


def _rise(
    what: str, old: tuple[int, int], new: tuple[int, int], drift: DriftSettings, alpha: float
) -> tuple[list[Check], list[Note]]:
    """Test a rise in the unanswered share. Each side has a count and a total."""
    if (rise := round(new[0] / new[1] - old[0] / old[1], 9)) <= 0:
        return [], []
    limit = f"drift.max_unanswered={spelt(drift.max_unanswered)}"
    text = (
        f"{new[0]:,} of {new[1]:,} queries are without {what}, against {old[0]:,} of "
        f"{old[1]:,} in the baseline"
    )
    if rise <= amount(drift.max_unanswered, 1):
        return [], [Note("few-unanswered", f"{text}, a rise that {limit} lets pass.")]
    if p_of_a_rise(old, new) <= alpha:
        return [Check.failed(UNANSWERED, f"{text}, a rise beyond {limit}.")], []
    return [], [Note("few-unanswered", f"{text}; noise could explain that rise.")]


def _has_text(side: Baseline) -> Mask:
    return np.zeros(len(side.query_ids), bool) if side.has_text is None else side.has_text


def sparse_by_chance(before: Baseline, after: Baseline, drift: DriftSettings) -> list[str]:
    """Name the measures that only some traces record, if chance explains how few have them now."""
    names = []
    for name, values in before.values.items():
        is_recorded = before.head.config["case"].get("type") == "traces"
        if is_recorded and before.head.definitions[name].default_tolerance:
            now = after.values.get(name, np.full(len(after.query_ids), np.nan))
            old, new = ((int(np.isnan(side).sum()), len(side)) for side in (values, now))
            names += [name] if old[0] and p_of_a_rise(old, new) > drift.alpha / 10 else []
    return names


def thinned_values(before: Baseline, after: Baseline, names: Sequence[str]) -> list[Check]:
    """Gaps, for measures that cover under half the share of queries that they did."""
    gaps = []
    for name in (name for name in names if name in before.values and name in after.values):
        old, new = (float((~np.isnan(side.values[name])).mean()) for side in (before, after))
        if new < old / 2:
            text = (
                f"{name} has a value for {new:.0%} of the queries, against {old:.0%} in the "
                "baseline, so those cannot stand for the rest."
            )
            gaps.append(Check.not_made(VALUES_LOST, text))
    return gaps
