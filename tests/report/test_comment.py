"""What the comment on a pull request says about the worst queries, and what it keeps back."""

import pytest

from recoeval.pipeline.publish import rewrite_views
from tests.journeys.test_init import git, run_step
from tests.report.runs import Page, ranked, write_lines

JOB = ["case=qa", "case.path=questions.jsonl", "case.corpus=corpus.jsonl", "strategy=file"]
JOB += ["strategy.path=responses.jsonl", "measures=[token_f1,quote_recall@1]"]
PRIVATE = ["Which port", "Old words", "New words", "Harbour", "is closed in winter", "I sail"]


def answer(cli, broken=(), size=8, more=""):
    replies = [
        {"query": f"q{n}", "items": [f"d{(n + (n in broken)) % 8}"]}
        | {"text": f"New words {n}" if n in broken else f"Old words port{n}{more}"}
        for n in range(size)
    ]
    write_lines(cli, "responses.jsonl", replies)


def ask(cli, size=8):
    documents = [
        {"id": f"d{n}", "title": f"Harbour {n}", "text": f"Port{n} is closed in winter."}
        for n in range(8)
    ]
    write_lines(cli, "corpus.jsonl", documents)
    questions = [
        {"id": f"q{n}", "question": f"Which port is number {n}?", "answers": [f"port{n}"]}
        | {"quotes": [f"Port{n % 8} is closed in winter"]}
        | {"history": [{"role": "user", "content": f"I sail boat {n}"}]}
        for n in range(size)
    ]
    write_lines(cli, "questions.jsonl", questions)


def gated(cli, old_side, *extra):
    job = [*JOB, *extra]
    ask(cli)
    answer(cli)
    if old_side == "revision":
        git("init")
        git("add", ".")
        git("commit", "-m", "Start")
        job.append("drift.against=HEAD")
    else:
        cli(*job)
        cli("accept")
    if old_side == "fewer questions":
        ask(cli, 9)
    answer(cli, broken=(2, 4, 6, 7), size=9 if old_side == "fewer questions" else 8)
    return cli(*job, "drift=gate", code=1)


@pytest.mark.parametrize("old_side", ["baseline", "revision", "fewer questions"])
def test_three_queries_are_explained_in_the_comment_and_all_on_the_page(cli, old_side):
    outcome = gated(cli, old_side)
    old = [query["sides"][1].get("text") for query in Page(outcome).data[0]["queries"]]
    assert {f"Old words port{n}" for n in range(8)} <= set(old)
    for _ in ("as run", "as stored"):
        comment = outcome.read("summary.md")
        assert comment.count("- Question: ") == 3
        assert (
            "- Earlier, user: I sail boat 2\n"
            "- Question: Which port is number 2?\n"
            "- Expected: port2\n"
            "- Old answer: Old words port2\n"
            "- New answer: New words 2\n"
            "- Old list: 1. Harbour 2 (d2), relevant\n"
            "- New list: 1. Harbour 3 (d3)\n"
            "- Missed: Harbour 2 (d2), was at rank 1\n"
            '- On quote_recall@1: The passages miss "Port2 is closed in winter"\n'
        ) in comment
        rewrite_views(outcome.folder)


@pytest.mark.parametrize("old_side", ["baseline", "revision"])
def test_redaction_keeps_all_of_it_from_what_is_posted_or_committed(cli, old_side):
    outcome = gated(cli, old_side, "output.redact=true")
    baselines = [path.read_text() for path in cli.home.glob("experiments/baselines/**/*.json")]
    assert len(baselines) == (old_side == "baseline")
    for text in (outcome.read("summary.md"), outcome.read("junit.xml"), *baselines):
        assert not [words for words in PRIVATE if words in text]


@pytest.mark.slow
def test_a_packed_baseline_keeps_the_start_of_each_answer(cli):
    ask(cli, 5100)
    answer(cli, size=5100, more=" and so on" * 30)
    cli(*JOB)
    answer(cli, broken=(2,), size=5100, more=" and so on" * 30)
    start = ("Old words port2" + " and so on" * 30)[: 500_000 // 5100]
    assert f"- Old answer: {start}...\n" in cli(*JOB).read("summary.md")


def test_the_workflow_shares_only_a_page_without_redacted_data(cli):
    def is_shared():
        said = cli.write("said.txt", "")
        env = {"RUNNER_TEMP": str(cli.home), "GITHUB_OUTPUT": str(said)}
        assert run_step(cli, "Check that the page may be shared", **env).returncode == 0
        return said.read_text() == "page=true\n"

    cli("init")
    assert not is_shared()
    job = [*ranked(cli, lambda n: 1), "output.dir=run", "drift=none"]
    for words, code, expected in [
        ([], 0, True),
        (["measures=[nothing]"], 2, False),
        (["output.redact=true"], 0, False),
        (["-m", "output.redact=false,true", "seed=1,2"], None, False),
        (["-m", "seed=1,2"], 0, True),
    ]:
        cli(*job, *words, code=code)
        assert is_shared() == expected, words


def test_an_unknown_measure_is_answered_with_those_that_apply(cli):
    said = cli(*ranked(cli, lambda n: 1), "measures=[zzz]", code=2).err
    assert "ndcg@10" in said and "wer" not in said.split() and "faithfulness" not in said
