"""A stored baseline on data that changes, anchors, and fixed limits."""

import json

import pytest

from tests.support import ROOT, accepted, commit_all, git, one_hit_job, write_ranks, write_slices

SHARED = "drift.queries=shared"
TOPICS = [f"topic{number}" for number in range(45)]


def write_questions(cli, count, edited=()):
    rows = [
        {"id": f"q{n}", "question": f"What is {word}{'!' * (n in edited)}", "relevant": [word]}
        for n, word in enumerate(TOPICS[:count])
    ]
    cli.write("asked.jsonl", "\n".join(map(json.dumps, rows)))


def write_documents(cli, extra=""):
    rows = ({"id": word, "text": f"{'filler ' * 9}{word} {extra}"} for word in TOPICS)
    cli.write("docs.jsonl", "\n".join(map(json.dumps, rows)))


@pytest.fixture(params=["output.redact=false", "output.redact=true"])
def rag(cli, request):
    write_questions(cli, 40)
    write_documents(cli)
    job = ["case=qa", "case.path=asked.jsonl", "case.corpus=docs.jsonl", "retriever=bm25"]
    return accepted(cli, *job, "references=[]", "drift.name=rag", request.param)


def harmful_run(cli):
    lines = (f"q{n} Q0 {TOPICS[n + (n < 8)]} 1 1 run" for n in range(45))
    cli.write("run.txt", "\n".join(lines))
    return ["retriever=file", "retriever.path=run.txt"]


def test_five_new_questions_pass_and_do_not_hide_a_regression(cli, rag):
    write_questions(cli, 45)
    cli(*rag)
    write_questions(cli, 45, edited=[3])
    assert "not tested (1 edited)" in cli(*rag, code=1).err
    passed = cli(*rag, SHARED)
    assert passed.verdict["status"] == "unchanged"
    queries = passed.verdict["queries"]
    assert (queries["added"], queries["edited"]) == ([f"q{n}" for n in range(40, 45)], ["q3"])
    assert "39 unchanged queries. Not tested: 5 added, 1 edited" in passed.err
    assert ("q44" in passed.read("summary.md")) == (rag[-2] == "output.redact=false")
    failed = cli(*rag, SHARED, *harmful_run(cli), code=1).verdict
    assert failed["comparison"]["measures"]["mrr"]["after"] == pytest.approx(32 / 39)


def test_under_half_of_the_queries_or_another_corpus_is_not_compared(cli, rag):
    write_questions(cli, 19)
    assert "Only 19 of the baseline's 40" in cli(*rag, SHARED, code=1).err
    write_questions(cli, 20)
    assert len(cli(*rag, SHARED).verdict["queries"]["removed"]) == 20
    write_documents(cli, "edited")
    assert "drift.allow=[corpus]" in cli(*rag, SHARED, code=1).err
    allowed = [*rag, SHARED, "drift.allow=[corpus]"]
    assert "The corpus changed too." in cli(*allowed).err
    assert "changed too, and may be the cause" in cli(*allowed, *harmful_run(cli), code=1).err
    assert (
        "another request" in cli(*rag, SHARED, "drift.allow=[corpus]", "case.limit=20", code=1).err
    )


def test_a_query_is_known_again_whatever_other_items_arrive(cli):
    rows = [f"u{user},i{item},{item}" for user in range(30) for item in range(user, user + 6)]
    cli.write("log.csv", "\n".join(["user,item,time", *rows]))
    job = ["case=interactions", "case.path=log.csv", "case.split=leave_last", "references=[]"]
    gate = accepted(cli, *job, "retriever=popular")
    cli.write("log.csv", "\n".join(["user,item,time", *rows, "u3,a-new-item,99", "u3,i1,100"]))
    verdict = cli(*gate, SHARED, "drift.allow=[corpus]", code=None).verdict
    assert verdict["queries"]["counts"] == {"added": 0, "edited": 1, "removed": 0}


def test_a_baseline_of_format_1_asks_for_one_new_accept(cli):
    import shutil

    shutil.copytree(ROOT / "tests/stored/format-1", cli.home, dirs_exist_ok=True)
    with (cli.home / "qrels.txt").open("a") as judgments:
        judgments.write("a-new-query 0 a 1\n")
    assert "accept it once more" in cli("experiment=stored", "drift=gate", SHARED, code=1).err


