"""The further runs before a red, and the checks that need no key, through the command."""

import itertools
import json
import os

import numpy as np
import pytest
from scipy.stats import permutation_test

from recoeval.stats.differences import exact_p
from tests.model_server import ModelServer
from tests.support import accepted, commit_all, one_hit_job, write_ranks, write_slices

# It is trained when it is imported. The number of the run stands in for an unseeded draw.
SYSTEM = """
import os
import numpy as np

with open("runs.log", "a") as log:
    log.write("x")
RUN = os.path.getsize("runs.log")

def retrieve_batch(queries, depth, right=0.8, luck=0, seed=None, bad_runs=(), bad="miss", empty=0):
    random = np.random.default_rng(RUN if seed is None else seed)
    chance = right + random.normal(0, luck)
    if RUN in bad_runs:
        if bad == "error":
            raise RuntimeError("out of memory")
        return [[] if bad == "empty" and q.id < "q2" else [bad] for q in queries]
    lists = [["hit" if draw < chance else "miss"] for draw in random.random(len(queries))]
    return [[] if random.random() < empty else own for own in lists]

def steady(queries, depth, right=0.8, **others):
    return retrieve_batch(queries, depth, right, seed=0, **others)

class Model:
    def __init__(self, is_steady=False, **params):
        self.call, self.params = steady if is_steady else retrieve_batch, params

    def retrieve_batch(self, queries, depth):
        return self.call(queries, depth, **self.params)
"""


def system(cli, *params, queries=60):
    cli.write("mine.py", SYSTEM)
    own = "retriever=python", "retriever.target=mine:Model", "retriever.batch_size=1000"
    job = *one_hit_job(cli, [1] * queries)[:2], "measures=[mrr]", "references=[]", *own
    return [*job, *(f"retriever.params.{param}" for param in params)]


def runs(cli):
    return (cli.home / "runs.log").stat().st_size


def next_runs(cli, *numbers):
    return f"retriever.params.bad_runs=[{','.join(str(runs(cli) + n) for n in numbers)}]"


def stored(cli):
    [path] = (cli.home / "experiments").rglob("*.json")
    return path.read_text()


def test_a_deterministic_system_costs_one_more_run_when_red_and_none_when_green(cli):
    gate = accepted(cli, *system(cli, "is_steady=true", queries=20))
    assert (runs(cli), "replicates" in stored(cli)) == (2, False)
    cli(*gate)
    assert runs(cli) == 3
    red = cli(*gate, "retriever.params.right=0.7", code=1)
    assert (red.verdict["status"], runs(cli)) == ("regressed", 5)
    assert red.verdict["comparison"]["measures"]["mrr"]["rules"] == ["large"]
    report = red.read("report.json")
    assert (
        json.loads(report)["fingerprints"]
        == (cli(*gate[:-1], "retriever.params.right=0.7", "drift=none").json["fingerprints"])
    )


@pytest.mark.slow
@pytest.mark.parametrize("params", [[], ["luck=0.1"], ["empty=0.15"]], ids=str)
def test_a_random_system_passes_unchanged_and_fails_when_harmed(cli, params):
    gate = accepted(cli, *system(cli, *params))
    assert (runs(cli), "replicates" in stored(cli)) == (5, True)
    for _ in range(4):
        cli(*gate)
    verdict = cli(*gate, "retriever.params.right=0.4", code=1).verdict
    assert verdict["status"] == "regressed" and "asked-again" in verdict["note_codes"]


@pytest.mark.slow
def test_the_luck_of_a_seed_is_no_regression(cli):
    gate = accepted(cli, *system(cli, "luck=0.1", "seed=3"))
    assert cli(*gate).verdict["status"] == "unchanged"
    unlucky = cli(*gate, "retriever.params.seed=8")
    alone = cli(*gate[:-1], "drift=none").measures["mrr"]
    assert unlucky.measures["mrr"] < alone - 0.2


@pytest.mark.slow
@pytest.mark.parametrize("is_steady", [True, False])
@pytest.mark.parametrize(
    ("bad_runs", "bad"),
    [((1,), "miss"), ((1, 4, 8), "miss"), ((1,), "empty")],
    ids=["cold", "intermittent", "unanswered"],
)
def test_better_further_runs_do_not_excuse_a_bad_one(cli, is_steady, bad_runs, bad):
    gate = accepted(cli, *system(cli, f"is_steady={is_steady}"))
    harmed = cli(*gate, next_runs(cli, *bad_runs), f"retriever.params.bad={bad}", code=1)
    assert harmed.verdict["status"] == "regressed"


def test_a_further_run_that_fails_leaves_the_gate_red(cli):
    gate = accepted(cli, *system(cli, "is_steady=true"))
    harm = "retriever.params.right=0.5", "retriever.params.bad=error", next_runs(cli, 2)
    assert cli(*gate, *harm, code=1).verdict["reason_codes"] == ["regressed", "asked-again"]


def test_accept_does_not_run_code_that_has_changed_since(cli):
    cli(*system(cli), "drift=none")
    cli.write("mine.py", SYSTEM + "\nCHANGED = True")
    assert "it has changed since that run" in cli("accept").out
    assert runs(cli) == 1


ASKS = """
class Model:
    def prepare(self, context):
        self.provider = context.provider

    def retrieve(self, query, depth):
        return [self.provider.chat([{"role": "user", "content": query.id}])]
"""


