"""Measures of written answers that need no judge.

Exact match and token F1 follow SQuAD (Rajpurkar et al. 2016), with MLQA's extension to other
scripts (Lewis et al. 2020): all punctuation goes, and each Chinese character is a token.
Unlike there, the punctuation inside a number stays.
"""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from recoeval.io.words import UNSPACED, around_numbers
from recoeval.measures.contexts import (
    ABOUT_REFUSALS,
    ANSWERED,
    answer_of,
    citations_of,
    contexts_of,
    declared_abstention,
    has_abstained,
    is_answerable,
    needs_sources,
    rows_to_grade,
    text_of,
    unmarked_text,
    writes_answers,
)
from recoeval.measures.measure import UNCHECKED, Measure, MeasureOptions, Scoring, Values
from recoeval.model.arrays import Mask
from recoeval.model.ids import decode

NAMES = ("exact_match", "token_f1", "citation_validity", "abstention", "answer_rate")
MEANINGS = {
    "exact_match": "the share of answers that equal a reference answer",
    "token_f1": "how far an answer's words overlap a reference answer's, from 0 to 1",
    "citation_validity": "the share of citations that name a retrieved document",
    "answer_rate": "the share of answerable questions that got an answer",
    "abstention": "the share of questions that were rightly answered or rightly declined, "
    "whatever the answer said",
}
_SPELLINGS = {"em": "exact_match", "f1": "token_f1", "answer_f1": "token_f1"}


def find(name: str, options: MeasureOptions) -> Measure | None:
    name = name.lower().replace("-", "_")
    name = _SPELLINGS.get(name, name)
    if name not in NAMES:
        return None
    compute, need = _MEASURES[name]
    needs = frozenset({"written_text", need})
    measure = Measure(name, partial(_if_written, compute), {"version": 2}, needs)
    if name not in ABOUT_REFUSALS or options.judging is None or options.judging.type != "llm":
        return measure
    return replace(
        measure,
        compute=partial(_if_written, partial(compute, read=_judged_outcomes)),
        definition={**measure.definition, "judge": options.judge},
        needs=needs | {"judge"},
        label=UNCHECKED,
        judge=options.judge_title(),
    )


def _if_written(compute: Callable[[Scoring], Values], scoring: Scoring) -> Values:
    if writes_answers(scoring.run):
        return compute(scoring)
    return Values(np.full(len(scoring.case.queries), np.nan))


def _answer_tokens(text: str) -> list[str]:
    parts = around_numbers(text)
    for at in range(0, len(parts), 2):
        rest = "".join(
            letter
            for letter in parts[at]
            if letter not in string.punctuation and unicodedata.category(letter)[0] != "P"
        )
        # The range 1-2 is not 12.
        parts[at] = rest or "-" * (0 < at < len(parts) - 1)
    kept = "".join(parts)
    tokens: list[str] = re.findall(f"[{UNSPACED}]|[^\\s{UNSPACED}]+", kept)
    # An answer such as "A" must not equal every other answer that is only an article.
    return [token for token in tokens if token not in ("a", "an", "the")] or tokens


def _exact_match(given: list[str], wanted: list[str]) -> float:
    return float(given == wanted)


def _token_f1(given: list[str], wanted: list[str]) -> float:
    return 2 * (Counter(given) & Counter(wanted)).total() / (len(given) + len(wanted))


def _best_match(match: Callable[[list[str], list[str]], float], scoring: Scoring) -> Values:
    case, run = scoring.case, scoring.run
    values = np.full(len(case.queries), np.nan)
    for row, references in enumerate(case.judgments.answers or ()):
        if references and is_answerable(case, row):
            wanted = list(map(_answer_tokens, references))
            given = _answer_tokens(answer_of(run, row))
            values[row] = max(match(given, own) for own in wanted) if given else 0
            # The reference itself is right, even if it reads like a refusal or has brackets.
            whole = _answer_tokens(text_of(run, row) or "")
            if whole and whole in wanted and not declared_abstention(run, row):
                values[row] = 1
    return Values(values)


