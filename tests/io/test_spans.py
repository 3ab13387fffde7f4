"""Spans that the real SDK records and its OTLP encoder exports, through the real command.

The attributes' names come from the conventions' own packages.
"""

import base64
import json
import re
from contextlib import contextmanager

import pytest
from google.protobuf.json_format import MessageToJson
from openinference.semconv.trace import DocumentAttributes as Document
from openinference.semconv.trace import MessageAttributes as Message
from openinference.semconv.trace import RerankerAttributes as Reranker
from openinference.semconv.trace import SpanAttributes as Inference
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as gen_ai
from opentelemetry.trace import StatusCode

FACT, OTHER = "Staff get 28 days of leave.", "Receipts are due in two weeks."
EARLIER = [{"role": "user", "content": "Hello?"}, {"role": "assistant", "content": "Hello."}]
ASKED = "How much leave do staff get?"
PROMPT = f"Context: {OTHER} {FACT}\nQuestion: {ASKED}"
CALL = {"name": "balance", "arguments": {"year": 2031}}
JOB = "case=traces", "case.path=spans", "output.provenance=true"


class Recorder:
    def __init__(self):
        self.exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer = provider.get_tracer("app")

    @contextmanager
    def span(self, start, end, attributes=None, name="step"):
        """Record a span. Its times are milliseconds."""
        start, end = (1_900_000_000 * 10**9 + time * 10**6 for time in (start, end))
        with self.tracer.start_as_current_span(
            name, attributes=attributes, start_time=start, end_on_exit=False
        ) as span:
            yield span
        span.end(end)

    def step(self, *given):
        with self.span(*given) as span:
            return span

    @property
    def spans(self):
        return self.exporter.get_finished_spans()


@pytest.fixture
def app(monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)
    return Recorder()


def otlp(spans):
    """Encode as the OTLP specification asks: ids in hexadecimal, and enums as numbers."""
    text = MessageToJson(encode_spans(spans), indent=None, use_integers_for_enums=True)
    return re.sub(r'(?<=Id": ")[^"]+', lambda own: base64.b64decode(own[0]).hex(), text)


FORMS = {
    "document": otlp,
    "lines with a retry": lambda spans: "\n".join(otlp([own]) for own in (*spans, spans[0])),
    "protobuf's JSON": lambda spans: MessageToJson(encode_spans(spans)),
    "snake case": lambda spans: MessageToJson(
        encode_spans(spans), preserving_proto_field_name=True
    ),
    "console": lambda spans: "\n".join(own.to_json(indent=None) for own in spans),
}


def parts(*messages):
    return json.dumps(
        [
            {"role": m["role"], "parts": [{"type": "text", "content": m["content"]}]}
            for m in messages
        ]
    )


def chat(asked, output, cost=None):
    system = {"role": "system", "content": "Be brief."}
    return {
        gen_ai.GEN_AI_OPERATION_NAME: "chat",
        gen_ai.GEN_AI_INPUT_MESSAGES: parts(system, *EARLIER, {"role": "user", "content": asked}),
        gen_ai.GEN_AI_OUTPUT_MESSAGES: json.dumps([{"role": "assistant", "parts": output}]),
        gen_ai.GEN_AI_USAGE_INPUT_TOKENS: 40,
        gen_ai.GEN_AI_USAGE_OUTPUT_TOKENS: 10,
        gen_ai.GEN_AI_CONVERSATION_ID: "talk",
    } | ({} if cost is None else {"gen_ai.usage.cost": cost})


def said(text):
    return [{"type": "reasoning", "content": "Hm."}, {"type": "text", "content": text}]


def retrieval(*documents):
    return {
        gen_ai.GEN_AI_OPERATION_NAME: "retrieval",
        gen_ai.GEN_AI_RETRIEVAL_QUERY_TEXT: ASKED,
        gen_ai.GEN_AI_RETRIEVAL_DOCUMENTS: json.dumps(documents),
    }


def in_gen_ai(app):
    tool = {gen_ai.GEN_AI_OPERATION_NAME: "execute_tool", gen_ai.GEN_AI_TOOL_NAME: "balance"}
    with app.span(0, 900, {"http.route": "/chat", "user.feedback": "thumbs_up"}):
        app.step(1, 50, retrieval({"id": "a", "content": OTHER}, {"id": "b", "content": FACT}))
        app.step(60, 300, chat(PROMPT, [{"type": "tool_call", **CALL}], 0.01))
        with app.span(310, 400, tool):
            app.step(320, 390, chat("Sum it.", said("28"), 0.0) | {"gen_ai.usage.input_tokens": 0})
        app.step(410, 890, chat(PROMPT, said(FACT), 0.02) | {"gen_ai.usage.input_tokens": 30})


def numbered(name, entries):
    return {f"{name}.{at}.{k}": v for at, entry in enumerate(entries) for k, v in entry.items()}


