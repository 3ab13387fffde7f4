import pytest

from tests.commands.history.past import accept, accepted

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.mark.slow
def test_the_page_draws_intervals_and_joins_no_line_across_a_change(cli, page):
    both = "measures=[mrr,map@3]"
    accepted(cli, [1, 2, 1, 2], both, subject=MARKUP)
    accepted(cli, [2, 4, 2, 4], both)
    accepted(cli, [1, 2, 1, 2, 1], both)
    accepted(cli, [1, 2, 1, 2, 2], both)
    accepted(cli, [1, 2, 1, 1, 1], both, "dialect=recbole")
    accept(cli, [1, 2, 2, 2, 2], both, "dialect=recbole")
    assert "map@3" in cli("history").json["rows"][4]["redefined"]
    cli("history", "--to", "trend.html")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto((cli.home / "trend.html").as_uri())

    figure = page.locator("figure", has=page.get_by_role("img", name="map@3"))
    dots = [dot.bounding_box() for dot in figure.locator("circle").all()]
    across = [dot["x"] + dot["width"] / 2 for dot in dots]
    assert len(dots) == 6 and across == sorted(across) and dots[1]["y"] > dots[0]["y"]
    for dot, bar in zip(dots, figure.locator(".span").all(), strict=True):
        box = bar.bounding_box()
        assert box["height"] > dot["height"]
        assert box["y"] + box["height"] / 2 == pytest.approx(dot["y"] + dot["height"] / 2, abs=1)
    assert across[1] < figure.locator(".cut.data").bounding_box()["x"] < across[2]
    assert across[3] < figure.locator(".cut.definition").bounding_box()["x"] < across[4]
    lines = [line.get_attribute("points").split() for line in figure.locator("polyline").all()]
    assert list(map(len, lines)) == [2, 2, 2]
    assert figure.locator("circle.uncommitted").count() == 1

    assert page.get_by_role("cell", name=MARKUP).is_visible() and len(asked) == 1
    page.locator("summary", has_text="The values").press("Enter")
    assert page.get_by_role("cell", name="0.3750").first.is_visible()
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
