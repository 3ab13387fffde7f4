import sys
from importlib.util import find_spec

import pytest

from tests.model_server import completion, failure

needs_ragas = pytest.mark.skipif(not find_spec("ragas"), reason="the ragas extra is not installed")
QUESTION = "Where does the ferry go?"
JOB = [
    *("case=qa", "case.path=questions.jsonl", "case.corpus=docs.jsonl", "references=[]"),
    *("strategy=file", "strategy.path=answers.jsonl", "judge=ragas", "case.limit=2"),
]
ALL = "measures=[faithfulness,answer_relevancy,context_precision]"


def judge(body):
    schema = body["response_format"]["json_schema"]
    assert schema["strict"]
    is_useful = "sails to Oban" in body["messages"][0]["content"]
    verdicts = [{"statement": "s", "reason": "r", "verdict": v} for v in (1, 0, 1, 1)]
    return {
        "StatementGeneratorOutput": {"statements": ["a", "b", "c", "d"]},
        "NLIStatementOutput": {"statements": verdicts},
        "AnswerRelevanceOutput": {"question": QUESTION, "noncommittal": 0},
        "ContextPrecisionOutput": {"reason": "r", "verdict": int(is_useful)},
    }[schema["schema"]["title"]]


@pytest.fixture(autouse=True)
def one_answer(cli, server):
    server.chat = judge
    cli.write(
        "docs.jsonl",
        '{"id": "a", "text": "The shop is shut."}\n{"id": "b", "text": "The ferry sails to Oban."}',
    )
    cli.write(
        "questions.jsonl",
        f'{{"id": "q", "question": "{QUESTION}", "relevant": ["b"], "answers": ["Oban"]}}',
    )
    cli.write("answers.jsonl", '{"query": "q", "items": ["a", "b"], "text": "To Oban."}')


@needs_ragas
def test_ragas_scores_through_our_provider_and_replays(cli, server):
    live = cli(*JOB, ALL, *server.live(max_calls=20))
    expected = {"faithfulness": 0.75, "answer_relevancy": 1, "context_precision": 0.5}
    assert live.measures == pytest.approx(expected, abs=1e-6)
    assert live.json["provider"]["calls"] == server.calls == 6
    replay = cli(*JOB, ALL, "provider=replay", "provider.cassette=calls.jsonl")
    assert (replay.json["fingerprints"], server.calls) == (live.json["fingerprints"], 6)
    assert sys.modules["ragas._analytics"].do_not_track()


@needs_ragas
def test_the_judge_stays_within_the_budget(cli, server):
    run = cli(*JOB, ALL, *server.live(max_calls=2), code=3)
    assert run.measures == {
        "faithfulness": 0.75,
        "answer_relevancy": None,
        "context_precision": None,
    }
    assert server.calls == 2


@needs_ragas
@pytest.mark.parametrize(
    "script",
    [
        [failure(400)],
        [completion("Looks fine to me.")],
        [completion({"statements": []})],
        [None, completion({"statements": [{"statement": "a", "reason": "", "verdict": 1}]})],
        [None, completion({"statements": [{"statement": "a", "reason": "", "verdict": -1}] * 4})],
    ],
)
def test_a_judge_that_failed_gives_no_score(cli, server, script):
    server.script += script
    run = cli(*JOB, "measures=[faithfulness]", *server.live(max_calls=9), code=3)
    assert run.measures == {"faithfulness": None}
    assert run.json["system"]["counts"]["faithfulness_not_judged"] == 1


@needs_ragas
def test_an_answer_with_no_context_is_not_faithful(cli, server):
    cli.write("answers.jsonl", '{"query": "q", "items": [], "text": "To Oban."}')
    run = cli(*JOB, "measures=[faithfulness]", *server.live(max_calls=9))
    assert (run.measures, server.calls) == ({"faithfulness": 0}, 0)


def test_without_the_extra_nothing_is_spent(cli, server, monkeypatch):
    for name in ["ragas", *(name for name in sys.modules if name.startswith("ragas."))]:
        monkeypatch.setitem(sys.modules, name, None)
    assert "[ragas]" in cli(*JOB, ALL, *server.live(max_calls=9), code=2).err
    assert server.calls == 0


def test_a_dry_run_counts_the_judges_calls(cli):
    planned = cli(*JOB, ALL, "provider=dry").json["provider"]["planned_calls"]
    assert planned == {"chat": 5, "embeddings": 2, "total": 7}
