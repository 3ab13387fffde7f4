import pytest

from benchmarks.simulation import REGRESSIONS, SIZES, flagged


@pytest.mark.parametrize("size", SIZES)
def test_at_most_5_in_100_unchanged_systems_are_flagged(size):
    both, large = flagged(size, 500)
    assert both <= 0.05
    assert large == 0


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("change", REGRESSIONS)
def test_regressions_that_the_mean_alone_misses_are_caught(size, change):
    both, large = flagged(size, 100, **REGRESSIONS[change])
    assert both >= 0.95
    assert large <= 0.1
