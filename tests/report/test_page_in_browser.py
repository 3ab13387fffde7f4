import re

import pytest

from tests.report.runs import MARKUP, RULED, awkward, regression

RAG = ("experiment=rag", "case.max_queries=12", "drift=none")


def visit(page, outcome):
    """Returns every address that the page asks for."""
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto((outcome.folder / "summary.html").as_uri())
    return asked


def listed(page):
    return page.locator(".opener").all_inner_texts()


@pytest.mark.slow
def test_queries_are_searched_sorted_and_opened_by_keyboard(cli, page):
    asked = visit(page, regression(cli))
    assert listed(page)[0] == "q7" and len(listed(page)) < 60
    page.locator(".queries").get_by_role("button", name="Show more").press("Enter")
    assert len(listed(page)) == 60

    page.get_by_role("searchbox").fill("COLD good1")
    assert sorted(listed(page)) == sorted(f"q{n}" for n in (1, *range(10, 20)))
    assert page.get_by_role("status").inner_text() == "11 of 60 match"
    page.get_by_role("searchbox").fill("")

    heading = page.locator(".queries").get_by_role("button", name="difference")
    heading.press("Enter")
    heading.press("Enter")
    assert listed(page)[-1] == "q7"
    page.locator(".queries").get_by_role("button", name=re.compile("^query")).press("Enter")
    assert listed(page) == [f"q{n}" for n in range(60)]

    page.locator(".opener").nth(6).focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    now, before = (side.locator("li").all_inner_texts() for side in page.locator(".side").all())
    assert "good7" in now[4] and "relevant" in now[4] and "down 4" in now[4]
    assert "good7" in before[0] and "relevant" in before[0] and "relevant" not in before[1]
    page.keyboard.press("Enter")
    assert page.locator(".side").count() == 0
    assert len(asked) == 1


@pytest.mark.slow
def test_all_that_a_system_wrote_is_shown_as_text(cli, page):
    visit(page, awkward(cli))
    pane = page.locator(".opened").text_content()
    for kind in "TPEASK":
        assert f"{kind}{MARKUP}" in pane
    assert f"{RULED} → {MARKUP} → d{MARKUP}" in pane and "cited" in pane and "0.75" in pane
    assert "[object" not in pane
    assert page.locator("img, b").count() == 0 and page.evaluate("window.broken") is None


def test_the_policy_refuses_any_other_script(cli, browser):
    page = browser.new_page()
    visit(page, cli("case=dense"))
    page.evaluate("document.body.append(make('script', '', 'window.ran = true'))")
    assert page.evaluate("window.ran") is None
    page.close()


@pytest.mark.slow
def test_evidence_of_any_shape_can_be_opened(cli, page):
    source = """
        from recoeval import Response

        def select(query, candidates):
            odd = {"signals": 3, "passages": [None, "p"], "citations": "c", "paths": [None, 1, {}]}
            return Response([candidates[0]], evidence=odd)
    """
    cli.write("own.py", source)
    visit(page, cli("strategy=python", "strategy.target=own:select"))
    folds = page.locator(".side").first.locator("summary").all_inner_texts()
    assert sorted(folds) == ["citations", "passages", "signals"]


@pytest.mark.slow
def test_a_sweep_plots_the_chosen_measure_and_opens_each_job(cli, page):
    visit(page, cli(*RAG))
    page.get_by_label("Measure").and_(page.locator("select")).select_option("mrr")
    captions = page.locator("figcaption:visible").all_inner_texts()
    assert captions == ["mrr by retriever", "mrr by strategy"]
    job = page.locator("details", has=page.locator("summary", has_text="agentic"))
    job.locator("summary").first.press("Enter")
    job.locator(".opener").first.press("Enter")
    assert job.locator(".side").count() == 2 and job.locator("blockquote").count() > 0


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_phone_needs_no_sideways_scrolling_and_the_text_has_contrast(cli, page, scheme):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme=scheme)
    visit(page, regression(cli))
    page.locator(".opener").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for part in page.locator(".side, td.plot").all():
        box = part.bounding_box()
        assert box["x"] >= 0 and box["x"] + box["width"] <= 360
    ground = luminance(page, "section", "backgroundColor")
    assert (ground < 0.1) == (scheme == "dark")
    for selector in ("h1", ".quiet", "a", ".badge.bad", ".badge.good"):
        darker, lighter = sorted([ground, luminance(page, selector, "color")])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, selector


def luminance(page, selector, style):
    """As WCAG 2 defines it."""
    colour = page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{style}")
    shares = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
    linear = [s / 12.92 if s <= 0.04045 else ((s + 0.055) / 1.055) ** 2.4 for s in shares]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]
