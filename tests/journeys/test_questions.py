import json

import pytest

from recoeval.commands.questions.drafts import Asked, Draft, DroppedError, check_wording
from tests.cases.documents import write_handbook
from tests.cases.test_qa import lines
from tests.model_server import ModelServer
from tests.providers.llama_cpp.record_questions import CASSETTE, LIVE_RUN, draft

BIRDS = ["kite", "heron", "wren", "tern", "owl", "rook", "swift", "crane"]
TO = "--to", "q.jsonl"


def rows(cli, name="q.jsonl"):
    return list(map(json.loads, (cli.home / name).read_text("utf-8-sig").splitlines()))


@pytest.fixture
def birds(cli):
    text = "The {0} nests in tower {1} of the castle. Each {0} lays {1} speckled eggs in spring."
    documents = [{"id": bird, "text": text.format(bird, at)} for at, bird in enumerate(BIRDS, 2)]
    return "questions", lines(cli.home / "birds.jsonl", documents).name


def model(body):
    request = json.loads(body["messages"][1]["content"])
    if "about" not in request:
        return {"answered": False}
    _, bird, verb, *_ = request["about"].split()
    others = [passage["text"].split(". ")[0] for passage in request["passages"][1:]]
    question = f"What number goes with how a {bird} {verb}?"
    return {"question": question, "answer": "some", "quotes": [request["about"], *others]}


@pytest.mark.slow
def test_from_mixed_documents_to_a_gate_in_four_commands(cli):
    write_handbook(cli.home / "handbook")

    def chat(body):
        about = json.loads(body["messages"][1]["content"])["about"]
        *words, answer = about.split()
        return {"question": f"{' '.join(words[::-1])}?", "answer": answer, "quotes": [about]}

    with ModelServer(chat=chat) as server:
        cli("questions", "handbook", "--count", 2, *TO, *server.live(max_calls=9))
    named = {row["relevant"][0]["id"] for row in rows(cli)}
    assert len(named) == 2 and named < {"leave.pdf", "pay.docx", "travel.html"}
    job = "case=qa", "case.path=q.jsonl", "case.corpus=handbook", "strategy=agentic", "judge=proxy"
    run = cli(*job)
    assert run.measures["quote_recall@1"] == 1 and "model-written" in run.json["observations"][0]
    cli("accept")
    assert cli(*job, "drift=gate").verdict["status"] == "unchanged"
    assert (
        cli(*job, "drift=gate", "retriever.chunk_size=3", code=1).verdict["status"] == "regressed"
    )


def test_it_needs_a_chat_model(cli, birds):
    assert "provider=live" in cli(*birds, *TO, code=2).err
    assert not (cli.home / "q.jsonl").exists()


@pytest.fixture
def live():
    with ModelServer(chat=model) as server:
        yield server.live(max_calls=99)


def test_running_again_keeps_edits_and_deletions(cli, birds, live):
    birds = *birds, *live
    cli(*birds, "--count", 4, *TO)
    first, second, *deleted = rows(cli)
    edited = b"\xef\xbb\xbf" + b"\r\n".join(
        json.dumps(row).encode() for row in (first | {"question": "Mine?", "note": "ok"}, second)
    )
    (cli.home / "q.jsonl").write_bytes(edited)
    assert cli(*birds, "--count", 50, *TO).json["total"] == 14
    assert (cli.home / "q.jsonl").read_bytes().startswith(edited + b"\r\n{")
    assert not {row["id"] for row in deleted} & {row["id"] for row in rows(cli)}
    assert "no further sentence" in cli(*birds, *TO, code=3).err


def test_a_model_is_planned_recorded_and_replayed(cli, birds):
    planned = cli(*birds, "--count", 8, *TO, "provider=dry").json["planned_calls"]
    assert not (cli.home / "q.jsonl").exists()
    with ModelServer(chat=model) as server:
        cli(*birds, "--count", 8, *TO, *server.live(max_calls=planned))
    assert server.calls == 9
    kinds = {"direct", "paraphrased", "two-document", "unanswerable"}
    assert {row["kind"] for row in rows(cli)} == kinds
    assert {(row["origin"], row["model"]) for row in rows(cli)} == {("model-written", "test-model")}
    cli(*birds, "--count", 8, "--to", "r.jsonl", "provider=replay", "provider.cassette=calls.jsonl")
    assert rows(cli, "r.jsonl") == rows(cli)
    report = cli("case=qa", "case.path=q.jsonl", "case.corpus=birds.jsonl").json
    assert set(report["case"]["slices"]) == {f"kind={kind}" for kind in kinds}


def test_the_cap_stops_it_and_what_was_paid_for_is_kept(cli, birds):
    with ModelServer(chat=model) as server:
        run = cli(*birds, "--count", 8, *TO, *server.live(max_calls=3, concurrency=1), code=3)
        assert (server.calls, len(rows(cli))) == (3, 3) and "max_calls" in run.err
        cli.write("table.jsonl", "question,answer\n")
        cli(*birds, "--to", "table.jsonl", *server.live(max_calls=3), code=2)
        assert server.calls == 3


def test_an_invented_quote_is_never_written(cli, birds):
    with ModelServer(chat=lambda body: model(body) | {"quotes": ["nests in a barn"]}) as server:
        run = cli(*birds, "--count", 1, *TO, *server.live(max_calls=9), code=3)
    assert run.json["dropped"] == {"the quote is not in the document": 2}
    assert not (cli.home / "q.jsonl").exists()


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("Staff get how many days of paid leave in each year?", "copies"),
        ("Why are there 28 days off?", "gives its answer away"),
        ("According to the passage, how long is leave?", "beside its passage"),
        ("How many holidays do employees get?", "nearly the same"),
    ],
)
def test_poor_questions_are_dropped(question, reason):
    asked = Asked()
    asked.add("How many holidays does an employee get?", [], [])
    with pytest.raises(DroppedError, match=reason):
        check_wording(question, "28", ["Staff get 28 days of paid leave in each year."])
        asked.add_new(Draft("direct", question, "28"))


def test_the_run_that_a_real_llama_server_answered_replays(cli):
    replayed = draft(cli, "provider=replay", f"provider.cassette={CASSETTE}")
    assert replayed == json.loads(LIVE_RUN.read_text(encoding="utf-8"))
    assert replayed["rows"] and replayed["dropped"]
