"""Faults and token counts in the words of real servers."""

import json

import numpy as np
import pytest

from recoeval.model.errors import IncompleteError
from tests.model_server import Response, completion, failure
from tests.providers.conftest import PICK

REPLAY = ["provider=replay", "provider.cassette=calls.jsonl"]
DENSE = ["case=qa", "case.path=questions.jsonl", "case.corpus=docs.jsonl", "retriever=naive"]
DENSE += ["strategy=as_is", "references=[]", "measures=[mrr]"]
PRICES = {"input": 0, "output": 1000}  # A tenth of a cent for a token.


def ask(provider, text="Hello", schema=None):
    try:
        return provider.chat([{"role": "user", "content": str(text)}], schema)
    except IncompleteError as error:
        return error


def with_usage(content="Hello", **usage):
    return Response(completion(content).body | {"usage": usage})


def write_corpus(cli, texts):
    rows = (json.dumps({"id": f"d{at}", "text": text}) for at, text in enumerate(texts))
    cli.write("docs.jsonl", "\n".join(rows))
    cli.write("questions.jsonl", '{"id": "q", "question": "word1", "relevant": ["d1"]}')


def tei(message, status=413):
    return Response({"message": message, "code": status, "type": "Validation"}, status)


@pytest.mark.parametrize(
    ("usage", "billed"),
    [
        ({"completion_tokens": 9, "total_tokens": 135}, 103),
        ({"total_tokens": 135}, 103),
        ({"completion_tokens": 9, "completion_tokens_details": {"reasoning_tokens": 94}}, 103),
        ({"completion_tokens": 103, "completion_tokens_details": {"reasoning_tokens": 94}}, 103),
        ({"completion_tokens": 9, "total_tokens": 0}, 9),
    ],
)
def test_reasoning_is_paid_for_once_wherever_it_is_counted(server, live, usage, billed):
    server.chat = lambda body: with_usage(prompt_tokens=32, **usage)
    provider = live(prices=PRICES)
    ask(provider)
    assert provider.usage().output_tokens == billed
    assert provider.usage().usd == pytest.approx(billed / 1000)


def test_reasoning_on_top_of_the_completion_cannot_pass_the_cap(server, live):
    server.chat = lambda body: with_usage(prompt_tokens=32, completion_tokens=9, total_tokens=135)
    provider = live(prices=PRICES, max_usd=0.5, max_tokens=110)
    provider.map(lambda number: ask(provider, number), range(40))
    assert server.calls == 4  # At $0.103 each.


@pytest.mark.parametrize(
    ("usage", "fix"),
    [
        ({"completion_tokens": 300}, "provider.max_tokens_field=max_tokens"),
        ({"completion_tokens": 9, "total_tokens": 332}, "does not limit reasoning"),
    ],
)
def test_a_reply_over_the_limit_stops_every_job_under_a_cap_in_dollars(server, live, usage, fix):
    server.chat = lambda body: with_usage(prompt_tokens=32, **usage)
    capped = {"prices": PRICES, "max_usd": 50, "max_tokens": 100}
    provider = live(**capped)
    replies = [*provider.map(lambda n: ask(provider, n), range(8)), ask(live(**capped), "other")]
    assert server.calls == 1
    assert all("300 tokens" in reply.cause and fix in reply.fix for reply in replies)
    paid_for = server.requests[0].body["messages"][0]["content"]
    assert ask(live(**capped, reuse=True), paid_for) == "Hello"


def test_without_a_cap_in_dollars_a_reply_over_the_limit_is_reported(cli, server):
    server.chat = lambda body: with_usage(PICK, prompt_tokens=32, completion_tokens=3000)
    assert "provider.max_tokens_field=max_tokens" in cli("case=duo", *server.live(max_calls=1)).out


@pytest.mark.parametrize(("batch", "calls"), [(64, 6), (10, 14)])
def test_a_dry_run_counts_the_batches_that_a_live_run_sends(cli, server, batch, calls):
    write_corpus(cli, [f"word{at} " + "x" * 10_000 for at in range(128)])
    job = [*DENSE, *server.live(max_calls=calls, embedding_batch=batch)[1:]]
    assert cli(*job, "provider=dry").json["provider"]["planned_calls"]["total"] == calls
    cli(*job, "provider=live")
    assert server.calls == calls


