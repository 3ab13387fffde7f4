"""Measures of written answers that need no judge.

Exact match and token F1 follow SQuAD (Rajpurkar et al. 2016), with MLQA's extension to other
scripts (Lewis et al. 2020): all punctuation goes, and each Chinese character is a token.
"""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np

from recoeval.io.words import UNSPACED, folded
from recoeval.measures.contexts import (
    answer_of,
    citations_of,
    contexts_of,
    has_abstained,
    is_answerable,
    writes_answers,
)
from recoeval.measures.measure import Measure, MeasureOptions, Scoring, Values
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
    return Measure(
        name, partial(_if_written, compute), {"version": 1}, frozenset({"written_text", need})
    )


def _if_written(compute: Callable[[Scoring], Values], scoring: Scoring) -> Values:
    if writes_answers(scoring.run):
        return compute(scoring)
    return Values(np.full(len(scoring.case.queries), np.nan))


def _answer_tokens(text: str) -> list[str]:
    kept = "".join(
        letter
        for letter in folded(text)
        if letter not in string.punctuation and unicodedata.category(letter)[0] != "P"
    )
    tokens: list[str] = re.findall(f"[{UNSPACED}]|[^\\s{UNSPACED}]+", kept)
    # An answer such as "A" must not equal every other answer that is only an article.
    return [token for token in tokens if token not in ("a", "an", "the")] or tokens


def _exact_match(given: list[str], wanted: list[str]) -> float:
    return float(given == wanted)


def _token_f1(given: list[str], wanted: list[str]) -> float:
    return 2 * (Counter(given) & Counter(wanted)).total() / (len(given) + len(wanted))


def _best_match(match: Callable[[list[str], list[str]], float], scoring: Scoring) -> Values:
    case = scoring.case
    values = np.full(len(case.queries), np.nan)
    for row, references in enumerate(case.judgments.answers or ()):
        if references and is_answerable(case, row):
            given = _answer_tokens(answer_of(scoring.run, row))
            values[row] = max(match(given, _answer_tokens(r)) for r in references) if given else 0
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
        if not is_answerable(case, row) or has_abstained(run, row):
            continue
        listed = decode(run.lists.row(row), case.item_ids, run.extra_ids)
        seen = [*listed, *(passage.id for passage in passages if passage.id)]
        real = {name for name, at in zip(seen, case.item_ids.find(seen), strict=True) if at >= 0}
        cited = citations[row] if answer_of(run, row) else None
        values[row] = sum(name in real for name in cited) / len(cited) if cited else 0
    return Values(values)


def _abstention(scoring: Scoring) -> Values:
    """1 for abstaining on an unanswerable question, or for answering an answerable one."""
    rows = range(len(scoring.case.queries))
    answerable = np.array([is_answerable(scoring.case, row) for row in rows])
    abstained = np.array([has_abstained(scoring.run, row) for row in rows])
    answered = np.array([bool(answer_of(scoring.run, row)) for row in rows])
    return Values(
        np.where(answerable, answered, abstained).astype(np.float64),
        counts={
            "abstained": int(abstained.sum()),
            "abstained_on_answerable": int((abstained & answerable).sum()),
            "answered_unanswerable": int((answered & ~answerable).sum()),
        },
    )


def _answer_rate(scoring: Scoring) -> Values:
    """1 for an answer that is neither empty nor an abstention. It needs no reference."""
    rows = range(len(scoring.case.queries))
    answered = np.array([bool(answer_of(scoring.run, row)) for row in rows], np.float64)
    return Values(np.where([is_answerable(scoring.case, row) for row in rows], answered, np.nan))


_MEASURES: dict[str, tuple[Callable[[Scoring], Values], str]] = {
    "exact_match": (partial(_best_match, _exact_match), "answers"),
    "token_f1": (partial(_best_match, _token_f1), "answers"),
    "citation_validity": (_citation_validity, "corpus"),
    "abstention": (_abstention, "answers"),
    "answer_rate": (_answer_rate, "written_text"),
}
