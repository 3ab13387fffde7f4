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


UNCHANGED = {
    "few": Traffic(20),
    "sparse": Traffic(600, SPARSE),
    "related": Traffic(60, users=6),
    "related, with no column": Traffic(200, users=20, has_user_column=False),
    "training": Traffic(200, training=0.1),
    "a baseline of one run": Traffic(20, right=(0.8, 0.8), accepted=False),
    "two days": Traffic(60, users=6, days=True),
}


@pytest.mark.parametrize("name", UNCHANGED)
def test_few_unchanged_systems_are_flagged(name):
    assert UNCHANGED[name].flagged(100).share <= 0.05


@pytest.mark.parametrize("accepted", [True, False])
def test_a_fall_from_80_to_50_percent_on_60_questions_is_caught(accepted):
    assert Traffic(60, right=(0.8, 0.5), accepted=accepted).flagged(100).share >= 0.9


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