@pytest.mark.parametrize(
    ("refusal", "most", "sent"),
    [
        (tei("batch size 64 > maximum allowed batch size 32"), 32, [64, 32, 32, 32, 32]),
        (tei("batch size 64 > maximum allowed batch size 32", 422), 32, [64, 32, 32, 32, 32]),
        (failure(400, "At most 20 requests can be in one batch."), 20, [64, 32] + [16] * 8),
    ],
)
def test_a_refused_batch_is_halved_and_the_size_is_kept(server, live, refusal, most, sent):
    texts = [f"text number {number}" for number in range(128)]
    expected = live().embed(texts)
    server.requests.clear()
    server.refuse_texts = lambda given: refusal if len(given) > most else None
    provider = live(concurrency=1)
    assert np.array_equal(provider.embed(texts), expected)
    assert [len(request.body["input"]) for request in server.requests] == sent
    assert f"provider.embedding_batch={sent[-1]}." in provider.observations()[0]


@pytest.mark.parametrize(
    "refusal",
    [
        failure(400, "This model's maximum context length is 8192 tokens, however you requested 9"),
        failure(400, "Invalid 'input[5]': maximum input length is 8192 tokens."),
        failure(
            500, "input (767 tokens) is too large to process. increase the physical batch size"
        ),
        tei("Input validation error: `inputs` must have less than 512 tokens. Given: 767"),
    ],
)
def test_a_document_that_is_too_long_is_named_with_the_way_to_cut_it(cli, server, refusal):
    write_corpus(cli, [*(f"word{at}" for at in range(7)), "Moby Dick " + "whale " * 200])
    server.refuse_texts = lambda given: refusal if max(map(len, given)) > 1000 else None
    run = cli(*DENSE, *server.live(max_calls=20), code=3)
    message = run.json["system"]["errors"][0]["message"]
    assert "Moby Dick" in message
    assert "retriever.chunk_size" in message
    cli(*DENSE, *server.live(max_calls=20), "retriever.chunk_size=100", "retriever.chunk_overlap=0")


UNSUPPORTED = "Unsupported parameter: 'max_tokens' is not supported with this model. Use "
UNSUPPORTED += "'max_completion_tokens' instead."
FILTERED = "The response was filtered due to the prompt triggering Azure OpenAI's content "
FILTERED += "management policy."
NO_ROOM = "'max_tokens' or 'max_completion_tokens' is too large: 2048. This model's maximum "
NO_ROOM += "context length is 4096 tokens and your request has 3000 input tokens."


@pytest.mark.parametrize(
    ("settings", "response", "fix", "stops"),
    [
        (
            {"temperature": 0},
            failure(400, "Unsupported value: 'temperature' does not support 0 with this model."),
            "provider.temperature=null",
            True,
        ),
        (
            {"max_tokens_field": "max_tokens"},
            failure(400, UNSUPPORTED, "unsupported_parameter"),
            "provider.max_tokens_field=max_completion_tokens",
            True,
        ),
        (
            {},
            failure(400, "Unrecognized request argument supplied: max_completion_tokens"),
            "provider.max_tokens_field=max_tokens",
            True,
        ),
        (
            {"max_tokens": 9000},
            failure(400, "max_tokens is too large: 9000. This model supports at most 4096."),
            "provider.max_tokens, which is 9000",
            True,
        ),
        (
            {"options": {"top_k": 3}},
            failure(400, "Unrecognized request argument supplied: top_k"),
            "provider.options.top_k",
            True,
        ),
        ({}, failure(400, NO_ROOM), "fewer or shorter passages", False),
        ({}, failure(400, FILTERED, "content_filter"), "relax the filter", False),
        ({}, failure(404, "No access.", "model_not_found"), "set provider.model", True),
        ({}, failure(403, "No access.", "model_not_found"), "set provider.model", True),
        ({}, failure(404, 'model "m" not found, try pulling it first'), "set provider.model", True),
        ({}, failure(404, "The model `m` does not exist."), "set provider.model", True),
        ({}, failure(404, "No deployment.", "DeploymentNotFound"), "set provider.model", True),
    ],
)
def test_each_refusal_gets_its_own_fix(server, live, settings, response, fix, stops):
    server.chat = lambda body: response
    provider = live(**settings)
    assert all(fix in ask(provider, number).fix for number in range(3))
    assert server.calls == (1 if stops else 3)


