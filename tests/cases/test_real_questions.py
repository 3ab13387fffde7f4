"""Questions and corpora from other tools, and BEIR's queries that are also documents."""

import json

import numpy as np
import pandas as pd
import pytest

from recoeval.cases.text.assembly import read_case
from recoeval.model.errors import InputError

BEIR = ["case=beir", "case.path=beir", "case.limit=2", "measures=[recall@2]"]
TEXTS = {"q1": "red kites nest in oaks", "d1": "red kites nest", "d2": "kites fly", "d3": "boats"}


@pytest.fixture
def beir(cli):
    def lines(texts):
        return "\n".join(json.dumps({"_id": key, "text": text}) for key, text in texts.items())

    cli.write("beir/corpus.jsonl", lines(TEXTS))
    cli.write("beir/queries.jsonl", lines({"q1": TEXTS["q1"], "q2": "red kites"}))
    cli.write("beir/qrels/test.tsv", "query-id\tcorpus-id\tscore\nq1\td2\t1\nq2\tq1\t1\n")
    cli.write("run.json", '{"q1": ["q1", "d1", "d2"], "q2": ["d1", "q1"]}')
    cli.write(
        "own.py",
        """
        class Own:
            def retrieve(self, query, depth):
                return ["d1", "q1", "d2", "d3"][:depth]

            def select(self, query, candidates):
                return self.retrieve(query, query.limit)
        """,
    )
    return cli


@pytest.mark.parametrize(
    "system",
    [
        ["retriever=bm25"],
        ["retriever=file", "retriever.path=run.json"],
        ["strategy=file", "strategy.path=run.json"],
        ["retriever=python", "retriever.target=own:Own"],
        ["strategy=python", "strategy.target=own:Own"],
    ],
    ids=lambda system: system[0],
)
def test_a_querys_own_document_is_left_out_and_costs_no_place(beir, system):
    outcome = beir(*BEIR, *system)
    assert [line["items"] for line in outcome.queries] == [["d1", "d2"], ["d1", "q1"]]
    assert "For 1 of 2 queries" in str(outcome.json["observations"])


def test_a_key_keeps_the_querys_own_document(beir):
    assert beir(*BEIR, "case.keep_self_matches=true").measures["recall@2"] == 0.5


@pytest.mark.parametrize("was_kept", [True, False])
@pytest.mark.parametrize("queries", ["same", "shared", "unpaired"])
def test_results_with_and_without_self_matches_are_not_compared(beir, was_kept, queries):
    beir(*BEIR, f"case.keep_self_matches={was_kept}")
    beir("accept")
    gate = *BEIR, "drift=gate", f"drift.queries={queries}"
    beir(*gate, f"case.keep_self_matches={was_kept}")
    verdict = beir(*gate, f"case.keep_self_matches={not was_kept}", code=1).verdict
    assert verdict["status"] == "incomparable"
    assert "self_matches" in str(verdict)


def test_numpy_arrays_in_a_table_of_questions(cli):
    corpus = cli.write("c.csv", "docid,docno,text\n0,1,a\n1,2,b\n2,3,c\n")
    answers = {"text": np.array(["x y", "z"], object), "answer_start": np.array([1, 2], np.int32)}
    rows = [("a?", np.array([2, 3]), np.array(["x y", "z"])), ("b?", (1, 3), answers)]
    pd.DataFrame(rows, columns=["question", "relevant", "answers"]).to_csv("q.csv")
    case = read_case(cli.home / "q.csv", corpus)
    assert case.judgments.answers == (("x y", "z"), ("x y", "z"))
    assert [case.corpus.texts[code] for code in case.judgments.grades.codes] == list("bcac")


def test_every_problem_of_the_questions_is_counted(cli):
    questions = cli.write("q.csv", "question,relevant\n" + "".join(f"q{n},x\n" for n in range(20)))
    with pytest.raises(InputError, match="20 problems in the questions; the first 10"):
        read_case(questions, cli.write("c.csv", "id,text\na,b\n"))
