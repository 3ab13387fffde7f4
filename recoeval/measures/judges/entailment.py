"""Faithfulness as the mean probability that the contexts entail a sentence of the answer.

Small entailment models read a sentence or a few well, and a whole document badly. So each claim is
held against the sentences that share most of its words, wherever they stand in the contexts.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recoeval.io.words import content_terms, sentences
from recoeval.measures.contexts import Passage, answer_of, contexts_of, rows_to_grade
from recoeval.model.case import Case, Run
from recoeval.model.components import Grades
from recoeval.model.provider import Provider

_SUPPORTED_FROM = 0.5
_MOST_SENTENCES = 3
# Text without sentence ends is read in windows of half this many words, which overlap by half.
_LONGEST_SENTENCE = 120

_LIST_MARKER = re.compile(r"(?m)^\s*(?:\d{1,2}[.)]|[-*•])\s+")


class _Source(NamedTuple):
    text: str
    terms: frozenset[str]


class EntailmentJudge:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider

    def grade(self, aspect: str, case: Case, run: Run) -> Grades:
        questions, contexts = case.queries.texts or (), contexts_of(case, run)
        premises: dict[int, list[tuple[str, list[str]]]] = {}
        for row in rows_to_grade(aspect, case, run):
            sources, asked = _sources(contexts[row]), frozenset(content_terms(questions[row]))
            claims = claims_of(answer_of(run, row))
            premises[row] = [(claim, _premises(claim, asked, sources)) for claim in claims]
        pairs = [(p, claim) for own in premises.values() for claim, texts in own for p in texts]
        entailed = dict(zip(pairs, self._provider.entail(pairs).tolist(), strict=True))
        values, reasons = np.full(len(case.queries), np.nan), {}
        for row, own in premises.items():
            support = [_support([entailed[p, claim] for p in texts]) for claim, texts in own]
            # The model's float32 sums differ a little between processors.
            values[row] = round(float(np.mean(support)), 4)
            unsupported = [
                f'"{claim}" Supported with probability {probability:.2f}.'
                for (claim, _), probability in zip(own, support, strict=True)
                if probability < _SUPPORTED_FROM
            ]
            reasons[row] = about_support(unsupported, len(own))
        return Grades(values, reasons=reasons)


def _support(probabilities: Sequence[float]) -> float:
    """Combine the probability from the joined sentences, which is first, and the best single one.

    Either reading can support a claim, and one that both support is the surer.
    """
    readings = probabilities[0], max(probabilities[1:])
    return 0.75 * max(readings) + 0.25 * min(readings)


def _sources(passages: Sequence[Passage]) -> list[_Source]:
    texts = (
        part for p in passages for sentence in sentences(p.text) for part in _windows(sentence)
    )
    return [_Source(text, frozenset(content_terms(text))) for text in dict.fromkeys(texts)]


def _windows(sentence: str) -> Iterator[str]:
    words, step = sentence.split(), _LONGEST_SENTENCE // 4
    if len(words) <= _LONGEST_SENTENCE:
        yield sentence
        return
    for start in range(0, len(words) - step, step):
        yield " ".join(words[start : start + 2 * step])


def _premises(claim: str, asked: frozenset[str], sources: Sequence[_Source]) -> list[str]:
    """The sentences that together cover most of the claim's words, and then the nearest ones."""
    wanted = set(content_terms(claim))
    nearest = sorted(
        range(len(sources)),
        key=lambda at: (-len(sources[at].terms & wanted), -len(sources[at].terms & asked)),
    )
    shared = {at: len(sources[at].terms & wanted) for at in nearest[:_MOST_SENTENCES]}
    # A word more or less does not tell which sentence a claim rewords.
    alone = [sources[at].text for at, count in shared.items() if count >= shared[nearest[0]] - 1]
    covering = nearest[:1]
    while len(covering) < _MOST_SENTENCES:
        wanted -= sources[covering[-1]].terms
        best = max(nearest, key=lambda at: len(sources[at].terms & wanted))
        if not sources[best].terms & wanted:
            break
        covering.append(best)
    joined = " ".join(sources[at].text for at in sorted(covering))
    return [joined, *alone]


def claims_of(answer: str) -> list[str]:
    """Split an answer into the sentences that are checked. A list entry is one, less its number."""
    found = sentences(_LIST_MARKER.sub("\n\n", answer))
    return [claim for claim in found if any(map(str.isalnum, claim))] or [answer]


def about_support(unsupported: Sequence[str], total: int) -> str:
    if not unsupported:
        return "Every sentence is supported."
    return "\n".join([f"Unsupported: {len(unsupported)} of {total} sentences.", *unsupported])
