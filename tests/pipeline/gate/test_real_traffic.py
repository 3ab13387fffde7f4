"""Sparse hits, related queries and random training."""

import json

import numpy as np
import pytest

import recoeval
from tests.support import accepted, one_hit_job, write_ranks, write_slices


def lists(ranks):
    """Each query's one relevant item at this rank; 0 is an empty list."""
    return {
        f"q{query}": ["hit" if at == rank else f"miss{at}" for at in range(1, min(rank, 11) + 1)]
        for query, rank in enumerate(ranks)
    }


def compare(before, after, measures=("ndcg@10",), **options):
    judgments = {query: {"hit": 1} for query in lists(before)}
    return recoeval.compare(judgments, lists(before), lists(after), measures, **options)


def test_identical_tests_count_once():
    before, after = [1] * 30 + [99] * 570, [99] * 12 + [1] * 21 + [99] * 567
    alone = compare(before, after, ["recall@10"])["comparison"]
    together = compare(before, after, ["recall@10", "precision@10", "success@10"])["comparison"]
    assert together["tests"] == 1
    assert together["measures"]["precision@10"]["p"] == pytest.approx(
        alone["measures"]["recall@10"]["p"]
    )


def test_the_overall_tests_share_half_of_alpha_and_a_primary_measure_has_it_alone():
    random = np.random.default_rng(3)
    before = random.integers(1, 12, 400)
    after = np.clip(before + random.choice([-1, 0, 1], 400, p=[0.25, 0.37, 0.38]), 1, 99)
    slices = {f"q{query}": {"part": query % 8} for query in range(400)}

    def p(measures, **options):
        return compare(before, after, measures, **options)["comparison"]["measures"]["ndcg@10"]["p"]

    raw = p(["ndcg@10"])
    assert p(["ndcg@10"], slices=slices) == pytest.approx(2 * raw)
    assert p(["mrr", "ndcg@10", "map@5"], slices=slices, primary="ndcg@10") == pytest.approx(
        2 * raw
    )
    assert 2 * raw < p(["mrr", "ndcg@10", "map@5"], slices=slices) <= 6 * raw + 1e-12


@pytest.mark.slow
def test_an_svd_cut_to_one_factor_fails_on_movielens(cli, public_data):
    plugin = """
    import numpy as np
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import svds

    class Svd:
        def __init__(self, factors):
            self.factors = factors

        def prepare(self, context):
            pairs = np.array([(int(row.user), int(row.item)) for row in context.interactions])
            self.items, columns = np.unique(pairs[:, 1], return_inverse=True)
            self.seen = csr_array((np.ones(len(pairs)), (pairs[:, 0], columns)))
            self.basis = svds(self.seen, self.factors, random_state=0)[2]

        def retrieve(self, query, depth):
            seen = self.seen[[int(query.id)]].toarray()[0]
            scores = np.where(seen, -np.inf, self.basis @ seen @ self.basis)
            return self.items[np.argsort(-scores)[:depth]]
    """
    cli.write("svd.py", plugin)
    log = [f"case.path={public_data('ml-latest-small')}/ratings.csv", "case.split=leave_last"]
    job = ["case=interactions", *log, "references=[]", "retriever=python"]
    gate = accepted(cli, *job, "retriever.target=svd:Svd", "retriever.params.factors=64")
    verdict = cli(*gate, "retriever.params.factors=1", code=1).verdict
    assert verdict["comparison"]["measures"]["recall@10"]["rules"] == ["real"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([1] * 8 + [99] * 492, [0] * 500),
        ([99] * 150 + [2] * 18 + [99] * 432, [0] * 150 + [2] * 18 + [99] * 432),
    ],
    ids=["all", "a quarter"],
)
def test_lists_that_became_empty_fail_without_a_test(before, after):
    after[-1] = 99  # A run needs one line.
    verdict = compare(before, after)
    assert (verdict["status"], verdict["reason_codes"][-1]) == ("regressed", "unanswered")


