import json

import pytest

from tests.release.running import commands

JOB = "case=qa", "case.path=q.jsonl", "strategy=file", "strategy.path=answers.jsonl"


def write(cli, answer):
    question = {"id": "q", "question": "The fee?", "context": "It is 25%.", "answers": ["25%"]}
    cli.write("q.jsonl", json.dumps(question))
    cli.write("answers.jsonl", json.dumps({"query": "q", "items": [], "text": answer}))


def test_a_baseline_holds_while_the_revised_formulas_give_its_values(cli, release):
    job = "case=golden_qa", "strategy=agentic", "judge=proxy", "references=[]"
    commands(release, cli.home, list(job), ["accept"])
    assert cli(*job, "drift=gate").verdict["status"] == "unchanged"


def test_another_day_of_traces_is_not_compared_across_formulas(cli, release):
    if release.name == "0.1.0":
        pytest.skip("0.1.0 read no traces")

    def day(name, answer):
        trace = {"contexts": ["It is 25%."], "answer": answer, "latency_ms": 9, "feedback": "up"}
        rows = (json.dumps(trace | {"question": f"The {name} fee?"}) for _ in range(30))
        cli.write(name, "\n".join(rows))
        return "case=traces", f"case.path={name}"

    commands(release, cli.home, list(day("first", "It is 25%.")), ["accept"])
    run = cli(*day("second", "It is 25%."), "drift=gate", code=1)
    assert "measure-redefined" in run.verdict["reason_codes"]
    cli("accept")
    assert cli(*day("third", "Bananas."), "drift=gate", code=1).verdict["status"] == "regressed"


def test_a_baseline_of_the_old_formulas_is_never_a_pass(cli, release):
    write(cli, "2.5%")
    commands(release, cli.home, list(JOB), ["accept"])
    for answer in ("2.5%", "25%"):
        write(cli, answer)
        run = cli(*JOB, "drift=gate", code=None)
        assert run.code and "defined differently" in " ".join(run.verdict["reasons"])
