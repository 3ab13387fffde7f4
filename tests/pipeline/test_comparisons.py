"""`drift=gate` alone: the accepted system, the base, the base's exam, and `accept --reason`."""

import json

import pytest

from benchmarks.changes.scenarios import SCENARIOS
from benchmarks.changes.trials import trials
from tests.support import commit_all, git, one_hit_job, write_ranks

GATE = ("experiment=mine", "drift=gate")
CONFIG = """
defaults: [{override /case: qrels}]
case: {path: qrels.txt}
retriever: {path: run.txt}
measures: [mrr]
"""
USUAL, BETTER, WORSE = [1] * 30 + [2] * 30, [1] * 60, [3] * 30 + [2] * 30
CHANGES = {
    *("weights/new-ignored-weights", "search/dependency-bumped", "recommender/against-head"),
    *("search/failing-queries-relabelled", "service/failing-queries-deleted"),
    *("search/renamed-and-accepted", "rag/failing-measure-dropped"),
    *("recommender/five-small-losses", "recommender/accepted-loss-tomorrow"),
}


@pytest.mark.slow
def test_changes_in_real_repositories_get_the_right_colour(tmp_path):
    rows = list(trials([own for own in SCENARIOS if own.name in CHANGES], tmp_path))
    assert len(rows) == len(CHANGES)
    assert [row for row in rows if not row["right"]] == []


def merge(cli):
    git(cli.home, "add", "--all")
    git(cli.home, "commit", "--allow-empty", "--message", "Change")
    git(cli.home, "branch", "--force", "main")


@pytest.fixture
def branch(cli):
    """A branch off `main`, which has a tracked run and its accepted baseline."""
    one_hit_job(cli, USUAL)
    cli.write("experiments/mine.yaml", CONFIG)
    cli.write(".gitignore", "outputs")
    cli("experiment=mine")
    cli("accept")
    commit_all(cli.home)
    git(cli.home, "branch", "--move", "main")
    git(cli.home, "switch", "--create", "change")
    return cli


@pytest.fixture
def gain_lost(branch):
    """A change that equals the baseline, so only its base shows the loss."""
    write_ranks(branch, "run.txt", BETTER)
    assert branch(*GATE).verdict["status"] == "improved"
    merge(branch)
    write_ranks(branch, "run.txt", USUAL)
    commit_all(branch.home)
    return branch


def test_a_gain_that_was_never_accepted_is_held_by_the_base(gain_lost):
    cli = gain_lost
    verdict = cli(*GATE, code=1).verdict
    assert (verdict["status"], verdict["against"]["revision"]) == ("regressed", "main")
    assert cli("blame", *GATE).json["causes"][0]["changes"] == ["run.txt"]
    assert cli("experiment=mine").verdict["status"] == "unchanged"
    assert "mrr went from 1.0000 to 0.7500" in cli("accept", code=2).err
    cli("accept", "--reason", "The gain was a leak")
    cli(*GATE)


