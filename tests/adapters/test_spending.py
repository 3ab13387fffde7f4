"""The proxy under default settings, with both vendors' real clients and a server for each."""

import json
import os
import re
import shlex
import sys

import pytest

import recoeval
from recoeval.providers.served.relayed import ANTHROPIC, OPENAI, VENDORS, destination
from tests.adapters.conftest import SHOP
from tests.model_server import ModelServer, failure, message, response
from tests.support import commit_all

OPENAI_KEY, ANTHROPIC_KEY = "sk-real-0123456789abcdef", "sk-ant-real-fedcba9876543210"
LIVE = "provider=live", "provider.max_calls=99"
MINE = "strategy=python", "strategy.target=mine:target"
PRICES = "provider.max_usd=1", "provider.prices={input:2,output:10}"


@pytest.fixture
def no_variables(monkeypatch):
    for vendor in VENDORS:
        for name in (*vendor.url_names, *vendor.key_names):
            monkeypatch.delenv(name, raising=False)


@pytest.fixture
def gpt(no_variables, monkeypatch):
    """Both vendors' addresses lead here, so code that got past the proxy would be counted."""
    with ModelServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.removesuffix("/v1"))
        monkeypatch.setenv("OPENAI_API_KEY", OPENAI_KEY)
        yield server


@pytest.fixture
def claude(gpt, monkeypatch):
    with ModelServer() as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.removesuffix("/v1"))
        monkeypatch.setenv("ANTHROPIC_API_KEY", ANTHROPIC_KEY)
        yield server


CLIENTS = """
import asyncio
import anthropic, openai

gpt, claude = openai.OpenAI(), anthropic.Anthropic()
MESSAGES = [{"role": "user", "content": "Hi"}]

async def streamed():
    async with openai.AsyncOpenAI() as gpt, anthropic.AsyncAnthropic() as claude:
        async with gpt.responses.stream(model="r", input="Hi") as stream:
            deltas = [e.delta async for e in stream if e.type == "response.output_text.delta"]
            whole = await stream.get_final_response()
        assert deltas == [whole.output_text] and whole.output[2].arguments == '{"id":7}'
        async with claude.messages.stream(model="c", max_tokens=60, messages=MESSAGES) as stream:
            texts = [text async for text in stream.text_stream]
            final = await stream.get_final_message()
        thought, _, call = final.content
        assert (thought.thinking, thought.signature, call.input) == ("Hm.", "signed", {"id": 7})
        assert (final.stop_reason, final.usage.output_tokens) == ("tool_use", 20)
        return deltas + texts

def target(query, candidates):
    asked = {"model": "g", "messages": MESSAGES, "temperature": 0.5, "max_tokens": 50}
    beta = claude.beta.messages.create(model="c", max_tokens=60, messages=MESSAGES, betas=["b-1"])
    texts = [
        gpt.chat.completions.create(**asked).choices[0].message.content,
        gpt.responses.create(model="r", input="Hi", max_output_tokens=70).output_text,
        beta.content[1].text,
        *asyncio.run(streamed()),
    ]
    assert len(gpt.embeddings.create(model="e", input="Hi").data[0].embedding) == 64
    return {"items": ["a"], "text": " ".join(texts)}
"""


