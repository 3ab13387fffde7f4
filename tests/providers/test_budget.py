import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from recoeval.model.errors import IncompleteError, InputError
from recoeval.providers.served.budget import Budget
from tests.model_server import Response, completion, failure

KEY = "sk-test-0123456789abcdefghij"


def ask(provider, text):
    try:
        return provider.chat([{"role": "user", "content": str(text)}])
    except IncompleteError as error:
        return error


def test_no_call_is_made_without_approval(cli, server):
    assert "provider.max_calls" in cli("case=duo", *server.live(), code=2).err
    assert "provider.prices" in cli("case=duo", *server.live(max_calls=1, max_usd=1), code=2).err
    cli("case=duo", *server.live(max_calls=0), code=3)
    dry = cli("case=duo", "provider=dry", *server.live(max_calls=9)[1:], "repeats=3")
    assert dry.json["provider"]["planned_calls"] == {"chat": 3, "total": 3}
    assert server.calls == 0


def test_a_live_run_is_one_call_whose_tokens_and_cost_are_recorded(cli, server):
    prices = ["provider.prices.input=2", "provider.prices.output=10"]
    run = cli("case=duo", *server.live(max_calls=5), *prices)
    provenance = json.loads(run.read("provenance.json"))
    assert (server.calls, run.json["provider"]) == (1, {"mode": "live", "calls": 1})
    assert provenance["tokens"] == {"input": 100, "output": 20}
    assert provenance["cost_usd"] == pytest.approx(0.0004)


def test_retries_come_out_of_the_budget(cli, server):
    server.chat = lambda body: failure(500, Retry_After="0")
    run = cli("case=duo", *server.live(max_calls=2, retries=9), code=3)
    message = run.json["system"]["errors"][0]["message"]
    assert server.calls == 2
    assert "HTTP 500" in message
    assert "the budget ran out" in message


@pytest.mark.parametrize("launcher", [[], ["hydra/launcher=joblib", "hydra.launcher.n_jobs=3"]])
def test_one_budget_covers_a_sweep(cli, server, launcher):
    sweep = ["-m", "case=duo", "seed=range(6)", *server.live(max_calls=4), *launcher]
    jobs = cli.process(*sweep, code=3).json["jobs"]
    assert sorted(job["outcome"] for job in jobs) == ["incomplete"] * 2 + ["ok"] * 4
    assert server.calls == sum(job["report"]["provider"]["calls"] for job in jobs) == 4
    assert len((cli.home / "calls.jsonl").read_text().splitlines()) == 4


def test_racing_workers_get_exactly_the_budget_and_a_dead_one_frees_nothing(tmp_path):
    Budget(tmp_path, 100, None).reserve(0)

    def spend(_):
        budget, granted = Budget(tmp_path, 100, None), 0
        with pytest.raises(IncompleteError):
            while True:
                budget.reserve(0)
                granted += 1
        return granted

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(spend, range(8))) == 99


def test_the_cap_in_dollars_holds_and_unused_reservations_return(server, live):
    # A call may cost $1.00 at most, and does cost $0.20: the eighth could take it to $2.40.
    provider = live(max_usd=2.3, max_tokens=100, prices={"input": 0, "output": 10_000})
    replies = provider.map(lambda number: ask(provider, number), range(20))
    assert server.calls == 7
    assert provider.usage().usd == pytest.approx(1.4)
    assert sum("provider.max_usd" in str(reply) for reply in replies) == 13


def test_a_call_of_unknown_cost_is_counted_at_its_most(server, live):
    server.chat = lambda body: Response({"choices": completion("Hello").body["choices"]})
    provider = live(max_usd=2.3, max_tokens=100, prices={"input": 0, "output": 10_000})
    provider.map(lambda number: ask(provider, number), range(5))
    assert (server.calls, provider.usage().usd) == (2, 2.0)
    assert "charged at the maximum: 2" in provider.observations()[0]


