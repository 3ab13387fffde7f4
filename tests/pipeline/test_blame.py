"""`recoeval blame`: which change did it."""

import subprocess

import numpy as np
import pytest

from recoeval.pipeline.blame.search import NOTHING, CauseSearch
from tests.support import accepted, commit_all, one_hit_job, write_slices

PLUGIN = """
import helper

def retrieve(query, depth, low=0, high=0, left=0, right=0, unused=0):
    number = int(query.id[1:])
    is_hurt = number < max(low, helper.HURT) or number >= 100 - high or (left and right)
    return ["miss", "hit"] if is_hurt else ["hit", "miss"]
"""
EXPERIMENT = """
defaults: [{override /case: qrels}, {override /retriever: python}]
case: {path: qrels.txt}
retriever: {target: "mine:retrieve", params: {low: 0, unused: 0}}
measures: [mrr]
"""
JOB = "experiment=mine"


def params(**values):
    return [f"retriever.params.{key}={value}" for key, value in values.items()]


def shares(found):
    return {tuple(cause["changes"]): round(cause["share"], 6) for cause in found["causes"]}


@pytest.fixture
def project(cli):
    one_hit_job(cli, [1] * 100)
    cli.write("mine.py", PLUGIN)
    cli.write("helper.py", "HURT = 0")
    cli.write("experiments/mine.yaml", EXPERIMENT)
    return cli


def test_one_harmful_setting_of_three(cli):
    job = ["case=shop", "case.max_queries=300", "references=[]"]
    gate = accepted(cli, *job)
    assert cli("blame", *gate).json["causes"] == []
    changes = ["retriever.neighbors=1", "retriever.depth=50", "retriever.shrink=0.01"]
    before = sorted(cli.home.rglob("*"))
    found = cli("blame", *gate, *changes).json
    assert sorted(cli.home.rglob("*")) == before
    (cause,) = found["causes"]
    assert cause["changes"] == ["retriever.neighbors"] and cause["share"] > 0.9
    assert found["harmless"] == ["retriever.depth", "retriever.shrink"]
    assert cause["worst_queries"][0]["difference"] < 0
    result = cli(*gate, *changes, "drift.blame=true", code=1)
    sentence = "retriever.neighbors (100 to 1) explains"
    assert sentence in result.err and "two other changes are harmless" in result.err
    assert sentence in result.read("summary.md").split("\n")[0]
    assert sentence in result.read("summary.html").split("</h1>")[0].split("<h1>")[1]


@pytest.mark.slow
def test_two_separate_causes_a_harmful_pair_and_a_slice(project):
    cli = project
    gate = accepted(cli, JOB, write_slices(cli, group=["a"] * 20 + ["b"] * 80))
    found = cli("blame", *gate, *params(low=10, high=30, unused=1)).json
    assert list(shares(found).items()) == [
        (("retriever.params.high",), 0.75),
        (("retriever.params.low",), 0.25),
    ]
    # The delta method: 1.984 * sqrt((30 * 0.125^2 + 10 * 0.375^2) / 99 / 100) / 0.2
    assert found["causes"][0]["interval"] == pytest.approx([0.6135, 0.8865], abs=1e-4)
    found = cli("blame", *gate, *params(left=1, right=1, unused=1)).json
    assert shares(found) == {("retriever.params.left", "retriever.params.right"): 1}
    assert found["harmless"] == ["retriever.params.unused"]
    found = cli("blame", *gate, *params(low=8, unused=1), "drift.min_effect=0.1").json
    assert (found["slice"], shares(found)) == ("group=a", {("retriever.params.low",): 1})
    found = cli("blame", *gate, *params(low=10, high=30, unused=1), "--max-runs=2").json
    assert (found["runs"], found["why_undecided"], found["harmless"]) == (2, "max-runs", [])


