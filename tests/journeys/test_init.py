import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib import metadata
from types import SimpleNamespace

import pytest
import yaml

from tests.support import ROOT

WORKFLOW = ".github/workflows/recoeval.yml"
COMMIT = "0123456789" * 4


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def steps(cli):
    jobs = yaml.safe_load((cli.home / WORKFLOW).read_text())["jobs"]
    return {step.get("name"): step for job in jobs.values() for step in job["steps"]}


def run_step(cli, name, cwd=None, **env):
    """As the runner does, with this Python and the test's own `bin` folder on PATH."""
    folders = [str(cli.home / "bin"), os.path.dirname(sys.executable), os.environ["PATH"]]  # noqa: PTH120
    env = {**os.environ, "PATH": os.pathsep.join(folders), "PYTHONPATH": str(ROOT), **env}
    script = ["bash", "-e", "-c", steps(cli)[name]["run"]]
    return subprocess.run(script, cwd=cwd, env=env, capture_output=True, text=True, check=False)


def set_weight(cli, value):
    path = cli.home / "experiments/my_system.yaml"
    path.write_text(path.read_text().replace("title_weight: 3.0", f"title_weight: {value}"))


@pytest.mark.slow
def test_the_scaffolded_test_passes(cli):
    cli("init")
    command = [sys.executable, "-m", "pytest", "-q", "tests"]
    env = {**os.environ, "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert "1 passed" in subprocess.run(command, env=env, capture_output=True, text=True).stdout


def test_nothing_is_overwritten(cli):
    cli.write("my_system.py", "mine")
    (cli.home / "tests").mkdir()
    (cli.home / "tests/test_my_system.py").symlink_to("elsewhere.py")
    assert "kept    my_system.py" in cli("init").out
    assert not (cli.home / "tests/elsewhere.py").exists()
    set_weight(cli, 2.0)
    assert "created" not in cli("init").out
    assert (cli.home / "my_system.py").read_text() == "mine"
    assert "title_weight: 2.0" in (cli.home / "experiments/my_system.yaml").read_text()


def test_actionlint_accepts_the_workflow(cli):
    if shutil.which("actionlint") is None:
        pytest.skip("actionlint is not on PATH; conda-forge has it")
    cli("init")
    checked = subprocess.run(["actionlint", WORKFLOW], capture_output=True, text=True)
    assert (checked.returncode, checked.stdout) == (0, "")


def test_the_workflow_keeps_write_access_away_from_the_pull_requests_code(cli):
    cli("init")
    workflow = yaml.safe_load((cli.home / WORKFLOW).read_text())
    gate, comment = workflow["jobs"].values()
    assert workflow["permissions"] == {"contents": "read"} and "permissions" not in gate
    assert set(workflow[True]) == {"pull_request", "merge_group"}  # YAML 1.1 reads `on` as true.
    assert "vars." not in str(workflow)
    assert comment["permissions"] == {"pull-requests": "write"}
    assert "checkout" not in str(comment) and "continue-on-error" not in str(gate)
    assert not any("${{" in step.get("run", "") for step in steps(cli).values())


@pytest.mark.slow
def test_the_workflows_steps_fail_a_regression_and_write_a_comment_that_fits(cli, tmp_path_factory):
    temp = tmp_path_factory.mktemp("runner")
    env = {"RUNNER_TEMP": str(temp), "BASE": "main", "GITHUB_STEP_SUMMARY": str(temp / "job.md")}
    git("init")
    cli("init")
    cli("experiment=my_system")
    cli("accept")
    git("add", ".")
    git("commit", "-m", "Gate my_system")
    git("update-ref", "refs/remotes/origin/main", "HEAD")
    set_weight(cli, 0.0)
    assert run_step(cli, "Config diff", **env).returncode == 0
    in_a_merge_queue = env | {"BASE": "refs/heads/main"}
    assert run_step(cli, "Config diff", **in_a_merge_queue).returncode == 0
    assert run_step(cli, "Gate", **env).returncode == 1
    link = "https://github.com/o/r/actions/runs/1/artifacts/2"
    assert run_step(cli, "Write the summary", temp, PAGE=link, **env).returncode == 0
    comment = (temp / "comment.md").read_text()
    assert comment.index("Regressed") < comment.index(f"]({link})") < comment.index("- Question: ")
    assert comment == (temp / "job.md").read_text() and comment.startswith("<!-- recoeval -->\n")
    assert comment.index("Regressed") < comment.index("origin/main")

    (temp / "diff.md").write_text("| größe | 1 | 2 |\n" * 10_000, encoding="utf-8")
    run_step(cli, "Write the summary", temp, **env)
    assert 60_000 < len((temp / "comment.md").read_bytes().decode().encode()) < 65_536


@pytest.mark.slow
def test_the_workflow_gates_every_experiment_of_the_repository(cli, tmp_path_factory):
    def gate():
        temp = tmp_path_factory.mktemp("runner")
        return run_step(cli, "Gate", RUNNER_TEMP=str(temp)), temp / "run/summary.md"

    cli("init")
    own = (cli.home / "experiments/my_system.yaml").read_text()
    second = cli.write("experiments/new, 2.0.yml", own)
    cli.write("experiments/_part.yaml", "not: [valid")
    cli("-m", "experiment=my_system,'new, 2.0'")
    cli("accept")
    assert gate()[0].returncode == 0
    second.write_text(own.replace("title_weight: 3.0", "title_weight: 0.0"))
    done, summary = gate()
    assert done.returncode == 1 and "title_weight" in summary.read_text()

    second.rename(second.with_name("it's.yml"))
    assert "Rename" in gate()[0].stdout
    shutil.rmtree(cli.home / "experiments")
    done, _ = gate()
    assert done.returncode == 2 and "nothing was checked" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("name", ["second", "smoke"], ids=["own name", "a bundled one's name"])
def test_the_workflow_names_the_baseline_of_an_experiment_that_is_gone(cli, tmp_path_factory, name):
    temp = tmp_path_factory.mktemp("runner")
    env = {"RUNNER_TEMP": str(temp), "GITHUB_STEP_SUMMARY": str(temp / "job.md")}
    cli("init")
    first = cli.home / "experiments/my_system.yaml"
    second = cli.write(f"experiments/{name}.yaml", first.read_text())
    cli("-m", f"experiment=my_system,{name}")
    cli("accept")
    second.rename(second.with_name(f"_{name}.yaml"))
    done = run_step(cli, "Gate", **env)
    assert done.returncode == 1 and f"experiments/baselines/{name}/sample/" in done.stdout
    assert "baselines/my_system" not in "".join(re.findall("::error.*", done.stdout))
    run_step(cli, "Write the summary", temp, **env)
    assert f"baselines/{name}/sample/" in (temp / "comment.md").read_text()
    first.unlink()
    done = run_step(cli, "Gate", **env)
    assert done.returncode and "experiments/baselines/my_system/sample/" in done.stdout


@pytest.mark.parametrize(
    ("found", "request_sent"),
    [("", "POST repos/o/r/issues/5/comments"), ("77", "PATCH repos/o/r/issues/comments/77")],
)
def test_one_comment_is_kept_up_to_date(cli, found, request_sent):
    cli("init")
    stand_in = f'#!/bin/sh\n[ "$2" = --paginate ] && echo {found} || echo "$@"\n'
    cli.write("bin/gh", stand_in).chmod(0o755)
    done = run_step(cli, "Post or update the comment", GITHUB_REPOSITORY="o/r", NUMBER="5")
    assert done.stdout == f"api --silent --method {request_sent} --field body=@comment.md\n"


@pytest.mark.parametrize("source", ["", "recoeval", "recoeval==0.1"])
def test_the_workflow_never_installs_by_bare_name(cli, source):
    cli("init")
    cli.write("bin/python", "#!/bin/sh\necho installed").chmod(0o755)
    done = run_step(cli, "Install recoeval", SOURCE=source)
    assert done.returncode == 1 and "Set SOURCE" in done.stdout
    assert "installed" not in done.stdout


@pytest.mark.parametrize(
    ("url", "is_used"),
    [
        ("https://git.example.com/team/recoeval.git", True),
        ("https://ann:token@git.example.com/team/recoeval.git", False),
        ("ssh://git@git.example.com/team/recoeval.git", False),
        ("https://git.internal/recoeval", False),
        ("https://git.example.com/it's", False),
        ("file:///home/ann/recoeval", False),
    ],
)
def test_only_a_public_git_source_is_written_down(cli, monkeypatch, url, is_used):
    record = json.dumps({"url": url, "vcs_info": {"vcs": "git", "commit_id": COMMIT}})
    installed = SimpleNamespace(read_text=lambda name: record)
    monkeypatch.setattr(metadata, "distribution", lambda name: installed)
    assert ("Set SOURCE" in cli("init").out) != is_used
    source = f"git+{url}@{COMMIT}" if is_used else ""
    assert steps(cli)["Install recoeval"]["env"]["SOURCE"] == source


HARMS = {
    "system": ("retriever.params.title_weight", "3.0", "0.0"),
    "recommender": ("retriever.params.neighbors", "50", "1"),
    "search": ("retriever.params.title_weight", "3.0", "0.0"),
    "rag": ("strategy.params.min_match", "0.6", "0.9"),
}


def init(cli, kind):
    return cli("init", *(() if kind == "system" else ("--kind", kind))).out


def harm(cli, kind):
    key, good, bad = HARMS[kind]
    path, setting = cli.home / f"experiments/my_{kind}.yaml", key.rpartition(".")[2]
    path.write_text(path.read_text().replace(f"{setting}: {good}", f"{setting}: {bad}"))


def commit(*, to_main=False):
    git("add", ".")
    git("commit", "--allow-empty", "-m", "A change")
    if to_main:
        git("update-ref", "refs/remotes/origin/main", "HEAD")


def append(cli, name, text):
    path = cli.home / "experiments/data" / name
    path.write_text(path.read_text() + text)


@pytest.fixture
def pull_request(cli, tmp_path_factory):
    """Commits the work tree, and gives the gate's exit code and its summary."""
    git("init")
    commit(to_main=True)

    def check(base="main"):
        commit()
        temp = tmp_path_factory.mktemp("runner")
        env = {"RUNNER_TEMP": str(temp), "BASE": base, "GITHUB_STEP_SUMMARY": str(temp / "job.md")}
        code = run_step(cli, "Gate", CI="true", GITHUB_BASE_REF=base, **env).returncode
        run_step(cli, "Write the summary", temp, **env)
        return code, (temp / "comment.md").read_text()

    return check


@pytest.mark.slow
@pytest.mark.parametrize("kind", HARMS)
def test_each_kinds_printed_steps_give_green_then_red_then_green(cli, kind):
    git("init")
    printed = init(cli, kind)
    commands = re.findall(r"python -m recoeval (.*)", printed)
    run, accept, gate, blame, keep = map(shlex.split, commands)
    assert gate[1:] == ["drift=gate"]
    cli(*run)
    cli(*accept)
    git(*re.findall(r"git (add .*)", printed)[0].split())
    git("commit", "-m", "Gate it")
    assert cli(*gate).verdict["status"] == "unchanged"
    key, _, bad = HARMS[kind]
    assert f"set {key.rpartition('.')[2]} to {bad} in" in printed
    harm(cli, kind)
    assert cli(*gate, code=1).verdict["status"] == "regressed"
    [cause] = json.loads(cli(*blame, "--format", "json").out)["causes"]
    assert cause["changes"] == [key] and cause["is_clear"]
    cli(*accept, code=2)
    cli(*keep)
    assert keep[-1] in cli(*gate).read("summary.md")


@pytest.mark.slow
def test_every_kinds_scaffolded_test_passes(cli):
    for kind in HARMS:
        init(cli, kind)
    command = [sys.executable, "-m", "pytest", "-q", "tests"]
    env = {**os.environ, "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert "4 passed" in subprocess.run(command, env=env, capture_output=True, text=True).stdout


@pytest.mark.slow
def test_a_recommenders_pull_requests_from_the_first_to_its_deletion(cli, pull_request):
    cli("init", "--kind", "recommender")
    code, summary = pull_request()
    assert code == 1 and "accept" in summary
    cli("experiment=my_recommender")
    cli("accept")
    assert pull_request()[0] == 0

    commit(to_main=True)
    append(cli, "recommender/orders.csv", "2025-04-01,c001,red-tent\n2025-04-01,c002,red-mug\n")
    assert pull_request()[0] == 0
    harm(cli, "recommender")
    commit()
    # The base branch moves on to the same harm. This change was not merged onto that commit.
    git("checkout", "--detach", "origin/main")
    harm(cli, "recommender")
    commit(to_main=True)
    git("checkout", "-")
    code, summary = pull_request()
    assert code == 1 and "Regressed" in summary

    experiment = cli.home / "experiments/my_recommender.yaml"
    experiment.unlink()
    cli("init")
    cli("experiment=my_system")
    cli("accept")
    code, summary = pull_request()
    assert code == 1 and "there is no experiments/my_recommender.yaml" in summary


@pytest.mark.slow
def test_one_workflow_gates_several_experiments(cli, pull_request):
    cli("init", "--kind", "search")
    cli("init", "--kind", "rag")
    cli("-m", "experiment=my_rag,my_search")
    cli("accept")
    commit(to_main=True)
    append(cli, "rag/questions.jsonl", '{"id": "new", "question": "Why?", "unanswerable": true}\n')
    code, summary = pull_request()
    assert code == 0 and "my_rag" in summary and "my_search" in summary
    harm(cli, "search")
    assert pull_request()[0] == 1  # The later, passing run does not hide it.


def test_a_base_branch_that_is_missing_fails_the_gate(cli, pull_request):
    cli("init", "--kind", "search")
    cli("experiment=my_search")
    cli("accept")
    code, summary = pull_request(base="absent")
    assert code == 1 and "fetch" in summary


def test_the_workflow_fetches_the_lfs_files_of_the_base_and_the_accepted_commit(cli):
    if shutil.which("git-lfs") is None:
        pytest.skip("git-lfs is not on PATH")
    cli("init")
    git("init", "--initial-branch=main")
    git("lfs", "install", "--local")
    git("lfs", "track", "*.bin")
    for version in ("accepted", "between", "base", "today"):
        if version == "today":
            git("switch", "--create", "change")
        cli.write("experiments/baselines/a b.json", "{}")
        cli.write("model.bin", version)
        commit()
    git("clone", "--no-checkout", cli.home.as_uri(), "clone")
    env = {"BASE": "main", "TOKEN": "none", "GITHUB_SERVER_URL": "https://git.example.invalid"}
    done = run_step(cli, "Fetch the LFS files of the old systems", cli.home / "clone", **env)
    assert done.returncode == 0, done.stderr
    stored = (cli.home / "clone/.git/lfs/objects").glob("*/*/*")
    assert {file.read_text() for file in stored} == {"accepted", "base"}