def test_the_limit_on_unanswered_queries_holds_overall_and_in_each_slice():
    before = [99] * 399 + [1]
    emptied = {count: [0] * count + before[count:] for count in (1, 4, 5)}
    assert [compare(before, emptied[count])["status"] for count in (4, 5)] == ["ok", "regressed"]
    assert compare(before, emptied[5], max_unanswered=0.02)["status"] == "ok"
    slices = {f"q{query}": {"new": query < 25} for query in range(400)}
    assert (
        "4 of the 25 queries of new=true"
        in compare(before, emptied[4], slices=slices)["reasons"][0]
    )
    assert compare(before, emptied[1], slices=slices)["status"] == "ok"


def test_answers_that_became_empty_fail_although_the_lists_stay(cli):
    def write(answered):
        rows = (
            {"query": f"q{q}", "items": ["hit"], "text": "yes" * (q < answered)} for q in range(50)
        )
        cli.write("said.jsonl", "\n".join(map(json.dumps, rows)))

    write(50)
    gate = accepted(
        cli, *one_hit_job(cli, [1] * 50)[:2], "strategy=file", "strategy.path=said.jsonl"
    )
    write(47)
    assert "Gate failed. Regressed: 3 of the 50 queries" in cli(*gate, code=1).err


def test_a_whole_run_measure_fails_when_it_loses_a_fifth(cli):
    job = ["case=shop", "case.max_queries=3", "references=[]", "measures=[coverage]"]
    gate = [*accepted(cli, *job, "drift.name=one"), "drift.also=[coverage]"]
    rows = cli(*gate).queries
    cli.write(
        "run.jsonl",
        "\n".join(json.dumps({"query": r["query"], "items": r["items"][:7]}) for r in rows),
    )
    narrow = [*gate, "retriever=file", "retriever.path=run.jsonl"]
    verdict = cli(*narrow, code=1).verdict
    assert abs(verdict["comparison"]["measures"]["coverage"]["difference"]) < 0.05
    assert "tolerance of 20%" in verdict["reasons"][0]
    cli(*narrow, "drift.tolerances={coverage:60%}")
    cli(*narrow, "drift.tolerance=60%")


def test_a_measure_in_other_units_is_told_of_the_percent_form(cli):
    cli.write(
        "own.py", "def ms(q, r, j):\n    return int(open('ms').read())\nms.direction = 'lower'"
    )
    cli.write("ms", "598")
    gate = accepted(cli, *one_hit_job(cli, [1] * 30)[:3], "measures=[own:ms]")
    cli.write("ms", "602")
    assert "drift.tolerances={ms:10%}" in cli(*gate, code=1).err
    cli(*gate, "drift.tolerances={ms:10%}")


@pytest.mark.parametrize("limit", ["-1", "x%", "-5%", "nan", "true"])
def test_a_limit_that_is_no_amount_is_refused(cli, limit):
    assert "drift.tolerance" in cli(f"drift.tolerance={limit}", code=2).err


def related_ranks(random, users, each):
    """Two runs of one system, whose noise is shared by a user's queries."""
    difficulty = random.normal(1.2, 1, users * each)
    noise = (np.repeat(random.normal(0, 0.35, users), each) for _ in range(2))
    return [np.maximum(1, np.exp(difficulty + own).round()).astype(int).tolist() for own in noise]


