import json

import pytest

from tests.commands.review.reviewing import NASTY, finish, reviewed, saved, serving, two_runs
from tests.journeys.test_protocols import OFFLINE


def rate(page):
    """Prefers the list that starts with new1, and returns its label."""
    label = page.locator(".response", has_text="new1").get_attribute("data-label")
    for scale in page.locator(".response [data-field*=question]").all():
        is_liked = scale.get_attribute("data-field").startswith(label)
        scale.locator(f"[value='{5 if is_liked else 1}']").check()
    page.locator(f"[name=preference][value={label}]").check()
    page.get_by_label("Why?").fill(NASTY)
    return label


@pytest.mark.slow
def test_a_whole_review_with_a_reload_and_a_restart(cli, page):
    two_runs(cli)
    options = ("challenger", "--against", "incumbent", "--queries", "5")
    received = []

    def relay(route):
        response = route.fetch()
        received.append(response.text() + str(response.headers))
        route.fulfill(response=response)

    with serving(cli, *options) as url:
        page.route("**/*", relay)
        page.goto(url)
        assert page.get_by_text(NASTY, exact=True).text_content() == NASTY
        rate(page)
        page.get_by_role("button", name="Next").click()
        label = rate(page)
        page.locator(f"[name='{label}.mark.0.1']").check()
        saved(page)
        page.unroute_all(behavior="wait")
        page.reload()
        page.get_by_role("heading", name="Query 2 of 5").wait_for()
        assert page.locator("input:checked:not([value=null])").count() == 6
        assert page.locator(f"[name=preference][value={label}]").is_checked()
        assert page.get_by_label("Why?").input_value() == NASTY
        page.goto("about:blank")
    with serving(cli, *options) as url:
        page.route("**/*", relay)
        page.goto(url)
        page.get_by_role("heading", name="Query 3 of 5").wait_for()
        page.get_by_role("button", name="Query 5").click()
        rate(page)
        page.get_by_role("button", name="Finish").click()
        assert page.get_by_role("alert").text_content() == "Query 3 still needs 6 answers."
        for _ in range(2):
            rate(page)
            page.get_by_role("button", name="Next").click()
        finish(page)
        page.unroute_all(behavior="wait")
        page.get_by_role("button", name="Show the tally").click()
        page.get_by_text("Only automation has answered").wait_for()
        assert page.get_by_role("columnheader", name="comparison system").count() == 2
        assert page.get_by_role("heading", name="strategy.path=incumbent.jsonl").count() == 2
        assert page.get_by_role("cell", name=NASTY).count() == 3
        assert (page.title(), page.locator("img").count()) == ("Blind review", 0)
    assert any('"tasks"' in sent for sent in received)
    assert not any(name in sent for sent in received for name in ("challenger", "incumbent"))
    (tally,) = cli("review", "challenger", "--tally").json["tally"]["reviews"]
    assert tally["people"] is None
    assert tally["automation"]["preferences"]["all"]["system"] == 5
    assert tally["automation"]["marks"] == [{"label": "Does not belong", "system": 1, "rival": 0}]
    report = json.loads((cli.home / "challenger/report.json").read_text())
    assert set(report["human"].values()) == {"unmeasured"}


@pytest.mark.slow
def test_a_protocol_is_reviewed_by_keyboard_alone(cli, page):
    cli("case=duo", *OFFLINE)
    with serving(cli) as url:
        page.goto(url)
        page.get_by_role("heading", name="Query 1 of 1").wait_for()
        keys = ["Tab", "Space"] * 2 + ["Tab", "ArrowRight", "Tab", "Space", "Tab", "Tab", "Enter"]
        keys += ["Tab", "Enter"]
        for key in keys:
            page.keyboard.press(key)
        page.get_by_role("heading", name="Round finished").wait_for()
    status = cli("review", "--tally").json
    counts = status["tally"]["reviews"][0]["automation"]
    assert [question["system"] for question in counts["questions"]] == [1, 1, 0]
    assert counts["decisions"]["all"]["system"]["accepted"] == 1
    assert status["state"] == "pending"


@pytest.mark.slow
def test_a_playlist_fits_a_phone_and_an_unsaved_answer_is_sent_again(cli, page):
    cli("case=dense")
    page.set_viewport_size({"width": 340, "height": 700})
    with serving(cli) as url:
        page.goto(url)
        page.route("**/answer", lambda route: route.abort())
        page.get_by_label("Jarring step").first.check()
        page.get_by_text("Not saved").wait_for()
        page.unroute("**/answer")
        saved(page)
        page.reload()
        assert page.get_by_label("Jarring step").first.is_checked()
        assert page.get_by_label("Jarring step").count() == 2 * 9
        assert page.get_by_label("Don't know it").count() == 2 * 10
        assert page.evaluate("document.documentElement.scrollWidth") <= 340


@pytest.mark.slow
@pytest.mark.parametrize("slip", ["double click", "double tap", "held key"])
def test_a_slip_on_next_changes_no_answer_and_skips_no_query(cli, browser, slip):
    two_runs(cli)
    context = browser.new_context(has_touch=True, viewport={"width": 390, "height": 600})
    page = context.new_page()

    def work(url):
        page.goto(f"{url}#2")
        rate(page)
        saved(page)
        before = page.evaluate("fetch('progress').then(reply => reply.json())")
        page.get_by_role("button", name="Query 1,").click()
        # The next query's first rating is put just where the button is.
        page.evaluate(
            """new MutationObserver(() => Object.assign(
                document.querySelector("[name='A.question.0'][value='3']").style,
                {position: "fixed", zIndex: 9},
            )).observe(document.getElementById("main"), {childList: true})"""
        )
        onward = page.get_by_role("button", name="Next")
        onward.scroll_into_view_if_needed()
        box = onward.bounding_box()
        x, y = box["x"] + 20, box["y"] + 20
        if slip == "double click":
            page.mouse.dblclick(x, y)
        elif slip == "double tap":
            page.touchscreen.tap(x, y)
            page.touchscreen.tap(x - 12, y + 6)
        else:
            onward.focus()
            page.keyboard.down("Enter")
            page.get_by_role("button", name="Next").focus()
            page.keyboard.down("Enter")
            page.keyboard.up("Enter")
        page.wait_for_timeout(700)
        assert page.locator("h1").text_content() == "Query 2 of 8"
        assert page.evaluate("fetch('progress').then(reply => reply.json())") == before
        page.mouse.click(x, y)
        saved(page)
        assert page.locator("[name='A.question.0'][value='3']").is_checked()

    reviewed(cli, "challenger", "--against", "incumbent", work=work)
    context.close()
