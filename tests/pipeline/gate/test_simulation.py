import numpy as np
import pytest

import recoeval
from benchmarks.simulation import DENSE, SPARSE, Traffic, blamed, values_at


def test_the_simulated_values_are_those_that_the_product_measures():
    ranks = np.arange(1, 14)
    run = {f"q{rank:02}": [*map(str, range(rank - 1)), "hit"] for rank in ranks}
    simulated = values_at(np.log(ranks))
    measured = recoeval.evaluate(dict.fromkeys(run, ("hit",)), run, list(simulated)).per_query
    for name, values in simulated.items():
        assert list(measured[name].values()) == pytest.approx(values)


@pytest.mark.parametrize(
    "traffic",
    [Traffic(400), Traffic(600, SPARSE), Traffic(400, users=40), Traffic(200, seeds=5)],
    ids=["dense", "sparse", "clusters", "seeds"],
)
def test_few_unchanged_systems_are_flagged(traffic):
    # 5%, and two standard errors of 150 comparisons.
    assert traffic.flagged(150)[0] <= 0.05 + 0.036


@pytest.mark.parametrize(
    "traffic", [Traffic(400, DENSE, -0.11, cold_shift=1.1), Traffic(2000, SPARSE, 0.25)]
)
def test_regressions_that_the_mean_alone_misses_are_caught(traffic):
    assert traffic.flagged(40)[0] >= 0.95


def test_blame_puts_the_true_cause_first_under_noise():
    random = np.random.default_rng(1)
    trials = [blamed(Traffic(400, DENSE, 0.25), 2 + trial % 15, random) for trial in range(200)]
    assert np.mean([is_right for is_right, _ in trials]) >= 0.95
    assert max(runs for _, runs in trials) <= 12