def test_accept_says_that_it_accepts_a_regression_and_so_does_the_diff(cli, rag):
    commit_all(cli.home)
    write_questions(cli, 45)
    cli(*rag, *harmful_run(cli), code=1)
    said = cli("accept", "--reason", "It is cheaper").out
    assert "it replaces: regressed" in said and "mrr went from 1.0000 to 0.8000" in said
    cli("accept")
    assert cli("diff", "HEAD").json["baselines"][0]["verdict"] == "regressed"
    write_questions(cli, 44)
    cli(*rag, *harmful_run(cli), code=1)
    assert "not tested (1 removed)" in cli("accept").out
    assert "This change accepts a regression" in cli("diff", "HEAD", "--format", "markdown").out


def test_ten_accepted_small_harms_fail_against_the_anchor(cli):
    gate = accepted(cli, *one_hit_job(cli, [1] * 200))
    commit_all(cli.home)
    git(cli.home, "tag", "v1")
    for step in range(1, 11):
        write_ranks(cli, "run.txt", [2] * 3 * step + [1] * (200 - 3 * step))
        assert cli(*gate).verdict["status"] == "ok"
        cli("accept")
        commit_all(cli.home)
    result = cli(*gate, "drift.anchor=v1", code=1)
    assert result.verdict["anchor"]["status"] == result.verdict["status"] == "regressed"
    assert "Against the anchor v1: mrr went from 1.0000 to 0.9250" in result.err
    assert "drift.anchor" in cli(*gate, "drift.anchor=nowhere", code=2).err
    other = accepted(cli, *gate, "drift.name=later")
    assert "There is no baseline" in cli(*other, "drift.anchor=v1", code=1).err


@pytest.mark.parametrize("drift", ["none", "local"])
def test_fixed_limits_need_no_baseline(cli, drift):
    job = [*one_hit_job(cli, [1, 2]), f"drift={drift}"]
    met = cli(
        *job, "require.min={ndcg@10:0.3,RR:0.75}", "require.max={latency_p95_ms:900,cost_usd:0.5}"
    )
    assert [limit["met"] for limit in met.verdict["limits"]] == [True] * 4
    assert "latency" not in met.out
    broken = cli(*job, "require.min.mrr=0.8", code=1)
    assert "mrr is 0.75, below its require.min of 0.8" in broken.read("summary.md").replace(
        "\\", ""
    )
    assert 'failures="1"' in broken.read("junit.xml")
    cli(*job, "require.max={latency_p95_ms:0}", code=1)
    assert "not among this job's measures" in cli(*job, "require.min={map:0.1}", code=2).err
    cli(*job, "require.max={latncy:1}", code=2)


def test_a_limit_on_what_could_not_be_measured_is_not_met(cli):
    assert (
        "could not be measured"
        in cli("references=[]", "require.min={oracle_overlap:0}", code=1).err
    )


def test_a_limit_that_few_queries_carry_says_so(cli):
    cli.write("own.py", "def rare(query, *_):\n    return 1 if query.id == 'q0' else None\n")
    job = [*one_hit_job(cli, [1] * 10), "measures=[mrr,own:rare]"]
    notes = cli(*job, "require.min={rare:0.5,mrr:0.5}").err
    assert "The limit on rare rests on 1 of 10 queries" in notes
    assert "The limit on mrr" not in notes


def test_diff_exits_as_the_gate_would_when_asked(cli):
    job = [*one_hit_job(cli, [1] * 30), write_slices(cli, group=["a"] * 30)]
    cli(*job, "output.dir=a")
    write_ranks(cli, "run.txt", [2] * 10 + [1] * 20)
    cli(*job, "output.dir=b")
    cli("diff", "a", "b")
    assert cli("diff", "a", "b", "--gate", code=1).json["fails_gate"]
    cli("diff", "b", "a", "--gate")
    cli("diff", "a", "b", "--gate", "drift.tolerance=50%", "drift.min_effect=0.5")
    cli("diff", "b", "a", "--gate", "require.max={mrr:0.5}", code=1)
    cli("-m", *job, "seed=1,2", "output.dir=two")
    cli("-m", *job, "seed=1,2,3", "output.dir=three")
    cli("diff", "three", "two", "--gate", code=1)
