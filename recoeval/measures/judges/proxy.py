"""A judge that counts shared words. It is free and deterministic, and understands nothing."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recoeval.io.words import around_numbers, content_terms, sentences, words
from recoeval.measures.contexts import Passage, answer_of, contexts_of, rows_to_grade
from recoeval.measures.judges.entailment import claims_of
from recoeval.model.case import Case, Run
from recoeval.model.components import Grades, Judge, JudgeSettings, ProviderSettings
from recoeval.model.provider import Provider

_VERSION = 2
_SUPPORTED_FROM = 0.8
_ON_TOPIC_FROM = 0.5
_NEGATIONS = frozenset({"not", "no", "never", "cannot", "t"})


class ProxyJudgeSettings(JudgeSettings):
    def build(self, provider: Provider) -> Judge:
        return WordOverlapJudge()

    def describe(self, provider: ProviderSettings) -> Mapping[str, Any]:
        return {**super().describe(provider), "version": _VERSION}


class WordOverlapJudge:
    def grade(self, aspect: str, case: Case, run: Run) -> Grades:
        assert case.queries.texts is not None
        values = np.full(len(case.queries), np.nan)
        contexts = contexts_of(case, run)
        for row in rows_to_grade(aspect, case, run):
            question, answer = case.queries.texts[row], answer_of(run, row)
            if aspect == "faithfulness":
                values[row] = _faithfulness(answer, contexts[row])
            elif aspect == "answer_relevancy":
                values[row] = _relevancy(question, answer, contexts[row])
            else:
                references = case.judgments.answers[row] if case.judgments.answers else ()
                values[row] = _precision(question, references, contexts[row])
        return Grades(values)


def _faithfulness(answer: str, passages: Sequence[Passage]) -> float:
    """The share of sentences with most of their words in one passage.

    A number or a negation changes a claim by itself, so none may be missing.
    """
    sources = [(_terms(passage.text), _decisive(passage.text)) for passage in passages]
    supported = []
    for claim in claims_of(answer):
        terms, decisive = _terms(claim), _decisive(claim)
        supported.append(
            any(
                _share(terms, their_terms) >= _SUPPORTED_FROM and decisive <= their_words
                for their_terms, their_words in sources
            )
        )
    return sum(supported) / len(supported)


def _relevancy(question: str, answer: str, passages: Sequence[Passage]) -> float:
    """The share of the question's words in the answer, or in the context's sentence that holds it.

    The second lets a short answer count. An answer that only repeats the question scores 0.
    """
    asked, said = _terms(question), _terms(answer)
    if not said - asked:
        return 0.0
    around = (_terms(sentence) for passage in passages for sentence in sentences(passage.text))
    return max(_share(asked, terms) for terms in [said, *around] if said <= terms)


def _precision(question: str, references: Sequence[str], passages: Sequence[Passage]) -> float:
    """Average precision over passages that hold a reference answer, or else half the question."""
    wanted = [terms for terms in map(_terms, references) if terms and terms != {"yes"}]
    least = _SUPPORTED_FROM if wanted else _ON_TOPIC_FROM
    wanted = wanted or [_terms(question)]
    held = (_terms(passage.text) for passage in passages)
    useful = np.array([max(_share(terms, theirs) for terms in wanted) >= least for theirs in held])
    ranks = np.flatnonzero(useful) + 1
    return float((np.arange(1, len(ranks) + 1) / ranks).mean()) if len(ranks) else 0.0


def _share(terms: set[str], among: set[str]) -> float:
    return len(terms & among) / len(terms) if terms else 0.0


def _terms(text: str) -> set[str]:
    parts = around_numbers(text)
    return {*content_terms(" ".join(parts[::2])), *parts[1::2]}


def _decisive(text: str) -> set[str]:
    return {*around_numbers(text)[1::2], *_NEGATIONS.intersection(words(text))}
