"""Reads questions in our own form or in a known layout."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from recoeval.cases.text.conversations import asked_in, is_chat
from recoeval.cases.text.documents import Document, hashed_id, titled
from recoeval.cases.text.records import (
    FileRecord,
    are_records,
    known_records,
    records_from,
    refuse_rival_keys,
    table_records,
    text_of,
    unpacked,
)
from recoeval.cases.text.user_fields import cells_of
from recoeval.io.layouts import LAYOUTS, LLAMAINDEX_PAIRS, SQUAD, KnownLayout
from recoeval.io.tables.recognition import Rows
from recoeval.io.tables.schema import Schema, name_key
from recoeval.io.words import sentence_spans
from recoeval.model.case import Message, transcript
from recoeval.model.errors import InputError
from recoeval.model.tool_calls import ToolCall, tool_calls_in

# The `origin` of a question that `recoeval questions` drafted.
MODEL_WRITTEN, STAND_IN = "model-written", "stand-in"
SLICED_BY = (
    "kind",
    "type",
    "category",
    "level",
    "difficulty",
    "synthesizer_name",
    "evolution_type",
)
_QUESTIONS = Schema(
    "questions",
    {
        "question": (
            *("question", "query", "query_text", "user_input", "text", "input"),
            *("messages", "conversations"),
        ),
        "history": ("history", "chat_history", "conversation_history"),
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
            *("passage_id", "chunk_id", "page", "article", "url", "doc_name", "document_name"),
        ),
        "quotes": ("quotes", "quote"),
        "answers": ("answers", "answer", "golden_answers", "reference", "ground_truth"),
        "unanswerable": ("unanswerable", "is_impossible"),
        "answerable": (),
        "origin": (),
        "reference_contexts": ("reference_contexts", "ground_truth_contexts", "gold_contexts"),
        "reference_context_ids": (),
        "expected_tools": ("expected_tools", "expected_tool_calls", "reference_tool_calls"),
        "expected_output": (
            *("expected_output", "reference_answer", "expected_answer", "ground_truths"),
        ),
        **dict.fromkeys(SLICED_BY, ()),
    },
    required=("question",),
    lists=(
        *("relevant", "source", "quotes", "answers", "expected_output"),
        *("reference_contexts", "reference_context_ids", "history", "expected_tools"),
    ),
)

Names = Mapping[str, str | None]
Grades = Mapping[str, float | None]

_TEXT_KEYS = ("text", "page_content", "content", "contents", "chunk", "passage", "context")
_ID_KEYS = ("id", "doc_id", "document_id", "id_", "node_id", "source")
_NOT_RELEVANT = re.compile(r"(?i)neg|distract|retrieved|candidate")
_MARKUP = [re.compile(layout.context, re.DOTALL) for layout in LAYOUTS if layout.context]


@dataclass(frozen=True)
class Wanted:
    """A relevant document: by its id, by a quote from it, or as a passage with its title.

    `evidence` has the sentences of a passage that hold the answer, where the set marks them.
    """

    name: str = ""
    quote: str = ""
    passage: Document | None = None
    grade: float = 1.0
    evidence: tuple[str, ...] = ()


@dataclass(frozen=True)
class Contexts:
    """What another tool wrote a question from: the `ids` of its own chunks, and their texts."""

    ids: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Question:
    """A question as it stands in its file.

    `relevant` is None where nothing was judged. `passages` came with the question. `sources` come
    from a column such as `source`, which may or may not name documents. `further` has its plain
    values by column, any of which may relate it to other questions. `history` has the messages
    before it, and `fields` the values that systems may see. Where `relevant` was guessed from
    a column that may list a system's citations, `rivals` has that column and the unknown ones.
    """

    id: str
    text: str
    place: str
    relevant: tuple[Wanted, ...] | None = None
    answers: tuple[str, ...] = ()
    unanswerable: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    passages: tuple[Document, ...] = ()
    contexts: Contexts = Contexts()
    origin: str = ""
    sources: tuple[Wanted, ...] = ()
    columns: tuple[str, ...] = ()
    further: Mapping[str, str] = field(default_factory=dict)
    history: Sequence[Message] = ()
    fields: Mapping[str, Any] = field(default_factory=dict)
    rivals: Mapping[str, list[Any]] = field(default_factory=dict)
    expected_tools: Sequence[ToolCall] | None = None


def read_questions(
    path: Path,
    columns: Names | None = None,
    grades: Grades | None = None,
    fields: Sequence[str] = (),
) -> tuple[list[Question], list[Document], KnownLayout | None]:
    """Return the questions, every passage in the file even if none is about it, and the layout."""
    schema = _QUESTIONS.naming(columns, None if columns is None else "case.columns")
    values, schema, layout = known_records(path, schema)
    values, passages = flattened(values, layout, schema, path)
    first = values[0][1] if values else None
    has_chat = isinstance(first, dict) and any(map(is_chat, first.values()))
    if are_records(values, schema, "question") or (has_chat and schema.fits(list(first or ()))):
        records = records_from(values, schema, str(path))
    else:
        try:
            records = table_records(path, replace(schema, required=("id", "question")))
        except InputError:
            records = table_records(path, schema)
    if not records:
        raise InputError("the file holds no question", str(path), "check what wrote it")
    if schema.setting:
        _refuse_other_readings(records, schema)
    is_joined = layout is not None and layout.is_joined
    questions = [_question(record, grades or {}, is_joined, fields) for record in records]
    passages = passages or [own for question in questions for own in question.passages]
    return questions, passages, layout


def _refuse_other_readings(records: list[FileRecord], schema: Schema) -> None:
    """Refuse a vague name, such as `text` or `doc_id`, beside another column that fits."""

    def asks(key: str) -> bool:
        ends = [str(record.values.get(key)).rstrip().endswith("?") for record in records]
        return 2 * sum(ends) > len(ends)

    names = {role: name_key(name) for role, name in records[0].names.items()}
    if names.get("question") in ("text", "input") and not asks("question"):
        refuse_rival_keys(records, schema, "question", asks)
        refuse_rival_keys(records, schema, "question")
    if not names.get("relevant", "").startswith(("relevant", "gold")):
        refuse_rival_keys(records, schema, "relevant")


def _squad(whole: dict[str, Any], path: Path) -> tuple[Rows, list[Document]]:
    """Return one flat record for each of SQuAD's questions, and the paragraphs."""
    flat, passages = [], []
    for number, article in enumerate(whole["data"], 1):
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


