import json
from itertools import count

import pytest

from tests.model_server import Response, completion
from tests.providers.llama_cpp.record import CASSETTE, LIVE_RUN

REPLAY = ["provider=replay", "provider.cassette=calls.jsonl"]


@pytest.fixture
def varying(server):
    """A model that never says the same thing twice."""
    pick, numbers = server.chat(None), count()
    server.chat = lambda body: pick | {"description": f"{pick['description']} {next(numbers)}"}
    return server


def lines(cli):
    return (cli.home / "calls.jsonl").read_text().splitlines()


def test_a_replay_needs_only_the_cassette_and_meets_the_live_runs_baseline(cli, server):
    live = cli("case=duo", *server.live(max_calls=1, temperature=0.3), "provider.options.seed=1")
    cli("accept")
    replay = cli("case=duo", *REPLAY, "drift=gate")
    assert replay.json["fingerprints"] == live.json["fingerprints"]
    assert (server.calls, replay.json["provider"]["calls"]) == (1, 0)
    (line,) = lines(cli)
    assert json.loads(line)["request"] == server.requests[0].body
    assert (server.requests[0].body["temperature"], server.requests[0].body["seed"]) == (0.3, 1)
    assert "127.0.0.1" not in line


@pytest.mark.parametrize(
    "change",
    ["provider.model=other", "provider.temperature=1", "strategy.shuffle=true", "repeats=2"],
)
def test_a_miss_is_incomplete_and_never_a_call(cli, server, change):
    cli("case=duo", *server.live(max_calls=1))
    run = cli("case=duo", "provider=replay", *server.live(max_calls=9)[1:], change, code=3)
    assert "the cassette has no reply" in run.json["system"]["errors"][0]["message"]
    assert server.calls == 1


def test_repeats_are_paid_for_measured_and_replayed(cli, varying):
    live = cli("case=duo", *varying.live(max_calls=3), "repeats=3")
    assert (varying.calls, live.json["system"]["repeats"]["distinct_responses"]) == (3, 3)
    assert cli("case=duo", *REPLAY, "repeats=3").json["system"] == live.json["system"]


def test_jobs_that_sent_one_request_each_replay_their_own_reply(cli, varying):
    def results(*provider):
        jobs = cli("-m", "case=duo", "seed=1,2,3", *provider).json["jobs"]
        return [job["report"]["fingerprints"]["results"] for job in jobs]

    live = results(*varying.live(max_calls=3))
    assert len(set(live)) == 3
    assert results(*REPLAY) == live


def test_a_job_sends_an_identical_request_once(varying, live):
    provider = live()
    replies = provider.map(provider.chat, [[{"role": "user", "content": "Hello"}]] * 8)
    assert (len(set(replies)), varying.calls) == (1, 1)


def test_the_latest_recording_is_replayed(cli, varying):
    first, second = (cli("case=duo", *varying.live(max_calls=1)) for _ in range(2))
    assert cli("case=duo", *REPLAY).queries == second.queries != first.queries


def test_a_reply_that_was_cut_off_replays_as_the_same_failure(cli, server):
    server.script.append(completion('{"title": "Ba', "length"))
    live = cli("case=duo", *server.live(max_calls=1), code=3)
    assert cli("case=duo", *REPLAY, code=3).json["system"] == live.json["system"]


def test_a_killed_run_resumes_without_paying_again(cli, server):
    server.script += [completion(server.chat(None))] * 2 + [Response(hangs=True)]
    job = ["case=duo", "repeats=5", *server.live(max_calls=5, reuse="true")]
    with cli.start(*job) as child:
        try:
            assert server.hanging.wait(120)
        finally:
            child.kill()
    assert cli(*job).json["provider"]["calls"] == 3
    assert cli(*job).json["provider"]["calls"] == 0


@pytest.mark.parametrize("kept", [1, 40, -2])
def test_a_torn_last_line_loses_only_that_call(cli, server, kept):
    job = ["case=duo", "repeats=3", *server.live(max_calls=3, reuse="true")]
    cli(*job)
    *whole, last = lines(cli)
    (cli.home / "calls.jsonl").write_text("\n".join([*whole, last[:kept]]))
    resumed = cli(*job)
    assert resumed.json["provider"]["calls"] == 1
    assert "line 3" in resumed.err
    cli("case=duo", "repeats=3", *REPLAY)


def test_embeddings_replay_in_any_batches(cli, server):
    job = ["case=golden_qa", "retriever=naive", "strategy=as_is", "references=[]"]
    live = cli(*job, *server.live(max_calls=20))
    assert cli(*job, *REPLAY).json["fingerprints"] == live.json["fingerprints"]
    assert cli(*job, *REPLAY, "case.max_queries=3").json["status"] == "complete"
    planned = cli(*job, "provider=dry").json["provider"]["planned_calls"]
    assert planned["total"] == server.calls


@pytest.mark.slow
def test_a_cassette_may_lie_in_the_run_folder_and_have_windows_line_ends(cli, server):
    cli.process("case=duo", "output.dir=.", *server.live(max_calls=1))
    (cli.home / "calls.jsonl").write_bytes(f"\ufeff{lines(cli)[0]}\r\n\r\n".encode())
    cli("case=duo", *REPLAY)


def test_with_several_models_a_replay_asks_which(cli, varying):
    first = cli("case=duo", *varying.live(max_calls=1, model="small"))
    cli("case=duo", *varying.live(max_calls=1, model="large"))
    assert "provider.model=small; or provider.model=large" in cli("case=duo", *REPLAY, code=2).err
    assert cli("case=duo", *REPLAY, "provider.model=small").queries == first.queries


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,item\n1,2\n", "not a line of a cassette"),
        ('{"id": "q1", "question": "Why?"}\n', "not a line of a cassette"),
        ('{"format": 2}\n', "upgrade recoeval"),
    ],
)
def test_another_kind_of_file_is_neither_replayed_nor_appended_to(cli, server, content, message):
    path = cli.write("calls.jsonl", content)
    for provider in (REPLAY, server.live(max_calls=1)):
        assert message in cli("case=duo", *provider, code=2).err
    assert (path.read_text(), server.calls) == (content, 0)


def test_a_missing_cassette_is_bad_input(cli):
    assert "cannot read the cassette" in cli("case=duo", *REPLAY, code=2).err


def test_the_run_against_a_real_llama_cpp_server_replays(cli):
    live = json.loads(LIVE_RUN.read_text(encoding="utf-8"))
    run = cli("case=duo", "provider=replay", f"provider.cassette={CASSETTE}", code=None)
    assert run.code == live["exit"], (
        "after a change of prompt, run tests.providers.llama_cpp.record"
    )
    assert (run.json["status"], run.queries[0]["text"]) == (live["status"], live["text"])
    assert run.json["system"]["checks"] == live["checks"]
    assert live["checks"]["response-shape"]
