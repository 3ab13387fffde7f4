"""Questions and documents, joined into a case."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from recoeval.cases.text.documents import Document, corpus_of, named, read_documents
from recoeval.cases.text.finder import Finder
from recoeval.cases.text.folders import read_folder
from recoeval.cases.text.questions import Question, read_questions
from recoeval.core.arrays import Ints, Ragged
from recoeval.core.case import Case, Judgments, Queries
from recoeval.core.errors import InputError
from recoeval.core.ids import Ids
from recoeval.core.mismatch import lookalike_notes

logger = logging.getLogger(__name__)

_MOST_PROBLEMS = 10


def read_case(path: Path, corpus_path: Path | None) -> Case:
    observations: list[str] = []
    every, passages = read_questions(path)
    if corpus_path is None:
        documents = named(passages)
        if not documents:
            fix = "set case.corpus to a file of {id, title, text}, or to a folder of Markdown"
            raise InputError("the questions come without documents", str(path), fix)
    elif corpus_path.is_dir():
        documents, observations = read_folder(corpus_path, path)
    else:
        wanted = [w.name for question in every for w in question.relevant or () if w.name]
        documents, observations = read_documents(corpus_path, wanted)
    corpus, remarks = corpus_of(documents, corpus_path or path)
    observations += remarks
    questions = _distinct(_judged_by_source(every, documents), observations)
    observations += lookalike_notes((question.id for question in questions), "question ids")
    unanswerable = np.array([question.unanswerable for question in questions], bool)
    answers = tuple(() if question.unanswerable else question.answers for question in questions)
    is_judged = any(question.relevant for question in questions)
    if not is_judged and not any(answers) and not unanswerable.any():
        cause = "no question says what is right, so nothing can be measured"
        fix = 'give each question "relevant" ids or quotes, or "answers"'
        raise InputError(f"{cause}; found {_columns(every)}", str(path), fix)
    if not is_judged:
        logger.warning(
            "%s: no column names a relevant document of the corpus, so retrieval cannot be "
            'measured; found %s. Put the documents\' ids in a column named "relevant".',
            path,
            _columns(every),
        )
    return Case(
        Queries(Ids(q.id for q in questions), tuple(q.text for q in questions)),
        corpus,
        judgments=Judgments(
            _grades(questions, documents, observations) if is_judged else None,
            answers=answers if any(answers) or unanswerable.any() else None,
            unanswerable=unanswerable if unanswerable.any() else None,
        ),
        slices=_slices(questions),
        query_columns={
            name: [question.further.get(name) for question in questions]
            for name in {name for question in questions for name in question.further}
        },
        details={"documents": len(documents)},
        observations=observations,
    )


def _judged_by_source(questions: list[Question], documents: Sequence[Document]) -> list[Question]:
    """A `source` may also say where a question came from, so it must name some document."""
    if any(question.relevant for question in questions):
        return questions
    finder = Finder(documents)
    if not any(finder.knows(source.name) for q in questions for source in q.sources):
        return questions
    return [replace(q, relevant=tuple(s for s in q.sources if s.name)) for q in questions]


def _columns(questions: Sequence[Question]) -> str:
    names = list(dict.fromkeys(name for question in questions for name in question.columns))
    return "the columns " + ", ".join(repr(name[:40]) for name in names[:12])


def _distinct(questions: Sequence[Question], observations: list[str]) -> list[Question]:
    """A table may give a question once for each of its documents or answers."""
    by_id: dict[str, Question] = {}
    twins = 0
    for question in questions:
        first = by_id.setdefault(question.id, question)
        if first is question:
            continue
        is_twin = first.unanswerable != question.unanswerable
        if first.text != question.text or (is_twin and not question.passages):
            place = f"{first.place} and {question.place}"
            cause = f"two different questions have the id {question.id!r}"
            raise InputError(cause, place, "give each its own id")
        twins += is_twin
        if is_twin:
            by_id[question.id] = question if first.unanswerable else first
        else:
            relevant = (*(first.relevant or ()), *(question.relevant or ()))
            answers = tuple(sorted({*first.answers, *question.answers}))
            by_id[question.id] = replace(first, relevant=relevant, answers=answers)
    if twins:
        were = "twin was" if twins == 1 else "twins were"
        observations.append(
            f"{twins:,} unanswerable {were} left out: in one pooled corpus, the twins of "
            "answerable questions have an answer."
        )
    return list(by_id.values())


def _grades(
    questions: Sequence[Question], documents: Sequence[Document], observations: list[str]
) -> Ragged:
    finder = Finder(documents)
    rows: list[dict[int, float]] = []
    errors: dict[tuple[str, str], InputError] = {}
    widespread: list[Question] = []
    for question in questions:
        rows.append({})
        for wanted in () if question.unanswerable else question.relevant or ():
            try:
                codes = finder.codes(wanted, question)
                widespread += [question] if wanted.quote and len(codes) > 1 else []
                for code in codes:
                    _check(documents[code], question, rows[-1].get(code), wanted.grade)
                    rows[-1][code] = wanted.grade
            except InputError as error:
                errors.setdefault((error.cause, error.place), error)
                finder.explains = len(errors) < _MOST_PROBLEMS
    _raise_any(list(errors.values()))
    unjudged = [q for q, row in zip(questions, rows, strict=True) if not (row or q.unanswerable)]
    in_several = "in several documents, which all count as relevant"
    score_0 = 'no relevant document, which scores 0 unless marked "unanswerable"'
    for affected, one, many, remark in (
        (widespread, "quote stands", "quotes stand", in_several),
        (unjudged, "question names", "questions name", score_0),
    ):
        if affected:
            observations.append(f"{len(affected):,} {many if affected[1:] else one} {remark}.")
            logger.warning("%s One is at %s.", observations[-1], affected[0].place)
    return Ragged.from_rows(
        [sorted(row) for row in rows], [[row[code] for code in sorted(row)] for row in rows]
    )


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


def _slices(questions: Sequence[Question]) -> dict[str, Ints]:
    members = defaultdict(list)
    for row, question in enumerate(questions):
        for column, value in question.labels.items():
            members[f"{column}={value}"].append(row)
    return {name: np.array(rows) for name, rows in sorted(members.items())}
