"""Judgments, runs and responses as people save them, through the whole command."""

import json

import pytest

from tests.io.samples import FORMS, stored

QRELS = "q1 0 a 1\nq2 0 c 1\n"
RUN = "q1 Q0 a 1 2.0 s\nq1 Q0 b 2 1.0 s\nq2 Q0 d 1 2.0 s\nq2 Q0 c 2 1.0 s\n"
JOB = ("case=qrels", "measures=[mrr]", "drift=none")


def evaluate(cli, qrels, run, *more, code=0):
    paths = (
        f"case.path={cli.write('qrels.txt', qrels)}",
        f"retriever.path={cli.write('run.txt', run)}",
    )
    return cli(*JOB, *paths, *more, code=code)


@pytest.mark.parametrize(
    ("qrels", "run", "code", "mrr"),
    [
        ("\ufeff# May\r\n" + QRELS, RUN, 0, 0.75),
        (QRELS, "q1 Q0 a 1 2 s\n", 0, 0.5),
        ("q1 0 007 1\n", "q1 Q0 7 1 2 s\nq1 Q0 007 2 1 s\n", 0, 0.5),
        ("q1 0 a 1\n", "q1 Q0 a 1 1.00000001 s\nq1 Q0 b 2 1 s\n", 0, 1),
        ("q1 0 a 1\n", "q1 Q0 a 1 1 s\nq1 Q0 b 2 1 s\n", 0, 0.5),
        ("q1 0 a 1\n", "q1 Q0 a 1 3 s\nq1 Q0 b 2 2 s\nq1 Q0 a 3 1 s\n", 1, 1),
        ("q1 0 b 1\n", "q1 Q0 a 1 nan s\nq1 Q0 b 2 1 s\n", 1, 1),
    ],
)
def test_measures_and_exit_codes(cli, qrels, run, code, mrr):
    assert evaluate(cli, qrels, run, code=code).measures["mrr"] == mrr


def test_ids_that_lost_their_zeros_stop_the_job(cli):
    assert "leading zeros" in evaluate(cli, "q1 0 007 1\n", "q1 Q0 7 1 2 s\n", code=2).err


def test_distances_need_their_setting(cli):
    run = "q1 Q0 a 1 0.1 s\nq1 Q0 b 2 0.4 s\n"
    assert "retriever.order=distance" in evaluate(cli, "q1 0 a 1\n", run, code=2).err
    assert evaluate(cli, "q1 0 a 1\n", run, "retriever.order=distance").measures["mrr"] == 1


def test_every_format_and_row_order_has_the_same_fingerprints(cli):
    judged = [("q1", 7, 1), ("q2", 8, 2), ("q1", 9, 0)]
    ranked = [("q1", 9, 0.5), ("q2", 8, 1.5), ("q1", 7, 0.5), ("q2", 1, 0.25)]
    (cli.home / "runs").mkdir()
    seen = set()
    for turn, form in enumerate(FORMS[:8]):
        step = (-1) ** turn
        qrels = stored(form, ["qid", "docno", "rel"], judged[::step], cli.home)
        run = stored(form, ["qid", "docno", "score"], ranked[::step], cli.home / "runs")
        part = "#data" * (form == "db")
        outcome = cli(*JOB, f"case.path={qrels}{part}", f"retriever.path={run}{part}")
        prints = outcome.json["fingerprints"]
        seen.add((prints["inputs"], prints["results"], outcome.measures["mrr"]))
    assert [mrr for *_, mrr in seen] == [0.75]


def test_a_run_folders_own_lines_replay(cli):
    first = evaluate(cli, QRELS, RUN)
    saved = f"strategy.path={first.folder / 'queries.jsonl'}"
    again = cli(*JOB, "case.path=qrels.txt", "strategy=file", saved)
    assert again.measures == first.measures
    assert [line["items"] for line in again.queries] == [["a", "b"], ["d", "c"]]


def test_a_saved_response_is_not_reordered(cli):
    cli.write("qrels.txt", "q1 0 a 1\n")
    cli.write("saved.json", json.dumps({"query": "q1", "items": ["a", "b"], "scores": [1, 2]}))
    outcome = cli(*JOB, "case.path=qrels.txt", "strategy=file", "strategy.path=saved.json")
    assert outcome.measures["mrr"] == 1


def test_a_python_retriever_gets_the_text_of_a_topic(cli):
    cli.write("qrels.txt", QRELS)
    cli.write("topics.tsv", "q1\tfind a\nq2\tfind c\n")
    cli.write("last_word.py", "def retrieve(query, depth):\n    return query.text.split()[-1:]\n")
    system = "retriever=python", "retriever.target=last_word:retrieve"
    assert cli(*JOB, "case.path=qrels.txt", "case.queries=topics.tsv", *system).measures["mrr"] == 1
