"""Questions and documents, joined into a case."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from recoeval.cases.text.conversations import conversation_names, turn_slices
from recoeval.cases.text.documents import Document, corpus_of, distinct, named, read_corpus, titled
from recoeval.cases.text.judgments import Finder, graded, with_relevant
from recoeval.cases.text.questions import (
    MODEL_WRITTEN,
    STAND_IN,
    Contexts,
    Grades,
    Names,
    Question,
    read_questions,
)
from recoeval.cases.text.user_fields import user_fields
from recoeval.io.layouts import QUESTIONS
from recoeval.io.words import word_count
from recoeval.model.arrays import Ints
from recoeval.model.case import CONVERSATION, Case, Judgments, Queries, Quote
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids

logger = logging.getLogger(__name__)

_BUDGET = 300
_AS_TRACES = "to score the answers and contexts that this file records, use case=traces"
_ORIGINS = {
    MODEL_WRITTEN: "are model-written, and may be easier than those that people ask.",
    STAND_IN: "are a stand-in: sentences of the documents with a gap, which favour word matching.",
}


def read_case(
    path: Path,
    corpus_path: Path | None,
    columns: Names | None = None,
    words: Grades | None = None,
    fields: Sequence[str] = (),
) -> Case:
    observations: list[str] = []
    every, passages, layout = read_questions(path, columns, words, fields)
    has_tools = any(question.expected_tools is not None for question in every)
    has_labels = any(question.relevant or question.contexts.texts for question in every)
    documents: list[Document] = []
    if corpus_path is None and (passages or has_labels or not has_tools):
        documents = _pooled(every, passages, path, observations)
    elif corpus_path is not None:
        wanted = [w.name for question in every for w in question.relevant or () if w.name]
        wanted += [name for q in every if q.relevant is None for name in q.contexts.ids]
        documents, observations = read_corpus(corpus_path, path, wanted, columns)
    corpus, remarks = (
        corpus_of(documents, corpus_path or path) if documents or corpus_path else (None, [])
    )
    observations += remarks
    finder = Finder(documents)
    questions = _distinct(with_relevant(every, finder), observations)
    unanswerable = np.array([question.unanswerable for question in questions], bool)
    answers = tuple(() if question.unanswerable else question.answers for question in questions)
    is_judged = any(question.relevant for question in questions)
    observations += _origins(questions)
    if not is_judged and corpus is not None:
        _warn_unjudged(every, path)
    grades, quotes = None, None
    first: tuple[str, ...] = ()
    last: tuple[str, ...] = ()
    if is_judged:
        grades, found = graded(questions, finder, observations, is_pooled=corpus_path is None)
        if any(found):
            quotes, (first, last) = found, _quote_measures(questions, found, observations)
    elif not any(answers) and not unanswerable.any() and not has_tools:
        last = ("context_words",)
        observations.append(
            "The questions have no answers or relevant documents, so only measures that need no "
            "labels apply, such as those of a judge."
        )
    observations += [] if layout is None else [layout.observation(QUESTIONS)]
    is_chat = any(question.history for question in questions)
    names = list(dict.fromkeys(name for question in every for name in question.columns))
    return Case(
        Queries(
            Ids(q.id for q in questions),
            tuple(q.text for q in questions),
            user_fields=user_fields([q.fields for q in questions], fields, names, str(path)),
            conversation=tuple(q.history for q in questions) if is_chat else None,
        ),
        corpus,
        judgments=Judgments(
            grades,
            quotes=quotes,
            answers=answers if any(answers) or unanswerable.any() else None,
            unanswerable=unanswerable if unanswerable.any() else None,
            expected_tools=tuple(q.expected_tools for q in questions) if has_tools else None,
        ),
        slices=_slices(questions),
        query_columns={
            name: [question.further.get(name) for question in questions]
            for name in {name for question in questions for name in question.further}
        }
        | ({CONVERSATION: conversation_names(questions)} if is_chat else {}),
        details={"documents": len(documents)},
        observations=observations,
        first_measures=first,
        last_measures=last,
    )


def _pooled(
    questions: Sequence[Question], passages: list[Document], path: Path, observations: list[str]
) -> list[Document]:
    """Return the documents that came with the questions."""
    if passages:
        return distinct(passages) if all(one.id for one in passages) else named(passages)
    if contexts := [titled("", text, q.place) for q in questions for text in q.contexts.texts]:
        observations.append(
            "The corpus is only the pool of the questions' own contexts, which makes retrieval "
            "easy. Set case.corpus to search the real documents."
        )
        logger.warning(observations[-1])
        return named(contexts)
    fix = "set case.corpus to a folder of documents, or to a file of {id, title, text}"
    if _holds_responses(questions):
        fix += f"; {_AS_TRACES}"
    raise InputError("the questions come without documents", str(path), fix)


def _holds_responses(questions: Sequence[Question]) -> bool:
    recorded = {"contexts", "retrieved_contexts", "retrieval_context", "response"}
    return not recorded.isdisjoint(questions[0].columns)


def _warn_unjudged(questions: Sequence[Question], path: Path) -> None:
    logger.warning(
        "%s: no column names a relevant document of the corpus, so retrieval cannot be "
        "measured; found %s. Name the column of their ids with case.columns.relevant=NAME%s.",
        path,
        _columns(questions),
        f"; {_AS_TRACES}" * _holds_responses(questions),
    )


def _origins(questions: Sequence[Question]) -> list[str]:
    counts = Counter(question.origin for question in questions)
    return [
        f"{counts[origin]:,} of {len(questions):,} questions {remark}"
        for origin, remark in _ORIGINS.items()
        if counts[origin]
    ]


def _quote_measures(
    questions: Sequence[Question], quotes: Sequence[tuple[Quote, ...]], observations: list[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the default measures to list first and last.

    Quote recall leads if it covers every question.
    """
    within, others = f"quote_recall@{_BUDGET}w", ("quote_recall@1", "quote_recall@5")
    too_long = sum(word_count(" ".join(one.parts)) > _BUDGET for own in quotes for one in own)
    if too_long:
        observations.append(
            f"Quotes that are longer than {_BUDGET} words: {too_long:,}. A quote counts only when "
            "all of it is retrieved, so shorter ones say more about passages."
        )
    if too_long or not all(own or q.unanswerable for q, own in zip(questions, quotes, strict=True)):
        return (), (within, *others, "context_words")
    return (within,), (*others, "context_words")


