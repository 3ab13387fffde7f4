import json
import threading
import time
from email.utils import formatdate

import httpx
import numpy as np
import pytest

from recoeval.model.errors import IncompleteError
from recoeval.providers.served.faults import status_fault
from recoeval.providers.served.recorded import is_strict
from tests.model_server import Response, completion, failure, word_counts

HELLO = [{"role": "user", "content": "Hello"}]
TOO_LONG = "This model's maximum context length is 8192 tokens."


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (failure(429, "No credit.", "insufficient_quota"), "quota is exhausted"),
        (failure(429, "No credit.", "project_spend_limit_exceeded"), "quota is exhausted"),
        (failure(429, Retry_After="86400"), "a wait of 86400 s"),
        (failure(401), "OPENAI_API_KEY"),
        (failure(400, TOO_LONG, "context_length_exceeded"), "too long for the model's context"),
        (failure(404, "No such model."), "No such model."),
        (Response(b"", 307, {"Location": "/v1/chat/completions"}), "HTTP 307"),
        (completion(None, refusal="I cannot help."), "refused: I cannot help."),
        (completion("", "content_filter"), "content filter"),
        (completion('{"title": "Baby Dri', "length"), "cut off (finish_reason: length)"),
        (completion(None), "no finished text"),
        (Response({"choices": []}), "no choices"),
        (Response({"error": {"message": "Upstream is down."}}), "Upstream is down."),
        (Response(b"<html>Sign in</html>"), "not a JSON object"),
    ],
)
def test_a_fault_that_a_retry_cannot_mend_costs_one_call(cli, server, response, message):
    server.script.append(response)
    run = cli("case=duo", *server.live(max_calls=5), code=3)
    assert (server.calls, run.json["provider"]["calls"]) == (1, 1)
    assert run.json["status"] == "incomplete"
    assert message in run.json["system"]["errors"][0]["message"]


@pytest.mark.parametrize(
    "response",
    [
        failure(429, Retry_After="0"),
        failure(500, Retry_After="0"),
        Response(b"<html>Bad gateway</html>", 502, {"retry-after-ms": "1"}),
        Response(b"{", 200, {"Content-Length": "99"}),
    ],
)
def test_a_passing_fault_is_retried_and_counted(cli, server, response):
    server.script.append(response)
    run = cli("case=duo", *server.live(max_calls=5))
    assert (server.calls, run.json["provider"]["calls"]) == (2, 2)


def test_a_retry_is_not_sent_before_the_server_allows(server, live):
    arrivals = []
    replies = [failure(429, Retry_After="0.7"), "Hello"]
    server.chat = lambda body: arrivals.append(time.monotonic()) or replies.pop(0)
    assert live().chat(HELLO) == "Hello"
    assert arrivals[1] - arrivals[0] >= 0.7


def test_retry_after_may_be_a_date():
    headers = httpx.Headers({"Retry-After": formatdate(time.time() + 7200, usegmt=True)})
    assert status_fault(429, headers, b"", "KEY").wait == pytest.approx(7200, abs=600)


def test_a_time_out_is_retried_and_then_reported(server, live):
    server.chat = lambda body: Response(hangs=True)
    provider = live(timeout=0.2, retries=1)
    with pytest.raises(IncompleteError, match=r"timed out after 0\.2 s, after 2 attempts"):
        provider.chat(HELLO)
    assert provider.usage().calls == 2


@pytest.mark.parametrize(
    ("response", "calls"), [(failure(429, code="insufficient_quota"), 1), (failure(503), 5)]
)
def test_a_server_that_cannot_answer_is_soon_left_alone(server, live, response, calls):
    server.chat = lambda body: response
    provider = live(retries=0)
    for number in range(20):
        with pytest.raises(IncompleteError, match=f"HTTP {response.status}"):
            provider.chat([{"role": "user", "content": str(number)}])
    assert server.calls == calls


def test_embeddings_come_back_in_the_order_asked_and_each_text_is_sent_once(server, live):
    texts = [f"text number {number % 150} of many" for number in range(200)]
    expected = np.array([word_counts(text) for text in texts])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(live().embed(texts), expected, atol=1e-6)
    assert sorted(len(request.body["input"]) for request in server.requests) == [22, 64, 64]


@pytest.mark.parametrize(
    "rows",
    [
        [{"index": 0, "embedding": [1.0]}],
        [{"index": 0, "embedding": [1.0]}, {"index": 0, "embedding": [1.0]}],
        [{"index": 0, "embedding": [1.0]}, {"index": 1, "embedding": [1.0, 2.0]}],
        [{"index": 0, "embedding": [1.0]}, {"index": 1, "embedding": [None]}],
        None,
    ],
)
def test_damaged_embeddings_are_refused(server, live, rows):
    server.script.append(Response({"data": rows}))
    with pytest.raises(IncompleteError, match="embedding"):
        live().embed(["a", "b"])


def test_requests_run_side_by_side_up_to_the_limit(server, live):
    three_at_once = threading.Barrier(3, timeout=60)
    server.chat = lambda body: (three_at_once.wait(), body["messages"][0]["content"])[1]
    provider = live(concurrency=3)

    def ask_three(group):
        return provider.map(lambda n: provider.chat([{"role": "user", "content": n}]), group)

    groups = ["abc", "def", "ghi"]
    assert provider.map(ask_three, groups) == [list(group) for group in groups]
    assert server.most_in_flight == 3


def test_strict_mode_is_asked_for_only_where_the_schema_allows_it():
    closed = {"type": "object", "properties": {"a": {}}, "additionalProperties": False}
    assert not is_strict(closed)
    assert is_strict(closed | {"required": ["a"]})
    assert not is_strict(closed | {"required": ["a"], "properties": {"a": {"type": "object"}}})


def google_error(code, status, message, kind, **detail):
    """A google.rpc.Status, in the list that Gemini's OpenAI-compatible API puts around it."""
    details = [{"@type": f"type.googleapis.com/google.rpc.{kind}", **detail}]
    error = {"code": code, "message": message, "status": status, "details": details}
    return Response([{"error": error}], code)


@pytest.mark.parametrize(("delay", "seconds"), [("36s", 36), ("0.250s", 0.25)])
def test_gemini_states_its_wait_in_the_body(delay, seconds):
    message = "You exceeded your current quota, please check your plan and billing details."
    sent = google_error(429, "RESOURCE_EXHAUSTED", message, "RetryInfo", retryDelay=delay)
    fault = status_fault(429, httpx.Headers(), json.dumps(sent.body, indent=2).encode(), "KEY")
    assert (fault.wait, fault.can_retry, fault.is_final) == (seconds, True, False)


def test_gemini_answers_a_bad_key_with_400_and_gets_no_further_request(server, live):
    message = "API key not valid. Please pass a valid API key."
    refusal = google_error(400, "INVALID_ARGUMENT", message, "ErrorInfo", reason="API_KEY_INVALID")
    server.refuse_texts = lambda texts: refusal
    provider = live()
    for texts in (["a", "b"], ["c"]):
        with pytest.raises(IncompleteError, match="denied access") as raised:
            provider.embed(texts)
    assert "OPENAI_API_KEY" in raised.value.fix and server.calls == 1


@pytest.mark.parametrize(
    ("reply", "answer"),
    [("<thought>Is it 7?</thought>\n8", "8"), ("Write <thought>so</thought>.",) * 2],
)
def test_reasoning_in_thought_tags_is_not_the_answer(server, live, reply, answer):
    server.chat = lambda body: reply
    assert live().chat(HELLO) == answer
