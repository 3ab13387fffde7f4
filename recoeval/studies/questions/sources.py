"""The passages that questions are written about, in an order that spreads over the documents."""

import math
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

from recoeval.cases.text.documents import Document
from recoeval.core.context import random_stream
from recoeval.formats.text.quotes import word_count
from recoeval.formats.text.words import content_terms, sentences
from recoeval.systems.text.chunks import cut

_PASSAGE_WORDS = 200
_SENTENCE_WORDS = range(5, 81)
_FEWEST_TERMS = 3
# Code, and the headings of Markdown, state no fact.
_NO_PROSE = re.compile(r"(?ms)^```.*?(?:^```|\Z)|^#{1,6} [^\n]*$")


@dataclass(frozen=True)
class Passage:
    document: Document
    text: str


@dataclass(frozen=True)
class Source:
    """One sentence to ask about, in its passage."""

    passage: Passage
    sentence: str


class Sources:
    def __init__(self, documents: Sequence[Document], seed: int) -> None:
        self._seed = seed
        self._by_document = [
            [Passage(document, text) for text in cut(document.text, _PASSAGE_WORDS, 0)]
            for document in documents
        ]
        self._passages = [passage for own in self._by_document for passage in own]

    def __iter__(self) -> Iterator[Source]:
        """Each document in turn, so a long one cannot crowd out the others."""
        order = random_stream(self._seed, "documents").permutation(len(self._by_document))
        waiting = deque(self._within(self._by_document[at]) for at in order.tolist())
        while waiting:
            if (source := next(own := waiting.popleft(), None)) is not None:
                yield source
                waiting.append(own)

    def _within(self, passages: Sequence[Passage]) -> Iterator[Source]:
        """Each passage in turn."""
        random = random_stream(self._seed, f"passages of {passages[0].document.id}")
        rows = []
        for at in random.permutation(len(passages)).tolist():
            facts = list(filter(_is_a_fact, sentences(_NO_PROSE.sub("\n\n", passages[at].text))))
            rows.append([Source(passages[at], facts[i]) for i in random.permutation(len(facts))])
        return (source for turn in zip_longest(*rows) for source in turn if source is not None)

    def nearest(self, text: str, count: int, outside: Document | None = None) -> list[Passage]:
        """The passages that share the most rare terms with the text."""
        scores: dict[int, float] = defaultdict(float)
        for term in dict.fromkeys(content_terms(text)):
            for at in self._holding.get(term, ()):
                scores[at] += math.log(1 + len(self._passages) / len(self._holding[term]))
        ranked = (self._passages[at] for at in sorted(scores, key=lambda at: (-scores[at], at)))
        return [passage for passage in ranked if passage.document is not outside][:count]

    def frequency(self, word: str) -> int:
        return sum(len(self._holding.get(term, ())) for term in content_terms(word))

    @cached_property
    def _holding(self) -> dict[str, list[int]]:
        holding = defaultdict(list)
        for at, passage in enumerate(self._passages):
            for term in Counter(content_terms(f"{passage.document.title} {passage.text}")):
                holding[term].append(at)
        return holding


def _is_a_fact(sentence: str) -> bool:
    is_long_enough = len(set(content_terms(sentence))) >= _FEWEST_TERMS
    return is_long_enough and word_count(sentence) in _SENTENCE_WORDS and sentence[-1] not in "?？"
