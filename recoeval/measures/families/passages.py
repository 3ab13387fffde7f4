"""Measures of the passages that a system shows its reader, as opposed to their documents."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial

import numpy as np

from recoeval.io.words import plain, plain_forms, word_count, word_starts
from recoeval.measures.contexts import Passage, contexts_of, is_answerable
from recoeval.measures.measure import Measure, MeasureOptions, Scoring, Values
from recoeval.model.case import Case, Quote

NAMES = ("quote_recall@k", "quote_recall@300w", "context_words")
MEANINGS = {
    "quote_recall": "the share of a question's quotes that are in {top}",
    "context_words": "the number of words in a question's passages",
}
COUNTS = ("context_words",)
_QUOTE_RECALL = re.compile(r"quote_recall(?:@([1-9]\d{0,8})(w|_?words)?)?")


def find(name: str, options: MeasureOptions) -> Measure | None:
    name = name.lower().replace("-", "_")
    if name == "context_words":
        needs = frozenset({"passages"})
        return Measure(name, _context_words, {"version": 1}, needs, "lower", gated=False)
    if (found := _QUOTE_RECALL.fullmatch(name)) is None:
        return None
    size = int(found[1]) if found[1] else None
    count, budget = (None, size) if found[2] else (size, None)
    return Measure(
        f"quote_recall@{budget}w" if budget else name,
        partial(_quote_recall, count, budget),
        {"version": 1},
        frozenset({"quotes"}),
        cutoff=count,
    )


def _contexts(scoring: Scoring) -> list[list[Passage]]:
    return contexts_of(scoring.case, scoring.run)


def _context_words(scoring: Scoring) -> Values:
    count = cache(word_count)
    totals = [sum(count(passage.text) for passage in own) for own in scoring.once(_contexts)]
    values = np.array(totals, np.float64)
    values[list(scoring.run.errors)] = np.nan
    return Values(values)


def _quote_recall(count: int | None, budget: int | None, scoring: Scoring) -> Values:
    case, contexts, coverage = scoring.case, scoring.once(_contexts), scoring.once(_Coverage)
    values = np.full(len(case.queries), np.nan)
    reasons: dict[int, str] = {}
    for row, quotes in enumerate(case.judgments.quotes or ()):
        if quotes and is_answerable(case, row):
            read = contexts[row][:count] if budget is None else list(_within(contexts[row], budget))
            missed = [f'"{" … ".join(q.parts)}"' for q in quotes if not coverage.covers(read, q)]
            values[row] = (len(quotes) - len(missed)) / len(quotes)
            reasons |= {row: f"The passages miss {' and '.join(missed)}"} if missed else {}
    return Values(values, reasons=reasons)


def _within(passages: Sequence[Passage], budget: int) -> Iterator[Passage]:
    """Yield passages up to a budget of words. The one that crosses the budget is cut there."""
    for passage in passages:
        if (size := word_count(passage.text)) > budget:
            yield Passage(passage.id, passage.text[: word_starts(passage.text)[budget]])
            return
        budget -= size
        yield passage


class _Coverage:
    def __init__(self, scoring: Scoring) -> None:
        self._forms = cache(plain_forms)
        self._document = cache(partial(_document_text, scoring.case))

    def covers(self, passages: Sequence[Passage], quote: Quote) -> bool:
        """Whether the passages hold the quote. Its words in another document do not count."""
        texts = [
            passage.text
            for passage in passages
            if passage.id is None or passage.id in quote.documents or not self._document(passage.id)
        ]
        return all(
            any(part in form for text in texts for form in self._forms(text))
            or (len(texts) > 1 and any(self._joined(texts, part, d) for d in quote.documents))
            for part in map(plain, quote.parts)
        )

    def _joined(self, texts: Sequence[str], quote: str, document: str) -> bool:
        """Whether neighbouring passages of the document hold the quote between them."""
        # A passage may start with its document's title.
        bodies = {*texts, *(text.partition("\n\n")[2] for text in texts)}
        for form, whole in enumerate(self._forms(self._document(document))):
            pieces = [piece for body in bodies if (piece := self._forms(body)[form])]
            start = whole.find(quote)
            while start >= 0:
                if _spanned(whole, start, start + len(quote), pieces):
                    return True
                start = whole.find(quote, start + 1)
        return False


def _spanned(whole: str, start: int, stop: int, pieces: Sequence[str]) -> bool:
    while start < stop:
        ends = [
            at + len(piece)
            for piece in pieces
            if (at := whole.rfind(piece, max(0, start - len(piece) + 1), start + len(piece))) >= 0
        ]
        if not ends:
            return False
        start = max(ends)
    return True


def _document_text(case: Case, name: str) -> str:
    corpus, code = case.corpus, int(case.item_ids.find([name])[0])
    if corpus is None or corpus.texts is None or code < 0:
        return ""
    return f"{corpus.titles[code] if corpus.titles else ''}\n{corpus.texts[code]}"
