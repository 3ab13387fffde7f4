import numpy as np
import pytest

from benchmarks.judges import PUBLISHED, coverage
from recoeval.stats import agreement
from recoeval.stats.agreement import corrected_mean


def raters(seed, size=300):
    draw = np.random.default_rng(seed)
    people = draw.choice([0.0, 1, 2, 4], size, p=[0.4, 0.3, 0.2, 0.1])
    return people, np.where(draw.random(size) < 0.5, people, draw.integers(0, 4, size))


@pytest.mark.parametrize("seed", range(3))
def test_agreement_equals_scikit_learn_and_krippendorff(seed):
    metrics, krippendorff = map(pytest.importorskip, ("sklearn.metrics", "krippendorff"))
    people, judge = raters(seed)
    _, counts = agreement.confusion_matrix(people, judge)
    assert (counts == metrics.confusion_matrix(people, judge)).all()
    assert agreement.kappa(counts) == pytest.approx(metrics.cohen_kappa_score(people, judge))
    alpha = krippendorff.alpha([people, judge], level_of_measurement="ordinal")
    assert agreement.ordinal_alpha(counts) == pytest.approx(alpha)
    auc = metrics.roc_auc_score(people >= 2, judge)
    assert agreement.separation(people >= 2, judge).auc == pytest.approx(auc)


@pytest.mark.parametrize("seed", range(3))
def test_the_corrected_mean_equals_ppi_python(seed):
    ppi = pytest.importorskip("ppi_py")
    people, judge = raters(seed, 2000)
    for labels, scores, top in ((people, judge, 4), (1.0 * (people > 1), 1.0 * (judge > 1), 1)):
        given = labels[:200], scores[:200], scores[200:]
        mean, interval = corrected_mean(*given, (0, top))
        assert mean == pytest.approx(ppi.ppi_mean_pointestimate(*given).item())
        assert interval == pytest.approx(np.ravel(ppi.ppi_mean_ci(*given, alpha=0.05)))


@pytest.mark.slow
@pytest.mark.parametrize("judge", PUBLISHED)
def test_published_agreement_and_the_intervals_coverage(cli, public_data, judge):
    data = public_data("llmjudge")
    found = cli("calibrate", data / "human.txt", data / f"{judge}.txt").json
    assert (round(found["kappa"], 4), round(found["alpha"], 4)) == PUBLISHED[judge]
    assert found["intervals"]["kappa"][0] < found["kappa"] < found["intervals"]["kappa"][1]
    assert coverage(data, judge) >= 0.93
    assert coverage(data, judge, labels=20) >= 0.93


@pytest.mark.slow
def test_a_guessing_judge_seldom_passes_for_better_than_chance():
    draw = np.random.default_rng(0)
    tests = [
        agreement.separation(draw.random(40) < 0.5, draw.random(40) // 0.5) for _ in range(300)
    ]
    assert np.mean([test.p <= 0.025 for test in tests]) <= 0.05