def test_a_cap_in_dollars_stops_a_service_that_has_no_price(server, live):
    with pytest.raises(InputError, match=r"prices\.embedding"):
        live(max_usd=1, prices={"input": 1, "output": 1}).embed(["text"])
    assert server.calls == 0


@pytest.mark.parametrize(
    "response",
    [
        failure(401, "x" * 285 + f" {KEY} is wrong"),
        completion({"title": "Baby Driver", "description": f"Your key is {KEY}"}),
        completion(None, refusal=KEY),
        Response(KEY.encode()),
    ],
)
def test_the_key_is_in_no_file_and_no_message(cli, server, monkeypatch, response):
    monkeypatch.setenv("MY_KEY", KEY + "\n")
    server.script.append(response)
    run = cli("case=duo", *server.live(max_calls=1, api_key_env="MY_KEY"), code=None)
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    written = [path.read_text() for path in cli.home.rglob("*") if path.is_file()]
    assert not [text for text in [run.out, run.err, *written] if KEY[:12] in text]


def test_a_key_in_the_config_is_refused_and_not_shown(cli, server):
    for setting in (
        {"api_key_env": KEY + "a"},
        {"base_url": server.url.replace("//", f"//u:{KEY[::-1]}@")},
    ):
        run = cli("case=duo", *server.live(max_calls=1, **setting), code=2)
        assert KEY not in run.err
        assert KEY[::-1] not in run.err
    assert server.calls == 0


def test_the_cap_and_the_cassette_of_a_live_run_are_valid_for_a_replay(cli, server):
    prices = ["provider.prices.input=1", "provider.prices.output=1"]
    keys = [*server.live(max_calls=1, embedding_batch=8)[1:], *prices]
    cli("case=duo", "provider=live", *keys, "provider.max_usd=0.0001", code=3)
    assert server.calls == 0
    cli("case=duo", "provider=live", *keys, "provider.max_usd=1")
    cli("case=duo", "provider=replay", *keys, "provider.max_usd=0.0001")
    assert server.calls == 1


def in_company(server, reply, seconds=0.1):
    """Holds a reply until another request is in flight, if one comes."""
    deadline = time.monotonic() + seconds
    while server.in_flight < 2 and server.most_in_flight < 2 and time.monotonic() < deadline:
        time.sleep(0.005)
    return reply


def with_tokens(count, finish_reason="stop"):
    usage = {"prompt_tokens": 1, "completion_tokens": count}
    return Response(completion("Hello", finish_reason).body | {"usage": usage})


def test_short_replies_do_not_show_that_the_server_keeps_the_limit(server, live):
    server.script += [with_tokens(5), with_tokens(9, "length")]
    server.chat = lambda body: in_company(server, with_tokens(10_000))
    jobs = [live(max_usd=0.1, max_tokens=100, prices={"input": 0, "output": 10}) for _ in range(3)]
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(ask, jobs * 4, range(12)))
    assert (server.calls, server.most_in_flight) == (3, 1)


def test_requests_go_side_by_side_once_a_reply_was_cut_at_the_limit(server, live):
    server.script.append(with_tokens(100, "length"))
    server.chat = lambda body: in_company(server, "Hello", 20)
    first, second = (
        live(max_usd=9, max_tokens=100, prices={"input": 0, "output": 1}) for _ in "ab"
    )
    ask(first, 0)
    assert second.map(lambda number: ask(second, number), [1, 2]) == ["Hello"] * 2
    assert server.most_in_flight == 2


def test_workers_pass_the_cap_by_one_reply_at_most(cli, server):
    server.chat = lambda body: in_company(server, with_tokens(10_000), 3)
    cap = server.live(max_calls=9, max_usd=0.1, max_tokens=100, prices="{input:0,output:10}")
    workers = "hydra/launcher=joblib", "hydra.launcher.n_jobs=3"
    cli.process("-m", "case=duo", "seed=range(3)", *cap, *workers, code=3)
    assert server.calls == 1
