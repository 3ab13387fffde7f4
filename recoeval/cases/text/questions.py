"""Questions as they stand in a file: our own form, SQuAD, HotpotQA or MuSiQue."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from recoeval.cases.text.documents import Document, hashed_id, titled
from recoeval.cases.text.records import (
    Record,
    json_in,
    records_from,
    table_records,
    text_of,
    unpacked,
)
from recoeval.core.errors import InputError
from recoeval.formats.tables.schema import Schema

_SLICED_BY = ("kind", "type", "category", "level", "difficulty")
QUESTIONS = Schema(
    "questions",
    {
        "question": ("question", "query", "query_text", "user_input", "text"),
        "id": ("id", "question_id", "query_id", "qid"),
        "relevant": (
            *("relevant", "relevant_ids", "relevant_id", "relevant_docs", "relevant_doc_ids"),
            *("relevant_documents", "doc_ids", "doc_id", "gold_ids", "positives", "sources"),
            *("relevant_doc", "relevant_doc_id", "relevant_document", "relevant_file"),
            *("relevant_files", "document_ids", "document_id", "gold_id", "gold_doc", "gold_docs"),
        ),
        "source": (
            *("file", "files", "filename", "file_path", "path", "source_file", "source_doc"),
            *("source_document", "document", "documents", "doc", "docs", "source", "source_id"),
            *("passage_id", "chunk_id", "page", "article", "url"),
        ),
        "quotes": ("quotes", "quote"),
        "answers": ("answers", "answer", "golden_answers", "reference", "ground_truth"),
        "unanswerable": ("unanswerable", "is_impossible"),
        "answerable": (),
        **dict.fromkeys(_SLICED_BY, ()),
    },
    required=("question",),
)


@dataclass(frozen=True)
class Wanted:
    """A relevant document: by its id, by a quote from it, or as a passage with its title."""

    name: str = ""
    quote: str = ""
    passage: Document | None = None
    grade: float = 1.0


@dataclass(frozen=True)
class Question:
    """`relevant` is None where nothing was judged. `passages` came with the question.

    `sources` come from a column such as `source`, which may or may not name documents. `further`
    has its plain values by column, any of which may relate it to other questions.
    """

    id: str
    text: str
    place: str
    relevant: tuple[Wanted, ...] | None = None
    answers: tuple[str, ...] = ()
    unanswerable: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    passages: tuple[Document, ...] = ()
    sources: tuple[Wanted, ...] = ()
    columns: tuple[str, ...] = ()
    further: Mapping[str, str] = field(default_factory=dict)


def read_questions(path: Path) -> tuple[list[Question], list[Document]]:
    """With every passage in the file, also those that no question is about."""
    values = json_in(path)
    first = values[0][1] if values else None
    passages: list[Document] = []
    if values and isinstance(first, dict) and len(values) == 1 and _is_squad(first):
        flat, passages = _squad(first["data"], path)
        records = records_from(flat, QUESTIONS)
    elif values and isinstance(first, dict) and _is_one_question(first):
        records = records_from(values, QUESTIONS)
    else:
        try:
            records = table_records(path, replace(QUESTIONS, required=("id", "question")))
        except InputError:
            records = table_records(path, QUESTIONS)
    if not records:
        raise InputError("the file holds no question", str(path), "check what wrote it")
    questions = [_question(record) for record in records]
    return questions, passages or [own for question in questions for own in question.passages]


def _is_one_question(value: dict[str, Any]) -> bool:
    at = QUESTIONS.match(list(value)).get("question")
    return at is not None and not isinstance(list(value.values())[at], dict | list)


def _is_squad(value: dict[str, Any]) -> bool:
    articles = value.get("data")
    return isinstance(articles, list) and any(
        isinstance(article, dict) and "paragraphs" in article for article in articles
    )


def _squad(articles: list[Any], path: Path) -> tuple[list[tuple[str, Any]], list[Document]]:
    """One flat record for each question, and the paragraphs."""
    flat, passages = [], []
    for number, article in enumerate(articles, 1):
        place = f"{path}, article {number}"
        try:
            title = str(article.get("title") or "").replace("_", " ")
            for at, paragraph in enumerate(article["paragraphs"], 1):
                place = f"{path}, article {number}, paragraph {at}"
                passages.append(titled(title, paragraph["context"], place))
                given = {"title": title, "context": passages[-1].text}
                flat += [(place, entry | given) for entry in paragraph["qas"]]
        except (KeyError, TypeError, AttributeError) as error:
            raise _malformed("SQuAD", error, place) from None
    return flat, passages


def _question(record: Record) -> Question:
    if not (text := record.text("question")):
        raise InputError("the question is missing", record.place, "fill it in, or remove it")
    question = Question(
        record.text("id") or hashed_id("q", text),
        text,
        record.place,
        _relevant(record),
        _answers(record),
        bool(record.flag("unanswerable")) or record.flag("answerable") is False,
        {role: label for role in _SLICED_BY if (label := record.text(role))},
        sources=tuple(
            Wanted(text_of(entry, "source", record.place))
            for entry in record.entries("source")
            if isinstance(entry, str | int | float)
        ),
        columns=record.columns,
        further={
            name: str(value)
            for name, value in record.values.items()
            if name not in ("id", "question") and isinstance(value, str | int | float)
        },
    )
    form = "HotpotQA" if "supporting_facts" in record.values else "MuSiQue"
    try:
        if question.relevant is None:
            question = _with_passages(question, record)
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise _malformed(form, error, record.place) from None
    # An empty list of answers is how SQuAD 2.0 marks such a question once it is flattened.
    has_none = unpacked(record.values.get("answers")) in ([], {"text": [], "answer_start": []})
    is_marked = has_none and (bool(question.passages) or question.relevant == ())
    return replace(question, unanswerable=question.unanswerable or is_marked)


def _malformed(form: str, error: Exception, place: str) -> InputError:
    cause = f"{error} is missing" if isinstance(error, KeyError) else "a value has another shape"
    return InputError(f"this looks like {form}, but {cause}", place, f"follow {form}'s layout")


def _with_passages(question: Question, record: Record) -> Question:
    values, place = record.values, record.place
    labels = dict(question.labels)
    if "supporting_facts" in values:
        pairs = _pairs(values.get("context"), "sentences")
        passages = [titled(title, text, place) for title, text in pairs]
        by_title = {passage.title: passage for passage in passages}
        facts = [
            titled(title, "", place) for title, _ in _pairs(values["supporting_facts"], "sent_id")
        ]
        gold = [replace(by_title.get(fact.title, fact), id=fact.title) for fact in facts]
    elif "paragraphs" in values:
        entries = record.entries("paragraphs")
        passages = [
            titled(entry["title"], entry["text" if "text" in entry else "paragraph_text"], place)
            for entry in entries
        ]
        gold = [p for p, entry in zip(passages, entries, strict=True) if entry["is_supporting"]]
        labels |= {} if question.unanswerable else {"hops": str(len(gold))}
    elif isinstance(values.get("context"), str):
        gold = [titled(record.text("title").replace("_", " "), values["context"], place)]
        passages = gold
    else:
        return question
    relevant = tuple(Wanted(passage=passage) for passage in gold)
    return replace(question, relevant=relevant, labels=labels, passages=tuple(passages))


def _pairs(value: Any, second: str) -> list[Any]:
    """`[[title, x], ...]`, or the same as two columns."""
    if isinstance(value := unpacked(value), Mapping):
        return list(zip(value["title"], value[second], strict=True))
    return list(value or ())


def _answers(record: Record) -> tuple[str, ...]:
    found: list[Any] = []
    for entry in [*record.entries("answers"), *record.entries("answer_aliases")]:
        given = entry.get("text", entry) if isinstance(entry, Mapping) else entry
        found += given if isinstance(given, list) else [given]
    return tuple(sorted({text_of(answer, "answer", record.place) for answer in found} - {""}))


def _relevant(record: Record) -> tuple[Wanted, ...] | None:
    if all(record.values.get(role) is None for role in ("relevant", "quotes")):
        return None
    entries = [*record.entries("relevant"), *({"quote": q} for q in record.entries("quotes"))]
    return tuple(wanted for entry in entries for wanted in _wanted(entry, record.place))


def _wanted(entry: Any, place: str) -> list[Wanted]:
    if not isinstance(entry, Mapping):
        return [Wanted(text_of(entry, "relevant id", place))]
    name = next((entry[key] for key in ("id", "doc_id", "doc", "document") if key in entry), None)
    if name is None and "quote" not in entry:
        return [Wanted(str(key), grade=_grade(grade, place)) for key, grade in entry.items()]
    grade = next((entry[key] for key in ("grade", "relevance", "score") if key in entry), 1)
    quote = text_of(entry.get("quote"), "quote", place)
    return [Wanted(text_of(name, "relevant id", place), quote, grade=_grade(grade, place))]


def _grade(value: Any, place: str) -> float:
    if not isinstance(value, int | float) or abs(value) > 1e9 or math.isnan(value):
        fix = 'write "relevant": ["id"], {"id": 2} or [{"quote": "..."}]'
        raise InputError(f"the grade {value!r} is not a usable number", place, fix)
    return float(value)
