"""Reads traces as a case, under the column names that Ragas, DeepEval and LlamaIndex use.

The questions and their labels are kept apart from what was answered.
"""

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from recoeval.cases.text.conversations import (
    asked_in,
    conversation_names,
    is_chat,
    messages_in,
    turn_slices,
)
from recoeval.cases.text.documents import hashed_id
from recoeval.cases.text.feedback import ratings_in
from recoeval.cases.text.questions import SLICED_BY, contexts_in, expected_tools_in, flattened
from recoeval.cases.text.records import (
    FileRecord,
    known_records,
    records_from,
    refuse_rival_keys,
    table_records,
    text_of,
    unpacked,
)
from recoeval.io.layouts import TRACES, KnownLayout
from recoeval.io.tables.schema import TIME_NAMES, Schema, is_id_name, name_key
from recoeval.io.words import folded, plain
from recoeval.model.arrays import Ints, Ragged
from recoeval.model.case import (
    CONVERSATION,
    Case,
    Judgments,
    Message,
    Queries,
    Quote,
    Run,
    transcript,
)
from recoeval.model.errors import InputError, ambiguous, suggest
from recoeval.model.ids import Ids
from recoeval.model.tool_calls import ToolCall, tool_calls_in

logger = logging.getLogger(__name__)

_MOST_LABELS, _LONGEST_LABEL = 50, 40
_PERSONAL = re.compile(r"(user|customer|client|account|session|author|person)(name)?|name|ip")
# Numbers, dates and addresses are no labels.
_NO_LABEL = re.compile(r"^[-+\d\s.,:/]+$|^\d{4}-\d\d-\d\d|@")

_TIMES = ("latency", "duration", "elapsed", "response_time", "execution_time")
_MILLISECONDS = tuple(f"{name}_{unit}" for name in _TIMES for unit in ("ms", "millis"))
_SECONDS = (
    *(f"{name}_{unit}" for name in _TIMES for unit in ("s", "sec", "seconds")),
    "completion_time",
)
TRACE_COLUMNS = Schema(
    "traces",
    {
        "question": (
            *("question", "user_input", "input", "query", "user_query", "prompt"),
            *("messages", "conversations", "conversation"),
        ),
        "history": ("history", "chat_history", "conversation_history"),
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
        "latency": (*_MILLISECONDS, *_SECONDS, *_TIMES),
        "cost": ("cost_usd", "total_cost", "total_cost_usd", "cost", "token_cost"),
        "tokens": ("total_tokens", "tokens"),
        "tool_calls": ("tool_calls", "tools_called"),
        "expected_tools": ("expected_tools", "expected_tool_calls", "reference_tool_calls"),
        "feedback": (
            *("feedback_score", "user_rating", "rating", "stars", "thumbs", "thumbs_up", "thumb"),
            *("liked", "helpful", "vote", "csat", "user_score", "user_feedback", "feedback"),
        ),
    },
    required=("question", "answer"),
    setting="case.columns",
    lists=(
        *("history", "tool_calls", "expected_tools", "contexts", "reference", "reference_contexts"),
        *("retrieved_context_ids", "reference_context_ids"),
    ),
)
# A column with the usual name of one of these roles serves it only where it has this shape.
_SHAPES: dict[str, Callable[[Any], bool]] = {
    "history": lambda cell: isinstance(cell, list) and not any(type(own) is str for own in cell),
    "tool_calls": lambda cell: isinstance(cell, list),
    "tokens": lambda cell: re.fullmatch(r"\d+(\.0)?", str(cell)) is not None,
}
_DATED = (*TIME_NAMES, "start_time", "started_at", "request_time", "created", "day")
_NESTED = ("metadata", "additional_metadata")
_MISSING = ("", "nan", "na", "n/a", "null", "none")