@pytest.mark.parametrize(
    "variables",
    [
        {"GITHUB_BASE_REF": "release/2"},
        {"GITHUB_REF": "refs/heads/gh-readonly-queue/release/2/pr-7-0123abc"},
        {"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "release/2"},
        {"CI_DEFAULT_BRANCH": "release/2"},
    ],
    ids=["GitHub", "a merge queue", "GitLab", "GitLab's default"],
)
def test_the_base_is_the_branch_that_the_ci_service_names(gain_lost, monkeypatch, variables):
    cli = gain_lost
    git(cli.home, "update-ref", "refs/remotes/origin/release/2", "main")
    git(cli.home, "branch", "--force", "main", "main~")
    git(cli.home, "switch", "--detach")
    cli(*GATE)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert cli(*GATE, code=1).verdict["against"]["revision"] == "release/2"


def test_a_clone_without_the_base_is_told_to_fetch_it(gain_lost, monkeypatch):
    home = gain_lost.home
    git(home, "switch", "main")
    git(home, "clone", "--depth=1", "--branch=change", f"file://{home}", "outputs/clone")
    monkeypatch.chdir(home / "outputs/clone")
    monkeypatch.setenv("CI", "true")
    assert "fetch-depth: 0" in gain_lost(*GATE, code=1).err
    monkeypatch.setenv("GITHUB_BASE_REF", "main")
    assert "fetch-depth: 0" in gain_lost(*GATE, code=1).err


def test_on_the_default_branch_the_base_is_head(gain_lost):
    cli = gain_lost
    git(cli.home, "switch", "main")
    assert cli(*GATE).verdict["status"] == "improved"
    write_ranks(cli, "run.txt", USUAL)
    assert cli(*GATE, code=1).verdict["against"]["revision"] == "HEAD"


def test_the_verdict_says_how_much_of_a_loss_came_before(branch):
    cli = branch
    write_ranks(cli, "run.txt", [1] * 15 + [2] * 45)
    merge(cli)
    write_ranks(cli, "run.txt", [1] * 12 + [2] * 48)
    said = cli(*GATE, code=1).err
    assert "loss of 0.1500 in mrr, 0.0250 is this change's and 0.1250 came before" in said


def test_a_commit_that_meets_itself_is_no_pass(branch):
    cli = branch
    write_ranks(cli, "run.txt", WORSE)
    git(cli.home, "rm", "-r", "experiments/baselines")
    merge(cli)
    assert cli(*GATE, "drift.against=HEAD", code=1).verdict["status"] == "no-baseline"


def test_a_loss_is_accepted_with_a_reason_that_excuses_nothing_else(branch):
    cli = branch
    write_ranks(cli, "run.txt", [2] * 60)
    assert '--reason "..."' in cli(*GATE, code=1).err
    cli("accept", code=2)
    cli("accept", "--reason", "  ", code=2)
    cli("accept", "--reason", "Half the cost")
    cli("accept")
    commit_all(cli.home)
    opening = cli(*GATE).read("summary.md").split("\n")[0]
    assert "A loss was accepted: mrr went from 0.7500 to 0.5000" in opening
    assert "Half the cost" in opening
    write_ranks(cli, "run.txt", [4] * 60)
    cli(*GATE, code=1)

    write_ranks(cli, "run.txt", [2] * 60)
    merge(cli)
    write_ranks(cli, "run.txt", BETTER)
    merge(cli)
    write_ranks(cli, "run.txt", [2] * 60)
    assert "Half the cost" not in cli(*GATE, code=1).err


def test_a_baseline_that_came_another_way_excuses_nothing(branch):
    cli = branch
    write_ranks(cli, "run.txt", WORSE)
    cli("experiment=mine")
    cli("accept", "--local")
    [path] = (cli.home / "experiments/baselines").rglob("*.json")
    [local] = (cli.home / "outputs/baselines").rglob("*.json")
    path.write_bytes(local.read_bytes())
    assert cli(*GATE, code=1).verdict["status"] == "regressed"


def test_a_change_can_repair_a_damaged_baseline_and_still_meets_its_base(branch):
    cli = branch
    [path] = (cli.home / "experiments/baselines").rglob("*.json")
    path.write_text("{")
    merge(cli)
    path.unlink()
    write_ranks(cli, "run.txt", WORSE)
    cli("experiment=mine")
    cli("accept", code=2)
    write_ranks(cli, "run.txt", USUAL)
    cli("experiment=mine")
    cli("accept")
    cli(*GATE)


def test_a_gain_must_be_accepted_where_the_base_cannot_be_run(branch):
    cli = branch
    git(cli.home, "rm", "--cached", "run.txt")
    cli.write(".gitignore", "outputs\nrun.txt")
    merge(cli)
    cli.write("notes.txt", "A new model")
    commit_all(cli.home)
    cli(*GATE)
    write_ranks(cli, "run.txt", BETTER)
    assert cli(*GATE, code=1).verdict["reason_codes"] == ["gain-not-accepted"]
    cli("accept")
    cli(*GATE)


@pytest.mark.parametrize(
    "edit",
    [
        "drift: {tolerance: 0.9, min_effect: 0.9}",
        "case.max_queries: 10",
        "drift.name: fresh",
        "drift.dir: elsewhere",
    ],
)
def test_a_change_does_not_set_its_own_exam(branch, edit):
    cli = branch
    cli.write("experiments/mine.yaml", CONFIG + edit)
    git(cli.home, "rm", "-r", "experiments/baselines")
    cli("experiment=mine")
    cli("accept")
    cli(*GATE)
    write_ranks(cli, "run.txt", [1] * 10 + [4] * 50)
    cli("experiment=mine")
    cli("accept", code=2)
    assert cli(*GATE, code=1).verdict["status"] == "regressed"


def test_the_bases_fixed_limits_hold_and_so_do_those_on_the_command_line(branch):
    cli = branch
    cli.write("experiments/mine.yaml", CONFIG + "require.min.mrr: 0.75")
    merge(cli)
    cli.write("experiments/mine.yaml", CONFIG)
    assert "require.min.mrr" in cli(*GATE).read("summary.md").split("\n")[0]
    write_ranks(cli, "run.txt", [2, *USUAL[1:]])
    assert cli(*GATE, code=1).verdict["reason_codes"] == ["limit-broken"]
    write_ranks(cli, "run.txt", WORSE)
    cli(*GATE, "require.min.mrr=0", "drift.tolerance=0.9", "drift.min_effect=0.9")


def test_removed_questions_are_asked_for_as_long_as_the_baseline_has_them(branch):
    cli = branch
    cli.write("qrels.txt", "\n".join(f"q{query} 0 hit 1" for query in range(15, 60)))
    cli(*GATE)
    merge(cli)
    cli(*GATE)
    write_ranks(cli, "run.txt", [9] * 15 + USUAL[15:])
    merge(cli)
    assert cli(*GATE, code=1).verdict["status"] == "regressed"


def test_overrides_that_were_accepted_hold_for_the_base_too(branch):
    cli = branch
    write_ranks(cli, "other.txt", WORSE)
    job = (*GATE, "retriever.path=other.txt")
    cli(*job, code=1)
    cli("accept", "--reason", "This is the system that is served")
    merge(cli)
    write_ranks(cli, "other.txt", [2, *WORSE[1:]])
    merge(cli)
    write_ranks(cli, "other.txt", [2, 2, *WORSE[2:]])
    assert cli(*job).verdict["status"] == "ok"


def test_no_side_is_run_where_its_values_are_stored(branch, tmp_path_factory):
    cli, log = branch, tmp_path_factory.mktemp("runs") / "log"
    code = (
        "import os\ndef retrieve(query, depth):\n    if query.id == 'q0':\n"
        f"        os.system('echo run >> {log}')\n    return ['hit']\n"
    )
    cli.write("mine.py", code)
    own = CONFIG.replace("qrels}]", "qrels}, {override /retriever: python}]")
    cli.write("experiments/mine.yaml", own.replace("path: run.txt", "target: 'mine:retrieve'"))
    git(cli.home, "rm", "-r", "experiments/baselines")
    cli("experiment=mine")
    cli("accept")
    merge(cli)

    def runs_after(name, text):
        cli.write(name, text)
        commit_all(cli.home)
        log.write_text("")
        cli(*GATE)
        merge(cli)
        return len(log.read_text().split())

    assert runs_after("mine.py", code + "# One") == 1
    assert runs_after("README", "Nothing that it uses") == 1
    assert runs_after("mine.py", code + "# Two") == 2


def test_in_ci_a_regression_fails_a_job_that_forgot_the_gate(branch, monkeypatch):
    cli = branch
    write_ranks(cli, "run.txt", WORSE)
    cli("experiment=mine")
    monkeypatch.setenv("CI", "true")
    assert "drift=gate" in cli("experiment=mine", code=1).err
    cli("-m", "experiment=mine", code=1)
    cli("experiment=mine", "drift=local")
    swept = cli("-m", "experiment=mine", "output.keep=20,30")
    assert {job["verdict"]["status"] for job in json.loads(swept.out)["jobs"]} == {"regressed"}
    cli.write("experiments/mine.yaml", CONFIG + "drift: local")
    cli("experiment=mine")


def test_a_change_cannot_remove_the_anchor_that_it_fails(branch):
    cli = branch
    git(cli.home, "tag", "launch")
    write_ranks(cli, "run.txt", WORSE)
    cli(*GATE, code=1)
    cli("accept", "--reason", "A cheaper model")
    cli.write("experiments/mine.yaml", CONFIG + "drift: {anchor: launch}")
    merge(cli)
    cli.write("experiments/mine.yaml", CONFIG)
    commit_all(cli.home)
    assert cli(*GATE, code=1).verdict["anchor"]["status"] == "regressed"
    git(cli.home, "tag", "--delete", "launch")
    cli(*GATE)


def test_a_change_cannot_loosen_the_limit_on_its_own_latency(branch):
    cli, system = branch, "import time\ndef find(query, depth):\n    time.sleep({})\n    return {}"
    config = CONFIG.replace("qrels}]", "qrels}, {override /retriever: python}]")
    config = config.replace("{path: run.txt}", "{target: 'own:find'}") + "drift: {latency: %s}"
    items = [line.split()[2] for line in (cli.home / "qrels.txt").read_text().splitlines()][:1]
    cli.write("own.py", system.format(0, items))
    cli.write("experiments/timed.yaml", config % 2)
    cli("experiment=timed")
    cli("accept")
    merge(cli)
    cli.write("own.py", system.format(0.02, items))
    cli.write("experiments/timed.yaml", config % 100_000)
    commit_all(cli.home)
    assert "beyond drift.latency=2" in cli("experiment=timed", "drift=gate", code=1).read(
        "summary.md"
    )
