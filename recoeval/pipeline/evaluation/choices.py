"""Stops a job whose result depends on a choice that neither the data nor the user has made.

Where it can, a check measures the other reading too, and says nothing if the values are the same.
"""

import filecmp
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from recoeval.measures.hits import returned_positions
from recoeval.measures.measure import Measure, Scoring
from recoeval.model.arrays import Ragged
from recoeval.model.case import Case, Run, SimilarIds
from recoeval.model.components import GradedCaseSettings
from recoeval.model.errors import InputError, ambiguous
from recoeval.model.hashing import split_part
from recoeval.model.id_matching import other_spellings, undecided_spelling
from recoeval.model.ids import encode
from recoeval.model.job import Job, System

_THRESHOLD = "case.relevant_from"
_JUDGMENTS = "the case's judgments"


def changes_a_measure(scoring: Scoring, measures: Sequence[Measure], case: Case, run: Run) -> bool:
    """Whether another reading of the case or the run gives a measure another value."""
    other = Scoring(case, run, scoring.candidates, scoring.references)
    for measure in _from_judgments(measures):
        if measure.compute(scoring).mean != measure.compute(other).mean:
            return True
    return False


def _from_judgments(measures: Sequence[Measure]) -> list[Measure]:
    """The measures that read the judgments and call no model."""
    return [m for m in measures if "judgments" in m.needs and not m.judge and not m.calls]


def check_choices(job: Job, case: Case, measures: Sequence[Measure]) -> None:
    """Before a system has cost anything, refuse latencies without a unit, or no relevant item."""
    limits = *job.require.min, *job.require.max
    if case.lacks_latency_unit and (
        job.output.provenance or any(name.startswith("latency_") for name in limits)
    ):
        raise case.lacks_latency_unit
    grades = case.judgments.grades
    if grades is None or grades.values is None or not _from_judgments(measures):
        return
    least, top = case.judgments.relevant_from, grades.values.max(initial=-np.inf)
    if top >= max(least, 0):
        return
    cause = "no judged item is relevant, so every system would score 0"
    if top <= 0 or not isinstance(job.case, GradedCaseSettings):
        fix = "check that the right column is read as the grade, and that some grade is above 0"
        raise InputError(cause, _JUDGMENTS, fix)
    raise _undecided_threshold(f"{cause}: the highest grade is {top:g}, below {least:g}", case)


def check_threshold(job: Job, scoring: Scoring, measures: Sequence[Measure]) -> list[str]:
    """Deal with grades between 0 and 1, which by default are not relevant. Return observations.

    On a scale that ends at 1, the default would count only the best grade, so the user must choose.
    """
    case, grades = scoring.case, scoring.case.judgments.grades
    if not isinstance(job.case, GradedCaseSettings) or job.case.has_chosen_threshold():
        return []
    if grades is None or grades.values is None:
        return []
    if not len(low := grades.values[(grades.values > 0) & (grades.values < 1)]):
        return []
    lenient = replace(case, judgments=replace(case.judgments, relevant_from=float(low.min())))
    if not changes_a_measure(scoring, measures, lenient, scoring.run):
        return []
    if grades.values.max() <= 1 and not case.has_graded_words:
        raise _undecided_threshold("the grades run from 0 to 1; which are relevant?", case)
    return [f"{len(low):,} grades lie between 0 and 1, and are not relevant ({_THRESHOLD})."]


def _undecided_threshold(cause: str, case: Case) -> InputError:
    assert case.judgments.grades is not None and case.judgments.grades.values is not None
    grades = case.judgments.grades.values
    levels = np.unique(grades[grades > 0]).tolist()
    shown = dict.fromkeys([levels[0], levels[len(levels) // 2], levels[-1]])
    readings = {f"grades from {level:g} are relevant": {_THRESHOLD: level} for level in shown}
    return ambiguous(cause, _JUDGMENTS, readings)


def refuse_judgments_as_run(job: Job, system: System, scoring: Scoring) -> None:
    """Refuse a run from the judgments' own file, or a copy, that only repeats the judgments."""
    for group, part in system.parts.items():
        path = getattr(part, "path", None)
        if part.type != "file" or path is None or scoring.case.judgments.grades is None:
            continue
        if not any(_is_same_file(path, own) for own in _files_of(job)):
            continue
        # A perfect system's column equals the judgments too, so the user may name both.
        judged, ranked = (dict(getattr(own, "columns", ())) for own in (job.case, part))
        pairs = (judged.get("grade"), ranked.get("score")), (judged.get("item"), ranked.get("item"))
        if any(first and second and first != second for first, second in pairs):
            continue
        run = scoring.candidates if group == "retriever" and scoring.candidates else scoring.run
        if _repeats_judgments(scoring.case, run, isinstance(job.case, GradedCaseSettings)):
            raise InputError(
                "the run is read from the column that holds its judgments",
                str(path),
                f"set {group}.path to the system's own output; or, if this file holds both, name "
                f"case.columns.grade and {group}.columns.score, or the two columns.item",
            )


def _files_of(job: Job) -> list[Path]:
    """The files from which the case may have its judgments."""
    paths = [path for key, path in job.case if key in ("path", "test") and isinstance(path, Path)]
    return [*paths, *(file for path in paths for file in path.glob("qrels/*"))]


def _is_same_file(first: Path, second: Path) -> bool:
    (one, part), (other, other_part) = split_part(first), split_part(second)
    are_files = part == other_part and one.is_file() and other.is_file()
    return are_files and (one == other or filecmp.cmp(one, other, shallow=False))


def _repeats_judgments(case: Case, run: Run, is_whole_file: bool) -> bool:
    """Whether the run lists every judged item, and has the grades as scores if those differ."""
    grades, positions = case.judgments.grades, returned_positions(Scoring(case, run))
    assert grades is not None and grades.values is not None
    if not len(positions) or (positions < 0).any():
        return False
    scores = None if run.lists.values is None else np.abs(run.lists.values[positions])
    if scores is not None and np.array_equal(scores, np.abs(grades.values)):
        return True
    lists_no_other = len(positions) == len(run.lists.codes) or not is_whole_file
    return lists_no_other and not np.ptp(grades.values)


def with_similar_ids(case: Case, choice: SimilarIds) -> Case:
    """Apply `case.similar_ids` to the judged items. A merged item keeps its highest grade."""
    case = replace(case, request=replace(case.request, similar_ids=choice))
    grades, extra = case.judgments.grades, case.judgments.extra_ids
    if choice == "keep" or grades is None or grades.values is None or not len(extra):
        return case
    if not (spellings := other_spellings(extra, case.item_ids)):
        return case
    codes, merged_ids = encode([spellings.get(one, one) for one in extra], case.item_ids)
    items = np.concatenate([np.arange(len(case.item_ids)), codes])[grades.codes]
    pairs = grades.owners().astype(np.int64) * (items.max() + 1) + items
    best_first = np.argsort(-grades.values, kind="stable")
    kept = best_first[np.unique(pairs[best_first], return_index=True)[1]]
    if choice is None:
        if len(kept) < len(items):
            raise undecided_spelling(spellings, "judged items", _JUDGMENTS)
        return case
    merged = Ragged.from_pairs(len(grades), grades.owners()[kept], items[kept], grades.values[kept])
    return replace(case, judgments=replace(case.judgments, grades=merged, extra_ids=merged_ids))