@dataclass(frozen=True)
class Trace:
    """One recorded call.

    `text` is its question. `contexts` have an id, which may be empty, and a text. `further` has the
    other columns. An amount that was not recorded is NaN.
    """

    id: str
    text: str
    history: tuple[Message, ...]
    answer: str | None
    contexts: tuple[tuple[str, str], ...]
    references: tuple[str, ...]
    quotes: tuple[str, ...]
    relevant: tuple[str, ...]
    unanswerable: bool
    abstained: bool | None
    latency: float
    cost: float
    tokens: float
    feedback: float
    tool_calls: Sequence[ToolCall] | None
    expected_tools: Sequence[ToolCall] | None
    further: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class _Responses:
    """The recorded answers, which are replayed as a run."""

    by_id: Mapping[str, Trace]
    milliseconds: float

    def __call__(self, queries: Ids) -> Run:
        traces = [self.by_id[query] for query in queries]
        # A list names each document once, however many of its chunks were retrieved.
        lists = [dict.fromkeys(name for name, _ in trace.contexts if name) for trace in traces]
        items = Ids.in_tie_order(name for own in lists for name in own)
        cost = float(np.sum([trace.cost for trace in traces]))
        return Run(
            Ragged.from_rows([items.find(own) for own in lists]),
            items,
            texts=[trace.answer for trace in traces],
            evidence=[_evidence(trace, math.isnan(self.milliseconds)) for trace in traces],
            latency_ms=np.array([trace.latency for trace in traces]) * self.milliseconds,
            is_recorded=True,
            recorded_cost_usd=None if np.isnan(cost) else cost,
        )


@dataclass(frozen=True)
class GivenRows:
    """Traces in memory, each with its place. The name stands for a file's path in messages."""

    name: str
    rows: list[tuple[str, Any]]

    def __str__(self) -> str:
        return self.name


def read_traces(
    path: Path | GivenRows,
    columns: Mapping[str, str],
    slice_by: Sequence[str] | None,
    unit: str | None,
) -> Case:
    traces, roles, layout, observations, date = _read_rows(path, columns, slice_by or ())
    observations += [
        f"{lacking:,} of {len(traces):,} traces have no {role}, so {outcome}."
        for role, outcome in (
            ("latency", "its percentiles cover the others"),
            ("cost", "the total cost is unknown"),
        )
        if role in roles and (lacking := sum(np.isnan(getattr(one, role)) for one in traces))
    ]
    has_ids = any(name for trace in traces for name, _ in trace.contexts)
    has_contexts = "contexts" in roles
    if not has_contexts:
        observations.append(
            "The traces have no column of contexts; case.columns.contexts names it."
        )
    elif has_ids and not any(text for trace in traces for _, text in trace.contexts):
        has_contexts = False
        observations.append("The contexts have ids and no text, so no answer is held against them.")
    unit = unit or (
        layout.latency_unit if layout and name_key(roles.get("latency", "")) == "latency" else None
    )
    scale = _milliseconds(traces, roles.get("latency", ""), unit)
    for observation in observations:
        logger.warning("%s: %s", path, observation)
    observations += [] if layout is None else [layout.observation(TRACES)]
    judgments = _judgments(traces)
    names = dict.fromkeys(name for trace in traces for name in trace.further)
    further = {name: [trace.further.get(name) or None for trace in traces] for name in names}
    histories = [trace.history for trace in traces] if any(t.history for t in traces) else None
    turns = {label: np.array(rows) for label, rows in turn_slices(traces).items()}
    return Case(
        Queries(
            Ids(trace.id for trace in traces),
            tuple(trace.text for trace in traces),
            conversation=histories,
        ),
        judgments=judgments,
        slices=_slices(further, slice_by, path) | turns,
        query_columns=further | ({CONVERSATION: conversation_names(traces)} if histories else {}),
        observations=observations,
        date=date,
        first_measures=("faithfulness", "context_precision") * has_contexts,
        last_measures=(
            *("recall@5", "mrr") * has_ids,
            *("abstention",) * (judgments.unanswerable is not None),
            *("quote_recall@5", "context_words") * has_contexts,
        ),
        recorded=_Responses({trace.id: trace for trace in traces}, scale),
        lacks_latency_unit=_undecided_unit(traces, roles["latency"], str(path))
        if math.isnan(scale)
        else None,
    )


