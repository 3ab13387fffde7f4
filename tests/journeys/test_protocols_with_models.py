import json
import sys

import pytest

from tests.journeys.test_protocols import BUDAPEST, CHECKS, GOOD, PICK, as_json, failed, statuses
from tests.model_server import ModelServer, Response, failure

AWAITING = ("awaiting-owner-review", "pending-owner-review")
REPLAY = ("provider=replay", "provider.cassette=calls.jsonl")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789")
    with ModelServer(chat=lambda body: as_json("Run Lola Run")) as started:
        yield started


def asked(request):
    return "\n".join(message["content"] for message in request.body["messages"])


def titles_in(request):
    lines = asked(request).splitlines()
    return [line.removeprefix("Title: ") for line in lines if line.startswith("Title: ")]


@pytest.mark.parametrize("strategy", ["llm_pick", "bridge_fit"])
def test_a_live_run_is_one_call_and_replays(cli, server, strategy):
    job = ("case=duo", f"strategy={strategy}")
    live = cli(*job, *server.live(max_calls=5))
    assert (server.calls, live.json["provider"]["calls"]) == (1, 1)
    assert statuses(live) == AWAITING
    replay = cli(*job, *REPLAY)
    assert (server.calls, replay.json["provider"]["calls"]) == (1, 0)
    assert replay.json["fingerprints"]["results"] == live.json["fingerprints"]["results"]


def test_no_call_without_approval_or_for_a_broken_protocol(cli, server):
    assert "max_calls" in cli("case=duo", *server.live(), code=2).err
    cli("case=duo", "case.candidates.0.fields.minutes=200", *server.live(max_calls=1), code=1)
    assert server.calls == 0


@pytest.mark.parametrize("strategy", ["llm_pick", "bridge_fit"])
def test_the_model_is_told_the_protocol_and_not_the_roles(cli, server, strategy):
    job = ("case=duo", f"strategy={strategy}", "drift=none", *server.live(max_calls=1))
    cli(*job)
    cli(*job, "case.candidates.0.role=valid", "case.candidates.1.signals.sam=[hidden]", code=1)
    first, second = server.requests
    assert first.body == second.body
    for words in ("easy evening at home", "Amélie", "kinetic", "no horror", "125", "minutes: 81"):
        assert words in asked(first)
    has_evidence = "fit to Sam: 1 of 5 wishes (stylish)" in asked(first)
    assert has_evidence == (strategy == "bridge_fit")


@pytest.mark.parametrize("strategy", ["llm_pick", "bridge_fit"])
@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (json.loads(BUDAPEST.read_text()), {"bridge-selection"}),
        (as_json("Amélie"), PICK),
        ('{"title": "Run Lola Run", ', CHECKS),
        ("Run Lola Run. " + GOOD, PICK | {"response-shape"}),
        ("[]", CHECKS),
    ],
)
def test_a_poor_reply_fails_checks_and_is_not_asked_again(cli, server, strategy, reply, expected):
    server.chat = lambda body: reply
    outcome = cli("case=duo", f"strategy={strategy}", *server.live(max_calls=5), code=1)
    assert failed(outcome) == expected
    assert outcome.json["status"] == "automated-checks-failed"
    assert server.calls == 1


def test_a_failed_call_is_incomplete_and_measures_nothing(cli, server):
    server.script.append(failure(400))
    outcome = cli("case=duo", *server.live(max_calls=1), code=3)
    assert statuses(outcome) == ("incomplete", "not-run")
    assert outcome.measures["checks_passed"] is None


@pytest.mark.slow
def test_shuffling_exposes_a_model_that_takes_the_first_candidate(cli, server):
    server.chat = lambda body: as_json(titles_in(server.requests[-1])[0])
    job = ("case=duo", "strategy.shuffle=true", "drift=none", *server.live(max_calls=1))
    runs = [cli(*job, f"seed={seed}", code=None) for seed in (1, 2, 3, 4, 1)]
    orders = list(map(titles_in, server.requests))
    assert orders[0] == orders[-1]
    assert len({order[0] for order in orders}) > 1
    for run, order in zip(runs, orders, strict=True):
        assert run.queries[0]["evidence"] == {"presented": order, "picked_position": 1}


PICKER = f"""
    import json, sys
    from recoeval import Response

    def as_list(query, candidates):
        assert [person["name"] for person in query.profiles["people"]] == ["Alex", "Sam"]
        assert "role" not in repr(query)
        return Response(sorted(candidates), text={GOOD!r})

    def as_text(query, candidates):
        return Response([], text={as_json("Baby Driver")!r})

    def as_object(query, candidates):
        return {as_json("Baby Driver")}

    if __name__ == "__main__":
        for line in sys.stdin:
            print(json.dumps({{"items": ["Baby Driver"], "text": {GOOD!r}}}), flush=True)
"""


@pytest.mark.parametrize("function", ["as_list", "as_text", "as_object"])
def test_the_users_function_runs_under_the_protocol(cli, function):
    cli.write("picker.py", PICKER)
    outcome = cli("case=duo", "strategy=python", f"strategy.target=picker:{function}")
    assert statuses(outcome) == AWAITING


def test_the_users_program_runs_under_the_protocol(cli):
    cli.write("picker.py", PICKER.replace("from recoeval import Response", ""))
    outcome = cli("case=duo", "strategy=command", f"strategy.argv=[{sys.executable},picker.py]")
    assert statuses(outcome) == AWAITING


@pytest.mark.parametrize(
    "body", [{"items": ["Baby Driver"], "text": GOOD}, json.loads(as_json("Baby Driver"))]
)
def test_the_users_service_runs_under_the_protocol(cli, server, body):
    server.script.append(Response(body))
    assert statuses(cli("case=duo", "strategy=http", f"strategy.url={server.url}")) == AWAITING
    sent = json.dumps(server.requests[0].body)
    assert "kinetic" in sent
    assert "pick_among" not in sent
    assert '"role"' not in sent