def in_openinference(app):
    def kind(name):
        return {Inference.OPENINFERENCE_SPAN_KIND: name}

    def documents(name, texts):
        keys = Document.DOCUMENT_ID, Document.DOCUMENT_CONTENT
        return numbered(name, [dict(zip(keys, own, strict=True)) for own in texts.items()])

    messages = [
        {Message.MESSAGE_ROLE: own["role"], Message.MESSAGE_CONTENT: own["content"]}
        for own in (*EARLIER, {"role": "user", "content": PROMPT})
    ]
    root = kind("CHAIN") | {
        Inference.INPUT_VALUE: json.dumps({"question": ASKED}),
        Inference.OUTPUT_VALUE: json.dumps({"answer": FACT}),
        Inference.SESSION_ID: "talk",
        "annotations.0.annotation.name": "user_feedback",
        "annotations.0.annotation.score": 1,
    }
    model = kind("LLM") | numbered(Inference.LLM_INPUT_MESSAGES, messages)
    model |= {Inference.LLM_COST_TOTAL: 0.03, Inference.LLM_TOKEN_COUNT_TOTAL: 100}
    found = documents(Inference.RETRIEVAL_DOCUMENTS, {"c": "Noise.", "b": FACT, "a": OTHER})
    kept = documents(Reranker.RERANKER_OUTPUT_DOCUMENTS, {"a": OTHER, "b": FACT})
    tool = {Inference.TOOL_NAME: "balance", Inference.INPUT_VALUE: json.dumps(CALL["arguments"])}
    with app.span(0, 900, root):
        app.step(1, 50, kind("RETRIEVER") | found)
        app.step(51, 90, kind("RERANKER") | kept)
        app.step(100, 200, kind("TOOL") | tool)
        # A framework and the model's own client each record the call.
        with app.span(210, 890, model):
            app.step(211, 889, model)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("convention", [in_gen_ai, in_openinference])
def test_a_traces_spans_are_joined(cli, app, convention, form):
    convention(app)
    app.step(0, 1, {"http.route": "/health"})
    cli.write("spans", FORMS[form](app.spans))
    run = cli(*JOB, "require.max={latency_p50_ms:901,cost_usd:1}")
    (line,) = run.queries
    assert line["query"].endswith(f"{app.spans[0].context.trace_id:032x}")
    assert (line["question"], line["text"], line["conversation"]) == (ASKED, FACT, EARLIER)
    assert line["evidence"] == {
        "passages": [{"id": "a", "text": OTHER}, {"id": "b", "text": FACT}],
        "tool_calls": [CALL],
        "cost": pytest.approx(0.03),
        "tokens": 100,
        "feedback": 1,
    }
    limits = {one["name"]: one["value"] for one in run.verdict["limits"]}
    assert limits == pytest.approx({"latency_p50_ms": 900, "cost_usd": 0.03})
    assert any("left out: 1." in text for text in run.json["observations"])


def test_a_failed_trace_has_no_answer_and_a_call_without_a_cost_leaves_it_unknown(cli, app):
    for fails in (True, False):
        with app.span(0, 9) as root:
            app.step(1, 4, chat(ASKED, said("Let me see."), 0.01))
            app.step(5, 8, chat(ASKED, said(FACT)))
            root.set_status(StatusCode.ERROR if fails else StatusCode.OK)
    cli.write("spans", otlp(app.spans))
    run = cli(*JOB)
    assert run.measures["answer_rate"] == 0.5
    assert not any("cost" in line["evidence"] for line in run.queries)


def test_documents_without_text_make_no_answer_unfaithful(cli, app):
    with app.span(0, 9):
        app.step(1, 4, retrieval({"id": "a", "score": 0.9}))
        app.step(5, 8, chat(ASKED, said(FACT)))
    cli.write("spans", otlp(app.spans))
    assert "faithfulness" not in cli(*JOB).measures


def test_sessions_are_clusters_and_own_attributes_are_slices(cli, app):
    for row in range(12):
        own = {gen_ai.GEN_AI_CONVERSATION_ID: f"s{row // 2}", "tenant": "ab"[row % 2]}
        app.step(0, 9, chat(f"{ASKED} {row}", said(FACT)) | own | {"http.method": "POST"})
    cli.write("spans", otlp(app.spans))
    assert cli(*JOB).json["case"]["slices"] == {"tenant=a": 6, "tenant=b": 6, "turn=follow-up": 12}
    assert cli(*JOB).verdict["comparison"]["measures"]["answer_rate"]["clusters"] == 6


def test_messages_may_be_events_or_numbered_attributes(cli, app):
    with app.span(0, 9, {gen_ai.GEN_AI_OPERATION_NAME: "chat"}) as span:
        span.add_event("gen_ai.user.message", {"content": ASKED})
        span.add_event("gen_ai.choice", {"message": json.dumps({"content": FACT})})
    messages = [*EARLIER * 6, {"role": "user", "content": ASKED}]
    older = numbered(gen_ai.GEN_AI_PROMPT, messages) | {gen_ai.GEN_AI_SYSTEM: "openai"}
    app.step(0, 9, older | numbered(gen_ai.GEN_AI_COMPLETION, [{"content": FACT}]))
    cli.write("spans", otlp(app.spans))
    assert [(line["question"], line["text"]) for line in cli(*JOB).queries] == [(ASKED, FACT)] * 2


def test_spans_without_content_or_ids_are_refused(cli, app):
    app.step(0, 9, {gen_ai.GEN_AI_OPERATION_NAME: "chat"})
    cli.write("spans", otlp(app.spans))
    assert "CAPTURE_MESSAGE_CONTENT" in cli(*JOB, code=2).err
    cli.write("spans", otlp(app.spans).replace("spanId", "other"))
    assert "no traceId or no spanId" in cli(*JOB, code=2).err