def _evidence(trace: Trace, lacks_unit: bool) -> dict[str, Any]:
    passages = [{"id": name or None, "text": text} for name, text in trace.contexts]
    said = {"abstained": trace.abstained, "tool_calls": trace.tool_calls}
    amounts = {"cost": trace.cost, "tokens": trace.tokens, "feedback": trace.feedback}
    amounts |= {"latency": trace.latency} if lacks_unit else {}
    return (
        {"passages": passages}
        | {name: value for name, value in said.items() if value is not None}
        | {name: value for name, value in amounts.items() if not math.isnan(value)}
    )


def _judgments(traces: Sequence[Trace]) -> Judgments:
    judged = Ids.in_tie_order(name for trace in traces for name in trace.relevant)
    rows = [sorted(judged.find(set(trace.relevant)).tolist()) for trace in traces]
    unanswerable = np.array([trace.unanswerable for trace in traces])
    answers = tuple(() if trace.unanswerable else trace.references for trace in traces)
    quotes = [tuple(Quote((q,)) for q in sorted(set(t.quotes)) if plain(q)) for t in traces]
    tools = [trace.expected_tools for trace in traces]
    return Judgments(
        Ragged.from_rows(rows, [[1.0] * len(row) for row in rows]) if len(judged) else None,
        judged,
        answers=answers if any(answers) or unanswerable.any() else None,
        unanswerable=unanswerable if unanswerable.any() else None,
        quotes=quotes if any(quotes) else None,
        expected_tools=tools if any(own is not None for own in tools) else None,
    )


def _milliseconds(traces: Sequence[Trace], column: str, unit: str | None) -> float:
    """Return the milliseconds in one unit of the latencies, or NaN if nothing names the unit."""
    known = dict.fromkeys(map(name_key, _MILLISECONDS), "ms")
    known |= dict.fromkeys(map(name_key, _SECONDS), "s")
    suffix = re.search(r"[\W_](ms|s)\)?$", column)
    unit = unit or known.get(name_key(column)) or (suffix[1] if suffix else None)
    if unit is None and any(trace.latency > 0 for trace in traces):
        return math.nan
    return 1000.0 if unit == "s" else 1.0


def _undecided_unit(traces: Sequence[Trace], column: str, origin: str) -> InputError:
    units = {"ms": "milliseconds", "s": "seconds"}
    readings = {f"they are in {word}": {"case.latency_unit": key} for key, word in units.items()}
    rows = [f"{trace.latency:g}" for trace in traces[:3]]
    return ambiguous(f"the latencies in column {column!r} have no unit", origin, readings, rows)


def _slices(
    further: Mapping[str, Sequence[str | None]],
    chosen: Sequence[str] | None,
    path: Path | GivenRows,
) -> dict[str, Ints]:
    by_key = {name_key(name): name for name in further}
    for name in chosen or ():
        if name_key(name) not in by_key:
            cause = f"there is no column {name!r} to slice by (case.slice_by)"
            raise InputError(cause, str(path), suggest(name, further))
    named = {by_key.get(name_key(name)) for name in (SLICED_BY if chosen is None else chosen)}
    slices: dict[str, Ints] = {}
    for column, labels in further.items():
        members = _by_label(labels)
        if column in named or (chosen is None and _holds_labels(column, members)):
            # A value that one trace alone has may be a person's own words.
            fewest = 1 if column in named else 2
            slices |= {
                f"{column}={label}": np.array(rows)
                for label, rows in members.items()
                if len(rows) >= fewest
            }
    return dict(sorted(slices.items()))


def _by_label(labels: Sequence[str | None]) -> dict[str, list[int]]:
    """Group rows by label.

    Spellings that differ only in case or encoding go under the most common one.
    """
    rows = defaultdict(list)
    for row, label in enumerate(labels):
        if label is not None:
            rows[folded(label)].append(row)
    spellings = (Counter(labels[row] or "" for row in own) for own in rows.values())
    names = (max(sorted(counts), key=counts.__getitem__) for counts in spellings)
    return dict(zip(names, rows.values(), strict=True))