def _question(
    record: FileRecord, grades: Grades, is_joined: bool, fields: Sequence[str]
) -> Question:
    history, text, reply = asked_in(record)
    if not text:
        raise record.error("question", "the question is missing", "fill it in, or remove it")
    cells = cells_of(record, fields)
    # The same words are another question in another conversation, or from another user.
    asked = transcript(history, text) + (repr(sorted(cells.items())) if cells else "")
    question = Question(
        record.text("id") or hashed_id("q", asked),
        text,
        record.place,
        _relevant(record, grades),
        _answers(record, "answers", "answer_aliases"),
        bool(record.flag("unanswerable")) or record.flag("answerable") is False,
        {role: label for role in SLICED_BY if (label := record.text(role))},
        sources=tuple(
            Wanted(text_of(entry, "source", record.place))
            for entry in record.entries("source")
            if isinstance(entry, str | int | float)
        ),
        columns=record.columns,
        history=history,
        fields=cells,
        expected_tools=expected_tools_in(record),
        further={
            name: str(value)
            for name, value in record.values.items()
            if name not in ("id", "question", "history") and isinstance(value, str | int | float)
        },
    )
    question = _with_contexts(replace(question, rivals=_rivals(record)), record, is_joined)
    if reply and not question.answers:
        question = replace(question, answers=(reply,))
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