def _citation_validity(scoring: Scoring) -> Values:
    """The share of cited ids that are in the corpus and among the system's results or passages."""
    case, run = scoring.case, scoring.run
    values = np.full(len(case.queries), np.nan)
    citations = [citations_of(run, row) for row in range(len(values))]
    if all(cited is None for cited in citations):
        remark = "The responses hold no citations, so citation_validity was not measured."
        return Values(values, observations=[remark])
    for row, passages in enumerate(contexts_of(case, run)):
        if not needs_sources(case, row) or has_abstained(run, row):
            continue
        listed = decode(run.lists.row(row), case.item_ids, run.extra_ids)
        seen = [*listed, *(passage.id for passage in passages if passage.id)]
        real = {name for name, at in zip(seen, case.item_ids.find(seen), strict=True) if at >= 0}
        cited = citations[row] if answer_of(run, row) else None
        values[row] = sum(name in real for name in cited) / len(cited) if cited else 0
    return Values(values)


class _Outcomes(NamedTuple):
    """Which queries were answered and which declined, with a judge's errors and reasons."""

    answered: Mask
    abstained: Mask
    errors: Mapping[int, str] = {}
    reasons: Mapping[int, str] = {}

    def values(self, right: Mask, measured: Mask | bool = True) -> Values:
        values = np.where(measured, right, np.nan)
        values[list(self.errors)] = np.nan
        return Values(values, errors=self.errors, reasons=self.reasons)


def _worded_outcomes(scoring: Scoring) -> _Outcomes:
    rows = range(len(scoring.case.queries))
    abstained = np.array([has_abstained(scoring.run, row) for row in rows])
    has_text = np.array([bool(unmarked_text(scoring.run, row)) for row in rows])
    return _Outcomes(has_text & ~abstained, abstained)


def _judged_outcomes(scoring: Scoring) -> _Outcomes:
    """Let the judge decide wherever the system set no flag and wrote more than a bare refusal."""
    case, run = scoring.case, scoring.run
    answered, abstained, *_ = worded = _worded_outcomes(scoring)
    if case.queries.texts is None or not (rows := rows_to_grade(ANSWERED, case, run)):
        return worded
    assert scoring.judge is not None
    grades = scoring.judge.grade(ANSWERED, case, run)
    answered[rows], abstained[rows] = grades.values[rows] == 1, grades.values[rows] == 0
    return _Outcomes(answered, abstained, grades.errors, grades.reasons)


def _answerable(scoring: Scoring) -> Mask:
    return np.array([is_answerable(scoring.case, row) for row in range(len(scoring.case.queries))])


def _abstention(
    scoring: Scoring, read: Callable[[Scoring], _Outcomes] = _worded_outcomes
) -> Values:
    """1 for abstaining on an unanswerable question, or for answering an answerable one."""
    found, answerable = scoring.once(read), _answerable(scoring)
    counts = {
        "abstained": int(found.abstained.sum()),
        "abstained_on_answerable": int((found.abstained & answerable).sum()),
        "answered_unanswerable": int((found.answered & ~answerable).sum()),
    }
    right = np.where(answerable, found.answered, found.abstained)
    return replace(found.values(right), counts=counts)


def _answer_rate(
    scoring: Scoring, read: Callable[[Scoring], _Outcomes] = _worded_outcomes
) -> Values:
    """1 for an answer that is neither empty nor an abstention. It needs no reference."""
    found = scoring.once(read)
    return found.values(found.answered, _answerable(scoring))


_MEASURES: dict[str, tuple[Callable[..., Values], str]] = {
    "exact_match": (partial(_best_match, _exact_match), "answers"),
    "token_f1": (partial(_best_match, _token_f1), "answers"),
    "citation_validity": (_citation_validity, "corpus"),
    "abstention": (_abstention, "answers"),
    "answer_rate": (_answer_rate, "written_text"),
}