def strict_server(body):
    title = body["response_format"]["json_schema"]["schema"]["properties"]["title"]
    if any('"' in value or "\n" in value for value in title.get("enum", ())):
        return failure(400, '" is not allowed in string literals for structured outputs')
    return PICK | {"title": '"Crocodile" Dundee'}


def test_a_title_with_quotes_can_be_picked_and_replayed(cli, server):
    server.chat = strict_server
    job = ["case=duo", """case.candidates.1.title='"Crocodile" Dundee'"""]
    run = cli(*job, *server.live(max_calls=1), code=None)
    assert run.json["status"] != "incomplete"
    assert len(run.queries[0]["items"]) == 1
    assert "without a list of allowed values" in run.out
    assert cli(*job, *REPLAY, code=None).queries == run.queries


@pytest.mark.parametrize(
    ("values", "is_sent"),
    [
        ([str(n) for n in range(1000)], True),
        ([str(n) for n in range(1001)], False),
        ([f"{n:070}" for n in range(250)], True),
        ([f"{n:070}" for n in range(251)], False),
        (["one", "two\nlines"], False),
        (["Amélie", "Ocean's Eleven"], True),
    ],
)
def test_an_enum_is_sent_only_within_the_limits_of_strict_mode(server, live, values, is_sent):
    schema = {"type": "object", "required": ["a"], "additionalProperties": False}
    ask(live(), schema=schema | {"properties": {"a": {"type": "string", "enum": values}}})
    sent = server.requests[0].body["response_format"]["json_schema"]
    assert sent["strict"]
    assert sent["schema"]["properties"]["a"] == {"type": "string"} | (
        {"enum": values} if is_sent else {}
    )


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        ('\n<think>Is it {"a": 2}?</think>\n\n{"a": 1}', '{"a": 1}'),
        ("The template opened this.\n</think>\nParis", "Paris"),
        ("<think>One</think><think>Two</think>Paris", "Paris"),
        ('<think>Hm</think>{"a": "End it with </think>."}', '{"a": "End it with </think>."}'),
        ('{"a": "End it with </think>."}', None),
        ("Write <think> and </think> around it.", None),
    ],
)
def test_reasoning_in_front_of_a_reply_is_removed(server, live, sent, read):
    server.chat = lambda body: sent
    assert ask(live()) == ask(live(reuse=True)) == (read or sent)


@pytest.mark.parametrize("sent", ["<think>Still going", "<think>Done.</think>\n"])
def test_reasoning_alone_is_no_answer(server, live, sent):
    server.chat = lambda body: sent
    assert "reasoning and no answer" in ask(live()).cause


def test_a_pick_is_read_after_reasoning(cli, server):
    plain = cli("case=duo", *server.live(max_calls=1))
    server.chat = lambda body: f"<think>Not Baby Driver.</think>\n{json.dumps(PICK)}"
    assert cli("case=duo", *server.live(max_calls=1)).queries == plain.queries


def test_prefixes_reach_the_server_and_a_replay_takes_them_from_the_cassette(cli, server, live):
    write_corpus(cli, ["word0", "word1"])
    prefixed = server.live(max_calls=2, query_prefix='"query: "', passage_prefix='"passage: "')
    run = cli(*DENSE, *prefixed)
    sent = [request.body["input"] for request in server.requests]
    assert sent == [["passage: word0", "passage: word1"], ["query: word1"]]
    assert cli(*DENSE, *REPLAY).json["fingerprints"] == run.json["fingerprints"]
    plain = cli(*DENSE, *server.live(max_calls=2))
    assert plain.json["fingerprints"]["system"] != run.json["fingerprints"]["system"]
    live(query_prefix="query: ", passage_prefix="passage: ").embed(["from a plugin"])
    assert server.requests[-1].body["input"] == ["from a plugin"]
