"""A reader without a model. It seeks a sentence, or two linked ones, with the question's terms."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from recoeval.core.context import Context
from recoeval.formats.text.words import (
    FUNCTION_WORDS,
    content_terms,
    is_unspaced,
    sentences,
    stem,
    words,
)
from recoeval.systems.agent.reader import CitedAnswer
from recoeval.systems.agent.spans import answer_span, asks_for_a_figure, topic_of
from recoeval.systems.text.entities import capitalised_spans
from recoeval.systems.text.passages import Passage, passage

# Shares of the question's weight that the evidence must hold.
_ENOUGH = 0.8
_ANSWERABLE = 0.5
# A term elsewhere in a sentence's passage counts for this much.
_NEARBY = 0.6
# What a second sentence must add, so that one that is nearly as good alone wins.
_WORTH_A_HOP = 0.1
_STAND_IN = (
    "Answers came from an extractive stand-in that copies words from the passages, not from a "
    "language model."
)


@dataclass(frozen=True)
class Sentence:
    """`holds` has a strength for each of the question's terms, and `names` are new to it."""

    source: str
    text: str
    title: str
    holds: tuple[float, ...]
    names: tuple[str, ...]


class ExtractiveReader:
    def __init__(self, context: Context) -> None:
        corpus = context.items
        texts = (passage(corpus, code)["text"] for code in range(len(corpus)))
        self._size = len(corpus)
        self._frequencies = context.memo(
            "document frequencies", lambda: Counter(t for x in texts for t in set(content_terms(x)))
        )

    def follow_up(self, searches: Sequence[str], passages: Sequence[Passage]) -> str | None:
        """The words that the best sentence lacks, with the names that it brings."""
        chain, coverage = self._evidence(searches[0], passages)
        if coverage >= _ENOUGH or not chain:
            return None
        terms = self._terms(searches[0])
        for known in (chain[:1], chain):
            found = {t for s in known for t, held in zip(terms, s.holds, strict=True) if held}
            missing = [w for w in words(topic_of(searches[0]), pairs=False) if stem(w) not in found]
            search = " ".join([*(w for w in missing if w not in FUNCTION_WORDS), *known[-1].names])
            if search and search not in searches:
                return search
        return None

    def answer(self, question: str, passages: Sequence[Passage]) -> CitedAnswer:
        chain, coverage = self._evidence(question, passages)
        if coverage < _ANSWERABLE:
            return CitedAnswer()
        citations = [sentence.source for sentence in chain]
        # A question says most about where a chain starts, so the answer is sought at its far end.
        chain.sort(key=lambda sentence: sum(sentence.holds))
        for sentence in chain:
            others = (f"{other.title} {other.text}" for other in chain if other is not sentence)
            if span := answer_span(question, sentence.text, " ".join([question, *others])):
                return CitedAnswer(span, citations)
        return (
            CitedAnswer() if asks_for_a_figure(question) else CitedAnswer(chain[-1].text, citations)
        )

    def observations(self) -> list[str]:
        return [_STAND_IN]

    def _evidence(self, question: str, passages: Sequence[Passage]) -> tuple[list[Sentence], float]:
        terms = self._terms(question)
        weights = [math.log(1 + self._size / (1 + self._frequencies[term])) for term in terms]
        found = [sentence for shown in passages for sentence in _sentences(shown, terms)]
        if not found or not terms:
            return [], 0.0

        def coverage(chain: list[Sentence]) -> float:
            held = map(max, zip(*(sentence.holds for sentence in chain), strict=True))
            return sum(w * h for w, h in zip(weights, held, strict=True)) / sum(weights)

        ranked = sorted(found, key=lambda sentence: -coverage([sentence]))
        chains = [[ranked[0]]] + [
            [first, second]
            for first in ranked[:3]
            for second in ranked
            if first.source != second.source and _are_linked(first, second)
        ]
        best = max(chains, key=lambda chain: coverage(chain) - _WORTH_A_HOP * len(chain))
        return best, coverage(best)

    def _terms(self, question: str) -> list[str]:
        """A pair of characters that the corpus lacks most likely straddles two words."""
        terms = dict.fromkeys(content_terms(topic_of(question)))
        return [t for t in terms if self._frequencies[t] or len(t) == 1 or not is_unspaced(t)]


def _sentences(shown: Passage, terms: Sequence[str]) -> list[Sentence]:
    title, _, body = shown["text"].partition("\n\n")
    if not body or title.endswith((".", "。")):
        title, body = "", shown["text"]
    nearby, found = set(content_terms(shown["text"])), []
    for text in sentences(body):
        own = set(content_terms(f"{title} {text}"))
        holds = tuple(1.0 if term in own else _NEARBY * (term in nearby) for term in terms)
        spans = dict.fromkeys(span[0] for span in capitalised_spans(text))
        names = tuple(name for name in spans if set(content_terms(name)) - set(terms))
        found.append(Sentence(shown["id"], text, title, holds, names))
    return found


def _are_linked(first: Sentence, second: Sentence) -> bool:
    return any(
        name.removeprefix("The ") in f"{other.title} {other.text}"
        for one, other in ((first, second), (second, first))
        for name in one.names
    )
