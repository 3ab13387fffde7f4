"""`recoeval extras`, and the step of the workflow that installs what it prints."""

import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.journeys.test_init import run_step
from tests.support import ROOT, commit_all, git

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def printed(text):
    """The extras in a requirements file, each of whose lines must be one that it declares."""
    lines = [line.split("  # ") for line in text.splitlines()]
    assert all(Requirement(line) in map(Requirement, EXTRAS[extra]) for line, extra in lines)
    return {extra for _, extra in lines}


@pytest.mark.parametrize(
    ("experiment", "extras"),
    [
        ("case: dense", []),
        ("case: qa\ncase.path: q.jsonl\ncase.corpus: docs.jsonl", []),
        ("case: qa\ncase.path: q.jsonl\ncase.corpus: fetched-later", ["documents"]),
        ("case: qa\ncase.path: q.jsonl\ncase.corpus: manual.PDF", ["documents"]),
        ("case: golden_qa\nprovider: local", ["local"]),
        ("case: golden_qa\njudge: nli", ["local"]),
        ("case: golden_qa\njudge: ragas", ["ragas"]),
        ("case: shop\nreferences: [als]", ["als"]),
        ("case: shop\nhydra: {sweeper: {params: {retriever: 'ease,als'}}}", ["als"]),
        ("case: speech\ncase.path: clips", ["speech"]),
        ("case: speech\ncase.path: said.json\nstrategy: file\nstrategy.path: heard.json", []),
        ("case: interactions\ncase.path: ${oc.env:UNSET_URL}#events", ["postgres"]),
        ("case: interactions\ncase.path: ${oc.env:UNSET_FOLDER}/log.csv", []),
        ("case: interactions\ncase.path: log.csv\ncase.items: shop.duckdb#items", ["duckdb"]),
        ("defaults: [override /hydra/launcher: joblib]", ["joblib"]),
    ],
)
def test_the_extras_follow_from_the_configs(cli, experiment, extras):
    cli.write("docs.jsonl", "")
    cli.write("manual.PDF", "")
    cli.write("experiments/mine.yaml", experiment)
    outcome = cli("extras")
    assert (printed(outcome.out), outcome.err) == (set(extras), "")


def test_an_invalid_experiment_does_not_hide_the_others(cli):
    cli.write("experiments/broken.yaml", "case: absent")
    cli.write("experiments/mine.yaml", "case: shop\nretriever: als")
    outcome = cli("extras")
    assert printed(outcome.out) == {"als"} and "broken" in outcome.err


def test_the_workflow_installs_what_this_change_and_its_base_need(cli, tmp_path_factory):
    cli("init")
    # A stand-in for pip, which prints the file that it is asked to install.
    script = f'#!/bin/sh\n[ "$2" = pip ] && exec cat "$5"\nexec "{sys.executable}" "$@"\n'
    cli.write("bin/python", script).chmod(0o755)

    def merge():
        commit_all(cli.home)
        git(cli.home, "update-ref", "refs/remotes/origin/main", "HEAD")

    def installed():
        env = {"BASE": "main", "RUNNER_TEMP": str(tmp_path_factory.mktemp("runner"))}
        done = run_step(cli, "Install the extras that the experiments need", **env)
        assert done.returncode == 0, done.stderr
        return printed(done.stdout)

    merge()
    assert installed() == set()
    cli.write("experiments/later.yaml", "case: shop\nretriever: als")
    merge()
    later = "case: qa\ncase.path: q.jsonl\ncase.corpus: handbook\nprovider: local"
    cli.write("experiments/later.yaml", later)
    assert installed() == {"als", "documents", "local"}
