"""Documents cut into the pieces that are indexed."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recoeval.core.arrays import Ints
from recoeval.core.context import Context
from recoeval.core.corpus import Corpus
from recoeval.formats.text.quotes import word_starts
from recoeval.formats.text.words import sentence_spans
from recoeval.systems.text.settings import ChunkedSettings


@dataclass(frozen=True, eq=False)
class Chunks:
    """In the order of their documents, each of which has at least one. `key` names the cut."""

    documents: Ints
    titles: Sequence[str]
    bodies: Sequence[str]
    key: tuple[int, int] | None

    def __len__(self) -> int:
        return len(self.documents)

    @cached_property
    def texts(self) -> list[str]:
        """Every piece keeps its document's title."""
        return [f"{t} {body}".strip() for t, body in zip(self.titles, self.bodies, strict=True)]


def chunks_for(context: Context, settings: ChunkedSettings) -> Chunks:
    key = None if settings.chunk_size is None else (settings.chunk_size, settings.chunk_overlap)
    return context.memo(("chunks", key), lambda: _cut_corpus(context.items, key))


def _cut_corpus(corpus: Corpus, key: tuple[int, int] | None) -> Chunks:
    assert corpus.texts is not None
    titles = corpus.titles or [""] * len(corpus)
    if key is None:
        return Chunks(np.arange(len(corpus)), titles, corpus.texts, key)
    pieces = [cut(text, *key) for text in corpus.texts]
    documents = np.repeat(np.arange(len(corpus)), [len(own) for own in pieces])
    bodies = [piece for own in pieces for piece in own]
    return Chunks(documents, [titles[code] for code in documents.tolist()], bodies, key)


def cut(text: str, size: int, overlap: int) -> list[str]:
    """Pieces of at most `size` words. One ends with a sentence if it is then over half full."""
    starts = word_starts(text)
    if len(starts) <= size:
        return [text]
    breaks = [bisect_left(starts, start) for start, _ in sentence_spans(text)]
    pieces, first = [], 0
    while first + size < len(starts):
        stop = breaks[bisect_right(breaks, first + size) - 1]
        if stop - first <= max(size // 2, overlap):
            stop = first + size
        pieces.append(text[starts[first] : starts[stop]].strip())
        first = stop - overlap
    return [*pieces, text[starts[first] :]]
