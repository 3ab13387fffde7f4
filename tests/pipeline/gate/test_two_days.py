"""Latency, cost and feedback on two days of traces, under plain `drift=gate`."""

import numpy as np
import pytest

from benchmarks.traces import failing_share
from tests.cases.test_qa import lines

FACT = "Staff get 28 days of leave."


def day(cli, seed, size=30, asked=None, slower=1, dearer=1, liked=0.9, rated=1, names=None):
    random = np.random.default_rng(seed)
    rows = [
        {
            "question": f"How much leave do staff get? {asked or seed} {row}",
            "contexts": [FACT],
            "answer": FACT,
            "latency_ms": slower * random.lognormal(7, 1.2),
            "cost": dearer * random.lognormal(-6, 1),
            "feedback": "up" if random.random() < liked else "down",
        }
        for row in range(size)
    ]
    for row in rows[round(rated * size) :]:
        del row["feedback"]
    rows = [{(names or {}).get(key, key): own for key, own in row.items()} for row in rows]
    return "case=traces", f"case.path={lines(cli.home / f'{seed}.jsonl', rows).name}"


def accept(cli, job):
    cli(*job)
    cli("accept")


def regressed(cli, job):
    run = cli(*job, "drift=gate", code=None)
    changes = run.verdict["comparison"]["measures"]
    names = [name for name, change in changes.items() if change["status"] == "regressed"]
    assert run.code == bool(names), run.err
    assert all(name in run.read("summary.md") for name in names)
    return names


@pytest.mark.parametrize("asked", [None, "the same"])
def test_each_harm_is_red_and_named(cli, asked):
    accept(cli, day(cli, 1, asked=asked))
    assert regressed(cli, day(cli, 2, asked=asked)) == []
    assert regressed(cli, day(cli, 3, asked=asked, slower=10)) == ["latency_ms"]
    assert regressed(cli, day(cli, 4, asked=asked, dearer=10)) == ["cost"]
    assert regressed(cli, day(cli, 5, asked=asked, liked=0.2)) == ["feedback"]


@pytest.mark.parametrize("size", [2, 5])
def test_a_few_traces_do_not_pass_a_tenfold_latency(cli, size):
    accept(cli, day(cli, 1, size))
    assert "latency_ms" in regressed(cli, day(cli, 1, size, asked="others", slower=10))


def test_a_latency_without_a_unit_is_gated(cli):
    names = {"latency_ms": "duration"}
    accept(cli, day(cli, 1, names=names))
    assert regressed(cli, day(cli, 2, names=names, slower=10)) == ["latency"]


def test_tokens_stand_in_for_a_cost(cli):
    for name, tokens in (("a", 100), ("b", 1000)):
        rows = [
            {"question": f"{name}{n}", "answer": "So.", "tokens": tokens + n} for n in range(20)
        ]
        lines(cli.home / name, rows)
    accept(cli, ("case=traces", "case.path=a"))
    assert regressed(cli, ("case=traces", "case.path=b")) == ["tokens"]


def test_one_old_outlier_hides_no_rise(cli):
    for name, times in (("a", [*range(100, 129), 600_000]), ("b", range(1000, 1030))):
        rows = [{"question": f"{name}{n}", "answer": "So.", "latency_ms": n} for n in times]
        lines(cli.home / name, rows)
    accept(cli, ("case=traces", "case.path=a"))
    assert regressed(cli, ("case=traces", "case.path=b")) == ["latency_ms"]


def test_a_small_sure_rise_passes(cli):
    accept(cli, day(cli, 1, 300))
    assert regressed(cli, day(cli, 1, 300, slower=1.2, dearer=1.1)) == []


def test_ratings_may_be_absent_by_chance_but_may_not_vanish(cli):
    accept(cli, day(cli, 1, rated=0.1))
    assert "not-compared" in cli(*day(cli, 2, rated=0), "drift=gate").verdict["note_codes"]
    gone = cli(*day(cli, 2, names={"latency_ms": "x"}), "drift=gate", code=1)
    assert gone.verdict["reason_codes"] == ["measure-dropped"]
    accept(cli, (*day(cli, 1, rated=0.6), "case.name=often"))
    gone = cli(*day(cli, 2, rated=0), "case.name=often", "drift=gate", code=1)
    assert gone.verdict["reason_codes"] == ["measure-dropped"]


@pytest.mark.parametrize("row", ["Ordinary, all rated", "Ordinary, 15% rated"])
def test_ordinary_days_seldom_fail(row):
    assert failing_share(row, 20, 300) <= 0.05


@pytest.mark.parametrize("row", ["Ten times the latency", "Ten times the cost"])
def test_a_tenfold_rise_is_found_on_twenty_traces(row):
    assert failing_share(row, 20, 100) >= 0.9
