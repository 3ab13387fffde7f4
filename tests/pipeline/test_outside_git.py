"""A loss that both sides share, because git does not have its cause, is still red."""

import json
from pathlib import Path

import pytest

from tests.support import commit_all, git

JOB = "experiment=mine"
GATE = (JOB, "drift=gate")
CONFIG = """
defaults: [{override /case: interactions}, {override /retriever: python}]
case: {path: log.csv, cutoff: -2d}
retriever: {target: "mine:retrieve"}
measures: [mrr]
references: []
"""
SYSTEM = """
import os

def retrieve(query, depth):
    return os.environ.get("ORDER", open("var/order.txt").read()).split()
"""
CACHING = """
from pathlib import Path

def retrieve(query, depth):
    cache = Path.home() / ".cache/mine/order.txt"
    if not cache.exists():
        cache.parent.mkdir(parents=True)
        cache.write_text({!r})
    return cache.read_text().split()
"""
GOOD, BAD = "hit a b", "a b hit"


def write_log(cli, *wanted):
    """Each week, forty new users buy `first`, and four days later that week's item."""
    rows = ["user,item,date", *(f"early,{item},2025-01-01" for item in GOOD.split())]
    for week, item in enumerate(wanted):
        for user in range(40):
            days = (f"2025-02-{7 * week + day:02}" for day in (1, 5))
            rows += map(",".join, zip([f"u{week}-{user}"] * 2, ["first", item], days, strict=True))
    cli.write("log.csv", "\n".join(rows) + "\n")


def start(cli, system=SYSTEM, ignored=""):
    write_log(cli, "hit")
    cli.write("experiments/mine.yaml", CONFIG)
    cli.write("mine.py", system)
    cli.write("var/order.txt", GOOD)
    cli.write(".gitignore", f"var\noutputs\n{ignored}")
    cli(JOB, "drift=none")


def accepted(cli, **options):
    start(cli, **options)
    cli("accept")
    commit_all(cli.home)


@pytest.mark.parametrize(("ignored", "status"), [("", "regressed"), ("log.csv", "inconclusive")])
def test_a_harmful_variable_is_caught_on_a_log_that_has_grown(cli, monkeypatch, ignored, status):
    accepted(cli, ignored=ignored)
    write_log(cli, "hit", "hit")
    cli(*GATE)
    monkeypatch.setenv("ORDER", BAD)
    verdict = cli(*GATE, code=1).verdict
    assert (verdict["status"], verdict["reason_codes"]) == (status, ["shared-loss"])
    cli("accept", code=2)


def test_a_harder_week_is_no_loss_if_git_has_the_old_log(cli):
    accepted(cli)
    write_log(cli, "hit", "b")
    cli(*GATE)
    cli("accept")


def test_worse_weights_that_could_not_be_compared_are_not_accepted_without_a_reason(cli):
    accepted(cli)
    write_log(cli, "hit", "hit")
    cli.write("var/order.txt", BAD)
    assert cli(*GATE, code=1).verdict["status"] == "incomparable"
    assert "mrr went from 1.0000 to 0.3333" in cli("accept", code=2).err
    cli.write("var/order.txt", "hit b a")
    cli(*GATE, code=1)
    cli("accept")
    cli(*GATE)


@pytest.mark.parametrize(("ignored", "code"), [("", 0), ("log.csv", 1)])
def test_a_baseline_without_a_footprint_does_not_vouch_for_untracked_files(cli, ignored, code):
    start(cli, ignored=ignored)
    cli("accept")
    [file] = Path("experiments/baselines").rglob("*.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"footprint": None}))
    commit_all(cli.home)
    cli(*GATE)
    write_log(cli, "hit", "hit")
    assert ("Accept this run." in cli(*GATE, code=code).err) == bool(code)
    cli.write("var/order.txt", "a hit b")
    cli(*GATE, code=1)


@pytest.mark.parametrize(("order", "code"), [("", 0), ("[::-1]", 1)])
def test_a_system_that_was_edited_after_accept_stands_if_it_is_as_good(cli, order, code):
    start(cli)
    cli("accept")
    cli.write("mine.py", f"{SYSTEM.rstrip()}{order}  # Best first.")
    commit_all(cli.home)
    write_log(cli, "hit", "hit")
    cli(*GATE, code=code)


def test_blame_compares_as_the_gate_does_without_being_told(cli):
    accepted(cli)
    write_log(cli, "hit", "hit")
    cli.write("mine.py", f"{SYSTEM.rstrip()}[::-1]")
    assert cli("blame", JOB).json["causes"][0]["changes"] == ["mine.py"]


def test_a_warm_cache_in_the_home_folder_hides_no_change(cli, monkeypatch, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    start(cli, CACHING.format(GOOD))
    accepted(cli, system=CACHING.format(GOOD))
    git(cli.home, "switch", "--create", "change")
    cli.write("mine.py", CACHING.format(GOOD) + "# A comment.")
    cli(*GATE)
    cli.write("mine.py", CACHING.format(BAD))
    assert cli(*GATE, code=1).verdict["reason_codes"] == ["warm-cache"]
    assert (home / ".cache/mine/order.txt").read_text() == GOOD


def test_blame_names_a_tracked_file_that_is_no_module(cli):
    cli.write("order.txt", GOOD)
    accepted(cli, system=SYSTEM.replace("var/", ""))
    cli.write("order.txt", BAD)
    assert cli("blame", JOB).json["causes"][0]["changes"] == ["order.txt"]
