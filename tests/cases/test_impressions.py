"""Click logs through the real command, against a simulator's truth and published figures."""

import numpy as np
import polars as pl
import pytest

from benchmarks.clicks import World, simulate
from recoeval.stats.position_bias import Cells, fit_curve
from tests.support import accepted

JOB = ("case=impressions", "case.path=log.csv", "drift.name=clicks")
CLICKS = "expected_clicks@10"
SMALL = World(requests=6000, queries=60)
CURVE = f"case.position_bias={[1 / p for p in range(1, 11)]}"


def ranker(name):
    return *JOB, "retriever=file", f"retriever.path={name}.csv"


def estimate(result, name=CLICKS):
    return result.json["system"]["uncertainty"][name]


def gate(cli, name, *more, code):
    return cli(*ranker(name), *more, "drift=gate", code=code)


def edit(cli, name, change):
    change(pl.read_csv(cli.home / name)).write_csv(cli.home / name)


def test_estimates_are_near_the_truth_and_the_gate_follows_them(cli):
    truth = simulate(cli.home, World())
    accepted(cli, *JOB)
    earned = pl.read_csv(cli.home / "log.csv")["click"].sum() / 30_000
    for name, status in {"better": "improved", "equal": "ok", "worse": "regressed"}.items():
        result = gate(cli, name, code=int(name == "worse"))
        low, high = estimate(result)["interval"]
        assert result.measures[CLICKS] == pytest.approx(truth[name], rel=0.05)
        assert low < truth[name] < high
        assert result.verdict["status"] == status
    assert result.json["references"]["logged"]["measures"][CLICKS] == pytest.approx(earned)
    model = result.json["system"]["click_model"]
    assert model["position_bias"] == pytest.approx(1 / np.arange(1, 11), rel=0.15)
    assert model["held_out"]["predicted"] == pytest.approx(model["held_out"]["observed"], abs=0.02)


def test_two_positions_have_the_ratio_and_the_error_of_two_counts():
    shown, clicks = np.array([9e4, 1e4]), np.array([9000.0, 300.0])
    curve = fit_curve(Cells(np.zeros(2, int), np.arange(2), shown, clicks), 2)
    assert curve.effects[1] == pytest.approx(0.3, rel=0.01)
    assert curve.noise[1, 1] == pytest.approx(np.sqrt((1 / clicks).sum()), rel=0.01)


def test_a_fixed_ranking_is_inconclusive_until_a_curve_is_given(cli):
    truth = simulate(cli.home, World(requests=6000, queries=60, jitter=0))
    accepted(cli, *ranker("equal"))
    for name in ("better", "equal", "worse"):
        result = gate(cli, name, code=1)
        assert result.verdict["status"] == "inconclusive"
        assert "1% of requests" in result.read("verdict.json")
    cli(*ranker("better"), "drift=none", f"require.min={{{CLICKS}:0.01}}", code=1)
    accepted(cli, *JOB, CURVE, "drift.name=known")
    result = gate(cli, "better", CURVE, "drift.name=known", code=0)
    assert result.measures[CLICKS] == pytest.approx(truth["better"], rel=0.1)


def test_a_fitted_curve_widens_the_interval_of_a_difference(cli):
    simulate(cli.home, World(requests=6000, queries=60, jitter=0.03))
    fitted = cli(*ranker("better"), "drift=none").json
    curve = fitted["system"]["click_model"]["position_bias"]
    known = cli(*ranker("better"), "drift=none", f"case.position_bias={curve}").json
    wide, narrow = (
        np.ptp(own["references"]["logged"]["comparison"]["measures"][CLICKS]["interval"])
        for own in (fitted, known)
    )
    assert wide > 1.2 * narrow


def test_unshown_items_leave_a_range_and_do_not_pass_the_gate(cli):
    simulate(cli.home, SMALL)
    accepted(cli, *JOB)
    unseen = pl.when(pl.col("score") == 10).then(pl.lit("new")).otherwise("item_id")
    edit(cli, "better.csv", lambda run: run.with_columns(item_id=unseen))
    result = gate(cli, "better", code=1)
    low, high = estimate(result)["unshown_range"]
    assert high - low == pytest.approx(1) and low < result.measures[CLICKS] < high
    assert estimate(result)["evidence"] == pytest.approx(1 - 1 / 2.929, abs=0.03)
    assert result.verdict["status"] == "inconclusive"


def test_each_arm_is_estimated_from_the_others(cli):
    truth = simulate(cli.home, SMALL)
    # Both arms show the same ranking, but only the first one's clicks were recorded.
    bucket = pl.col("request_id") % 2
    lost = pl.col("click") * (1 - bucket)
    edit(cli, "log.csv", lambda log: log.with_columns(bucket=bucket, click=lost))
    result = cli(*JOB, "case.columns.arm=bucket", "drift=none")
    arms = result.json["system"]["click_model"]["arms"]
    assert arms["0"]["earned"] == pytest.approx(2 * result.measures[CLICKS])
    assert arms["1"]["earned"] == 0
    assert arms["1"]["estimated"] == pytest.approx(truth["logged"], rel=0.05)