@pytest.mark.slow
def test_related_queries_raise_false_alarms_unless_they_are_clustered():
    random, alarms = np.random.default_rng(5), np.zeros(2)
    clusters = {f"q{query}": query // 20 for query in range(400)}
    for _ in range(30):
        runs = related_ranks(random, 20, 20)
        alarms += [
            compare(*runs, clusters=own)["status"] == "regressed" for own in (None, clusters)
        ]
    assert alarms[0] >= 7 and alarms[1] <= 3


def test_clusters_come_from_the_slices_or_the_queries_and_count_everywhere(cli):
    before, after = related_ranks(np.random.default_rng(1), 10, 20)
    users = [f"u{query // 20}" for query in range(200)]
    job, slices = one_hit_job(cli, before), write_slices(cli, user=users, odd=[0, 1] * 100)
    cli(*job, slices, "output.dir=a")
    cli("accept")
    write_ranks(cli, "run.txt", after)
    unasked = cli(*job, slices, "drift=gate", code=None).verdict["comparison"]
    assert unasked["measures"]["mrr"]["clusters"] == 10
    clustered = cli(*job, slices, "case.cluster=user", "drift=gate", "output.dir=b", code=None)
    assert clustered.json["case"]["slices"].keys() == {"odd=0", "odd=1"}
    comparison = clustered.verdict["comparison"]
    assert "slices-gone" not in clustered.verdict["reason_codes"]
    assert {entry["clusters"] for entry in comparison["slices"]} == {10}
    assert cli("diff", "a", "b").json["comparison"] == comparison
    cli.write("asked.csv", "id,text,User\n" + "".join(f"q{q},a,{u}\n" for q, u in enumerate(users)))
    write_ranks(cli, "old.txt", before)
    sweep = ["-m", *job, "case.queries=asked.csv", "retriever.path=old.txt,run.txt"]
    gap = cli(*sweep, "case.cluster=user", "drift=none").json["leaderboards"][0]["rows"][1]
    assert np.diff(gap["interval"]) == pytest.approx(
        np.diff(comparison["measures"]["mrr"]["interval"])
    )
    assert "did you mean user" in cli(*job, slices, "case.cluster=usr", code=2).err
    assert "one cluster" in cli(*job, write_slices(cli, a=[1] * 200), "case.cluster=a", code=2).err


NOISY = """
import numpy as np

def retrieve_batch(queries, depth, seed, offset=0, harm=0.0):
    random = np.random.default_rng(seed + offset)
    chance = 0.5 + random.normal(0, 0.03) - harm
    return [["hit"] if int(query.id[1:]) / 400 < chance else ["miss"] for query in queries]

class Model:
    def __init__(self, **params):
        self.params = params

    def retrieve_batch(self, queries, depth):
        return retrieve_batch(queries, depth, **self.params)
"""


@pytest.mark.slow
def test_training_noise_is_tested_with_seeds(cli):
    cli.write("noisy.py", NOISY)
    system = ["retriever=python", "retriever.target=noisy:Model", "retriever.params.seed=${seed}"]
    job = [*one_hit_job(cli, [1] * 400)[:2], "measures=[mrr]", *system]
    others = ["-m", "retriever.params.offset=range(10,50,10)"]
    gate = accepted(cli, *job, "drift.seeds=5")
    jobs = cli(*gate, *others, code=None).json["jobs"]
    assert sum(own["verdict"]["status"] == "regressed" for own in jobs) <= 1
    system = jobs[0]["report"]["system"]
    assert system["repeats"]["seeds"] == [7, 8, 9, 10, 11]
    assert system["measures"]["mrr"] == pytest.approx(system["repeats"]["measures"]["mrr"]["mean"])
    assert cli(*gate, "output.dir=a").verdict["status"] == "unchanged"
    harmed = cli(*gate, "retriever.params.harm=0.12", "output.dir=b", code=1)
    assert "real" in harmed.verdict["comparison"]["measures"]["mrr"]["rules"]
    assert cli("diff", "a", "b").json["comparison"] == harmed.verdict["comparison"]


def test_seeds_that_change_nothing_are_named(cli):
    assert "All 3 seeds gave the same responses" in " ".join(
        cli("drift.seeds=3").json["observations"]
    )


def test_max_drop_passes_only_what_is_shown_not_to_be_worse(cli):
    before, after = [1, 2, 1, 2, 1] * 8, [2, 1, 1, 2, 1] * 8
    gate = accepted(cli, *one_hit_job(cli, before))
    cli(*gate, "drift.max_drop=5%")
    write_ranks(cli, "run.txt", after)
    assert "A drop in mrr of up to 11% is not ruled out" in cli(*gate).err
    verdict = cli(*gate, "drift.max_drop=5%", code=1).verdict
    assert verdict["status"] == "inconclusive"
    # (1.645 + 0.842)^2 * 0.1026 / 0.04^2
    assert "About 400 queries would settle it" in verdict["reasons"][0]
    assert compare(before * 10, after * 10, ["mrr"], max_drop="5%")["status"] == "ok"
    assert "more than 15% is ruled out" in cli(*gate, "drift.max_drop=15%").err