def _holds_labels(column: str, members: Mapping[str, list[int]]) -> bool:
    is_personal = is_id_name(column) or _PERSONAL.fullmatch(name_key(column))
    are_labels = all(len(one) <= _LONGEST_LABEL and not _NO_LABEL.search(one) for one in members)
    return not is_personal and are_labels and len(members) <= _MOST_LABELS


def _read_rows(
    path: Path | GivenRows, columns: Mapping[str, str], slice_by: Sequence[str]
) -> tuple[list[Trace], dict[str, str], KnownLayout | None, list[str], str | None]:
    """Return the traces, the column of each role, the layout, any observations and the date."""
    # A chat holds its own answer.
    schema = replace(TRACE_COLUMNS, required=("question",), chosen=columns, extras=tuple(slice_by))
    if isinstance(path, GivenRows):
        values, layout = path.rows, None
    else:
        values, schema, layout = known_records(path, schema)
        values, _ = flattened(values, layout, schema, path)
    first = values[0][1] if values else None
    if isinstance(first, dict) and (
        len(values) > 1 or schema.enters(first) or not _is_by_column(first)
    ):
        rows = [(place, _with_metadata(row)) for place, row in values]
        records = records_from(rows, schema, str(path))
    else:
        records = table_records(path, schema)
    for role in ("answer", "reference"):
        refuse_rival_keys(records, schema, role)
    names = list(dict.fromkeys(name for record in records for name in record.columns))
    named = {r: n for record in records for r, n in record.names.items() if r in schema.chosen}
    found = replace(schema, chosen={**schema.chosen, **named}).assign(names, str(path))
    roles = {role: names[at] for role, at in found.items()}
    if "answer" not in roles and not any(_ends_in_a_reply(record) for record in records):
        raise schema.lacks("answer", names, str(path))
    is_deepeval = name_key(roles.get("contexts", "")) == "retrievalcontext"
    ratings, observations = ratings_in(records, "feedback" in columns)
    traces = [
        (record.place, _trace(record, rating, is_deepeval, columns))
        for record, rating in zip(records, ratings, strict=True)
    ]
    return _distinct(traces), roles, layout, observations, _date(records, names)


def _date(records: Sequence[FileRecord], columns: Sequence[str]) -> str | None:
    """Return the newest trace's date, from the first column of times that can be read."""
    for column in (own for name in _DATED for own in columns if name_key(own) == name_key(name)):
        import polars as pl

        from recoeval.cases.logs.periods import last_date
        from recoeval.io.tables.cells import CellError
        from recoeval.io.tables.dates import as_seconds

        cells = [str(cell) for record in records if (cell := record.values.get(column))]
        with suppress(CellError):
            if date := last_date(as_seconds(pl.Series(cells, dtype=pl.String)).to_numpy()):
                return date
    return None


def _ends_in_a_reply(record: FileRecord) -> bool:
    has_chat = any(is_chat(record.values.get(key)) for key in ("question", "messages"))
    return has_chat and bool(asked_in(record)[2])


def _is_by_column(value: Mapping[str, object]) -> bool:
    return all(isinstance(own, dict | list) and not is_chat(own) for own in value.values())


def _with_metadata(row: object) -> object:
    if not isinstance(row, dict) or not any(isinstance(row.get(key), dict) for key in _NESTED):
        return row
    inner = {k: v for key in _NESTED if isinstance(row.get(key), dict) for k, v in row[key].items()}
    return row | {name: value for name, value in inner.items() if name not in row}


