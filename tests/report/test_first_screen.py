"""What a reader sees first, and finds next, on pages that are made once and opened from file://."""

import json
import re
import shlex
from types import SimpleNamespace

import pytest

from tests.browser import serious_faults
from tests.support import Command, commit_all, one_hit_job

PHONE, DESK = {"width": 390, "height": 844}, {"width": 1280, "height": 800}
QUESTIONS = ["Compared", "What happened", "To whom", "Why", "Next"]
# Gives each word that starts on one line and ends on another.
BROKEN_WORDS = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), found = [];
  while (walker.nextNode()) {
    for (const word of walker.currentNode.data.matchAll(/(?<![a-z\\d])[a-z]{3,}(?![a-z\\d])/gi)) {
      const range = new Range();
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) found.push(word[0]);
    }
  }
  return found;
}"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        cli = Command(tmp_path_factory.mktemp("pages"))
        patch.chdir(cli.home)
        cli("case=shop")
        runs = {
            "job": cli("case=shop", "retriever.neighbors=2"),
            "fixtures": cli("experiment=fixtures", "output.format=table"),
            "rag": cli("experiment=rag", "drift=none"),
        }
        pages = {name: run.folder / "summary.html" for name, run in runs.items()}
        tuned = ["case=shop", "case.max_queries=40", "retriever.neighbors=1,30"]
        cli("tune", *tuned, "output.dir=tuned")
        pages["tuning"] = cli.home / "tuned" / "summary.html"
        for ranks in ([1, 1, 2], [1, 3, 2]):
            cli(*one_hit_job(cli, ranks))
            cli("accept", "--reason", "It is cheaper")
            commit_all(cli.home)
        cli.write("trend.html", cli("history", "--format", "html").out)
        pages["trend"] = cli.home / "trend.html"
    return SimpleNamespace(**runs, cli=cli, pages={n: path.as_uri() for n, path in pages.items()})


def answer(page, question):
    return page.locator(f"header .answers > div:has(dt:text-is('{question}')) dd")


def shown_ids(holder):
    return holder.locator(".opener").all_inner_texts()


def test_a_phones_first_screen_has_the_changed_setting_and_does_not_call_it_the_cause(made, page):
    page.set_viewport_size(PHONE)
    page.goto(made.pages["job"])
    assert page.locator("header .answers dt").all_inner_texts() == QUESTIONS
    change = made.job.verdict["comparison"]["measures"]["recall@10"]
    happened = answer(page, "What happened").inner_text()
    assert f"from {change['before']:.4f} to {change['after']:.4f}" in happened
    assert f"{happened.split()[0]} is the share of" in happened
    assert "history=1-4" in answer(page, "To whom").inner_text()
    why = answer(page, "Why").inner_text()
    assert "retriever.neighbors went from 100 to 2" in why and "not yet a cause" in why
    box = page.locator("header .command").first.bounding_box()
    assert box["y"] + box["height"] < PHONE["height"]


def test_the_blame_command_on_the_page_finds_the_cause(made, page, monkeypatch):
    page.goto(made.pages["job"])
    words = shlex.split(page.locator("header .command").first.inner_text())
    monkeypatch.chdir(made.cli.home)
    assert made.cli(*words[3:]).json["causes"][0]["changes"] == ["retriever.neighbors"]


def test_queries_are_ordered_by_the_measure_that_regressed_or_by_any_other(made, page):
    page.goto(made.pages["job"])
    values = {line["query"]: line["values"] for line in made.job.queries}
    for measure in ("recall@10", "map@10"):
        assert page.locator(".queries th").nth(1).inner_text() == measure
        rows = page.locator(".queries tbody tr").all_inner_texts()
        cells = [row.split("\t")[1:4] for row in rows]
        losses = [float(change) for _, _, change in cells]
        assert losses == sorted(losses) and losses[0] == -1
        expected = [values[query][measure] for query in shown_ids(page)]
        assert [float(now) for now, _, _ in cells] == pytest.approx(expected, abs=1e-4)
        page.get_by_label("Worst first by").select_option("map@10")


def test_a_search_for_a_user_puts_that_user_first(made, page):
    page.goto(made.pages["job"])
    page.get_by_role("searchbox").fill("109")
    assert shown_ids(page) == ["109"]


def test_show_more_leaves_the_focus_on_the_first_row_that_it_brought(made, page):
    page.goto(made.pages["job"])
    before = len(shown_ids(page))
    page.locator(".queries .more").press("Enter")
    assert page.locator(":focus").inner_text() == shown_ids(page)[before]
    assert 0 <= page.locator(":focus").bounding_box()["y"] < page.viewport_size["height"]


def test_an_open_query_grows_with_the_window(made, page):
    page.set_viewport_size(PHONE)
    page.goto(made.pages["job"])
    page.locator(".opener").first.click()
    page.set_viewport_size(DESK)
    pane, table = (page.locator(own).bounding_box() for own in (".opened > td", ".queries table"))
    assert pane["width"] == pytest.approx(table["width"], abs=2)


