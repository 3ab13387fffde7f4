"""The commands that read git, on a branch, in a hook and in another user's repository."""

import os

import pytest

from tests.support import accepted, commit_all, git, one_hit_job, write_ranks


def settings_changed(outcome):
    jobs = (job for experiment in outcome.json["experiments"] for job in experiment["changed"])
    return {change["key"] for job in jobs for change in job["changes"]}


@pytest.fixture
def branch(cli):
    """The branch changes one experiment, and `base` has since changed the other."""
    for name in ("mine", "theirs"):
        cli.write(f"experiments/{name}.yaml", "case: {limit: 5}")
    commit_all(cli.home)
    git(cli.home, "checkout", "-b", "base")
    cli.write("experiments/theirs.yaml", "case: {limit: 6}")
    commit_all(cli.home)
    git(cli.home, "checkout", "-b", "branch", "HEAD~1")
    cli.write("experiments/mine.yaml", "case: {limit: 5}\nstrategy: {weights: {era: 0.7}}")
    commit_all(cli.home)
    return cli


def test_a_diff_leaves_out_what_the_base_branch_has_gained(branch):
    assert settings_changed(branch("diff", "base")) == {"strategy.weights.era"}
    assert "at the merge base" in branch("diff", "base", "--format", "markdown").out
    assert "case.limit" in settings_changed(branch("diff", "base", "HEAD"))
    git(branch.home, "merge", "--no-commit", "base")
    assert settings_changed(branch("diff", "base")) == {"strategy.weights.era"}


def test_a_diff_without_a_merge_base_says_how_to_get_one(branch, monkeypatch):
    git(branch.home, "clone", "--depth=1", "--no-single-branch", branch.home.as_uri(), "clone")
    git(branch.home, "checkout", "--orphan", "unrelated")
    git(branch.home, "commit", "--message", "Start again")
    assert "recoeval diff base HEAD" in branch("diff", "base", code=2).err
    monkeypatch.chdir("clone")
    assert "--unshallow" in branch("diff", "origin/base", code=2).err


@pytest.fixture
def commands(cli):
    """Each use of git, with its exit code, in a repository whose work tree has regressed."""
    job = accepted(cli, *one_hit_job(cli, [1] * 30))
    cli.write(".gitignore", "outputs")
    commit_all(cli.home)
    write_ranks(cli, "run.txt", [5] * 30)
    return {
        ("diff", "HEAD", *job): 0,
        ("history", "--format", "json"): 0,
        (*job, "drift.against=HEAD"): 1,
        (*job, "drift.anchor=HEAD"): 1,
    }


def provenance(cli):
    outcome = cli("case.limit=2", "drift=none", "output.provenance=true")
    return outcome.json["provenance"]["git_commit"], outcome.json["provenance"]["git_dirty"]


@pytest.mark.parametrize(
    "variables",
    [
        {"GIT_DIR": "{}/.git", "GIT_WORK_TREE": "{}", "GIT_INDEX_FILE": "{}/.git/index"},
        {"GIT_OBJECT_DIRECTORY": "{}/.git/objects", "GIT_COMMON_DIR": "{}/.git"},
        {"GIT_INDEX_FILE": "{}/.git/index", "GIT_LITERAL_PATHSPECS": "1"},
    ],
)
def test_a_hooks_variables_change_nothing(cli, commands, variables, monkeypatch, tmp_path_factory):
    other = tmp_path_factory.mktemp("other")
    (other / "README").write_text("Another repository")
    commit_all(other)

    def results():
        return [cli(*words, code=code).out for words, code in commands.items()], provenance(cli)

    expected = results()
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(other))
    assert results() == expected


def test_gits_refusal_is_reported_with_its_own_fix(cli, commands, monkeypatch, tmp_path_factory):
    commit = provenance(cli)[0]
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path_factory.mktemp("home") / "config"))
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", os.devnull)
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    fix = f"git config --global --add safe.directory {cli.home}"
    for words in commands:
        error = cli(*words, code=2).err
        assert fix in error and "not in a git repository" not in error
    assert fix in cli("case.limit=2", "drift=none").err

    git(cli.home, *fix.split()[1:])
    for words, code in commands.items():
        cli(*words, code=code)
    assert provenance(cli)[0] == commit


def test_a_broken_repository_is_not_called_absent(branch):
    branch.write(".git/config", "[broken")
    assert "bad config line" in branch("diff", "base", code=2).err