def _trace(record: FileRecord, rating: float, is_deepeval: bool, named: Container[str]) -> Trace:
    values = {
        role: value
        for role, value in record.values.items()
        if role not in _SHAPES or role in named or _SHAPES[role](unpacked(value))
    }
    history, question, reply = asked_in(shaped := replace(record, values=values))
    if not question:
        raise record.error("question", "the question is missing", "fill it in, or remove the trace")
    contexts = contexts_in(record, "contexts", is_joined=is_deepeval)
    if ids := _texts(record, "retrieved_context_ids"):
        if contexts and len(ids) != len(contexts):
            cause = f"the trace has {len(contexts)} contexts and {len(ids)} context ids"
            raise record.error("retrieved_context_ids", cause, "give one id for each context")
        contexts = list(zip(ids, [text for _, text in contexts] or [""] * len(ids), strict=True))
    wanted = contexts_in(record, "reference_contexts", is_joined=is_deepeval)
    is_list = isinstance(unpacked(values.get("reference")), list | tuple)
    references = _texts(record, "reference") if is_list else [record.text("reference")]
    return Trace(
        record.text("id"),
        question,
        # The system's prompt is a part of the system, and no part of the question.
        tuple(message for message in history if message["role"] != "system"),
        (record.text("answer") if "answer" in values else reply) or None,
        tuple(contexts),
        tuple(sorted(set(references) - {""})),
        tuple(text for _, text in wanted),
        tuple(_texts(record, "reference_context_ids")),
        bool(record.flag("unanswerable")),
        record.flag("abstained"),
        _amount(record, "latency"),
        _amount(record, "cost"),
        _amount(record, "tokens") if "tokens" in values else math.nan,
        rating,
        _tool_calls(shaped),
        expected_tools_in(record),
        _further(record),
    )


def _tool_calls(record: FileRecord) -> list[ToolCall] | None:
    """Return the calls in their own column, or else those after the user's last message."""
    chat: Any = next(filter(is_chat, map(record.values.get, ("question", "messages"))), None)
    calls: list[ToolCall] = []
    try:
        if "tool_calls" in record.values:
            return tool_calls_in(record.entries("tool_calls"))
        for message in (own for own in unpacked(chat) or () if isinstance(own, Mapping)):
            role = message.get("role", message.get("type"))
            if role in ("assistant", "ai"):
                calls += tool_calls_in(message.get("tool_calls"))
                parts = content if isinstance(content := message.get("content"), list) else []
                uses = [p for p in parts if isinstance(p, Mapping) and p.get("type") == "tool_use"]
                calls += tool_calls_in(uses)
            # A tool's result may come as the user's message, which then has no text.
            elif role in ("user", "human") and messages_in([message], record.place):
                calls = []
    except ValueError as error:
        raise record.error("tool_calls", str(error), "write each as {name, arguments}") from None
    return calls or None


def _further(record: FileRecord) -> dict[str, str]:
    """Return the columns without a role, and those whose values may be labels as well."""
    return {
        record.names[key]: str(value).lower() if isinstance(value, bool) else record.text(key)
        for key, value in record.values.items()
        if (key not in TRACE_COLUMNS.roles or key in (*_SHAPES, "feedback"))
        and isinstance(value, str | int | float)
    }


def _texts(record: FileRecord, role: str) -> list[str]:
    return [text_of(entry, role, record.place) for entry in record.entries(role)]


def _amount(record: FileRecord, role: str) -> float:
    """Read a latency or a cost, which is NaN where there is none."""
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
        raise record.error(role, f"the {role} is {text[:40]!r}", fix)
    return amount


def _distinct(rows: list[tuple[str, Trace]]) -> list[Trace]:
    """Drop rows that repeat an id of the file's own.

    Rows without an id are all kept, since people ask the same question again.
    """
    by_id: dict[str, tuple[str, Trace]] = {}
    asked: Counter[str] = Counter()
    for place, trace in rows:
        if not trace.id:
            text = transcript(trace.history, trace.text)
            asked[text] += 1
            trace = replace(trace, id=hashed_id("q", text) + f"-{asked[text]}" * (asked[text] > 1))
        first_place, first = by_id.setdefault(trace.id, (place, trace))
        if first is not trace and repr(first) != repr(trace):
            cause = f"two different traces have the id {trace.id!r}"
            fix = "give each its own id, or name another column with case.columns.id"
            raise InputError(cause, f"{first_place} and {place}", fix)
    return [trace for _, trace in by_id.values()]
