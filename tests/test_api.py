import copy

import pandas as pd
import polars as pl
import pytest

import recoeval

JUDGMENTS = [{"query": "q1", "item": "a", "grade": 1}, {"query": "q2", "item": "c", "grade": 1}]
RUN = [
    {"query": query, "item": item, "score": score}
    for query, item, score in [
        ("q2", "c", 1.0),
        ("q1", "b", 1.0),
        ("q1", "a", 2.0),
        ("q2", "d", 2.0),
    ]
]


def nested(records):
    result = {}
    for query, item, value in map(dict.values, records):
        result.setdefault(query, {})[item] = value
    return result


@pytest.mark.parametrize("form", [list, nested, pd.DataFrame, pl.DataFrame])
def test_every_form_gives_the_same_values_and_is_left_unchanged(cli, form):
    judgments, run = form(JUDGMENTS), form(RUN)
    before = repr(copy.deepcopy((judgments, run)))
    result = recoeval.evaluate(judgments, run, ["RR", "P@1"])
    assert result == {"mrr": 0.75, "precision@1": 0.5}
    assert result.per_query["mrr"] == {"q1": 1, "q2": 0.5}
    assert repr((judgments, run)) == before
    assert not list(cli.home.iterdir())


def test_paths_as_text_or_objects(cli):
    pl.DataFrame(JUDGMENTS).write_csv("judgments.csv")
    pl.DataFrame(RUN).write_parquet("run.parquet")
    assert recoeval.evaluate("judgments.csv", cli.home / "run.parquet", "mrr") == {"mrr": 0.75}


def test_a_violation_is_counted_and_warned_about(caplog):
    assert (
        recoeval.evaluate({"q": {"a": 1}}, {"q": ["a", "a"]}, "mrr").violations["duplicates"] == 1
    )
    assert "1 duplicates" in caplog.text


def test_bad_input_raises_with_its_fix():
    with pytest.raises(recoeval.RecoevalError, match="did you mean ndcg@10"):
        recoeval.evaluate(JUDGMENTS, RUN, ["ndgc@10"])
    with pytest.raises(recoeval.RecoevalError, match="leading zeros"):
        recoeval.evaluate({"q": {"007": 1}}, {"q": [7]})


def test_compare_finds_the_slice_that_lost():
    queries = [f"q{number}" for number in range(400)]
    judgments = {query: {"a": 1} for query in queries}
    before = {query: ["a", "b"] for query in queries}
    after = before | {query: ["b", "a"] for query in queries[:20]}
    slices = pd.DataFrame({"query": queries, "kind": ["new"] * 20 + ["old"] * 380})
    verdict = recoeval.compare(judgments, before, after, ["mrr"], slices=slices, min_effect=0.1)
    assert verdict["status"] == "regressed"
    assert "for kind=new (20 queries)" in verdict["reasons"][0]
    assert recoeval.compare(judgments, before, before)["status"] == "unchanged"


def test_run_returns_what_the_command_prints(cli):
    finished = recoeval.run("case=sparse", "drift=gate")
    assert finished == cli("case=sparse").json
    assert (finished.exit_code, finished.verdict["status"]) == (1, "no-baseline")
    assert (finished.folder / "report.json").exists()
    assert len(recoeval.run("-m", "seed=1,2")["jobs"]) == 2
