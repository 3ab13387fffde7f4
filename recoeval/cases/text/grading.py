"""Each question's relevant documents and quotes, found in the corpus."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

from recoeval.cases.text.documents import Document, titled
from recoeval.cases.text.finder import Finder
from recoeval.cases.text.questions import Question, Wanted
from recoeval.core.arrays import Ragged
from recoeval.core.case import Quote
from recoeval.core.errors import InputError
from recoeval.formats.text.quotes import plain

logger = logging.getLogger(__name__)

_MOST_PROBLEMS = 10


def with_relevant(questions: list[Question], finder: Finder) -> list[Question]:
    """Where no column of ours says what is relevant, another column may.

    A `source` may also say where a question came from, and another tool's ids may be those of its
    own chunks, so both must name some document.
    """
    if any(question.relevant for question in questions):
        return questions
    ids = [[Wanted(name) for name in q.contexts.ids] for q in questions]
    files = [[Wanted(finder.in_folder(s.name)) for s in q.sources if s.name] for q in questions]
    texts = [
        [Wanted(passage=titled("", text, q.place)) for text in q.contexts.texts] for q in questions
    ]
    for rows in (ids, files):
        if any(finder.knows(wanted.name) for own in rows for wanted in own):
            break
    else:
        rows = [own or named for own, named in zip(texts, ids, strict=True)]
    return [
        replace(question, relevant=tuple(own or passages)) if any(rows) else question
        for question, own, passages in zip(questions, rows, texts, strict=True)
    ]


def graded(
    questions: Sequence[Question], finder: Finder, observations: list[str], *, is_pooled: bool
) -> tuple[Ragged, list[tuple[Quote, ...]]]:
    """In a corpus that `is_pooled` from the questions, a context is a document and no quote."""
    rows: list[dict[int, float]] = []
    quotes: list[tuple[Quote, ...]] = []
    errors: dict[tuple[str, str], InputError] = {}
    widespread: list[Question] = []
    lacking: list[Question] = []
    for question in questions:
        rows.append({})
        found: list[Quote] = []
        for wanted in () if question.unanswerable else question.relevant or ():
            try:
                codes = finder.codes(wanted, question)
                widespread += [question] if len(codes) > 1 and not wanted.name else []
                for code in codes:
                    _check(finder.documents[code], question, rows[-1].get(code), wanted.grade)
                    rows[-1][code] = wanted.grade
                found += _quotes(wanted, codes, finder, is_pooled or bool(question.contexts.texts))
            except InputError as error:
                errors.setdefault((error.cause, error.place), error)
                finder.explains = len(errors) < _MOST_PROBLEMS
        if not (found or is_pooled) and (among := [c for c, g in rows[-1].items() if g > 0]):
            found = [finder.excerpt(text, among)[1] for text in question.contexts.texts]
            lacking += [question for quote in found if not quote.parts]
        by_words = {plain("".join(quote.parts)): quote for quote in sorted(found)}
        quotes.append(tuple(quote for words, quote in by_words.items() if words))
    _raise_any(list(errors.values()))
    unjudged = [q for q, row in zip(questions, rows, strict=True) if not (row or q.unanswerable)]
    in_several = "in several documents, which all count as relevant"
    score_0 = 'no relevant document, which scores 0 unless marked "unanswerable"'
    left_out = "in no relevant document, which quote_recall leaves out"
    for affected, one, many, remark in (
        (widespread, "quote stands", "quotes stand", in_several),
        (unjudged, "question names", "questions name", score_0),
        (lacking, "context stands", "contexts stand", left_out),
    ):
        if affected:
            observations.append(f"{len(affected):,} {many if affected[1:] else one} {remark}.")
            logger.warning("%s One is at %s.", observations[-1], affected[0].place)
    grades = [[row[code] for code in sorted(row)] for row in rows]
    return Ragged.from_rows([sorted(row) for row in rows], grades), quotes


def _quotes(
    wanted: Wanted, codes: list[int], finder: Finder, skips_passage: bool
) -> Iterator[Quote]:
    if wanted.grade <= 0:
        return
    if wanted.quote:
        yield finder.quote([wanted.quote], codes)
    elif wanted.evidence:
        yield from (finder.excerpt(sentence, codes)[1] for sentence in wanted.evidence)
    elif wanted.passage is not None and not (skips_passage or wanted.passage.title):
        yield finder.excerpt(wanted.passage.text, codes)[1]


def _raise_any(errors: Sequence[InputError]) -> None:
    """Counts them all, and shows the first few."""
    if len(errors) == 1:
        raise errors[0]
    if errors:
        shown = f"; the first {_MOST_PROBLEMS} follow" if len(errors) > _MOST_PROBLEMS else ""
        count = f"{len(errors):,} problems in the questions{shown}"
        raise InputError("\n\n".join([count, *map(str, errors[:_MOST_PROBLEMS])]))


def _check(document: Document, question: Question, earlier: float | None, grade: float) -> None:
    if earlier is not None and earlier != grade:
        cause = (
            f"question {question.id!r} gives {document.id!r} the grades {earlier:g} and {grade:g}"
        )
        raise InputError(cause, question.place, "keep one of the two")
    if not document.text and grade > 0:
        cause = f"document {document.id!r} is empty, yet relevant to question {question.id!r}"
        raise InputError(cause, document.place, f"fill it in, or correct {question.place}")
