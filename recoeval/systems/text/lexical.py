"""BM25 in Lucene's variant, through bm25s."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recoeval.core.arrays import Floats, Mask, Ragged
from recoeval.core.context import Context
from recoeval.core.progress import progress
from recoeval.formats.text.words import STOP_WORDS, is_unspaced, stem, words
from recoeval.systems.blocks import block_rows, stacked
from recoeval.systems.text.chunks import Chunks
from recoeval.systems.text.ranking import Ranking, Search
from recoeval.systems.text.settings import LexicalSettings
from recoeval.systems.top_k import top_of


def _term(word: str) -> str | None:
    """Single letters are dropped, as in the runs behind the published figures."""
    if is_unspaced(word):
        return word
    return stem(word) if len(word) > 1 and word not in STOP_WORDS else None


class _Vocabulary(dict[str, int]):
    """From a word to the code of its term, so that each word is stemmed once. 0 is no term."""

    def __init__(self) -> None:
        self.terms = {"": 0}

    def __missing__(self, word: str) -> int:
        self[word] = code = self.terms.setdefault(_term(word) or "", len(self.terms))
        return code


class LexicalIndex:
    def __init__(self, texts: Sequence[str], k1: float, b: float) -> None:
        import bm25s

        # It sets its own logger to DEBUG when it is imported.
        logging.getLogger("bm25s").setLevel(logging.WARNING)
        vocabulary = _Vocabulary()
        coded = [list(filter(None, map(vocabulary.__getitem__, words(text)))) for text in texts]
        self.size, self._terms = len(texts), vocabulary.terms
        self._bm25 = bm25s.BM25(k1=k1, b=b, method="lucene", dtype="float64")
        if any(coded):
            self._bm25.index((coded, self._terms), show_progress=False)

    def codes(self, query_words: Sequence[str]) -> list[int]:
        """The terms that the corpus knows, with repeats."""
        return list(filter(None, (self._terms.get(_term(word) or "") for word in query_words)))

    def scores(self, codes: Sequence[int]) -> Floats:
        found: Floats = self._bm25.get_scores_from_ids(codes) if codes else np.zeros(self.size)
        return found


def lexical_index(context: Context, chunks: Chunks, settings: LexicalSettings) -> LexicalIndex:
    key = ("bm25", chunks.key, settings.k1, settings.b)
    return context.memo(key, lambda: LexicalIndex(chunks.texts, settings.k1, settings.b))


@dataclass(frozen=True)
class LexicalSearch:
    index: LexicalIndex

    def __call__(self, queries: Sequence[str], allowed: Mask) -> Search:
        codes = [self.index.codes(words(query)) for query in queries]

        def search(rows: Sequence[int], depth: int | None) -> Ranking:
            blocks: list[Ragged] = []
            with progress("searching", len(rows)) as advance:
                for start in range(0, len(rows), step := block_rows(self.index.size)):
                    block = rows[start : start + step]
                    scores = np.array([self.index.scores(codes[row]) for row in block])
                    scores[(scores <= 0) | ~allowed] = -np.inf
                    blocks.append(top_of(scores, depth))
                    advance(len(block))
            return Ranking(stacked(blocks))

        return search