def test_both_vendors_clients_are_served_counted_and_replayed(plugin, gpt, claude, monkeypatch):
    gpt.chat = claude.chat = lambda body: body["model"]
    prices = "{g:{input:1,output:0},r:{input:0,output:1},c:{input:1000,output:0},e:{embedding:1}}"
    others = "provider.model=judge", "provider.temperature=1", f"provider.model_prices={prices}"
    one = "case.max_queries=1"
    live = plugin("strategy", CLIENTS, one, *LIVE, "provider.max_usd=9", *others)
    assert live.queries[0]["text"] == "g r c r c"
    chat, whole, streamed, _ = (request.body for request in gpt.requests)
    assert chat | {"messages": 0} == {
        "model": "g",
        "messages": 0,
        "temperature": 0.5,
        "max_tokens": 50,
    }
    assert (whole["max_output_tokens"], streamed["max_output_tokens"]) == (70, 2048)
    assert {request.headers["Authorization"] for request in gpt.requests} == {
        f"Bearer {OPENAI_KEY}"
    }
    assert [request.headers["x-api-key"] for request in claude.requests] == [ANTHROPIC_KEY] * 2
    assert {"anthropic-version", "anthropic-beta"} <= claude.requests[0].headers.keys()
    assert ANTHROPIC_KEY not in repr(gpt.requests) and OPENAI_KEY not in repr(claude.requests)
    provenance = json.loads(live.read("provenance.json"))
    assert provenance["tokens"] == {"input": 510, "output": 100}
    # Each of Anthropic's replies read 100 tokens, and wrote 40 of them at 1.25 times the price.
    assert provenance["cost_usd"] == pytest.approx((100 + 40 + 2 * 110_000 + 10) / 1e6)
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name)
    replay = plugin("strategy", CLIENTS, one, "provider=replay")
    assert replay.json["fingerprints"] == live.json["fingerprints"]
    assert (gpt.calls, claude.calls) == (4, 2)


# Without the clients, which are slow to import. It hides every failure.
PLAIN = """
import json, os, sys, urllib.error, urllib.request
URL, KEY = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]
print("imported", file=open(os.environ.get("IMPORTS", os.devnull), "a"))

def ask(text, path="/chat/completions", key=KEY, **more):
    body = {"model": os.environ.get("MODEL", "big"), "messages": [{"content": text}]}
    data = json.dumps(body | more).encode()
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    try:
        urllib.request.urlopen(urllib.request.Request(URL + path, data, headers))
    except urllib.error.HTTPError:
        pass
    return ["a"]

def target(query, candidates, **more):
    return ask(query.text, **more)

def measure(query, response, judgments):
    return len(ask("Grade this."))

if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps({"items": ask(json.loads(line)["text"])}), flush=True)
"""
COMMAND = "strategy=command", f"strategy.argv=[{sys.executable},mine.py]"


@pytest.mark.parametrize("system", [MINE, COMMAND, (*MINE, "strategy.params.key=mine")])
def test_an_unapproved_call_fails_the_run_and_the_printed_command_approves_it(
    cli, shop, gpt, system
):
    cli.write("mine.py", PLAIN)
    refused = shop(*system, "provider=offline", code=3)
    assert gpt.calls == 0
    approving = shlex.split(re.search("`python -m recoeval (.*?)`", refused.err)[1])
    assert cli(*approving).json["provider"]["calls"] == gpt.calls == 5
    cli(*approving[:-1], "provider.max_calls=3", code=3)
    assert gpt.calls == 8
    shop(*system, "provider.proxy=false")
    assert gpt.calls == 13


def test_a_measures_own_client_needs_approval_too(cli, shop, gpt):
    cli.write("mine.py", PLAIN)
    job = "retriever=bm25", "measures=[mine:measure]"
    assert "provider.max_calls" in shop(*job, code=3).err and gpt.calls == 0
    assert shop(*job, *LIVE).json["provider"]["calls"] == gpt.calls > 0


@pytest.mark.parametrize("handler", ["pass", "raise"])
def test_a_call_at_import_is_not_sent(plugin, gpt, handler):
    outcome = plugin("strategy", PLAIN.replace("pass", handler) + "ask('index')", code=2)
    assert "while it was imported" in outcome.err and "provider=live" in outcome.err
    assert gpt.calls == 0


def test_a_system_that_calls_no_model_is_the_same_under_the_proxy(cli, shop, gpt, monkeypatch):
    monkeypatch.setenv("IMPORTS", str(cli.home / "imports"))
    idle = 'assert "ANTHROPIC_API_KEY" not in os.environ\ndef ask(text): return ["a"]'
    cli.write("mine.py", PLAIN + idle)
    without = shop(*MINE, "drift=local", "provider.proxy=false")
    proxied = shop(*MINE, "drift=local")
    assert proxied.json == without.json and proxied.verdict["status"] == "unchanged"
    assert len((cli.home / "imports").read_text().split()) == 2


