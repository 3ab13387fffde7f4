"""The real `openai` client in the user's code, with a server of our own behind the provider."""

import json
import sys
import threading
from http.server import ThreadingHTTPServer

import pytest

import recoeval
from recoeval.testing import check_strategy
from tests.adapters.test_http import Handler

KEY = "sk-real-0123456789abcdef"
CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"id": "a"}'}}


class Model(Handler):
    def do_POST(self):  # noqa: N802
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        assert self.headers["Authorization"] == f"Bearer {KEY}" and "stream" not in body
        usage = {"prompt_tokens": 3, "completion_tokens": 2, "total_tokens": 5}
        if self.path.endswith("/embeddings"):
            reply = {"data": [{"embedding": [len(text), 0.5]} for text in body["input"]]}
        else:
            message = {"role": "assistant", "content": f"reply {len(self.server.requests)} {KEY}"}
            message |= {"content": None, "tool_calls": [CALL]} if "tools" in body else {}
            choice = {"index": 0, "message": message, "finish_reason": self.server.finish}
            reply = {"id": "r", "created": 1, "model": body.get("model"), "choices": [choice]}
        self.reply(json.dumps(reply | {"usage": usage}).encode())


@pytest.fixture
def model(monkeypatch):
    for name, value in {"OPENAI_API_KEY": KEY, "COPY": KEY, "HEADER": f"Bearer {KEY}"}.items():
        monkeypatch.setenv(name, value)
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.requests, server.finish = [], "stop"
        url = f"http://127.0.0.1:{server.server_port}/v1"
        # Code that got past the proxy would come here, and not go to the internet.
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.keys = "provider.proxy=true", f"provider.base_url={url}", "provider.model=small"
        server.live = "provider=live", *server.keys, "provider.max_calls=99"
        yield server
        server.shutdown()


PIPELINE = """
import os
import openai
from recoeval.model.secrets import known_secrets

client = openai.OpenAI()
TOOL = {"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}

class target:
    def __init__(self, style=""):
        self.style = style

    def prepare(self, context):
        assert "sk-real" not in repr([dict(os.environ), known_secrets()])
        found = client.embeddings.create(model="embedder", input=["ale", "lager"]).data
        assert [row.embedding for row in found] == [[3, 0.5], [5, 0.5]]
        with_tokens = client.embeddings.create(model="e", input=[[1, 2]], encoding_format="float")
        assert with_tokens.data[0].embedding == [2, 0.5]

    def select(self, query, candidates):
        asked = {"model": "big", "messages": [{"role": "user", "content": query.text + self.style}]}
        try:
            with client.chat.completions.stream(**asked, tools=[TOOL], seed=7) as stream:
                call = stream.get_final_completion().choices[0].message.tool_calls[0]
            text = client.chat.completions.create(**asked).choices[0].message.content
            chunks = client.chat.completions.create(**asked, stream=True)
            text += "|" + "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        except openai.OpenAIError:
            return {"items": ["a"], "text": "a fallback that hides the fault"}
        assert "sk-real" not in text
        return {"items": [call.function.arguments[8]], "text": text}
"""


def reports(outcome):
    return [json.loads(path.read_text()) for path in sorted(outcome.folder.glob("0*/report.json"))]


def test_the_openai_client_is_recorded_once_and_replayed_with_the_server_gone(cli, plugin, model):
    live = plugin("strategy", PIPELINE, *model.live)
    assert live.measures["mrr@10"] == 1 and live.json["provider"]["calls"] == 17
    assert live.queries[0]["text"] == "reply 4 [hidden]|reply 5 [hidden]"
    assert [request["model"] for request in model.requests[:3]] == ["embedder", "e", "big"]
    assert (model.requests[2]["seed"], model.requests[2]["max_completion_tokens"]) == (7, 2048)
    assert "provider" in live.json["fingerprint_parts"]["system"]
    model.shutdown()
    model.server_close()
    styles = "strategy.params.style='',changed"
    replay = plugin("strategy", PIPELINE, "-m", "provider=replay", *model.keys, styles, code=3)
    same, changed = reports(replay)
    assert same["status"] == "complete" and changed["status"] == "incomplete"
    assert same["fingerprints"]["results"] == live.json["fingerprints"]["results"]
    assert (
        same["fingerprint_parts"]["system"]["provider"]
        == (live.json["fingerprint_parts"]["system"]["provider"])
    )
    assert "the cassette has no reply" in changed["system"]["errors"][0]["message"]
    files = [path for path in (cli.home / "outputs").rglob("*") if path.is_file()]
    assert not any("sk-re" in path.read_text() for path in files)


