import numpy as np
import pytest
from scipy import stats

from recoeval.stats.corrections import holm
from recoeval.stats.paired import Paired


def test_p_and_interval_equal_scipys_paired_t_test():
    before, after = np.random.default_rng(1).normal([[0.1], [0]], 0.3, (2, 80))
    paired = Paired.of(after - before)
    assert paired.p_value(-1) == pytest.approx(
        stats.ttest_rel(after, before, alternative="less").pvalue
    )
    assert paired.interval(0.05) == pytest.approx(
        stats.ttest_rel(after, before).confidence_interval()
    )


def test_identical_runs_give_p_1_and_a_few_equal_drops_are_not_certain():
    assert Paired.of(np.zeros(50)).p_value(-1) == 1
    assert Paired.of(np.full(3, -0.5)).p_value(-1) == 1 / 8
    assert Paired.of(np.full(3, -0.1)).p_value(-1) == 1 / 8


def test_holm_gives_the_textbook_values():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_the_detectable_drop_is_found_about_four_times_in_five():
    noise = np.random.default_rng(2).normal(0, 0.2, (600, 100))
    drop = np.mean([Paired.of(row).detectable(0.01) for row in noise])
    assert np.mean([Paired.of(row - drop).p_value(-1) <= 0.01 for row in noise]) == pytest.approx(
        0.8, abs=0.05
    )