def test_another_model_is_neither_unchanged_nor_replayed(cli, shop, gpt, monkeypatch):
    cli.write("mine.py", PLAIN)
    job = *MINE, "drift=local"
    shop(*job, *LIVE, "provider.model=big")
    assert shop(*job, "provider=replay").verdict["status"] == "unchanged"
    monkeypatch.setenv("MODEL", "cheap")
    assert "the cassette has no reply" in shop(*job, "provider=replay", code=3).out
    switched = shop(*job, *LIVE, "provider.model=big", "provider.reuse=true")
    assert [request.body["model"] for request in gpt.requests] == ["big"] * 5 + ["cheap"] * 5
    assert "Unchanged" not in switched.read("summary.md")
    assert "calls other models" in switched.read("summary.md")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (["strategy.params.path=/images/generations"], "does not serve /images/generations"),
        (["strategy.params={path:/responses,background:true}"], "cannot be capped"),
        ([*PRICES, "provider.model=small"], "without a price for the model big"),
        ([*PRICES, "strategy.params={path:/embeddings,input:a}"], "without a price"),
        ([*PRICES, "strategy.params.tools=[{type:web_search}]"], "the server's tool web_search"),
        ([*PRICES, "strategy.params={path:/responses,previous_response_id:r}"], "previous_resp"),
        ([*PRICES, "strategy.params.messages=[{content:[{source:{url:a.png}}]}]"], "a link to"),
    ],
)
def test_what_cannot_be_capped_is_refused(plugin, gpt, settings, said):
    assert said in plugin("strategy", PLAIN, *LIVE, *settings, code=3).out
    assert gpt.calls == 0


def test_prices_without_a_name_are_those_of_one_model(plugin, gpt):
    plugin("strategy", PLAIN, "-m", *LIVE, *PRICES, "strategy.params.model=first,second", code=3)
    assert [request.body["model"] for request in gpt.requests] == ["first"] * 5


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        ("/messages", message("", stop_reason="max_tokens")),
        ("/responses", response("", incomplete_details={"reason": "max_output_tokens"})),
    ],
)
def test_a_reply_that_our_limit_cut_fails(plugin, gpt, path, reply):
    gpt.chat = lambda body: reply
    outcome = plugin("strategy", PLAIN, *LIVE, f"strategy.params.path={path}", code=3)
    assert "raise provider.max_tokens" in outcome.out


def test_workers_share_the_cap(cli, shop, gpt):
    cli.write("mine.py", PLAIN)
    sweep = "-m", *MINE, "seed=1,2", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    shop(*sweep, "provider=live", "provider.max_calls=7", process=True, code=3)
    assert gpt.calls == 7


def test_the_old_side_and_its_timing_spend_only_what_today_approves(cli, shop, gpt):
    job = "\n".join(["# @package _global_", "defaults:", "- override /strategy: python", "{}"])
    rest = "strategy: {target: 'mine:target'}"
    cli.write("experiments/own.yaml", job.format(rest + "\nprovider: {proxy: false}"))
    cli.write("mine.py", PLAIN)
    commit_all(cli.home)
    cli.write("experiments/own.yaml", job.format(rest))
    gate = "experiment=own", "drift=gate", "drift.against=HEAD", "measures=[mrr,mine:measure]"
    shop(*gate, code=3)
    assert gpt.calls == 0
    cli.write("experiments/own.yaml", job.format("- override /provider: live\n" + rest))
    assert shop(*gate, "provider.max_calls=99").verdict["status"] == "unchanged"
    compared = gpt.calls
    shop(*gate, f"provider.max_calls={compared + 3}", "drift.latency=1000", code=1)
    assert gpt.calls == 2 * compared + 3
    assert "latency" in json.dumps(
        shop(*gate, "provider.max_calls=999", "drift.latency=1000").verdict
    )


