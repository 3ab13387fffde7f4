"""Comparisons that were expected and could not be made. Each one fails a gate."""

from collections.abc import Iterator, Mapping

from recoeval.core.job import DriftSettings
from recoeval.drift.redaction import HIDDEN_SLICE, column_redactor_of, own_redactor, redactor_of
from recoeval.evaluation.comparison import MIN_SLICE
from recoeval.records import migrations
from recoeval.records.baseline import BaselineHead
from recoeval.records.comparison import Change
from recoeval.records.results import Results
from recoeval.records.verdict import SLICES_HIDDEN, Note

_NAMED_SLICES = 8


def measure_gaps(
    head: BaselineHead, now: BaselineHead, changes: Mapping[str, Change], drift: DriftSettings
) -> list[Note]:
    made = [name for name in now.gated_measures if changes[name].difference is not None]
    gaps = [
        gap
        for name in now.gated_measures
        if name not in made
        for gap in _why_not_compared(name, head, now, changes[name], drift)
    ]
    for name, definition in head.definitions.items():
        was_checked = definition.gated and head.measures[name] is not None
        if was_checked and name not in changes and drift.measures is None:
            text = f"{name} was gated in the baseline and is no longer measured."
            gaps.append(Note("measure-dropped", text))
    if gaps or made:
        return gaps
    return [Note("nothing-checked", "No gated measure could be compared, so nothing was checked.")]


def _why_not_compared(
    name: str, head: BaselineHead, now: BaselineHead, change: Change, drift: DriftSettings
) -> Iterator[Note]:
    definition = now.definitions[name]
    if change.status == "incomparable":
        text = f"{name} is defined differently now (its formula, dialect, judge or quotes)."
        yield Note("measure-redefined", text)
    elif change.after is None and head.measures.get(name) is not None:
        yield Note("measure-null", f"{name} became null: it could not be measured this time.")
    elif drift.measures is not None or definition.primary or not definition.ranks_systems:
        key = "primary" if definition.primary else "also" if drift.measures is None else "measures"
        text = f"{name} is in drift.{key}, but the baseline has no value for it."
        yield Note("measure-missing", text)


def slice_gaps(head: BaselineHead, results: Results) -> tuple[list[Note], list[Note]]:
    """Gaps, and notes. On the same data, a tested slice must stay testable and keep half."""
    sizes = {label: len(rows) for label, rows in results.questions.slices.items()}
    cluster = results.config["case"].get("cluster")
    if (expected := head.slices) is None:
        expected = migrations.slices_of_format_1(head.config, results.config, results.questions.ids)
    is_same_data = head.fingerprints.inputs == results.report.fingerprints.inputs
    # Among other questions a label may be absent, as long as its column is there.
    is_unpaired = not is_same_data and results.config["drift"].get("queries") == "unpaired"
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
        gaps.append(Note("slices-gone", text))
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
