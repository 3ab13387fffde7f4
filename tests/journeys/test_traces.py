import json

import numpy as np
import pytest
from scipy import stats

from recoeval.stats.differences import Clustering, Sample, Unpaired, p_of_a_rise
from tests.cases.test_qa import lines, table, whole

FACT, OTHER = "Staff get 28 days of leave.", "Receipts are due in two weeks."
ASKED = "How many days of leave do staff get?"
RAGAS = {"user_input": ASKED, "retrieved_contexts": [OTHER, FACT], "response": FACT}
DEEPEVAL = {"input": ASKED, "actual_output": FACT, "expected_output": FACT}
OLD_RAGAS = {"question": ASKED, "contexts": [OTHER, FACT], "answer": FACT, "ground_truth": FACT}
NODES = [{"node": {"id_": "a", "text": OTHER}, "score": 2}, {"node": {"id_": "b", "text": FACT}}]
GATE = "drift=gate", "drift.queries=unpaired"


def day(cli, name, size, wrong=lambda row: False, **columns):
    rows = [
        {
            "question": f"{ASKED} ({name}, secret {row})",
            "contexts": [FACT],
            "answer": "Bananas." if wrong(row) else FACT,
            "topic": "pay" if row % 5 == 0 else "leave",
            "user": f"person{row % 3}",
        }
        | {column: value(row) for column, value in columns.items()}
        for row in range(size)
    ]
    return "case=traces", f"case.path={lines(cli.home / f'{name}.jsonl', rows).name}"


@pytest.mark.parametrize(
    ("write", "row"),
    [
        (lines, RAGAS | {"reference": FACT}),
        (table, RAGAS | {"reference": FACT}),
        (table, OLD_RAGAS),
        (whole, DEEPEVAL | {"retrieval_context": [OTHER, FACT], "context": [FACT]}),
        (table, DEEPEVAL | {"retrieval_context": f"{OTHER}|{FACT}", "context": FACT}),
        (lines, {"query": ASKED, "source_nodes": NODES, "response": FACT, "answer": FACT}),
    ],
)
def test_each_tools_names(cli, write, row):
    write(cli.home / "rows", [row])
    measures = cli("case=traces", "case.path=rows").measures
    names = "exact_match", "faithfulness", "context_precision", "context_words"
    assert [measures[name] for name in names] == [1, 1, 0.5, 12]


def test_ids_quotes_and_own_column_names(cli):
    labels = {"reference_context_ids": ["b"], "reference_contexts": ["28 days"]}
    row = {"q": ASKED, "said": FACT, "contexts": [OTHER, FACT], "context_ids": ["a", "b"]}
    lines(cli.home / "rows", [row | labels])
    job = "case=traces", "case.path=rows"
    assert "case.columns.question" in cli(*job, code=2).err
    measures = cli(*job, "case.columns.question=q", "case.columns.answer=said").measures
    assert (measures["mrr"], measures["quote_recall@5"]) == (0.5, 1)


def test_spellings_of_one_label_are_one_slice(cli):
    job = day(cli, "a", 4, topic=lambda row: ("Café", "Café", "café", "Cafe\u0301")[row])
    assert cli(*job).json["case"]["slices"] == {"topic=Café": 4}


def test_one_file_as_questions_and_responses_is_refused(cli):
    day(cli, "a", 2)
    assert (
        "case=traces"
        in cli(
            "case=qa", "case.path=a.jsonl", "strategy=file", "strategy.path=./a.jsonl", code=2
        ).err
    )


def test_limits_hold_on_the_traces_own_latency_and_cost(cli):
    job = day(cli, "a", 21, latency_s=lambda row: row / 10, cost=lambda row: 0.01)
    limits = "require.max={latency_p95_ms:1800,cost_usd:0.25}"
    found = {one["name"]: one for one in cli(*job, limits, code=1).verdict["limits"]}
    assert found["latency_p95_ms"]["value"] == pytest.approx(1900)
    assert (found["cost_usd"]["value"], found["cost_usd"]["met"]) == (pytest.approx(0.21), True)
    unknown = cli(*day(cli, "b", 3, cost=lambda row: row or None), limits, code=1)
    assert [one["met"] for one in unknown.verdict["limits"]] == [False, False]


