import json
import subprocess
import sys

import pytest

from tests.support import ROOT, one_hit_job

BASELINE = "experiments/baselines/dense/full+current/seed-7.json"


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[]", "no format version"),
        (lambda text: '{"format": 1}', "damaged"),
        (lambda text: text.replace('"format": 3', '"format": 99'), "upgrade recoeval"),
        (lambda text: text.replace("\n", "\n<<<<<<< HEAD\n", 1), "merge conflict"),
        (lambda text: text.replace('"fill": 1.0', '"fill": "high"'), "not a number"),
        (lambda text: text.replace("[118.0,1.0,", "[118.0,0.5,"), "do not match"),
        (lambda text: text.replace('"fill": 1.0', '"fill": 0.2'), "do not match"),
    ],
)
def test_a_damaged_or_newer_baseline_is_explained_and_left_untouched(cli, damage, expected):
    run = cli().folder
    cli("accept")
    path = cli.home / BASELINE
    path.write_text(damaged := damage(path.read_text()))
    for command in (["drift=gate"], ["drift=local"], ["accept", run]):
        errors = cli(*command, code=2).err
        assert expected in errors and BASELINE in errors
    assert path.read_text() == damaged


def test_a_baseline_survives_git_line_ends_and_a_formatter(cli):
    cli()
    cli("accept")
    path = cli.home / BASELINE
    path.write_bytes(
        json.dumps(json.loads(path.read_text()), indent=4).replace("\n", "\r\n").encode()
    )
    assert cli("drift=gate").verdict["status"] == "unchanged"


def test_a_run_with_a_violation_or_an_edited_report_is_not_accepted(cli):
    job = one_hit_job(cli, [1])
    report = cli(*job, "drift=none").folder / "report.json"
    report.write_text(report.read_text().replace('"mrr": 1.0', '"mrr": 0.1'))
    assert "has changed since" in cli("accept", code=2).err
    cli.write("run.txt", "q0 Q0 hit 1 2 s\nq0 Q0 hit 2 1 s")
    assert cli(*job, code=1).verdict["status"] == "not-checked"
    assert "invariants-violated" in cli("accept", code=2).err
    assert not list(cli.home.rglob("seed-7.json"))


@pytest.mark.slow
def test_a_kill_in_the_middle_of_accept_leaves_the_old_baseline_whole(cli):
    cli()
    cli("accept")
    old = (cli.home / BASELINE).read_bytes()
    cli("strategy.weights.sonic=0")
    dies_while_writing = """
import os, signal
from recoeval.cli.main import main
from recoeval.store import baselines as store
whole = store.baseline_text
def half(baseline):
    yield b"".join(whole(baseline))[:500] * 100
    os.kill(os.getpid(), signal.SIGKILL)
store.baseline_text = half
main(["accept", "--reason", "A test"])
"""
    child = subprocess.run(
        [sys.executable, "-c", dies_while_writing], env={"PYTHONPATH": str(ROOT)}
    )
    assert child.returncode == -9
    assert (cli.home / BASELINE).read_bytes() == old
    assert cli("drift=gate").verdict["status"] == "unchanged"


@pytest.mark.slow
def test_runs_at_once_leave_one_whole_folder_and_one_whole_baseline(cli):
    children = [cli.start(f"strategy.weights.sonic={w}", "output.dir=run") for w in (0, 0.3, 1)]
    for child in children:
        child.communicate(timeout=120)
    assert [child.returncode for child in children] == [0, 0, 0]
    cli("accept", "run")
    weight = json.loads((cli.home / BASELINE).read_text())["config"]["strategy"]["weights"]["sonic"]
    assert cli(f"strategy.weights.sonic={weight}", "drift=gate").verdict["status"] == "unchanged"


@pytest.mark.parametrize(
    "override", ["drift.name=../../../out", "case.name=../../../out", "drift.name=/tmp/out"]
)
def test_a_name_cannot_write_outside_its_folder(cli, override):
    cli("-m", override)
    cli("accept")
    baselines = [path for path in cli.home.rglob("*.json") if b'"columns"' in path.read_bytes()]
    assert sorted(path.relative_to(cli.home).parts[:2] for path in baselines) == [
        ("experiments", "baselines"),
        ("outputs", "baselines"),
    ]


def test_accept_follows_a_baseline_folder_that_the_environment_names(cli, monkeypatch):
    monkeypatch.setenv("PLACE", "kept")
    cli("drift.dir=${oc.env:PLACE}")
    cli("accept")
    assert cli("drift.dir=kept", "drift=gate").verdict["status"] == "unchanged"
