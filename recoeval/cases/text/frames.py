"""Reads the answers that the Python API is given as traces, joined to their questions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from recoeval.cases.text.records import FileRecord, table_records
from recoeval.cases.text.traces import TRACE_COLUMNS, GivenRows, read_traces
from recoeval.io.runs.entries import RUN
from recoeval.io.tables.schema import Schema, name_key
from recoeval.model.case import Case
from recoeval.model.errors import InputError
from recoeval.model.id_matching import match_queries
from recoeval.model.ids import Ids, tie_order

_ANSWERED = ("answer", "contexts", "retrieved_context_ids", "abstained", "latency", "cost")
_LABELS = ("reference", "reference_contexts", "reference_context_ids", "unanswerable")


def _schema(what: str, roles: Sequence[str], required: str, **aliases: str) -> Schema:
    names = {role: TRACE_COLUMNS.roles[role] or (role,) for role in ("id", "question", *roles)}
    names |= {role: (*names[role], alias) for role, alias in aliases.items()}
    lists = tuple(role for role in TRACE_COLUMNS.lists if role in names)
    return Schema(what, names, required=(required,) if required else (), lists=lists)


_QUESTIONS = _schema("questions", _LABELS, "", question="text")
_ANSWERS = _schema("answers", _ANSWERED, "answer", answer="text", retrieved_context_ids="items")


def holds_answers(source: Any) -> bool:
    """Whether a frame or a list of records has a column of answers, and none of a ranked list."""
    first = source[0] if isinstance(source, list) and source else None
    names = list(map(str, first if isinstance(first, Mapping) else getattr(source, "columns", ())))
    ranked = {name_key(name) for role in ("item", "score", "rank") for name in RUN.roles[role]}
    # Among several columns, "text" may be that of a document.
    telling = [name for name in names if name_key(name) != "text" or len(names) == 2]
    return "answer" in _ANSWERS.match(telling) and not (ranked - {"id"}) & {*map(name_key, names)}


def answered_case(questions: Any, answers: Any) -> Case:
    """Build a case of traces. Without `questions`, the answers' own rows have them."""
    if questions is None:
        whole = table_records(answers, replace(TRACE_COLUMNS, what="answers", setting=None))
        rows = [(record.place, _as_written(record)) for record in whole]
        has_texts = True
    else:
        asked = _records(questions, _QUESTIONS, "reference")
        rows = _joined(asked, _records(answers, _ANSWERS, "answer"))
        has_texts = "question" in asked[0].values
    case = read_traces(GivenRows("the given answers", rows), {}, None, None)
    if not has_texts:
        case = replace(case, queries=replace(case.queries, texts=None))
    return case.take(tie_order(case.queries.ids.tolist()))


def _records(source: Any, schema: Schema, role: str) -> list[FileRecord]:
    """Read a table, or a dict from each question's id to its value of `role`."""
    if isinstance(source, Mapping) and role not in schema.match(list(map(str, source))):
        source = [
            {"id": key, **(own if isinstance(own, Mapping) else {role: own})}
            for key, own in source.items()
        ]
    return table_records(source, schema)


def _as_written(record: FileRecord) -> dict[str, Any]:
    return {record.names[key]: value for key, value in record.values.items()}


def _joined(asked: list[FileRecord], given: list[FileRecord]) -> list[tuple[str, Any]]:
    """Give each question its answer, by their ids or else by the question's text."""
    ours, theirs = _key_roles(asked, given)
    questions, answers = _by_key(asked, ours), _by_key(given, theirs)
    match_queries(Ids(answers), Ids(questions), "table of answers", "answers", "they score 0")
    # An answer's columns in the table of questions are those of an earlier run.
    earlier = _ANSWERS.match(others := [k for k in asked[0].values if k not in _QUESTIONS.roles])
    dropped = {others[at] for at in earlier.values()}
    if dropped and name_key(asked[0].names.get("reference", "")) == "answer":
        cause = 'the questions have columns of a run, so their "answer" may be no reference'
        raise InputError(cause, "judgments", 'name the column of right answers "reference"')
    rows = []
    for key, question in questions.items():
        row = {k: value for k, value in question.values.items() if k not in dropped}
        row |= {"question": row.get("question", key), "response": None}
        if (answer := answers.get(key)) is not None:
            own = {role: answer.values[role] for role in _ANSWERED if role in answer.values}
            renamed = {**answer.names, "answer": "response", "retrieved_context_ids": "context_ids"}
            row |= {renamed[role]: value for role, value in own.items()}
        rows.append((question.place, row))
    return rows


def _key_roles(asked: list[FileRecord], given: list[FileRecord]) -> tuple[str, str]:
    ours, theirs = ([r for r in ("id", "question") if r in own[0].values] for own in (asked, given))
    if not (ours and theirs):
        cause = f"the {'answers' if ours else 'questions'} have no column of ids or of questions"
        raise InputError(cause, "run" if ours else "judgments", 'give both tables a column "id"')
    if shared := [role for role in ours if role in theirs]:
        # A column "query" may hold the ids.
        holds_ids = "id" in ours and given[0].text("question") in {q.text("id") for q in asked}
        return ("id", "question") if shared == ["question"] and holds_ids else (shared[0],) * 2
    return ours[0], theirs[0]


def _by_key(records: list[FileRecord], role: str) -> dict[str, FileRecord]:
    found: dict[str, FileRecord] = {}
    for record in records:
        if not (key := record.text(role)) or found.setdefault(key, record) is not record:
            cause = f"the {role} {key!r} appears twice" if key else f"the {role} is missing"
            raise InputError(cause, record.place, "give each row an id of its own")
    return found