def test_propensities_correct_a_click_model_that_is_wrong(cli):
    # Item 0 is clicked only in the second place, which no position-based model can express.
    rng, size = np.random.default_rng(0), 20_000
    is_swapped = np.repeat(rng.random(size) < 0.2, 2)
    positions = np.tile([0, 1], size)
    items = positions ^ is_swapped
    chances = np.array([[0.0, 0.6], [0.3, 0.3]])[items, positions]
    requests = np.repeat(np.arange(size), 2)
    log = {"request_id": requests, "user": requests % 50, "item": items, "position": positions}
    log |= {"click": rng.random(2 * size) < chances, "pscore": np.where(is_swapped, 0.2, 0.8)}
    pl.DataFrame(log).write_csv(cli.home / "log.csv")
    cli.write("swap.csv", "user,item,score\n" + "".join(f"{u},1,2\n{u},0,1\n" for u in range(50)))
    result = cli(*ranker("swap"), "drift=none")
    assert estimate(result)["method"] == "doubly robust"
    for name in (CLICKS, "ips", "snips"):
        assert result.measures[name] == pytest.approx(0.9, rel=0.04)


def test_propensities_of_a_fixed_ranking_say_nothing_of_another(cli):
    simulate(cli.home, World(requests=3000, queries=30, jitter=0))
    edit(cli, "log.csv", lambda log: log.with_columns(propensity=1.0))
    result = cli(*ranker("better"), "drift=none")
    assert "1% of requests" in estimate(result)["doubt"]
    assert "had a chance" in estimate(result, "snips")["doubt"]


@pytest.mark.parametrize(
    ("log", "ips", "snips", "size"),
    [("random", 0.006800, 0.006944, 288.0), ("bts", 0.008476, 0.008952, 28.7)],
)
def test_open_bandit_gives_the_known_figures(cli, public_data, log, ips, snips, size):
    cli.write("fixed.py", "def find(query, depth):\n    return [0, 30, 11]\n")
    path = public_data("open-bandit") / f"{log}-men.csv.gz"
    job = "case=impressions", f"case.path={path}", "retriever=python", "retriever.target=fixed:find"
    accepted(cli, *job)
    result = cli(*job, "drift=gate", code=1)
    assert [round(result.measures[name], 6) for name in ("ips", "snips")] == [ips, snips]
    assert round(result.measures["effective_sample_size"], 1) == size
    assert result.verdict["status"] == "inconclusive"


TINY = """
    request_id,query,item_id,position,click,time
    1,red shoe,a,1,0,2024-01-01
    1,red shoe,b,2,1,2024-01-01
    2,red shoe,a,1,1,2024-01-03
    2,red shoe,c,2,0,2024-01-03
    3,hat,c,1,0,2024-01-04
"""


def test_a_strategy_gets_the_text_and_the_shown_items(cli):
    cli.write("log.csv", TINY)
    cli.write(
        "own.py",
        """
        def pick(query, candidates):
            assert query.text in ("red shoe", "hat")
            return list(candidates)[::-1][:2]
        """,
    )
    job = "strategy=python", "strategy.target=own:pick", "case.limit=2", "drift=none"
    assert [line["items"] for line in cli(*JOB, *job).queries] == [["c"], ["c", "b"]]


def test_a_cutoff_gives_systems_the_earlier_clicks_alone(cli):
    cli.write("log.csv", TINY)
    result = cli(*JOB, "case.cutoff=2024-01-02", "retriever=popular", "drift=none")
    assert result.json["case"]["requests"] == 2
    assert [line["items"][0] for line in result.queries] == ["b", "b"]


def test_the_order_of_the_rows_changes_nothing(cli):
    simulate(cli.home, World(requests=300, queries=10))
    before = cli(*ranker("better"), "drift=none").json["fingerprints"]
    edit(cli, "log.csv", lambda log: log.sample(fraction=1, shuffle=True, seed=0))
    assert cli(*ranker("better"), "drift=none").json["fingerprints"] == before


@pytest.mark.parametrize(
    ("old", "new", "more", "message"),
    [
        ("b,2,1", "b,1,1", (), "same position"),
        ("b,2,1", "b,1.5,1", (), "no place in a list"),
        ("b,2,1", "b,2,", (), "reward is missing"),
        (",0,2024", ",1,2024", (), "every row has the reward 1"),
        ("click", "other", (), "case.columns.reward"),
        ("", "", ("case.position_bias=[1]",), "the log has 2"),
        ("", "", ("case.columns.propensity=position",), "at most 1"),
        ("", "", ("case.cutoff=2025-01-01",), "no row after it"),
    ],
)
def test_bad_input_is_refused(cli, old, new, more, message):
    cli.write("log.csv", TINY.replace(old, new))
    assert message in cli(*JOB, *more, code=2).err