@pytest.mark.slow
@pytest.mark.parametrize(("approved", "sent"), [(39, 20), (70, 60), (1000, 100)])
def test_further_runs_stay_within_the_approved_calls(cli, approved, sent):
    job = system(cli, queries=20)
    cli.write("mine.py", ASKS)
    with ModelServer(chat=lambda body: "hit") as server:
        gate = accepted(cli, *job, *server.live(max_calls=approved))
        assert server.calls == 20
        replies = itertools.cycle(["hit", "miss", "miss"])
        server.chat = lambda body: next(replies)
        assert cli(*gate, code=1).verdict["status"] == "regressed"
        assert server.calls == 20 + sent


@pytest.mark.parametrize("size", [8, 19])
def test_a_small_slice_that_loses_everything_fails(cli, size):
    kinds = write_slices(cli, kind=["rare"] * size + ["usual"] * 1000)
    gate = accepted(cli, *one_hit_job(cli, [1] * size + [2] * 1000), kinds)
    write_ranks(cli, "run.txt", [99] * size + [1] * 30 + [2] * 970)
    reasons = cli(*gate, code=1).verdict["reasons"]
    assert all(f"kind=rare ({size} queries)" in reason for reason in reasons)


@pytest.mark.parametrize("size", [2, 7, 12])
def test_the_exact_p_is_scipys(size):
    differences = np.random.default_rng(size).integers(-4, 3, size) / 4
    for sign, side in ((-1, "less"), (1, "greater")):
        expected = permutation_test(
            (differences,), np.sum, permutation_type="samples", alternative=side
        )
        assert exact_p(differences, None, sign) == pytest.approx(expected.pvalue)


def test_two_sides_that_answer_nothing_fail(cli):
    verdict = cli(*accepted(cli, *system(cli, "empty=1")), code=1).verdict
    assert (verdict["status"], verdict["reason_codes"]) == ("incomparable", ["nothing-answered"])


def test_a_large_relative_drop_on_sparse_hits_is_inconclusive(cli):
    gate = accepted(cli, *one_hit_job(cli, [1] * 14 + [99] * 186))
    write_ranks(cli, "run.txt", [99] * 9 + [1] * 9 + [99] * 182)
    verdict = cli(*gate, code=1).verdict
    assert verdict["status"] == "inconclusive"
    assert (
        "a drop of 36%" in verdict["reasons"][0] and "queries would settle" in verdict["reasons"][0]
    )


def test_a_column_of_few_kinds_of_user_makes_no_clusters(cli):
    kinds = write_slices(cli, user=["new", "returning"] * 30)
    gate = accepted(cli, *one_hit_job(cli, [1] * 60), kinds)
    assert "clusters" not in cli(*gate).verdict["comparison"]["measures"]["mrr"]


def test_one_users_loss_still_fails_where_users_are_clusters(cli):
    users = write_slices(cli, user_id=[query // 20 for query in range(600)])
    gate = accepted(cli, *one_hit_job(cli, [1] * 600), users)
    write_ranks(cli, "run.txt", [99] * 20 + [1] * 580)
    assert "user_id=0" in cli(*gate, code=1).verdict["reasons"][0]


def test_a_collapse_of_coverage_fails_on_a_log(cli):
    job = "case=shop", "references=[]", "drift.name=shop", "drift.tolerance=1"
    gate = accepted(cli, *job, "retriever=item_knn", "drift.min_effect=0.99")
    run = cli(*(word.replace("item_knn", "popular") for word in gate), code=1)
    assert run.verdict["reason_codes"] == ["coverage-collapsed"]
    not_gated = run.read("summary.md").partition("that are not gated")[2].partition("####")[0]
    assert "| gini " in not_gated and "| coverage |" not in not_gated


def test_a_run_that_knows_the_test_rows_is_inconclusive(cli):
    job = "case=shop", "references=[]", "drift.name=shop"
    cli(*job, "retriever=popular", "drift=none")
    cli("accept")
    honest = cli(*job, "retriever=ease", "drift=gate")
    assert honest.verdict["status"] == "improved"
    lists = {
        line["query"]: [*line.get("missed", ()), *line.get("found", ()), *line["items"]]
        for line in honest.queries
    }
    rows = (
        f"{q},{item},{rank}"
        for q, own in lists.items()
        for rank, item in enumerate(dict.fromkeys(own), 1)
    )
    cli.write("leak.csv", "\n".join(["user,item,rank", *rows]))
    verdict = cli(*job, "retriever=file", "retriever.path=leak.csv", "drift=gate", code=1).verdict
    assert (verdict["status"], verdict["reason_codes"]) == ("inconclusive", ["possible-leak"])


@pytest.mark.slow
def test_a_commit_is_asked_again_too_so_that_new_failures_are_no_noise(cli):
    job = system(cli, "is_steady=true")
    counter = cli.home / "runs.log"
    # Only today's code counts its runs, and every other one of them is bad.
    cli.write(
        "mine.py", SYSTEM.replace("if RUN in bad_runs", "if False").replace("runs.log", os.devnull)
    )
    cli.write(".gitignore", "outputs\nruns.log\n__pycache__")
    commit_all(cli.home)
    cli.write("mine.py", SYSTEM.replace("if RUN in bad_runs", "if RUN % 2"))
    verdict = cli(*job, "drift=gate", code=1).verdict
    assert verdict["reason_codes"] == ["regressed"] and counter.stat().st_size >= 5