def expected_tools_in(record: FileRecord) -> list[ToolCall] | None:
    """Return None for an empty cell, which says nothing. An empty list expects no call."""
    given = unpacked(record.values.get("expected_tools"))
    if given in (None, "") or given != given:
        return None
    fix = 'write a list such as [{"name": "search", "arguments": {"city": "Oslo"}}]'
    try:
        calls = tool_calls_in(given)
    except ValueError as error:
        raise record.error("expected_tools", f"in expected_tools, {error}", fix) from None
    if not all(isinstance(call["arguments"], Mapping) for call in calls):
        raise record.error("expected_tools", "an expected tool's arguments are no object", fix)
    return calls


def _rivals(record: FileRecord) -> dict[str, list[Any]]:
    schema, own = record.schema, record.names.get("relevant", "")
    if name_key(own) != "sources" or "relevant" in schema.chosen or not schema.setting:
        return {}
    free = (key for key in record.values if key == "source" or key not in schema.roles)
    keys = (key for key in free if not _NOT_RELEVANT.search(key))
    return {record.names[key]: record.entries(key) for key in ("relevant", *keys)}


def _with_contexts(question: Question, record: FileRecord, is_joined: bool) -> Question:
    """Add what Ragas, DeepEval and LlamaIndex save. Our own columns take precedence."""
    values, columns = record.values, set(map(name_key, record.columns))
    # `contexts` beside an answer are what a system retrieved, and say nothing of what is right.
    is_result = "contexts" in values and not columns.isdisjoint({"answer", "response"})
    roles = ["reference_contexts", *["contexts"] * (not is_result)]
    cell = unpacked(values.get("context"))
    is_list = isinstance(cell, list) and all(isinstance(entry, str) for entry in cell)
    roles += ["context"] * (is_joined or is_list)
    roles = roles[:1] if "reference_contexts" in record.schema.chosen else roles
    role = next((role for role in roles if role in values), "")
    found = contexts_in(record, role, is_joined=is_joined)
    ids = [text_of(one, "id", record.place) for one in record.entries("reference_context_ids")]
    question = replace(
        question,
        contexts=Contexts(tuple(ids), tuple(text for _, text in found if text)),
        origin=origin if isinstance(origin := values.get("origin"), str) else "",
    )
    if question.relevant and {w.name for w in question.relevant} <= {n for n, _ in found if n}:
        passages = tuple(
            replace(titled(entry.get("title"), text, record.place), id=name)
            for entry in record.entries(role)
            if isinstance(entry, Mapping)
            for name, text in [_context(entry, record.place)]
        )
        question = replace(question, passages=passages)
    has_own_labels = question.relevant is not None or ("source" in values and not role)
    is_answer_recorded = is_result and not columns.isdisjoint({"groundtruth", "groundtruths"})
    if "answers" in record.schema.chosen:
        return question
    if is_answer_recorded and "answer" in columns and not has_own_labels:
        return replace(question, answers=_answers(record, "ground_truth", "expected_output"))
    if not question.answers and (is_joined or not has_own_labels):
        return replace(question, answers=_answers(record, "expected_output"))
    return question


def _malformed(form: str, error: Exception, place: str) -> InputError:
    cause = f"{error} is missing" if isinstance(error, KeyError) else "a value has another shape"
    return InputError(f"this looks like {form}, but {cause}", place, f"follow {form}'s layout")


def _with_passages(question: Question, record: FileRecord) -> Question:
    values, place = record.values, record.place
    labels = dict(question.labels)
    evidence: dict[str, tuple[str, ...]] = {}
    if "supporting_facts" in values:
        pairs = _pairs(values.get("context"), "sentences")
        passages = [titled(title, text, place) for title, text in pairs]
        by_title = {passage.title: passage for passage in passages}
        marked = _pairs(values["supporting_facts"], "sent_id")
        facts = [titled(title, "", place) for title, _ in marked]
        evidence = _supporting_sentences(pairs, marked)
        gold = [replace(by_title.get(fact.title, fact), id=fact.title) for fact in facts]
    elif "paragraphs" in values:
        entries = record.entries("paragraphs")
        passages = [
            titled(entry["title"], entry["text" if "text" in entry else "paragraph_text"], place)
            for entry in entries
        ]
        gold = [p for p, entry in zip(passages, entries, strict=True) if entry["is_supporting"]]
        labels |= {} if question.unanswerable else {"hops": str(len(gold))}
    elif isinstance(values.get("context"), str) and not question.contexts.texts:
        gold = [titled(record.text("title").replace("_", " "), values["context"], place)]
        passages = gold
        evidence = {gold[0].title: _answer_sentence(values["context"], values.get("answers"))}
    else:
        return question
    relevant = tuple(Wanted(passage=one, evidence=evidence.get(one.title, ())) for one in gold)
    return replace(question, relevant=relevant, labels=labels, passages=tuple(passages))


