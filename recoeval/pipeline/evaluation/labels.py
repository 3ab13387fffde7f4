"""Matches people's labels with the judge's scores.

An exported sheet gives each row a stamp: a short text, which a spreadsheet leaves alone, that says
what was labelled. It has a hash of the row's ids, and for an answer also of its text and of its
contexts. The first finds the row again after a spreadsheet has turned the id 007 into 7.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from recoeval.io.runs.judgments import RELEVANCE, LabelTable, measure_key
from recoeval.measures.contexts import ABOUT_ANSWER_ALONE, ABOUT_CONTEXTS, answer_of
from recoeval.measures.families.judged import NAMES as JUDGED_NAMES
from recoeval.model.arrays import Floats, Mask, Ragged
from recoeval.model.case import Run
from recoeval.model.errors import InputError, suggest
from recoeval.model.hashing import Digest, canonical
from recoeval.model.job import DEFAULT_KEEP
from recoeval.model.records.report import Report
from recoeval.model.records.results import Responses, Results
from recoeval.model.secrets import hide, hide_record
from recoeval.pipeline.evaluation.calibration import Labelled, Scores

FEWEST_LABELS = 2
_UNTIED = (
    "{} labels do not say which answers they were given to, so nothing shows that they hold for "
    "these. Add an `answer` column, or label a sheet from `recoeval export RUN --format labels`."
)


# Whether the label in one row of the labels still holds for one row of the scores.
Holds = Callable[[int, int], bool]


def judged_measures(report: Report) -> list[str]:
    """Name the measures that a judge gave to whole answers. A run of 0.1.0 has only their names."""
    return [
        name
        for name in report.measure_names
        if (report.definitions[name].judge and not name.startswith("filled_"))
        or name in JUDGED_NAMES
    ]


def values_of(results: Results, measure: str) -> Floats:
    """Return a measure's values for the stored responses: with several runs, the first run's."""
    responses = results.responses
    if measure in responses.replicates:
        return np.asarray(responses.replicates[measure][0])
    return responses.values.get(measure, np.full(len(results.questions.ids), np.nan))


def seen_by_judge(results: Results, measure: str) -> Mask:
    """Mark the queries that the judge scored.

    A missing answer scores 0 by rule, and agreeing with that is no merit of the judge.
    """
    own, size = results.responses, len(results.questions.ids)
    seen: Mask = ~np.isnan(values_of(results, measure))
    if measure in own.reasons:
        seen &= np.array([reason is not None for reason in own.reasons[measure]])
        return seen
    if measure not in JUDGED_NAMES:
        return seen
    run = Run(Ragged.empty(size), texts=own.texts, evidence=own.evidence)
    for row in np.flatnonzero(seen).tolist():
        passages = ((own.evidence[row] if own.evidence else None) or {}).get("passages")
        has_contexts = own.items.row(row) if passages is None else passages
        seen[row] = bool(measure in ABOUT_CONTEXTS or answer_of(run, row)) and bool(
            measure in ABOUT_ANSWER_ALONE or has_contexts
        )
    return seen


def with_run(human: LabelTable, results: Results, only: str | None = None) -> list[Labelled]:
    """Match the labels with the scores of a run's judge."""
    if human.items is not None:
        return [_matched(human, RELEVANCE, _model_labels(results))]
    valued = [name for name in results.report.measure_names if name in results.responses.values]
    pairs = label_columns(human, valued, only, judged_measures(results.report))
    return [_with_answers(human, column, results, measure) for column, measure in pairs]


def with_table(human: LabelTable, judged: LabelTable, only: str | None = None) -> list[Labelled]:
    """Match the labels with a table of a judge's scores."""
    if (human.items is None) != (judged.items is None):
        items, answers = (judged, human) if human.items is None else (human, judged)
        cause = f"{items.origin} grades items, and {answers.origin} whole queries"
        raise InputError(cause, fix="give two tables of one kind")
    found = []
    for column, measure in label_columns(human, list(judged.columns), only, list(judged.columns)):
        kept = np.flatnonzero(~np.isnan(judged.columns[measure])).tolist()
        scores = Scores(
            measure,
            [judged.queries[row] for row in kept],
            judged.items and [judged.items[row] for row in kept],
            judged.columns[measure][kept],
        )
        _refuse_repeats(scores, judged.origin)
        texts = judged.answers and [judged.answers[row] for row in kept]
        found.append(_matched(human, column, scores, _by_text(human, texts)))
    return found


def label_columns(
    human: LabelTable, measures: Sequence[str], only: str | None, judged: Sequence[str]
) -> list[tuple[str, str]]:
    """Pair each column of labels with its measure.

    A lone column of another name goes with a lone judged measure.
    """
    filled = [name for name, values in human.columns.items() if not np.isnan(values).all()]
    if not filled:
        fix = f"fill in the column {' or '.join(human.columns)}, and save the file"
        raise InputError("the table holds no label", human.origin, fix)
    known = {measure_key(name): name for name in measures}
    if only is not None:
        if measure_key(only) not in known:
            raise InputError(f"the judge has no scores of {only}", fix=suggest(only, measures))
        judged = [known[measure_key(only)]]
    pairs = [(name, known[measure_key(name)]) for name in filled if measure_key(name) in known]
    if not pairs and len(filled) == len(judged) == 1 and filled[0] not in JUDGED_NAMES:
        return [(filled[0], judged[0])]
    if not (pairs := [pair for pair in pairs if only is None or pair[1] in judged]):
        raise InputError(
            f"no column with labels ({', '.join(filled)}) is named after a measure that was scored",
            human.origin,
            f"name it after one of: {', '.join(judged or measures)}",
        )
    return pairs


