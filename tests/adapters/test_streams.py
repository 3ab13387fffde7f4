"""Streams from a real server, read by the command and by the vendors' own clients."""

import json
import time

import pytest

from tests.rag_service import event, serving

SSE, LINES = "text/event-stream", "application/x-ndjson"
CALLS = [{"name": "find", "arguments": {"city": "Oslo"}}, {"name": "now", "arguments": {}}]


def delta(finish=None, **parts):
    choice = {"index": 0, "delta": parts, "finish_reason": finish}
    return {"id": "c", "object": "chat.completion.chunk", "choices": [choice]}


def call(index, arguments, name=None):
    function = {"arguments": arguments} | ({"name": name} if name else {})
    first = {"id": name, "type": "function"} if name else {}
    return delta(tool_calls=[{"index": index, "function": function, **first}])


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": own} for own in deltas)
    yield {"type": "content_block_stop", "index": index}


def tool(index, name, *pieces):
    start = {"type": "tool_use", "id": name, "name": name, "input": {}}
    return block(index, start, *({"type": "input_json_delta", "partial_json": p} for p in pieces))


USAGE = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
OPENAI = [
    event(chunk)
    for chunk in (
        *(delta(role="assistant", content=""), delta(content="Grüß "), delta(content="dich")),
        *(call(0, '{"ci', "find"), call(0, 'ty": "Oslo"}'), call(1, "{}", "now")),
        *(delta("tool_calls"), delta() | {"choices": [], "usage": USAGE}, "[DONE]"),
    )
]
MESSAGE = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
ANTHROPIC = [
    event(chunk, chunk["type"])
    for chunk in (
        {
            "type": "message_start",
            "message": MESSAGE | {"usage": {"input_tokens": 7, "output_tokens": 1}},
        },
        {"type": "ping"},
        *block(
            0,
            {"type": "text", "text": ""},
            *({"type": "text_delta", "text": text} for text in ("Grüß ", "dich")),
        ),
        *tool(1, "find", '{"ci', 'ty": "Oslo"}'),
        *tool(2, "now"),
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"output_tokens": 3},
        },
        {"type": "message_stop"},
    )
]
OUTPUT = [{"type": "function_call", **c, "arguments": json.dumps(c["arguments"])} for c in CALLS]
RESPONSES = [
    *(event({"type": "response.output_text.delta", "delta": text}) for text in ("Grüß ", "dich")),
    event({"type": "response.completed", "response": {"output": OUTPUT, "usage": USAGE}}),
]


@pytest.fixture
def ask(quick_shop):
    def run(kind, pieces, *overrides, **options):
        pieces_for = pieces if callable(pieces) else lambda query: pieces
        with serving(lambda body, _: (kind, pieces_for(body["id"]))) as url:
            return quick_shop("strategy=http", f"strategy.url={url}", *overrides, **options)

    return run


def test_the_vendors_clients_read_the_sample_streams_in_the_same_way():
    openai, anthropic = map(pytest.importorskip, ("openai", "anthropic"))
    request = {"model": "m", "messages": [], "max_tokens": 9}
    with serving(lambda *_: (SSE, OPENAI)) as url:
        client = openai.OpenAI(base_url=url, api_key="none")
        with client, client.chat.completions.stream(**request) as stream:
            whole = stream.get_final_completion().choices[0].message
    assert whole.content == "Grüß dich"
    assert [json.loads(c.function.arguments) for c in whole.tool_calls] == [{"city": "Oslo"}, {}]
    with serving(lambda *_: (SSE, ANTHROPIC)) as url:
        client = anthropic.Anthropic(base_url=url, api_key="none")
        with client, client.messages.stream(**request) as stream:
            whole = stream.get_final_message()
    assert (whole.content[0].text, whole.usage.output_tokens) == ("Grüß dich", 3)
    assert [{"name": c.name, "arguments": c.input} for c in whole.content[1:]] == CALLS


WHOLE = {"content": "Grüß dich", "tool_calls": [{"id": c["name"], "function": c} for c in CALLS]}
BLOCKS = [{"type": "tool_use", "name": c["name"], "input": c["arguments"]} for c in CALLS]


@pytest.mark.parametrize(
    ("kind", "pieces"),
    [
        (SSE, OPENAI),
        (SSE, [bytes([byte]) for byte in "".join(OPENAI).replace("\n", "\r\n").encode()]),
        (SSE, ANTHROPIC),
        (SSE, RESPONSES),
        (LINES, [piece.removeprefix("data: ") for piece in OPENAI[:-1]]),
        ("application/json", [json.dumps({"choices": [{"message": WHOLE}], "usage": USAGE})]),
        (
            "application/json",
            [
                json.dumps(
                    MESSAGE
                    | {"content": [{"type": "text", "text": "Grüß dich"}, *BLOCKS], "usage": USAGE}
                )
            ],
        ),
    ],
)
def test_chat_replies_need_no_mapping(ask, kind, pieces):
    line = ask(kind, pieces).queries[0]
    assert line["text"] == "Grüß dich"
    usage = {"input_tokens": 7, "output_tokens": 3}
    assert line["evidence"] == {"tool_calls": CALLS, "usage": usage}