@pytest.mark.slow
def test_the_cap_stops_the_openai_client_though_the_code_hides_the_error(plugin, model):
    outcome = plugin("strategy", PIPELINE, *model.live[:-1], "provider.max_calls=9", code=3)
    errors = outcome.json["system"]["errors"]
    assert [error["query"] for error in errors] == ["q3", "q4", "q5"] and len(model.requests) == 9
    assert "the budget ran out" in errors[0]["message"] and outcome.measures["mrr@10"] == 0.4


# The same protocol without the client, which is slow to import.
PLAIN = """
import json, os, sys, urllib.error, urllib.request
URL, TOKEN = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]

def ask(text, path="/chat/completions", token=TOKEN, **more):
    body = json.dumps({"messages": [{"role": "user", "content": text}], **more}).encode()
    request = urllib.request.Request(URL + path, body, {"Authorization": f"Bearer {token}"})
    try:
        return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
    except urllib.error.HTTPError as error:
        return str(error.code)

def target(query, candidates, **more):
    open("tokens", "a").write(TOKEN + "\\n")
    return {"items": ["a"], "text": ask(query.text, **more)}
"""
SERVING = """
assert "sk-real" not in repr(dict(os.environ)) and os.environ["OWN_KEY"] == TOKEN
for line in sys.stdin:
    print(json.dumps({"items": ["a"], "text": ask(json.loads(line)["text"])}), flush=True)
"""


@pytest.mark.slow
def test_a_command_is_served_and_capped(cli, shop, model, monkeypatch):
    monkeypatch.setenv("OWN_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-real-of-another-account")
    cli.write("serve.py", PLAIN + SERVING)
    program = "strategy=command", f"strategy.argv=[{sys.executable},serve.py]"
    keys = *model.live[:-1], "provider.max_calls=4", "provider.api_key_env=OWN_KEY"
    outcome = shop(*program, *keys, code=3)
    assert [error["query"] for error in outcome.json["system"]["errors"]] == ["q5"]


@pytest.mark.slow
def test_a_sweep_keeps_jobs_with_and_without_the_proxy_apart(cli, plugin, model):
    keys = [key for key in model.live if "proxy" not in key]
    outcome = plugin("strategy", PLAIN, "-m", *keys, "provider.proxy=false,true", "seed=1,2")
    assert "none+python/seed-1" in outcome.err and "none+python+live/seed-1" in outcome.err
    assert [report["provider"]["calls"] for report in reports(outcome)] == [0, 0, 5, 5]
    tokens = (cli.home / "tokens").read_text().split()
    assert set(tokens[:10]) == {KEY} and len({*tokens[10:]} - {KEY}) == 1


@pytest.mark.slow
def test_each_call_of_run_has_a_token_of_its_own(cli, shop, model):
    cli.write("mine.py", PLAIN)
    case = "case=python", "case.target=shop_case:shop", "drift=none", *model.live
    for _ in range(2):
        finished = recoeval.run(*case, "strategy=python", "strategy.target=mine:target")
        assert finished.exit_code == 0 and finished["provider"]["calls"] == 5
    assert len({*(cli.home / "tokens").read_text().split()} - {KEY}) == 2
    with pytest.raises(Exception, match="which has the real key"):
        check_strategy(lambda query, candidates: ["a"], *case)


IN_PREPARE = """
class target:
    def prepare(self, context): ask("", "/batches")
    def select(self, query, candidates): return ["a"]
"""


@pytest.mark.parametrize(
    ("source", "setting", "code", "message"),
    [
        ("", "provider=dry", 0, "not among the planned calls"),
        ("", "strategy.params.token=guessed", 3, "lacked this run's token"),
        ("", "strategy.params.token=${oc.env:COPY}", 2, "the real key would reach your code"),
        ("ask('index')", "seed=1", 2, "while it was imported"),
        (IN_PREPARE, "seed=1", 3, "does not serve /batches"),
    ],
    ids=["dry", "wrong token", "key in params", "call at import", "other path"],
)
def test_what_is_not_served_is_said_and_costs_nothing(
    plugin, model, source, setting, code, message
):
    keys = model.live[setting == "provider=dry" :]
    outcome = plugin("strategy", PLAIN + source, *keys, setting, code=code)
    assert message in outcome.out + outcome.err and not model.requests


@pytest.mark.slow
def test_a_reply_may_be_cut_by_the_clients_limit_and_not_by_ours(plugin, model):
    model.finish = "length"
    limits = "strategy.params.max_tokens=50,5000", "case.max_queries=1"
    own, ours = reports(plugin("strategy", PLAIN, "-m", *model.live, *limits, code=3))
    assert [request["max_tokens"] for request in model.requests] == [50, 2048]
    assert own["status"] == "complete"
    assert "raise provider.max_tokens" in ours["system"]["errors"][0]["message"]
