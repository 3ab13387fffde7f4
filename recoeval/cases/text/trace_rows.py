"""Traces as they stand in a file, under the names that Ragas, DeepEval and LlamaIndex use."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from recoeval.cases.text.documents import hashed_id
from recoeval.cases.text.exports import contexts_in, unwrapped
from recoeval.cases.text.records import (
    Record,
    json_in,
    records_from,
    table_records,
    text_of,
    unpacked,
)
from recoeval.core.errors import InputError
from recoeval.formats.tables.schema import Schema, name_key

_TIMES = ("latency", "duration", "elapsed", "response_time", "execution_time")
MILLISECONDS = tuple(f"{name}_{unit}" for name in _TIMES for unit in ("ms", "millis"))
SECONDS = (
    *(f"{name}_{unit}" for name in _TIMES for unit in ("s", "sec", "seconds")),
    "completion_time",
)
_TRACES = Schema(
    "traces",
    {
        "question": ("question", "user_input", "input", "query", "user_query", "prompt"),
        "id": ("id", "trace_id", "request_id", "run_id", "question_id", "query_id", "qid"),
        "answer": (
            *("response", "actual_output", "generated_answer", "predicted_answer", "answer"),
            *("output", "completion", "prediction"),
        ),
        "contexts": (
            *("retrieved_contexts", "retrieval_context", "contexts", "source_nodes", "passages"),
            *("retrieved_documents", "context", "chunks", "documents", "sources"),
        ),
        "reference": (
            *("reference", "ground_truth", "ground_truths", "expected_output", "reference_answer"),
            *("expected_answer", "references", "answers", "answer"),
        ),
        "reference_contexts": ("reference_contexts", "quotes", "quote", "context"),
        "retrieved_context_ids": ("retrieved_context_ids", "context_ids", "retrieved_ids"),
        "reference_context_ids": ("reference_context_ids", "relevant", "relevant_ids"),
        "unanswerable": (),
        "abstained": (),
        "latency": (*MILLISECONDS, *SECONDS, *_TIMES),
        "cost": ("cost_usd", "total_cost", "total_cost_usd", "cost", "token_cost"),
    },
    required=("question", "answer"),
    setting="case.columns",
)
_NESTED = ("metadata", "additional_metadata")
_MISSING = ("", "nan", "na", "n/a", "null", "none")


@dataclass(frozen=True)
class Trace:
    """`contexts` have an id, which may be empty, and a text. `further` has the other columns."""

    id: str
    question: str
    answer: str | None
    contexts: tuple[tuple[str, str], ...]
    references: tuple[str, ...]
    quotes: tuple[str, ...]
    relevant: tuple[str, ...]
    unanswerable: bool
    abstained: bool | None
    latency: float
    cost: float
    further: Mapping[str, str]


def read_rows(path: Path, columns: Mapping[str, str]) -> tuple[list[Trace], dict[str, str]]:
    """With the name of the column that serves each role."""
    schema = replace(_TRACES, chosen=columns)
    values, _ = unwrapped(json_in(path) or [], path)
    if values and isinstance(first := values[0][1], dict) and not _is_by_column(first):
        rows = [(place, _with_metadata(row)) for place, row in values]
        records = records_from(rows, schema)
    else:
        records = table_records(path, schema, columns)
    names = list(dict.fromkeys(name for record in records for name in record.columns))
    roles = {role: names[at] for role, at in schema.assign(names, str(path)).items()}
    is_deepeval = name_key(roles.get("contexts", "")) == "retrievalcontext"
    return _distinct([(r.place, _trace(r, is_deepeval)) for r in records]), roles


def _is_by_column(value: Mapping[str, object]) -> bool:
    return all(isinstance(column, dict | list) for column in value.values())


def _with_metadata(row: object) -> object:
    if not isinstance(row, dict) or not any(isinstance(row.get(key), dict) for key in _NESTED):
        return row
    inner = {k: v for key in _NESTED if isinstance(row.get(key), dict) for k, v in row[key].items()}
    return row | {name: value for name, value in inner.items() if name not in row}


def _trace(record: Record, is_deepeval: bool) -> Trace:
    values, place = record.values, record.place
    if not (question := record.text("question")):
        raise InputError("the question is missing", place, "fill it in, or remove the trace")
    contexts = contexts_in(record, "contexts", is_joined=is_deepeval)
    if ids := _texts(record, "retrieved_context_ids"):
        if contexts and len(ids) != len(contexts):
            cause = f"the trace has {len(contexts)} contexts and {len(ids)} context ids"
            raise InputError(cause, place, "give one id for each context")
        contexts = list(zip(ids, [text for _, text in contexts] or [""] * len(ids), strict=True))
    wanted = contexts_in(record, "reference_contexts", is_joined=is_deepeval)
    is_list = isinstance(unpacked(values.get("reference")), list | tuple)
    references = _texts(record, "reference") if is_list else [record.text("reference")]
    return Trace(
        record.text("id"),
        question,
        record.text("answer") or None,
        tuple(contexts),
        tuple(sorted(set(references) - {""})),
        tuple(text for _, text in wanted),
        tuple(_texts(record, "reference_context_ids")),
        bool(record.flag("unanswerable")),
        record.flag("abstained"),
        _amount(record, "latency"),
        _amount(record, "cost"),
        {
            name: str(value).lower() if isinstance(value, bool) else text_of(value, name, place)
            for name, value in values.items()
            if name not in _TRACES.roles and isinstance(value, str | int | float)
        },
    )


def _texts(record: Record, role: str) -> list[str]:
    return [text_of(entry, role, record.place) for entry in record.entries(role)]


def _amount(record: Record, role: str) -> float:
    """NaN where there is none."""
    text = record.text(role)
    if text.lower() in _MISSING:
        return math.nan
    written = text.strip("$ ")
    # 1,200 may be either of two numbers, and is refused.
    if re.fullmatch(r"0,\d+|\d+,(\d{1,2}|\d{4,})", written):
        written = written.replace(",", ".")
    try:
        amount = float(written)
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        fix = "write a plain number that is not negative, or leave it empty"
        raise InputError(f"the {role} is {text[:40]!r}", record.place, fix)
    return amount


def _distinct(rows: list[tuple[str, Trace]]) -> list[Trace]:
    """People ask the same question again, so only an id of the file's own marks a repeated row."""
    by_id: dict[str, tuple[str, Trace]] = {}
    asked: Counter[str] = Counter()
    for place, trace in rows:
        if not trace.id:
            asked[trace.question] += 1
            again = f"-{asked[trace.question]}" * (asked[trace.question] > 1)
            trace = replace(trace, id=hashed_id("q", trace.question) + again)
        first_place, first = by_id.setdefault(trace.id, (place, trace))
        if first is not trace and repr(first) != repr(trace):
            cause = f"two different traces have the id {trace.id!r}"
            fix = "give each its own id, or name another column with case.columns.id"
            raise InputError(cause, f"{first_place} and {place}", fix)
    return [trace for _, trace in by_id.values()]