def test_each_measure_and_column_is_explained_under_its_table(made, page):
    page.goto(made.pages["job"])
    section = page.locator("section", has=page.locator("h2", has_text="Measures")).first
    section.get_by_text("What these terms mean").press("Enter")
    terms = set(section.locator("dt:visible").all_inner_texts())
    assert {"p", "95% interval", "detectable drop", "ndcg@10", "success@10", "ok"} <= terms
    assert "of your own" not in page.text_content("main")


def test_the_fixtures_name_their_loser_in_every_view_and_open_it_first(made, page):
    page.goto(made.pages["fixtures"])
    opening = "bounded loses to full on large_seed_set and perfect_style"
    assert page.inner_text("h1").startswith(opening) and made.fixtures.out.startswith(opening)
    assert made.fixtures.read("summary.md").startswith(f"## {opening}")
    details = page.locator("section:has(h2:text-is('Jobs in detail')) > details > summary")
    first = [text.split()[:2] for text in details.all_inner_texts()[:2]]
    assert first == [["large_seed_set", "bounded"], ["perfect_style", "bounded"]]


def test_no_dot_of_a_sweep_hides_another(made, page):
    page.goto(made.pages["fixtures"])
    centres = page.locator("figure:visible circle").evaluate_all(
        "dots => dots.map((dot) => dot.getBoundingClientRect()).map((box) => [box.x, box.y])"
    )
    assert len(centres) == 32
    for at, (x, y) in enumerate(centres):
        assert all(max(abs(x - a), abs(y - b)) >= 8 for a, b in centres[:at])


def test_counts_have_no_decimals(made, page):
    page.goto(made.pages["fixtures"])
    values = page.locator(".values span").all_text_contents()
    counts = [text for text in values if text.startswith(("unique_artists", "candidates"))]
    assert "unique_artists 0" in counts and not any("." in text for text in counts)
    rows = page.locator("tr:has(> td:first-child:has-text('unique_artists'))")
    cells = rows.locator("> .number").all_text_contents()
    assert cells and not any("." in cell for cell in cells)


def test_wrong_abstentions_are_counted_at_the_top_and_wrong_answers_can_be_found(made, page):
    page.goto(made.pages["rag"])
    agentic = next(job for job in made.rag.json["jobs"] if "agentic" in job["name"])
    count = agentic["report"]["system"]["counts"]["abstained_on_answerable"]
    assert f"{count} wrong abstentions" in answer(page, "What happened").inner_text()
    job = page.locator("section > details", has=page.locator("summary", has_text="agentic"))
    job.locator("summary").first.click()
    job.get_by_role("searchbox").fill("wrong abstention")
    assert job.get_by_role("status").inner_text() == f"{count} of 50 match"
    job.get_by_role("searchbox").fill("")
    job.locator("[name=measure]").select_option("exact_match")
    lines = (made.rag.folder / agentic["folder"] / "queries.jsonl").read_text("utf-8").splitlines()
    wrong = {q["query"] for q in map(json.loads, lines) if q["values"].get("exact_match") == 0}
    assert set(shown_ids(job)) <= wrong
    job.locator("[name=fault]").select_option("possibly wrong answer")
    assert set() < set(shown_ids(job)) <= wrong


@pytest.mark.parametrize("kind", ["job", "fixtures", "rag", "tuning", "trend"])
def test_a_narrow_phone_scrolls_only_tables_that_say_so_and_breaks_no_word(made, page, kind):
    page.set_viewport_size({"width": 320, "height": 700})
    page.goto(made.pages[kind])
    page.evaluate("""async () => {
      document.querySelector(".opener")?.click();
      for (const fold of document.querySelectorAll("details")) fold.open = true;
      for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame);
    }""")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert page.evaluate(BROKEN_WORDS) == []
    boxes = page.locator(".scroll").evaluate_all(
        "all => all.map((e) => [e.scrollWidth > e.clientWidth + 1, !e.previousSibling.hidden])"
    )
    assert all(is_wider == says_so for is_wider, says_so in boxes)
    assert kind != "fixtures" or [True, True] in boxes


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["job", "rag", "tuning", "trend"])
def test_axe_finds_nothing_serious(made, page, kind):
    page.goto(made.pages[kind])
    first = "Largest falls" if kind == "trend" else "Compared.*What happened"
    assert re.match(f"{first}.*Next", page.text_content("header .answers"))
    page.evaluate("""() => {
      for (const own of ["section > details", ".terms"]) {
        document.querySelector(own)?.setAttribute("open", "");
      }
      document.querySelector(".opener")?.click();
    }""")
    assert serious_faults(page) == []
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    assert serious_faults(page) == []
