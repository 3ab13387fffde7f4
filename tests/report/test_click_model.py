"""The plots of a click model, in a real browser."""

import pytest

from benchmarks.clicks import World, simulate
from tests.browser import serious_faults


@pytest.mark.parametrize(("jitter", "dots"), [(0.7, 10), (0, 1)])
def test_the_page_plots_the_positions_that_the_log_can_compare(cli, page, jitter, dots):
    simulate(cli.home, World(requests=2000, queries=20, jitter=jitter))
    result = cli("case=impressions", "case.path=log.csv", "drift=none")
    page.goto((result.folder / "summary.html").as_uri())
    curve, fit = page.locator("section:has(h2:text('Position effect')) figure").all()
    assert curve.locator("circle.s0").count() == dots
    observed = result.json["system"]["click_model"]["held_out"]["observed"]
    assert f"Position 1, observed: {observed[0]:.4f}" in fit.locator("title").all_text_contents()
    assert fit.locator("circle").count() == 20
    assert not serious_faults(page)
