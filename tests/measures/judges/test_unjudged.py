import json
import random

import pytest

import recoeval
from tests.measures.judges.judging import read_sheet, save_sheet

TREC_NAMES = {"ndcg@10": "ndcg_cut_10", "map": "map", "mrr": "recip_rank", "precision@5": "P_5"}


def test_judged_only_equals_trec_eval(cli):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    draw, items = random.Random(0), [f"d{at}" for at in range(40)]
    qrels = {
        f"q{q}": {item: draw.choice([-1, 0, 0, 1, 2]) for item in draw.sample(items, 15)}
        for q in range(30)
    }
    run = {q: {item: 50.0 - at for at, item in enumerate(draw.sample(items, 25))} for q in qrels}
    cli.write("qrels.json", json.dumps(qrels))
    cli.write("run.json", json.dumps(run))
    names = TREC_NAMES | {"rprec": "Rprec", "bpref": "bpref", "recall@5": "recall_5"}
    job = ["case=qrels", "case.path=qrels.json", "retriever.path=run.json"]
    job.append(f"measures=[{','.join(names)},judged@10]")
    plain, ours = cli(*job), cli(*job, "case.judged_only=true")
    judge = pytrec_eval.RelevanceEvaluator(qrels, set(names.values()), judged_docs_only_flag=True)
    theirs = judge.evaluate(run)
    for line in ours.queries:
        expected = {name: theirs[line["query"]][own] for name, own in names.items()}
        assert {name: line["values"][name] for name in names} == pytest.approx(expected)
    assert ours.measures["judged@10"] == plain.measures["judged@10"] < 0.5
    assert ours.verdict["status"] == "incomparable"


def test_the_judge_fills_holes_apart_from_peoples_judgments(cli, server, answered):
    job = [*answered(["Oban"] * 3), "measures=[mrr,precision@2]"]
    docs = [{"id": "ferry", "text": "A ferry."}, {"id": "shop", "text": "The shop is in Oban."}]
    cli.write("docs.jsonl", "\n".join(map(json.dumps, docs)))
    plain = cli(*job)
    job += ["judge=llm", "judge.fill=true"]
    assert cli(*job, "provider=dry").json["provider"]["planned_calls"]["chat"] == 6
    run = cli(*job, *server.live(max_calls=3))
    assert run.measures == plain.measures | {"filled_mrr": 1, "filled_precision@2": 1}
    assert run.json["fingerprints"]["inputs"] == plain.json["fingerprints"]["inputs"]
    assert run.queries[0]["model_labels"] == {"shop": 1}
    assert "model-labelled" in run.json["definitions"]["filled_mrr"]["label"]
    cli("export", "--format", "labels", "--unjudged", "--to", "holes.csv")
    rows = read_sheet(cli.home / "holes.csv")
    assert [(row["item"], row["relevance"], row["text"]) for row in rows] == [
        ("shop", "", "The shop is in Oban.")
    ] * 3
    save_sheet(cli.home / "holes.csv", [row | {"relevance": 0} for row in rows])
    assert cli("calibrate", "holes.csv", run.folder).json["agreement"] == 0
    assert cli(*job, *server.live(max_calls=2), code=3).json["status"] == "incomplete"


def pooled(cli):
    """Judgments of `old`'s lists. `new` opens with an unjudged document, and `worse` does not."""
    lists = {"old": "abcd", "new": "xabc", "worse": "dcba"}
    lines = [f"q{q} 0 {item} {int(item == 'a')}" for q in range(20) for item in "abcd"]
    cli.write("qrels.txt", "\n".join(lines))
    for name, items in lists.items():
        rows = [f"q{q} Q0 {x} {at} {9 - at} r" for q in range(20) for at, x in enumerate(items)]
        cli.write(f"{name}.txt", "\n".join(rows))
    return ["case=qrels", "case.path=qrels.txt", "measures=[mrr,bpref]"]


CAVEAT = (
    "75% of the first 4 are judged for this system, and 100% for the baseline; judging the rest "
    "could put the difference in mrr anywhere from -0.500 to +0.000."
)


@pytest.mark.parametrize("redact", ["false", "true"])
def test_the_headline_says_when_holes_could_explain_the_verdict(cli, redact):
    job = [*pooled(cli), f"output.redact={redact}"]
    old = cli(*job, "retriever.path=old.txt")
    cli("accept")
    new = cli(*job, "retriever.path=new.txt", "drift=gate", code=1)
    headline = next(line for line in new.err.splitlines() if "egressed" in line)
    assert CAVEAT in headline
    assert "unjudged-could-explain" in cli("diff", old.folder, new.folder).out
    worse = cli(*job, "retriever.path=worse.txt", "drift=gate", code=1)
    assert not {"unjudged", "unjudged-could-explain"} & set(worse.verdict["note_codes"])


def test_a_gain_over_a_less_judged_side_is_doubted_too_and_so_is_a_sweeps_lead(cli):
    job = pooled(cli)
    verdict = recoeval.compare("qrels.txt", "new.txt", "old.txt", "mrr")
    assert verdict["status"] == "improved" and "unjudged-could-explain" in verdict["note_codes"]
    sweep = cli("-m", *job, "retriever.path=old.txt,new.txt", "drift=none")
    assert "could explain a lead" in sweep.read("summary.md")


def test_holes_are_listed_most_influential_first(cli):
    job = pooled(cli)
    cli.write("run.txt", "q1 Q0 a 1 9 r\nq1 Q0 late 2 8 r\nq2 Q0 early 1 9 r\nq2 Q0 b 2 8 r")
    cli(*job, "retriever.path=run.txt")
    cli("export", "--format", "labels", "--unjudged", "--to", "holes.csv")
    assert [row["item"] for row in read_sheet(cli.home / "holes.csv")] == ["early", "late"]
