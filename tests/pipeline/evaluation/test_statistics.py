import numpy as np
import pytest
from scipy import stats

from recoeval.stats.differences import Paired, halves, holm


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


def test_a_weighted_test_gets_its_share_of_alpha():
    assert holm([0.02, 0.02, 0.5], [0.5, 0.25, 0.25]) == pytest.approx([0.04, 0.04, 0.5])
    assert halves([True, False, False]) == [0.5, 0.25, 0.25]
    assert halves([True, True]) == [0.5, 0.5]


@pytest.mark.parametrize("sizes", [[12] * 15, list(range(1, 30))], ids=["equal", "unequal"])
def test_clustered_intervals_equal_those_of_statsmodels(sizes):
    from statsmodels.regression.linear_model import OLS

    random, clusters = np.random.default_rng(4), np.repeat(np.arange(len(sizes)), sizes)
    differences = random.normal(-0.1, 0.3, len(sizes))[clusters] + random.normal(0, 0.2, sum(sizes))
    model = OLS(differences, np.ones(len(clusters)))
    fitted = model.fit(cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True)
    paired = Paired.of(differences, clusters)
    assert paired.interval(0.05) == pytest.approx(fitted.conf_int(0.05)[0])
    one_sided = fitted.pvalues[0] / 2
    if len(set(sizes)) == 1:
        assert paired.p_value(-1) == pytest.approx(one_sided)
    else:
        assert paired.p_value(-1) > one_sided


def test_where_only_whole_runs_vary_the_test_is_welchs():
    old, new = np.random.default_rng(6).normal([[0.5], [0.47]], 0.02, (2, 6))
    paired = Paired.between(*(np.repeat(means[:, None], 300, axis=1) for means in (old, new)))
    expected = stats.ttest_ind(new, old, equal_var=False, alternative="less").pvalue
    assert paired.p_value(-1) == pytest.approx(expected)


def test_where_only_queries_vary_repeats_add_no_noise_of_their_own():
    runs = np.random.default_rng(8).normal(0, 0.2, (400, 2, 3, 200))
    errors = [Paired.between(*pair).cautious.error for pair in runs]
    assert np.mean(errors) == pytest.approx(0.2 * np.sqrt(2 / 3 / 200), rel=0.2)