def _supporting_sentences(pairs: list[Any], marked: list[Any]) -> dict[str, tuple[str, ...]]:
    """Return HotpotQA's facts by title. A few of its marks lie beyond the paragraph."""
    wanted = {(title, at) for title, at in marked if isinstance(at, int)}
    return {
        str(title).strip(): tuple(str(s) for at, s in enumerate(text) if (title, at) in wanted)
        for title, text in pairs
        if isinstance(text, list)
    }


def _answer_sentence(context: str, answers: Any) -> tuple[str, ...]:
    """Return the sentence in which SQuAD marks the first answer, which alone may be one word."""
    answers = unpacked(answers)
    first = answers[0] if isinstance(answers, list) and answers else answers
    if not isinstance(first, Mapping):
        return ()
    text, start = (first.get(key) for key in ("text", "answer_start"))
    if isinstance(text, list) and isinstance(start, list) and text and start:
        text, start = text[0], start[0]
    if not isinstance(text, str) or not text or not isinstance(start, int) or text not in context:
        return ()
    # Trimming the paragraph moves its offsets, so the nearest occurrence is taken.
    places = (found.start() for found in re.finditer(re.escape(text), context))
    at = min(places, key=lambda place: abs(place - start))
    spans = [(a, b) for a, b in sentence_spans(context) if a < at + len(text) and b > at]
    return (context[spans[0][0] : spans[-1][1]].strip(),)


def _pairs(value: Any, second: str) -> list[Any]:
    """Read `[[title, x], ...]`, or the same as two columns."""
    if isinstance(value := unpacked(value), Mapping):
        return list(zip(value["title"], value[second], strict=True))
    return list(value or ())


def _answers(record: FileRecord, *roles: str) -> tuple[str, ...]:
    found: list[Any] = []
    for entry in (entry for role in roles for entry in record.entries(role)):
        given = entry.get("text", entry) if isinstance(entry, Mapping) else entry
        found += given if isinstance(given, list) else [given]
    return tuple(sorted({text_of(answer, "answer", record.place) for answer in found} - {""}))


def _relevant(record: FileRecord, grades: Grades) -> tuple[Wanted, ...] | None:
    if all(record.values.get(role) is None for role in ("relevant", "quotes")):
        return None
    entries = [*record.entries("relevant"), *({"quote": q} for q in record.entries("quotes"))]
    return tuple(wanted for entry in entries for wanted in _wanted(entry, record, grades))


def _wanted(entry: Any, record: FileRecord, grades: Grades) -> list[Wanted]:
    place = record.place
    if not isinstance(entry, Mapping):
        return [Wanted(text_of(entry, "relevant id", place))]
    name = next((entry[key] for key in ("id", "doc_id", "doc", "document") if key in entry), None)
    if name is None and "quote" not in entry:
        graded = ((key, _grade(grade, record, grades)) for key, grade in entry.items())
        return [Wanted(str(key), grade=grade) for key, grade in graded if grade is not None]
    grade = next((entry[key] for key in ("grade", "relevance", "score") if key in entry), 1)
    quote = text_of(entry.get("quote"), "quote", place)
    if (grade := _grade(grade, record, grades)) is None:
        return []
    return [Wanted(text_of(name, "relevant id", place), quote, grade=grade)]