def _refuse_repeats(scores: Scores, origin: str) -> None:
    seen = set()
    for key in zip(scores.queries, scores.items or scores.queries, strict=True):
        if key in seen:
            cause = f"the judge has two scores for query {key[0]!r}"
            raise InputError(cause, origin, "keep one system's scores in the table")
        seen.add(key)


def _model_labels(results: Results) -> Scores:
    by_query = zip(results.questions.ids, results.responses.model_labels or (), strict=False)
    rows = [(query, *pair) for query, own in by_query for pair in sorted((own or {}).items())]
    if not rows:
        fix = "run it with judge=llm, and judge.fill=true or the measure passage_relevance"
        raise InputError("the labels grade items, and this run's judge graded none", fix=fix)
    queries, items, grades = zip(*rows, strict=True)
    return Scores(RELEVANCE, queries, items, np.array(grades, np.float64))


def _by_text(human: LabelTable, texts: Sequence[str] | None) -> Holds | None:
    if not (given := human.answers) or not texts:
        return None
    # A row that someone added by hand names no answer.
    return lambda at, row: _plain_answer(given[at]) in ("", _plain_answer(texts[row]))


def _with_answers(human: LabelTable, column: str, results: Results, measure: str) -> Labelled:
    own, values = results.responses, values_of(results, measure)
    seen = seen_by_judge(results, measure)
    kept = np.flatnonzero(seen).tolist()
    scores = Scores(
        measure,
        [results.questions.ids[row] for row in kept],
        None,
        values[kept],
        [own.reasons[measure][row] for row in kept] if measure in own.reasons else None,
        values[~seen & ~np.isnan(values)],
        results.report.definitions[measure].sign,
    )
    by_text = _by_text(human, [answer_text(own, row) for row in kept])

    def holds(at: int, row: int) -> bool:
        if human.stamps and human.stamps[at].strip():
            now = answer_stamp(scores.queries[row], own, kept[row])
            return _still_holds(measure, human.stamps[at], now)
        return by_text is None or by_text(at, row)

    labelled = _matched(human, column, scores, holds)
    filled = np.flatnonzero(~np.isnan(human.columns[column])).tolist()
    ties = [own for own in (human.answers, human.stamps) if own]
    untied = sum(not any(own[at].strip() for own in ties) for at in filled)
    note = _UNTIED.format("The" if untied == len(filled) else f"{untied:,} of the")
    return replace(labelled, notes=[*[note] * bool(untied), *labelled.notes])


def _matched(
    human: LabelTable, column: str, scores: Scores, holds: Holds | None = None
) -> Labelled:
    keys = zip_longest(scores.queries, scores.items or ())
    by_key: dict[tuple[str, str | None], int] = {key: row for row, key in enumerate(keys)}
    by_stamp = {row_stamp(*key): row for key, row in by_key.items()} if human.stamps else {}
    given: dict[int, list[float]] = defaultdict(list)
    absent = stale = 0
    for at in np.flatnonzero(~np.isnan(human.columns[column])).tolist():
        row = by_stamp.get(_row_part(human.stamps[at])) if human.stamps else None
        if row is None:
            row = by_key.get((human.queries[at], human.items[at] if human.items else None))
        if row is None:
            absent += 1
        elif holds is not None and not holds(at, row):
            stale += 1
        else:
            given[row].append(float(human.columns[column][at]))
    counted = {
        "Labels left out because the answer or its contexts have changed since: {:,}.": stale,
        "Labels left out because the judge did not score their rows: {:,}.": absent,
        "Rows with differing labels, of which the mean was taken: {:,}.": sum(
            len(set(labels)) > 1 for labels in given.values()
        ),
    }
    notes = [note.format(count) for note, count in counted.items() if count]
    if measure_key(column) != measure_key(scores.measure):
        notes.append(f"Column {column!r} is read as people's labels of {scores.measure}.")
    rows = sorted(given)
    labels = np.array([np.mean(given[row]) for row in rows])
    return Labelled(scores, np.array(rows, np.int64), labels, stale, notes)


def row_stamp(query: str, item: str | None = None) -> str:
    return "r" + Digest("label").data([query, item]).hex()[:14]


def answer_stamp(query: str, responses: Responses, row: int) -> str:
    evidence = (responses.evidence[row] if responses.evidence else None) or {}
    contexts = evidence.get("passages")
    if contexts is None:
        contexts = responses.items.row(row)[:DEFAULT_KEEP]
    parts = (
        _plain_answer(answer_text(responses, row)),
        hide_record({"evidence": canonical(contexts)})["evidence"],
    )
    return "-".join([row_stamp(query), *(Digest("label").data(p).hex()[:8] for p in parts)])


def _row_part(stamp: str) -> str:
    return stamp.strip().lower().partition("-")[0]


def _still_holds(measure: str, given: str, now: str) -> bool:
    """Whether two stamps agree in the parts that the measure reads.

    A label of correctness outlasts a change of contexts, and one of faithfulness does not.
    """
    read = slice(1, 3)
    if measure in ABOUT_CONTEXTS:
        read = slice(2, 3)
    elif measure in ABOUT_ANSWER_ALONE:
        read = slice(1, 2)
    return given.strip().lower().split("-")[read] == now.split("-")[read]


def answer_text(responses: Responses, row: int) -> str:
    return hide((responses.texts[row] if responses.texts else None) or "")


def _plain_answer(text: str) -> str:
    """Remove what saving a sheet may change: spaces, line ends and a leading apostrophe."""
    return " ".join(text.split()).lstrip("' ")
