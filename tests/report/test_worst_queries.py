"""Every view has the same worst queries, and the browser's history restores a view."""

import json
import random
import re
from statistics import fmean

import pytest

from recoeval.pipeline.publish import rewrite_views
from tests.journeys.test_init import git
from tests.report.runs import Page, ranked, regression


def on_the_page(outcome):
    return re.findall(r'class="id">(\w+)<', outcome.read("summary.html"))


def in_the_comment(outcome):
    table = outcome.read("summary.md").partition("Queries that lost most")[2]
    return re.findall(r"^\| (q\d+) \|", table, re.MULTILINE)


def by_loss(old, new):
    """The ids, worst first, from two values of each for which higher is better."""
    return sorted(new, key=lambda q: (round(new[q] - old[q], 9), round(new[q], 9)))


def values(outcome, measure):
    return {line["query"]: line["values"][measure] for line in outcome.queries}


def shuffled(seed, size, depth):
    return random.Random(seed).choices(range(1, depth + 1), k=size).__getitem__


@pytest.mark.parametrize(("size", "compact"), [(1500, "false"), (5100, "true")])
def test_the_order_is_that_of_all_queries_in_every_view(cli, size, compact):
    old, new = shuffled(1, size, 6), shuffled(2, size, 9)
    cli(*ranked(cli, old, size, 9))
    outcome = cli(*ranked(cli, new, size, 9), f"output.compact={compact}", "output.format=table")
    ids = sorted(range(size), key=str)
    expected = by_loss(*({f"q{n}": 1 / rank(n) for n in ids} for rank in (old, new)))
    for _ in ("as run", "as stored"):
        assert [q["query"] for q in outcome.verdict["comparison"]["worst_queries"]] == expected[:10]
        assert in_the_comment(outcome) == expected[:10]
        assert on_the_page(outcome)[:700] == expected[:700]
        rewrite_views(outcome.folder)
    assert re.findall(r"^\W*(q\d+) ", outcome.out, re.MULTILINE) == expected[:10]


def test_the_order_holds_against_a_revision(cli):
    old, new = shuffled(1, 1200, 6), shuffled(2, 1200, 9)
    ranked(cli, old, 1200, 9)
    git("init")
    git("add", ".")
    git("commit", "-m", "Start")
    outcome = cli(*ranked(cli, new, 1200, 9), "drift=gate", "drift.against=HEAD", code=1)
    ids = sorted(range(1200), key=str)
    expected = by_loss(*({f"q{n}": 1 / rank(n) for n in ids} for rank in (old, new)))
    assert on_the_page(outcome)[:700] == expected[:700]
    rewrite_views(outcome.folder)
    assert on_the_page(outcome)[:10] == in_the_comment(outcome) == expected[:10]


def test_a_measure_that_is_better_when_lower_and_a_lost_value_lead(cli):
    cli.write(
        "own.py",
        """
        def delay(query, response, judgments):
            rank = response.items.index("good" + query.id[1:]) + 1
            return None if rank == 5 else rank
        delay.direction = "lower"
        """,
    )
    measures = "measures=[success@5,own:delay]"
    cli(*ranked(cli, lambda n: 1), measures)
    outcome = cli(*ranked(cli, lambda n: {3: 4, 40: 5, 50: 3}.get(n, 2)), measures)
    assert in_the_comment(outcome)[:3] == on_the_page(outcome)[:3] == ["q40", "q3", "q50"]


def test_with_seeds_the_order_is_by_each_querys_mean(cli):
    source = """
        import random

        def select(query, candidates):
            rank = random.randrange({})
            return [f"x{{n}}" for n in range(rank)] + ["good" + query.id[1:]]
    """
    job = [word for word in ranked(cli, lambda n: 1) if not word.startswith("retriever")]
    job += ["retriever=none", "strategy=python", "strategy.target=own:select", "drift.seeds=3"]
    means = []
    for depth in (3, 30):
        cli.write("own.py", source.format(depth))
        outcome = cli(*job)
        means.append({q["query"]: fmean(q["replicates"]["mrr"]) for q in outcome.queries})
    assert on_the_page(outcome) == by_loss(*means)
    assert in_the_comment(outcome) == by_loss(*means)[:10]


def shown(page):
    return page.locator(".queries .opener").all_inner_texts()


def test_another_measure_has_its_own_worst_of_all_queries(cli, page):
    # The queries that lose success@5 lose too little of mrr to be among its 700 worst.
    measures = "measures=[mrr,success@5]"
    old = cli(*ranked(cli, lambda n: 5 if n % 200 == 0 else 1, 2000, 6), measures)
    new = cli(*ranked(cli, lambda n: 6 if n % 200 == 0 else 2, 2000, 6), measures)
    page.goto((new.folder / "summary.html").as_uri())
    assert shown(page) == by_loss(values(old, "mrr"), values(new, "mrr"))[:10]
    page.get_by_label("Worst first by").select_option("success@5")
    assert shown(page) == sorted(f"q{n}" for n in range(0, 2000, 200))


def test_back_forward_and_reload_restore_each_view(cli, page):
    page.goto((regression(cli).folder / "summary.html").as_uri())

    def view():
        controls = "[...document.querySelectorAll('input, select')].map((own) => own.value)"
        return page.evaluate(controls), page.inner_text("main"), page.evaluate("location.hash")

    def wait_for(expected):
        for _ in range(50):
            if view() == expected:
                break
            page.wait_for_timeout(100)
        assert view() == expected

    steps = [
        lambda: page.locator("nav a", has_text="Queries").click(),
        lambda: page.get_by_role("searchbox").press_sequentially("group=cold"),
        lambda: page.locator(".queries .more").click(),
        lambda: page.get_by_label("Worst first by").select_option("ndcg@3"),
        lambda: page.locator(".queries th button").first.click(),
        lambda: page.locator(".opener").nth(1).click(),
        lambda: page.locator(".queries summary").last.click(),
        lambda: page.locator("nav a").first.dispatch_event("click"),
    ]
    views, places = [view()], []
    for step in steps:
        places.append(page.evaluate("scrollY"))
        step()
        page.wait_for_timeout(200)
        views.append(view())
    assert len(set(map(json.dumps, views))) == len(views)
    page.reload()
    wait_for(views[-1])
    page.go_back()
    page.wait_for_function("(place) => Math.abs(scrollY - place) < 5", arg=places[-1])
    for earlier in views[-2:0:-1]:
        wait_for(earlier)
        page.go_back()
    wait_for(views[0])
    for later in views[1:]:
        page.go_forward()
        wait_for(later)
    page.goto("about:blank")
    page.go_back()
    wait_for(views[-1])


def test_a_saved_run_has_no_table_of_stages(cli):
    outcome = cli(*ranked(cli, lambda n: 9 if n < 20 else 1))
    assert outcome.json["system"]["losses"]["not_retrieved"] == 20
    assert "not retrieved" not in outcome.read("summary.md") + Page(outcome).text