def _grade(value: Any, record: FileRecord, grades: Grades) -> float | None:
    """Return a grade as a number, or None for an empty one, which is no judgment."""
    folded = {word.casefold(): grade for word, grade in grades.items()}
    value = grades.get(word := str(value).strip(), folded.get(word.casefold(), value))
    if value is None or value == "":
        return None
    if not isinstance(value, int | float) or abs(value) > 1e9 or math.isnan(value):
        fix = 'write "relevant": ["id"], {"id": 2} or [{"quote": "..."}]'
        if isinstance(value, str) and record.schema.setting:
            fix = "give each word a number, as in 'case.grades={good:1,bad:0}'"
        raise record.error("relevant", f"the grade {value!r} is not a usable number", fix)
    return float(value)


def _keyed_by_query(whole: dict[str, Any], path: Path) -> tuple[Rows, list[Document]]:
    """Read LlamaIndex's EmbeddingQAFinetuneDataset or QueryResponseDataset."""
    corpus, relevant, responses = parts = [
        whole.get(key) or {} for key in ("corpus", "relevant_docs", "responses")
    ]
    if not all(isinstance(part, dict) for part in parts):
        cause = "this looks like a LlamaIndex data set, but a part of it is not keyed by id"
        raise InputError(cause, str(path), "save it with its save_json method")
    documents = [
        Document(name, "", text_of(text, "text", place), place)
        for name, text in corpus.items()
        for place in [f"{path}, document {name!r}"]
    ]
    rows = []
    for name, text in whole["queries"].items():
        ids = relevant.get(name) or []
        ids = ids if isinstance(ids, list) else [ids]
        row = {
            "id": name,
            "question": text,
            "answer": responses.get(name),
            "reference_context_ids": ids,
            "reference_contexts": [corpus[str(one)] for one in ids if str(one) in corpus],
        }
        rows.append((f"{path}, query {name!r}", row))
    return rows, documents


def flattened(
    values: Rows, layout: KnownLayout | None, schema: Schema, path: Path
) -> tuple[Rows, list[Document]]:
    """Join questions with the passages that a layout keeps apart, which no path can do."""
    if layout not in (SQUAD, LLAMAINDEX_PAIRS) or len(values) > 1 or schema.enters(values[0][1]):
        return values, []
    return (_squad if layout is SQUAD else _keyed_by_query)(values[0][1], path)


def contexts_in(record: FileRecord, role: str, *, is_joined: bool = False) -> list[tuple[str, str]]:
    """Return each context's id, if any, and text. `is_joined` splits at `|`, for DeepEval."""
    value = unpacked(record.values.get(role))
    if is_joined and isinstance(value, str):
        has_table = re.search(r"(?m)^\s*\|.*\||-\s*\|\s*:?-", value)
        entries = re.split(r"(?<![\s|:-])\|(?![\s|:-])" if has_table else r"\|", value)
    else:
        entries = record.entries(role)
    try:
        found = [_context(entry, record.place) for entry in entries]
    except InputError as error:
        raise record.error(role, error.cause, str(error.fix)) from None
    return [_without_markup(name, text) for name, text in found if name or text]


def _without_markup(name: str, text: str) -> tuple[str, str]:
    """Remove a tool's markers, which stay in a text whatever file it is copied to."""
    for pattern in _MARKUP:
        if marked := pattern.fullmatch(text):
            name, text = marked.groupdict().get("id", name), marked["text"]
    return name, text


def _context(entry: Any, place: str) -> tuple[str, str]:
    """Read a string, or an object such as a LangChain document or a LlamaIndex node."""
    if not isinstance(entry, Mapping):
        return "", text_of(entry, "context", place)
    entry = entry["node"] if isinstance(entry.get("node"), Mapping) else entry
    key = next((key for key in _TEXT_KEYS if entry.get(key) is not None), None)
    if key is None:
        found = ", ".join(repr(str(name)[:40]) for name in list(entry)[:8])
        cause = f"a context has no text; found the keys {found}"
        raise InputError(cause, place, 'write each context as a string, or as {"id", "text"}')
    name = next((entry[key] for key in _ID_KEYS if isinstance(entry.get(key), str | int)), None)
    return text_of(name, "context's id", place), text_of(entry[key], "context", place)