def test_code_is_what_is_left_over_and_an_unused_parameter_is_not_blamed(project):
    cli = project
    gate = [*accepted(cli, JOB), *params(unused=1)]
    cli.write("helper.py", "HURT = 50")
    verdict = cli(*gate, code=1).verdict
    assert verdict["changed_files"] == ["helper.py"]
    assert "A difference is not yet a cause" in " ".join(verdict["notes"])
    found = cli("blame", *gate).json
    assert (shares(found), found["harmless"]) == ({("helper.py",): 1}, ["retriever.params.unused"])


@pytest.mark.slow
def test_a_harmful_file_beside_a_harmless_setting_and_half_a_rename(project):
    cli = project
    cli.write("extra.py", "def name(): pass")
    cli.write("mine.py", "from extra import name\n" + PLUGIN)
    commit_all(cli.home)
    cli.write("helper.py", "HURT = 50")
    cli.write("extra.py", "def renamed(): pass")
    cli.write("mine.py", "from extra import renamed\n" + PLUGIN)
    cli.write("experiments/mine.yaml", EXPERIMENT.replace("unused: 0", "unused: 1"))
    found = cli("blame", JOB, "drift.against=HEAD").json
    assert shares(found) == {("helper.py",): 1}
    assert found["harmless"] == ["extra.py", "mine.py", "retriever.params.unused"]
    assert not (cli.home / "outputs").exists()


@pytest.mark.slow
def test_the_first_bad_commit_among_eight(project):
    cli = project
    commit_all(cli.home)
    for number in range(1, 9):
        text = "broken(" if number == 4 else f"HURT = {40 * (number >= 6)}  # {number}"
        cli.write("helper.py", text)
        commit_all(cli.home)
    bad = subprocess.check_output(["git", "rev-parse", "HEAD~2"], text=True).strip()
    found = cli("blame", JOB, "drift.against=HEAD~8", "--commits").json
    assert shares(found) == {(bad,): 1} and found["runs"] <= 7


def test_without_a_comparison_there_is_nothing_to_explain(cli):
    assert "no baseline" in cli("blame", code=2).err
    assert "inputs differ" in cli("blame", *accepted(cli), "case.limit=3", code=2).err


def search(changes, lost):
    """`lost` gives the share of 100 queries that a mix loses, or None if it cannot run."""

    def run(mix):
        return None if (share := lost(mix)) is None else 1.0 * (np.arange(100) >= 100 * share)

    everything = frozenset(changes)
    values = {NOTHING: run(NOTHING), everything: run(everything)}
    return CauseSearch(changes, run, values, lost(everything)).find(), len(values)


@pytest.mark.parametrize("cause", "abcdefghijklmnop")
def test_one_cause_among_sixteen_takes_few_runs(cause):
    found, runs = search("abcdefghijklmnop", lambda mix: 0.5 * (cause in mix))
    assert found.causes == [{cause}] and len(found.harmless) == 15 and runs <= 8


@pytest.mark.parametrize(
    ("lost", "causes"),
    [
        (lambda mix: 0.5 * ({"a", "d", "h"} <= mix), ["adh"]),
        (lambda mix: 0.5 * bool({"b", "g"} & mix), ["b", "g"]),
        (lambda mix: 0.3 * ({"a", "f"} <= mix) + 0.2 * ("c" in mix), ["af", "c"]),
        (lambda mix: 0.5 * ("e" in mix) + 0.2 * ("b" not in mix and "e" in mix), ["e"]),
        (lambda mix: None if len({"b", "g"} & mix) == 1 else 0.5 * ("g" in mix), ["bg"]),
        (lambda mix: None if len({"a", "h"} & mix) == 1 else 0.5 * ("d" in mix), ["d"]),
    ],
    ids=["three together", "either", "pair and one", "offset", "harmful rename", "harmless rename"],
)
def test_the_smallest_sets_are_found(lost, causes):
    found, _ = search("abcdefgh", lost)
    assert sorted("".join(sorted(cause)) for cause in found.causes) == causes