def test_another_day_is_compared_unpaired_and_says_so(cli):
    cli(*day(cli, "monday", 300, lambda row: row % 11 == 0))
    cli("accept")
    same = day(cli, "tuesday", 250, lambda row: row % 11 == 3)
    run = cli(*same, "drift=gate")
    assert run.verdict["status"] == "ok" and "The questions differ" in run.err.split("\nFiles")[0]
    friday = day(cli, "friday", 250, lambda row: row % 10 == 0)
    worse = cli(*friday, *GATE, "drift.blame=true", code=1)
    assert "other-questions" in json.dumps(worse.verdict)
    harmed = [c for c in worse.verdict["comparison"]["slices"] if c["status"] == "regressed"]
    assert {change["slice"] for change in harmed} == {"topic=pay"}
    assert "topic=hidden-" in worse.read("summary.md") and "topic=pay" in worse.err
    stored = next((cli.home / "experiments").rglob("*.json")).read_text()
    for public in (stored, worse.read("summary.md"), json.dumps(worse.verdict)):
        assert not any(word in public for word in ("secret", "Bananas", "person1"))
    assert cli("diff", run.folder, worse.folder, "drift.queries=unpaired", code=None).code < 2


def test_more_unanswered_questions_fail_the_gate(cli):
    only = "measures=[context_precision]"
    cli(*day(cli, "a", 200), only)
    cli("accept")
    few, many = (day(cli, n, 200, answer=lambda r, n=n: None if r < n else FACT) for n in (3, 9))
    assert "few-unanswered" in cli(*few, only, *GATE).verdict["note_codes"]
    assert cli(*many, only, *GATE, code=1).verdict["reason_codes"] == ["unanswered"]


def test_the_same_questions_are_compared_in_pairs(cli):
    cli(*day(cli, "a", 30))
    run = cli(*day(cli, "a", 30, lambda row: row < 9), "drift.queries=unpaired")
    assert run.verdict["comparison"]["measures"]["faithfulness"]["losses"] == 9


@pytest.mark.parametrize("sizes", [(8, 12), (40, 400), (300, 25)])
def test_welch_and_fisher_equal_scipy(sizes):
    random = np.random.default_rng(3)
    old, new = random.normal(0.6, 0.1, sizes[0]), random.normal(0.55, 0.3, sizes[1])
    ours = Unpaired.between_samples(Sample.of(old), Sample.of(new), Clustering())
    theirs = stats.ttest_ind(new, old, equal_var=False, alternative="less")
    assert ours.p_value(-1) == pytest.approx(theirs.pvalue, rel=1e-5)
    bounds = stats.ttest_ind(new, old, equal_var=False).confidence_interval()
    assert ours.interval(0.05) == pytest.approx(tuple(bounds), rel=1e-5)
    exact = stats.fisher_exact([[6, sizes[1] - 6], [2, sizes[0] - 2]], alternative="greater")
    assert p_of_a_rise((2, sizes[0]), (6, sizes[1])) == pytest.approx(exact.pvalue)


@pytest.mark.parametrize(("old", "every"), [([1.0] * 20, 25), ([0.0] + [1.0] * 39, 13)])
def test_a_few_lucky_hits_do_not_prove_that_a_large_sample_is_worse(old, every):
    old, new = np.array(old), np.arange(1000) % every > 0
    test = Unpaired.between_samples(Sample.of(old), Sample.of(new.astype(float)), Clustering())
    assert test.p_value(-1) > 0.1


def test_copies_in_a_cluster_add_no_evidence():
    old, new = np.random.default_rng(1).normal(size=(2, 30))
    plain = Unpaired.between_samples(Sample.of(old), Sample.of(new), Clustering())
    clustering = Clustering.of(new.repeat(10), np.arange(30).repeat(10))
    copied = Unpaired.between_samples(*(Sample.of(s.repeat(10)) for s in (old, new)), clustering)
    assert copied.p_value(-1) == pytest.approx(plain.p_value(-1))
