"""What an opened query says where lists are cut, rules are broken and systems crash."""

import pytest

from recoeval.pipeline.publish import rewrite_views
from tests.report.runs import ranked
from tests.support import write_slices


def visit(page, outcome):
    page.goto((outcome.folder / "summary.html").as_uri())


def one_query(cli, relevant, items, *extra):
    cli.write("qrels.txt", "".join(f"q 0 {item} 1\n" for item in relevant))
    cli.write("run.trec", "".join(f"q Q0 {i} {n} {100 - n} t\n" for n, i in enumerate(items, 1)))
    job = ["case=qrels", "case.path=qrels.txt", "retriever.path=run.trec"]
    return cli(*job, "measures=[precision@10]", *extra)


def own_system(cli, source, *extra, code):
    cli.write("own.py", source)
    job = [word for word in ranked(cli, lambda n: 1) if not word.startswith("retriever")]
    own = ["retriever=none", "strategy=python", "strategy.target=own:select"]
    return cli(*job, *own, *extra, code=code)


@pytest.mark.parametrize("redact", ["false", "true"])
def test_the_baselines_hits_are_marked_among_sixty_relevant_items(cli, page, redact):
    relevant = [f"r{n:02}" for n in range(60)]
    one_query(cli, relevant, relevant[50:], f"output.redact={redact}")
    outcome = one_query(cli, relevant, [f"x{n}" for n in range(10)], f"output.redact={redact}")
    rewrite_views(outcome.folder)
    visit(page, outcome)
    assert [side.locator("li.relevant").count() for side in page.locator(".side").all()] == [0, 10]


@pytest.mark.parametrize(
    ("keep", "mark", "remark"),
    [
        ("null", "not in the other list's first 20", "cut at rank 20"),
        ("50", "at rank 32 in this system", "shows the first 30"),
    ],
)
def test_an_item_that_fell_below_the_cut_is_not_said_to_be_gone(cli, page, keep, mark, remark):
    items = [f"d{n}" for n in range(40)]
    one_query(cli, items[:5], items, f"output.keep={keep}")
    fallen = [*items[5:36], *items[:5], *items[36:]]
    visit(page, one_query(cli, items[:5], fallen, f"output.keep={keep}"))
    now, before = page.locator(".side").all()
    assert mark in before.locator("li").first.inner_text() and remark in now.inner_text()
    assert "only here" not in page.inner_text(".opened")


def test_every_query_that_broke_a_rule_says_so(cli, page):
    outcome = own_system(cli, "def select(query, candidates):\n    return ['x', 'x']\n", code=1)
    rewrite_views(outcome.folder)
    visit(page, outcome)
    assert "60 of 60 queries broke a rule" in page.inner_text("header")
    page.locator(".queries .more").click()
    assert page.locator(".queries .badge", has_text="broke a rule").count() == 60
    page.locator(".opener").last.click()
    assert "is in the list twice" in page.inner_text(".opened")


def test_a_crashed_query_is_neither_empty_nor_not_retrieved(cli, page):
    source = """
        def select(query, candidates):
            if query.id in ("q5", "q6"):
                raise ValueError("out of order")
            return ["good" + query.id[1:]]
    """
    outcome = own_system(cli, source, code=3)
    system = outcome.json["system"]
    assert system["counts"]["unanswered"] == 0 and not any(system["losses"].values())
    visit(page, outcome)
    page.locator(".opener").first.click()
    text = page.inner_text("body")
    assert "2 of 60 queries failed" in text and "Failed: " in text
    assert not any(words in text for words in ("empty response", "not retrieved", "depth"))


def test_the_slice_in_the_headline_is_found_as_a_querys_ninth(cli, page):
    columns = {name: ["a", "b"] * 30 for name in "abcdefgh"}
    slices = write_slices(cli, **columns, tier=["gold"] * 20 + ["golden"] * 40)
    cli(*ranked(cli, lambda n: 1), slices)
    visit(page, cli(*ranked(cli, lambda n: 3 if n < 20 else 1), slices))
    assert "tier=gold lost most" in page.inner_text("h1")
    page.get_by_role("searchbox").fill("tier=gold")
    assert page.get_by_role("status").inner_text() == "20 of 60 match"
    assert "tier=gold" in page.locator(".queries tbody tr").first.inner_text()


def test_a_sweep_says_who_leads_over_seeds_and_that_the_leader_regressed(cli, page):
    job = [word for word in ranked(cli, lambda n: 1) if not word.startswith("retriever")]
    cli(*job, "retriever.path=run.trec", "seed=1")
    ranked(cli, lambda n: 2, name="a")
    ranked(cli, lambda n: 3, name="b")
    ranked(cli, lambda n: 3 if n == 0 else 2, name="c")
    visit(page, cli("-m", *job, "retriever.path=b,a", "seed=1,2"))
    assert (
        page.inner_text("h1") == "Regressed: 4 jobs (2 regressed, 2 not compared with a baseline)."
    )
    heading = page.inner_text(".caveats")
    assert "path=a leads on mrr, at 0.5000 over 2 seeds" in heading
    assert "the lead is real under every seed" in heading and "path=a regressed" in heading
    close = cli("-m", *job, "retriever.path=c,a", "drift=none")
    opening = "path=a leads on mrr, at 0.5000; noise could explain its lead over path=c."
    assert opening in close.err and close.read("summary.md").startswith(f"## {opening}")


def test_caveats_stand_under_the_heading_and_in_the_first_line_of_the_comment(cli, page):
    cli(*ranked(cli, lambda n: 1))
    outcome = cli(*ranked(cli, lambda n: 2 if n == 0 else 1))
    visit(page, outcome)
    heading, caveats = page.inner_text("h1"), page.inner_text(".caveats")
    assert heading.startswith("No regression found") and "is not ruled out" in caveats
    assert outcome.read("summary.md").startswith(f"## {heading} <br><sub>{caveats}</sub>\n")