IN_PROCESS = """
import openai
early, late = openai.OpenAI(), []

def target(query, candidates):
    late[:] = late or [openai.OpenAI()]
    for client in (early, *late):
        try:
            client.responses.create(model="r", input=query.text)
        except openai.OpenAIError:
            pass
    return ["a"]
"""


def test_the_callers_own_clients_are_capped_and_then_given_back(cli, shop, gpt, monkeypatch):
    cli.write("mine.py", IN_PROCESS)
    monkeypatch.syspath_prepend(cli.home)
    import mine

    names = [name for vendor in VENDORS for name in (*vendor.url_names, *vendor.key_names)]
    before = {name: os.environ.get(name) for name in (*names, "no_proxy", "NO_PROXY")}
    assert recoeval.run(*SHOP, *MINE).exit_code == 3 and gpt.calls == 0
    assert recoeval.run(*SHOP, *MINE, *LIVE)["provider"]["calls"] == gpt.calls == 10
    assert {name: os.environ.get(name) for name in before} == before
    for client in (mine.early, *mine.late):
        client.responses.create(model="r", input="After the run")
    assert [f"Bearer {OPENAI_KEY}" in one.headers.values() for one in gpt.requests] == [True] * 12


def test_the_child_of_a_calling_program_is_served_run_after_run(cli, shop, gpt, monkeypatch):
    monkeypatch.setenv("IMPORTS", str(cli.home.parent / f"{cli.home.name}.imports"))
    cli.write("mine.py", PLAIN)
    codes = [recoeval.run(*SHOP, *MINE, *more).exit_code for more in ((), LIVE, ())]
    assert (codes, gpt.calls) == ([3, 0, 3], 5)


TO_OPENAI = "https://api.openai.com/v1", "OPENAI_API_KEY"
TO_ANTHROPIC = "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"
GATEWAY, LOCAL = "https://gateway.invalid/v1", "http://127.0.0.1:9/v1"


@pytest.mark.parametrize(
    ("provider", "expected"),
    [
        ((None, "OPENAI_API_KEY"), [TO_OPENAI, TO_ANTHROPIC]),
        ((None, "ANTHROPIC_API_KEY"), [TO_OPENAI, TO_ANTHROPIC]),
        (TO_OPENAI, [TO_OPENAI, TO_ANTHROPIC]),
        (TO_ANTHROPIC, [TO_OPENAI, TO_ANTHROPIC]),
        ((TO_ANTHROPIC[0], "OPENAI_API_KEY"), [TO_OPENAI, TO_ANTHROPIC]),
        ((GATEWAY, "MY_KEY"), [(GATEWAY, "MY_KEY"), TO_ANTHROPIC]),
        ((LOCAL, "OPENAI_API_KEY"), [(LOCAL, "OPENAI_API_KEY"), (LOCAL, "ANTHROPIC_API_KEY")]),
    ],
)
def test_a_key_is_never_meant_for_the_other_vendors_host(no_variables, provider, expected):
    assert [destination(vendor, *provider) for vendor in (OPENAI, ANTHROPIC)] == expected


def test_the_providers_server_gets_no_calls_of_the_other_vendor(plugin, gpt, claude):
    plugin("strategy", PLAIN, *LIVE, f"provider.base_url={claude.url}")
    assert (gpt.calls, claude.calls) == (5, 0)
    plugin(
        "strategy", PLAIN, *LIVE, f"provider.base_url={gpt.url}", "strategy.params.path=/messages"
    )
    assert (gpt.calls, claude.calls) == (5, 5) and OPENAI_KEY not in repr(claude.requests)


@pytest.mark.parametrize("path", ["/messages", "/responses"])
@pytest.mark.parametrize("said", ["temperature is out of range", "maximum context length is 8"])
def test_a_rejected_request_gives_the_servers_message(plugin, gpt, path, said):
    gpt.script += [failure(400, said)] * 50
    assert said in plugin("strategy", PLAIN, *LIVE, f"strategy.params.path={path}", code=3).out
