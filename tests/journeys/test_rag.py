import json

import pytest

from tests.model_server import ModelServer, failure

AGENT = ["case=golden_qa", "strategy=agentic", "case.max_queries=3", "drift=none"]


def model(body):
    """It searches once more, and then cites a real passage and a made-up one."""
    request = json.loads(body["messages"][1]["content"])
    if "searches" in request:
        return {"enough": len(request["searches"]) > 1, "query": "puffins"}
    if "ticket" in request["question"]:
        return {"answer": "", "citations": [], "abstained": True}
    return {"answer": "1642", "citations": [request["passages"][0]["id"], "x"], "abstained": False}


@pytest.mark.slow
def test_smoke_runs_four_jobs_and_gates_them(cli):
    jobs = cli("experiment=smoke").json["jobs"]
    systems = [job["report"]["system"] for job in jobs]
    assert [f"{system['retriever']}+{system['strategy']}" for system in systems] == [
        *("naive+as_is", "hybrid+as_is", "pathrag+as_is", "hybrid+agentic")
    ]
    assert {job["report"]["case"]["queries"] for job in jobs} == {3}
    assert None not in systems[3]["measures"].values()
    definitions = jobs[3]["report"]["definitions"]
    assert {name for name in definitions if definitions[name]["gated"]} == {
        "recall@5",
        "faithfulness",
    }
    assert definitions["faithfulness"]["label"] == "proxy"
    cli("accept")
    cli("experiment=smoke", "drift=gate")
    cli("experiment=smoke", "drift=gate", "strategy.passages=1", "retriever.depth=1", code=1)


@pytest.mark.slow
def test_each_retriever_finds_what_its_method_should(cli):
    """Only a path reaches the second hop, and only letter runs reach a misspelt word."""
    documents = {
        "mill": "The Harrow Mill was built by Edda Voss.",
        "voss": "Edda Voss grew up in Tornby.",
        "lamp": "A lighthouse stands on the cape.",
        **{f"other{n}": f"Barley field number {n} lies fallow." for n in range(8)},
    }
    questions = {"hop": "Hometown of whoever built the Harrow Mill?", "typo": "lighthuose"}
    case = {
        "corpus": [{"id": name, "text": text} for name, text in documents.items()],
        "queries": questions,
        "judgments": {"hop": ["voss"], "typo": ["lamp"]},
    }
    cli.write("island.py", f"def case():\n    return {case!r}\n")
    job = ["case=python", "case.target=island:case", "case.limit=2", "measures=[recall@2]"]

    def listed(retriever):
        return {
            line["query"]: line["items"] for line in cli(*job, f"retriever={retriever}").queries
        }

    assert listed("bm25") == {"hop": ["mill"], "typo": []}
    assert listed("pathrag")["hop"] == ["mill", "voss"]
    assert listed("naive")["typo"][0] == "lamp"
    fused = listed("hybrid")
    assert (fused["hop"][0], fused["typo"][0]) == ("mill", "lamp")


def test_each_use_of_a_stand_in_is_labelled(cli):
    reports = [job["report"] for job in cli("experiment=smoke").json["jobs"]]
    labelled = [sum("stand-in" in text for text in report["observations"]) for report in reports]
    assert labelled == [1, 1, 0, 2]


@pytest.mark.slow
def test_a_report_is_the_same_alone_in_a_sweep_and_under_any_hash_seed(cli):
    job = ["case=golden_qa", "strategy=agentic", "judge=proxy", "drift=none"]
    swept = cli("-m", *job, "retriever=naive,hybrid,pathrag").json["jobs"]
    for at, retriever in ((1, "hybrid"), (2, "pathrag")):
        alone = cli.process(*job, f"retriever={retriever}", env={"PYTHONHASHSEED": str(at)})
        assert alone.json == swept[at]["report"]


def test_the_extractive_agent_searches_again_cites_and_abstains(cli):
    lines = {line["query"]: line for line in cli("case=golden_qa", "strategy=agentic").queries}
    assert lines["q33"]["text"] == "Heron Prize"
    assert lines["q33"]["evidence"]["citations"] == ["novel", "lindqvar"]
    assert "Oda Lindqvar" in lines["q33"]["evidence"]["searches"][1]
    assert lines["q01"]["evidence"]["searches"] == ["In what year was Port Aldery founded?"]
    assert lines["q03"]["evidence"]["abstained"]
    assert max(len(line["evidence"]["searches"]) for line in lines.values()) == 3


def test_a_chat_model_is_recorded_and_replayed_within_the_planned_calls(cli):
    planned = cli(*AGENT, "retriever=hybrid", "provider=dry").json["provider"]["planned_calls"]
    assert planned == {"chat": 9, "embeddings": 4, "total": 13}
    with ModelServer(chat=model) as server:
        live = cli(*AGENT, "retriever=hybrid", *server.live(max_calls=planned["total"]))
    assert all("puffins" in line["items"][:3] for line in live.queries)
    assert live.measures["exact_match"] == live.measures["citation_validity"] == 0.5
    assert live.measures["abstention"] == 1
    replay = cli(*AGENT, "retriever=hybrid", "provider=replay", "provider.cassette=calls.jsonl")
    assert replay.json["fingerprints"]["results"] == live.json["fingerprints"]["results"]


@pytest.mark.parametrize("fault", [failure(400), '{"answer": "Dun'])
def test_one_failed_question_leaves_the_others_measured(cli, fault):
    def chat(body):
        return fault if "Where was the designer" in body["messages"][1]["content"] else model(body)

    with ModelServer(chat=chat) as server:
        run = cli(*AGENT, *server.live(max_calls=9), code=3)
    assert [error["query"] for error in run.json["system"]["errors"]] == ["q02"]
    assert run.measures["exact_match"] == 0.5


def test_prose_from_a_server_that_ignores_schemas_is_measured_and_reported(cli):
    with ModelServer(chat=lambda body: "1642 [port-aldery]") as server:
        run = cli(*AGENT, *server.live(max_calls=9))
    assert run.measures["exact_match"] == 0.5
    assert any(text.startswith("6 model replies did not") for text in run.json["observations"])


def test_a_prompt_is_part_of_the_system(cli):
    def system(prompt):
        cli.write("prompt.txt", prompt)
        return cli(*AGENT, "strategy.answer_prompt=prompt.txt").json["fingerprints"]["system"]

    assert system("Be brief.") != system("Be kind.")


def test_a_saved_run_is_searched_once(cli):
    cli.write("run.txt", "q01 Q0 port-aldery 1 2 r\nq02 Q0 verrow 1 2 r\n")
    run = cli(*AGENT, "retriever=file", "retriever.path=run.txt")
    assert [line["text"] for line in run.queries] == ["1642", "", ""]
    assert run.json["system"]["counts"]["searches"] == 3
