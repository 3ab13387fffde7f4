"""Written answers through the command and the Python API."""

import json
import sys

import polars as pl
import pytest

import recoeval
from tests.model_server import ModelServer

RULE = "Members may borrow six books."
AGENT = "case=golden_qa", "strategy=agentic", "judge=proxy", "references=[]"


def traces(cli, *answers):
    rows = [{"question": "How many books?", "contexts": [RULE, "No pets."]} | a for a in answers]
    cli.write("traces.jsonl", "\n".join(map(json.dumps, rows)))
    return "case=traces", "case.path=traces.jsonl"


def test_a_model_judge_decides_what_is_a_refusal_unless_there_is_a_flag(cli):
    job = traces(
        cli,
        {"answer": "Das weiß ich leider nicht."},
        {"answer": "Keine Ahnung, leider."},
        {"answer": "I can't say enough good things about the limit of six."},
        {"answer": "Six, leider.", "abstained": False},
        {"answer": "I don't know", "unanswerable": True},
    )
    job = *job, "measures=[answer_rate,abstention]"
    assert cli(*job).measures == {"answer_rate": 0.75, "abstention": 0.8}

    def chat(body):
        return {"reason": "Read.", "answers": "leider" not in body["messages"][1]["content"]}

    with ModelServer(chat=chat) as server:
        run = cli(*job, "judge=llm", *server.live(max_calls=9))
    assert run.measures == {"answer_rate": 0.5, "abstention": 0.6} and server.calls == 3
    assert cli(*job, "judge=llm", "provider=dry").json["provider"]["planned_calls"]["chat"] == 5
    with ModelServer(chat=lambda body: {"reason": "No verdict."}) as server:
        cli(*job, "judge=llm", *server.live(max_calls=9, cassette="other.jsonl"), code=3)


def test_a_model_judge_sees_only_the_cited_passage(cli):
    job = traces(cli, {"answer": "Six books [1]. Ten maps [2]. Six in all [1]."})

    def chat(body):
        given = json.loads(body["messages"][1]["content"])
        verdict = {"reason": "Read.", "supported": given["contexts"] == [RULE]}
        return dict.fromkeys(given["answer"], verdict)

    with ModelServer(chat=chat) as server:
        run = cli(*job, "measures=[citation_support]", "judge=llm", *server.live(max_calls=9))
    assert run.measures["citation_support"] == pytest.approx(2 / 3) and server.calls == 2
    assert "Citing passage 2: Unsupported" in run.queries[0]["reasons"]["citation_support"]


@pytest.mark.parametrize(
    ("reply", "flag", "rate"),
    [
        ({"answer": "Ask our staff.", "meta": {"declined": True}}, "meta.declined", 0),
        ({"answer": None, "meta": {"declined": True}}, "meta.declined", 0),
        ({"answer": "I don't know why, six.", "meta": {"declined": False}}, "meta.declined", 1),
        ({"answer": "Six."}, "meta.declined", 1),
        ({"answer": "Six.", "status": "refused"}, "status", None),
    ],
)
def test_a_reply_has_its_own_flag(cli, reply, flag, rate):
    cli.write(
        "serve.py", f"import sys\nfor _ in sys.stdin: print({json.dumps(reply)!r}, flush=True)"
    )
    run = cli(
        *("case=golden_qa", "case.max_queries=2", "references=[]", "measures=[answer_rate]"),
        *("strategy=command", f"strategy.argv=[{sys.executable},serve.py]"),
        *("strategy.reply.text=answer", f"strategy.reply.abstained={flag}"),
        code=3 if rate is None else 0,
    )
    assert "not true or false" in run.out if rate is None else run.measures["answer_rate"] == rate


def gated(run):
    return {
        n for n, own in json.loads(run.read("report.json"))["definitions"].items() if own["gated"]
    }


def test_a_rag_job_gates_one_measure_for_each_kind_of_harm(cli):
    few = {"ndcg@10", "token_f1", "citation_validity", "abstention"}
    few |= {"faithfulness", "context_precision"}
    run = cli(*AGENT)
    assert gated(run) == few and run.measures["exact_match"] is not None
    assert gated(cli(*AGENT, "+drift.tolerances.em=0.01")) == few | {"exact_match"}
    assert gated(cli(*AGENT, "measures=[exact_match,token_f1]")) == {"exact_match", "token_f1"}


QUESTIONS = {"id": [2, 10], "question": ["Fee?", "Who is chair?"], "reference": ["2.5%", "Ann"]}
RIGHT = {"id": [10, 2], "answer": ["Ann [1]", "2.5%"], "contexts": [["Ann is chair."], ["2.5%"]]}


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_answers_in_a_data_frame(library):
    frame = pytest.importorskip(library).DataFrame
    questions, right = frame(QUESTIONS), frame(RIGHT)
    wrong = frame(RIGHT | {"answer": [None, "25%"]})
    values = recoeval.evaluate(questions, right)
    assert (values["exact_match"], values["faithfulness"]) == (1, 1)
    assert recoeval.evaluate(questions, wrong).per_query["answer_rate"] == {"2": 1, "10": 0}
    assert recoeval.compare(questions, right, wrong)["status"] == "regressed"
    assert recoeval.compare(questions, right, right)["status"] == "unchanged"
    one, other = (frame(QUESTIONS | {"answer": own}) for own in (["2.5%", "Ann"], ["25%", "Ann"]))
    assert recoeval.evaluate(other)["exact_match"] == 0.5
    assert recoeval.compare(None, one, other)["status"] == "regressed"
    assert recoeval.compare(one, one, other)["status"] == "regressed"


@pytest.mark.parametrize(
    ("questions", "answers"),
    [
        ({"a": "x", "b": ["y", "z"]}, {"a": "x"}),
        (pl.DataFrame(QUESTIONS), pl.DataFrame({"question": ["Fee?"], "response": ["2.5%"]})),
        (pl.DataFrame(QUESTIONS), [{"query": 10, "text": "Ann"}]),
        ([{"id": 1, "answer": "x"}, {"id": 2, "answer": "y"}], [{"id": 2, "answer": "y"}]),
    ],
)
def test_answers_find_their_questions_and_a_missing_one_scores_zero(questions, answers):
    assert recoeval.evaluate(questions, answers, "exact_match") == {"exact_match": 0.5}


@pytest.mark.parametrize(
    ("answers", "cause"),
    [
        ({"id": [2, 2], "answer": ["x", "y"]}, "appears twice"),
        ({"id": [7], "answer": ["x"]}, "shares no query"),
        ({"answer": ["x"]}, "no column of ids"),
    ],
)
def test_answers_that_cannot_be_joined_are_refused(answers, cause):
    with pytest.raises(recoeval.RecoevalError, match=cause):
        recoeval.evaluate(pl.DataFrame(QUESTIONS), pl.DataFrame(answers))