@pytest.mark.parametrize(
    ("kind", "pieces", "reply"),
    [
        (
            SSE,
            [
                ": ping\n\n",
                event([{"doc": "a"}, {"doc": "b"}], "sources"),
                *(event(token, "token") for token in ("It is ", "42", " ", "[1]")),
                event("0.01", "cost"),
            ],
            """{text:"event == 'token' && data",items:"event == 'sources' && data[].doc","""
            """cost:"event == 'cost' && data"}""",
        ),
        (
            LINES,
            [
                '{"t": "It is ", "hit": "a"}\n{"t": "42 ',
                '[1]", "hit": "b"}\n{"t": "It is 42 [1]", "usd": 0.01, "note": "\u2028"}',
            ],
            "{text:t,items:hit,cost:usd}",
        ),
        (
            LINES,
            [
                '{"text": "It is ", "sources": ["a", "b"]}\n',
                '{"text": "42 [1]", "sources": ["a", "b"], "evidence": {"cost": 0.01}}\n',
            ],
            "null",
        ),
    ],
)
def test_reply_maps_any_other_stream(ask, kind, pieces, reply):
    done = ask(kind, pieces, f"strategy.reply={reply}")
    assert (done.queries[0]["text"], done.queries[0]["items"]) == ("It is 42 [1]", ["a", "b"])
    assert done.measures["cost"] == 0.01


TOKEN = event({"text": "So"})


@pytest.mark.parametrize(
    ("kind", "pieces", "words"),
    [
        (SSE, [*OPENAI[:2], None], "broke off: RemoteProtocolError"),
        (SSE, OPENAI[:3], "broke off before the end"),
        (SSE, [*OPENAI[:-2], OPENAI[1]], "broke off before the end"),
        (SSE, ANTHROPIC[:-1], "broke off before the end"),
        (SSE, RESPONSES[:-1], "broke off before the end"),
        (SSE, [TOKEN, 'data: {"te'], "broke off inside an event"),
        (SSE, [], "broke off before its first chunk"),
        (SSE, [TOKEN], "other replies end with [DONE]"),
        (LINES, ['{"text": "So"}\n{"te'], "broke off inside a line"),
        (LINES, ['{"text": "So", "done": false}\n'], "broke off before the end"),
        (SSE, [TOKEN, event("overloaded", "error")], "overloaded"),
        (SSE, [TOKEN, event("{oops"), event("[DONE]")], "a chunk is not JSON"),
    ],
)
def test_a_stream_that_breaks_off_fails_its_query_alone(ask, kind, pieces, words):
    whole = [TOKEN, event("[DONE]")] if kind == SSE else ['{"text": "So", "done": true}']
    system = ask(kind, lambda query: pieces if query == "q2" else whole, code=3).json["system"]
    assert [error["query"] for error in system["errors"]] == ["q2"]
    assert words in system["errors"][0]["message"]


def test_mapping_a_cost_alone_keeps_the_sources(ask):
    pieces = [event({"sources": [{"id": "a", "text": "pale ale"}], "usd": "0.5"}), *OPENAI]
    line = ask(SSE, pieces, "strategy.reply.cost=usd").queries[0]
    assert (line["items"], line["text"], line["values"]["cost"]) == (["a"], "Grüß dich", 0.5)
    assert line["evidence"]["passages"] == [{"id": "a", "text": "pale ale"}]


def test_a_mapping_must_find_its_parts_in_some_chunk(ask):
    assert "finds nothing" in ask(SSE, [TOKEN], "strategy.reply.text=txet", code=3).err
    assert "holds for no chunk" in ask(SSE, [TOKEN], "strategy.reply.done=last", code=3).err


def test_the_first_token_is_timed_and_can_be_limited(ask):
    def slow(query):
        yield OPENAI[0]
        time.sleep(0.05)
        yield from OPENAI[1:]

    limit = "require.max={first_token_p95_ms:40}"
    done = ask(SSE, slow, limit, code=1)
    made = json.loads(done.read("provenance.json"))
    assert 50 <= made["first_token_p50_ms"] <= made["latency_p50_ms"]["system"]
    ask(SSE, OPENAI, "require.max={first_token_p95_ms:60000}")
    whole = ask("application/json", ['{"text": "So"}'], limit, "require.max.cost_usd=1", code=1)
    assert [own["met"] for own in whole.verdict["limits"]] == [False, False]
