"""Joins the spans of each trace into one record, by the GenAI and OpenInference conventions.

The spans come as OTLP JSON, or one to a row, as Phoenix and the SDK's console exporter write them.
"""

import base64
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from recoeval.io.tables.paths import opened
from recoeval.model.errors import InputError

_KINDS = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "completion"), "llm"),
    "execute_tool": "tool",
    "retrieval": "retriever",
    "embeddings": "embedding",
}
# What these steps and the models inside them read and write is neither the question nor the answer.
_STEPS = ("tool", "retriever", "reranker", "embedding", "guardrail", "evaluator", "prompt")
_ASKED = ("gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt")
_ANSWERED = ("gen_ai.output.messages", "llm.output_messages", "gen_ai.completion")
_RETRIEVED = ("retrieval.documents", "gen_ai.retrieval.documents")
# The GenAI conventions define no cost. These are the names that instrumentations give it.
_COSTS = (
    *("llm.cost.total", "gen_ai.usage.cost", "gen_ai.usage.cost_usd", "gen_ai.usage.total_cost"),
    *("gen_ai.usage.cost.total", "gen_ai.cost.total_cost"),
)
_TOKENS = (
    ("llm.token_count.total",),
    ("llm.token_count.prompt", "llm.token_count.completion"),
    ("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"),
    ("gen_ai.usage.prompt_tokens", "gen_ai.usage.completion_tokens"),
)
_STANDARD = re.compile(
    r"(gen_ai|llm|input|output|retrieval|reranker|embedding|tool|openinference|traceloop|session"
    r"|http|url|server|client|net|network|user_agent|db|rpc|code|thread|exception|error|otel)"
    r"(\..*)?|user(\.id|\.feedback)?|app(\.user)?\.feedback"
)
_OF_A_ROW = re.compile(
    r"context(\..*)?|name|id|(span_)?kind|parent_id|(start|end)_time|status.*|events|links|resource"
)
_FEEDBACK = re.compile(r"(?i)feedback|thumb|user.?rating")


@dataclass(eq=False)
class _Span:
    """One span. Its times are in seconds, and `above` has its ancestors, the nearest first."""

    place: str
    trace: str
    id: str
    parent: str
    name: str
    kind: str
    start: float | None
    end: float | None
    has_failed: bool
    attributes: Mapping[str, Any]
    above: list["_Span"] = field(default_factory=list)

    def __post_init__(self) -> None:
        kind = str(self.get("openinference.span.kind", "gen_ai.operation.name") or self.kind)
        kind = kind.lower() or "llm" * bool(self.get("gen_ai.request.model", "gen_ai.system"))
        self.kind = _KINDS.get(kind, kind)

    def get(self, *names: str) -> Any:
        return _at(self.attributes, *names)

    def entries(self, *names: str) -> list[Any]:
        return _entries(self.attributes, *names)


def joined_traces(
    rows: Sequence[tuple[str, Any]], origin: str
) -> tuple[list[tuple[str, Any]], int]:
    """Return a record with its place for each trace that has a question, and how many have none."""
    traces: dict[str, dict[str, _Span]] = defaultdict(dict)
    records, lacking = [], 0
    place = origin
    try:
        for place, row in rows:
            for span in _spans_in(row, place):
                # An exporter that retries sends a span twice.
                traces[span.trace or place].setdefault(span.id or span.place, span)
        for by_id in traces.values():
            spans = _outermost_first(by_id)
            place = spans[0].place
            if (record := _record(spans)) is not None:
                records.append((place, record))
            else:
                lacking += any(span.kind == "llm" for span in spans)
    except (AttributeError, TypeError, ValueError) as error:
        fix = "export the spans again, as OTLP JSON"
        raise InputError(f"a span is malformed ({error})", place, fix) from None
    if lacking >= len(records):
        cause = f"{len(traces) - len(records):,} of {len(traces):,} traces record no question"
        fix = (
            "record gen_ai.input.messages or input.value on the spans; GenAI instrumentations "
            "do so only under OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
        )
        raise InputError(cause, origin, fix)
    return records, len(traces) - len(records)


def _spans_in(row: Mapping[str, Any], place: str) -> Iterator[_Span]:
    if not any(re.fullmatch("resource_?(spans|logs|metrics)|batches", key.lower()) for key in row):
        yield _span_of_row(row, place)
    for resource in _field(row, "resourceSpans") or row.get("batches") or ():
        scopes = _field(resource, "scopeSpans") or _field(resource, "instrumentationLibrarySpans")
        for scope in scopes or ():
            for span in scope.get("spans") or ():
                yield _otlp_span(span, place)