def _columns(questions: Sequence[Question]) -> str:
    names = list(dict.fromkeys(name for question in questions for name in question.columns))
    return "the columns " + ", ".join(repr(name[:40]) for name in names[:12])


def _distinct(questions: Sequence[Question], observations: list[str]) -> list[Question]:
    """Merge rows of one question, which a table may repeat for each document or answer."""
    by_id: dict[str, Question] = {}
    twins = 0
    for question in questions:
        first = by_id.setdefault(question.id, question)
        if first is question:
            continue
        is_twin = first.unanswerable != question.unanswerable
        is_same = (first.text, first.history, first.fields) == (
            question.text,
            question.history,
            question.fields,
        )
        is_same &= first.expected_tools == question.expected_tools
        if not is_same or (is_twin and not question.passages):
            place = f"{first.place} and {question.place}"
            cause = f"two different questions have the id {question.id!r}"
            raise InputError(
                cause,
                place,
                "name another column with case.columns.id=NAME; or give each its own id",
            )
        twins += is_twin
        if is_twin:
            by_id[question.id] = question if first.unanswerable else first
        else:
            relevant = (*(first.relevant or ()), *(question.relevant or ()))
            answers = tuple(sorted({*first.answers, *question.answers}))
            contexts = Contexts(texts=(*first.contexts.texts, *question.contexts.texts))
            by_id[question.id] = replace(
                first, relevant=relevant, answers=answers, contexts=contexts
            )
    if twins:
        were = "variant of a question was" if twins == 1 else "variants of questions were"
        observations.append(
            f"{twins:,} unanswerable {were} left out, because the pooled corpus holds the answer."
        )
    return list(by_id.values())


def _slices(questions: Sequence[Question]) -> dict[str, Ints]:
    members = turn_slices(questions)
    for row, question in enumerate(questions):
        for column, value in question.labels.items():
            members[f"{column}={value}"].append(row)
    return {name: np.array(rows) for name, rows in sorted(members.items())}