def _field(message: Mapping[str, Any], name: str) -> Any:
    """Return a field of protobuf's JSON, which may be in camel case or in snake case."""
    if name in message:
        return message[name]
    return message.get(re.sub("[A-Z]", r"_\g<0>", name).lower())


def _otlp_span(span: Mapping[str, Any], place: str) -> _Span:
    trace, own, parent = (_hex(_field(span, key)) for key in ("traceId", "spanId", "parentSpanId"))
    if not (trace and own):
        raise ValueError("it has no traceId or no spanId")
    times = (int(_field(span, key) or 0) for key in ("startTimeUnixNano", "endTimeUnixNano"))
    start, end = (time / 1e9 or None for time in times)
    has_failed = (span.get("status") or {}).get("code") in (2, "STATUS_CODE_ERROR")
    attributes: dict[str, Any] = {}
    for event in span.get("events") or ():
        attributes |= _from_event(
            event.get("name", ""), _pairs(event.get("attributes")), attributes
        )
    attributes |= _pairs(span.get("attributes"))
    name = span.get("name", "")
    place = f"{place}, trace {trace}"
    return _Span(place, trace, own, parent, name, "", start, end, has_failed, attributes)


def _from_event(name: str, given: dict[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes that an event stands for. Each message used to be one."""
    if role := re.fullmatch(r"gen_ai\.(\w+)\.message", name):
        return {_ASKED[0]: [*earlier.get(_ASKED[0], ()), {"role": role[1], **given}]}
    if name == "gen_ai.choice":
        message = opened(given.get("message"))
        return {_ANSWERED[0]: [message if isinstance(message, Mapping) else given]}
    if name == "gen_ai.evaluation.result":
        is_feedback = _FEEDBACK.search(str(given.get("gen_ai.evaluation.name")))
        score = _at(given, "gen_ai.evaluation.score.value", "gen_ai.evaluation.score.label")
        return {"feedback": score} if is_feedback else {}
    return given if name.startswith("gen_ai.") else {}


def _hex(given: str | None) -> str:
    """Return an id as OTLP writes it. Protobuf's own JSON has it in base64."""
    text = base64.b64decode(given).hex() if given and given.endswith("=") else given or ""
    return text.lower() if text.strip("0") else ""


def _pairs(pairs: Sequence[Mapping[str, Any]] | None) -> dict[str, Any]:
    return {pair["key"]: _plain(pair.get("value")) for pair in pairs or () if pair.get("key")}


def _plain(value: Mapping[str, Any] | None) -> Any:
    """Unwrap one of OTLP's typed values."""
    kind, inner = next(iter((value or {}).items()), ("", None))
    if kind.startswith("array"):
        return [_plain(entry) for entry in (inner or {}).get("values") or ()]
    if kind.startswith("kvlist"):
        return _pairs((inner or {}).get("values"))
    return int(inner or 0) if kind.startswith("int") else inner


def _span_of_row(row: Mapping[str, Any], place: str) -> _Span:
    """Read a span that is a row. An empty cell of a table is an attribute that the span lacks."""
    row = {name: value for name, value in row.items() if opened(value) is not None}
    attributes = dict(opened(row.pop("attributes", {})))
    attributes |= {
        name.removeprefix("attributes."): value
        for name, value in row.items()
        if not _OF_A_ROW.fullmatch(name)
    }
    names = "context.trace_id", "context.span_id", "parent_id", "name", "span_kind"
    trace, own, parent, name, kind = (str(_at(row, key) or "") for key in names)
    start, end = (_seconds(row.get(key)) for key in ("start_time", "end_time"))
    has_failed = _at(row, "status_code", "status.status_code") == "ERROR"
    return _Span(place, trace, own, parent, name, kind, start, end, has_failed, attributes)


def _seconds(time: Any) -> float | None:
    if time is None:
        return None
    if re.fullmatch(r"[\d.]+", str(time)):
        # pandas writes a time as milliseconds, and other tools in a unit up to nanoseconds.
        seconds = float(time)
        return next(seconds / unit for unit in (1, 1e3, 1e6, 1e9, seconds) if seconds / unit < 1e11)
    return datetime.fromisoformat(str(time)).timestamp()


def _at(values: Any, *names: str) -> Any:
    """Return the first of these dotted names that has a value, whether it is flat or nested."""
    if not isinstance(values, Mapping):
        return None
    for name in names:
        if (found := values.get(name)) is not None:
            return found
        start, _, rest = name.partition(".")
        while rest:
            if start in values and (found := _at(opened(values[start]), rest)) is not None:
                return found
            step, _, rest = rest.partition(".")
            start = f"{start}.{step}"
    return None


def _entries(values: Any, *names: str) -> list[Any]:
    """Return a list from one attribute, or from numbered ones such as `name.0.key`."""
    for name in names:
        if (whole := opened(_at(values, name))) is not None:
            return whole if isinstance(whole, list) else [whole]
        numbered: dict[int, dict[str, Any]] = defaultdict(dict)
        for key, value in values.items() if isinstance(values, Mapping) else ():
            if key.startswith(name) and (found := re.fullmatch(r"\.(\d+)\.(.+)", key[len(name) :])):
                numbered[int(found[1])][found[2]] = value
        if numbered:
            return [numbered[number] for number in sorted(numbered)]
    return []


def _outermost_first(by_id: Mapping[str, _Span]) -> list[_Span]:
    for span in by_id.values():
        parent = by_id.get(span.parent)
        while parent is not None:
            if len(span.above) > len(by_id):
                raise ValueError("it is its own ancestor")
            span.above.append(parent)
            parent = by_id.get(parent.parent)
    return sorted(by_id.values(), key=lambda span: (len(span.above), span.start or 0))


def _record(spans: list[_Span]) -> dict[str, Any] | None:
    """Return a trace's record, or None if it has no question."""
    main = [s for s in spans if not any(own.kind in _STEPS for own in (s, *s.above))]
    asking = [s for s in main if s.entries(*_ASKED) or s.get("input.value") is not None]
    if not asking:
        return None
    # Of several calls of a model, the last one has the whole conversation and gives the answer.
    calls = sorted((s for s in asking if s.kind == "llm"), key=lambda span: span.end or 0)
    outer = [s for s in asking if s.kind != "llm" and len(s.above) == len(asking[0].above)]
    speaker = outer[-1] if outer and outer[-1].entries(*_ASKED) else (outer or calls[::-1])[0]
    history, question = _asked(speaker)
    if question is None:
        return None
    if calls and not speaker.entries(*_ASKED):
        history = _asked(calls[-1])[0]
    passages = _passages(spans)
    if speaker.kind == "llm":
        question = _without_passages(question, passages or [], spans)
    answering = [*outer[-1:], *calls[-1:]]
    answerer = next((s for s in answering if s.has_failed or _answer(s) is not None), answering[0])
    tops = [span for span in spans if not span.above]
    has_failed = any(span.has_failed for span in (answerer, *answerer.above))
    given = {
        "trace_id": speaker.trace or None,
        "history": history or None,
        "contexts": passages,
        "tool_calls": _tool_calls(spans, calls) or None,
        "latency_ms": _latency([*tops, answerer]),
        "cost_usd": _total(spans, [(name,) for name in _COSTS]),
        "total_tokens": _total(spans, _TOKENS),
        "session_id": _first(spans, "session.id", "gen_ai.conversation.id"),
        "user_id": _first(spans, "user.id"),
        "start_time": datetime.fromtimestamp(tops[0].start, UTC) if tops[0].start else None,
    }
    said = {"input": question, "output": None if has_failed else _answer(answerer)}
    return _own_attributes(spans) | said | {k: v for k, v in given.items() if v is not None}


def _first(spans: Sequence[_Span], *names: str) -> Any:
    return next((value for span in spans if (value := span.get(*names)) is not None), None)


def _text(message: Any) -> str:
    """Return a message's text, without its reasoning, pictures and tool calls."""
    if not isinstance(message, Mapping):
        return str(message)
    if isinstance(content := _at(message, "content", "message.content"), str):
        return content
    texts = (
        _at(part, "content", "text", "message_content.text")
        for part in _entries(message, "parts", "content", "message.contents")
        if _at(part, "type", "message_content.type") in ("text", "refusal", None)
    )
    return "\n".join(text for text in texts if isinstance(text, str))


def _asked(span: _Span) -> tuple[list[dict[str, str]], Any]:
    """Return the history and the question: the user's last message, or else the span's input."""
    messages = [
        {"role": role, "content": text}
        for message in span.entries(*_ASKED)
        for role in [str(_at(message, "role", "message.role") or "user").lower()]
        if role in ("user", "human", "assistant", "ai", "model") and (text := _text(message))
    ]
    if asked := [at for at, own in enumerate(messages) if own["role"] in ("user", "human")]:
        return messages[: asked[-1]], messages[asked[-1]]["content"]
    given = span.get("input.value")
    return [], None if given in ("", "__REDACTED__") else given


def _answer(span: _Span) -> Any:
    if not (messages := span.entries(*_ANSWERED)):
        return span.get("output.value")
    # A model's messages are its choices, and an agent's are its steps.
    return _text(messages[0 if span.kind == "llm" else -1])


def _without_passages(prompt: Any, passages: list[dict[str, Any]], spans: list[_Span]) -> Any:
    """Return the retriever's query in place of a prompt that was built from it and its passages."""
    retrievers = [span for span in spans if span.kind == "retriever"]
    query = _first(retrievers, "gen_ai.retrieval.query.text", "input.value")
    is_built = any(own["text"] and str(own["text"]) in str(prompt) for own in passages)
    return query if is_built and query and str(query) in str(prompt) else prompt


def _passages(spans: list[_Span]) -> list[dict[str, Any]] | None:
    """Return what the rerankers kept, or else what the retrievers found. None without either."""
    searches = [s for s in spans if s.kind in ("retriever", "reranker") or s.entries(*_RETRIEVED)]
    if not searches:
        return None
    # A retriever that wraps others has the last word on their documents.
    outer = [s for s in searches if not any(own.entries(*_RETRIEVED) for own in s.above)]
    outer.sort(key=lambda span: span.start or 0)
    documents = [own for span in outer for own in span.entries("reranker.output_documents")]
    documents = documents or [own for span in outer for own in span.entries(*_RETRIEVED)]
    found = (
        (_at(own, "document.id", "id"), _at(own, "document.content", "content", "text") or "")
        if isinstance(own, Mapping)
        else (None, own)
        for own in documents
    )
    return [{"id": name, "text": text} for name, text in dict.fromkeys(found)]


def _tool_calls(spans: list[_Span], calls: list[_Span]) -> list[dict[str, Any]]:
    """Return the tools that ran or, where those have no spans, the calls that a model asked for."""
    tools = [s for s in spans if s.kind == "tool" and not any(a.kind == "tool" for a in s.above)]
    ran = [
        (
            span.get("gen_ai.tool.name", "tool.name") or span.name,
            span.get("gen_ai.tool.call.arguments", "input.value"),
        )
        for span in sorted(tools, key=lambda span: span.start or 0)
    ]
    wanted = [
        (
            _at(part, "name", "tool_call.function.name", "function.name"),
            _at(part, "arguments", "tool_call.function.arguments", "function.arguments"),
        )
        for span in calls
        if not any(own.kind == "llm" for own in span.above)
        for message in span.entries(*_ANSWERED)
        for part in _entries(message, "message.tool_calls", "tool_calls", "parts")
        if _at(part, "type") in ("tool_call", "function", None)
    ]
    # A tool's span has its arguments only on request, and the model's message always.
    if [name for name, _ in ran] == [name for name, _ in wanted]:
        ran = wanted
    found = ((name, opened(arguments)) for name, arguments in ran or wanted if name)
    return [
        {"name": name, "arguments": own if isinstance(own, Mapping | None) else {"input": own}}
        for name, own in found
    ]


def _latency(spans: list[_Span]) -> float | None:
    starts = [span.start for span in spans if span.start is not None]
    ends = [span.end for span in spans if span.end is not None]
    return round(1000 * (max(ends) - min(starts)), 2) if starts and ends else None


def _total(spans: list[_Span], forms: Sequence[tuple[str, ...]]) -> float | None:
    """Add up an amount, which is unknown if a model's call lacks it. Each form lists its parts.

    A span's amount covers the spans inside it.
    """
    amounts: dict[_Span, float] = {}
    for span in spans:
        for form in forms:
            parts = [own for name in form if (own := span.get(name)) is not None]
            if parts and not any(isinstance(part, Mapping) for part in parts):
                amounts.setdefault(span, sum(map(float, parts)))
    outer = [span for span in amounts if amounts.keys().isdisjoint(span.above)]
    around = {own for span in outer for own in span.above}
    for span in spans:
        is_covered = span in around or not amounts.keys().isdisjoint((span, *span.above))
        if span.kind == "llm" and not (is_covered or span.has_failed):
            return None
    return sum(amounts[span] for span in outer) if outer else None


def _own_attributes(spans: list[_Span]) -> dict[str, Any]:
    """Return the attributes that the application added, which may be slices, labels or feedback."""
    found: dict[str, Any] = {}
    for span in reversed(spans):
        found |= {k: v for k, v in span.attributes.items() if not _STANDARD.fullmatch(k)}
        for note in span.entries("trace.annotations", "annotations"):
            if _FEEDBACK.search(str(_at(note, "annotation.name"))):
                found["feedback"] = _at(note, "annotation.score", "annotation.label")
        if (rating := span.get("user.feedback", "app.feedback", "app.user.feedback")) is not None:
            found["feedback"] = rating
    found["metadata"] = opened(found.get("metadata"))
    return {
        name: value
        for name, value in found.items()
        if value is not None and not re.match(r"(\w+\.)?(annotations|evaluations)\b", name)
    }
