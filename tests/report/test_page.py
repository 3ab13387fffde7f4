"""summary.html as a file, without a browser."""

import json
import re

import pytest

from recoeval.model.records.outcome import Reviewed
from recoeval.pipeline.publish import rewrite_views
from tests.report.runs import MARKUP, Page, awkward, ranked, regression

SWEEP = ("-m", "case=dense", "strategy.weights.sonic=0,0.1,1", "seed=1,2", "references=[]")


def test_the_sections_come_in_order(cli):
    page = Page(regression(cli))
    assert page.texts["h1"] == [
        "Regressed: mrr and ndcg@3 are worse than in the baseline; "
        "of the slices, group=cold lost most."
    ]
    assert page.texts["h2"] == [
        *("Measures against the baseline", "Slices", "Config diff", "Changed files"),
        *("Violations", "Queries"),
        *("Review by people", "Notes", "Provenance", "What this run does not prove"),
    ]
    assert "Usefulness: unmeasured." in page.text


def test_the_plot_draws_each_interval_to_scale(cli):
    outcome = regression(cli)
    elements = Page(outcome).elements
    lines = [attributes for name, attributes in elements if name == "line"]
    zero, span = (next(a for a in lines if a["class"] == kind) for kind in ("zero", "span"))
    dot = next(attributes for name, attributes in elements if name == "circle")
    origin, low, high, middle = (
        float(text[:-1]) for text in (zero["x1"], span["x1"], span["x2"], dot["cx"])
    )
    entry = outcome.verdict["comparison"]["measures"]["mrr"]
    unit = entry["difference"] / (middle - origin)
    assert unit > 0
    assert [(low - origin) * unit, (high - origin) * unit] == pytest.approx(entry["interval"], 0.01)


def test_the_page_loads_nothing_and_holds_no_markup_of_the_data(cli):
    page = Page(awkward(cli))
    assert not {"img", "b", "link", "iframe"} & {name for name, _ in page.elements}
    for _, attributes in page.elements:
        assert not {"src", "style", "onerror"} & attributes.keys()
        assert attributes.get("href", "#").startswith("#")
    assert f"q{MARKUP}" in page.text
    assert page.data[0]["queries"][0]["question"] == f"Q{MARKUP}"


@pytest.mark.slow
def test_a_large_run_shows_its_worst_queries_and_a_sample_and_says_so(cli):
    cli(*ranked(cli, lambda n: 1, queries=4000, depth=2))
    page = Page(cli(*ranked(cli, lambda n: 2 if n >= 3500 else 1, queries=4000, depth=2)))
    assert "1,000 of 4,000 queries: the 700 worst, the 100 worst by each other measure" in page.text
    shown = [int(number) for number in re.findall(r'class="id">q(\d+)<', page.source)]
    assert len(set(shown)) == 1000 and set(shown[:500]) == set(range(3500, 4000))


@pytest.mark.parametrize("key", ["", "a key of some length"])
def test_a_redacted_baseline_is_shown_with_real_ids_and_titles(cli, monkeypatch, key):
    monkeypatch.setenv("RECOEVAL_REDACT_KEY", key)
    shop = ["case=shop", "output.redact=true", "references=[]", "case.max_queries=5"]
    before = cli(*shop)
    page = Page(cli(*shop, "retriever.neighbors=1"))
    (data,) = page.data
    lists = [query["sides"][1]["items"] for query in data["queries"]]
    assert data["names"][1] == "baseline"
    assert sorted(lists) == sorted(line["items"] for line in before.queries)
    assert {item for items in lists for item in items} <= dict(data["titles"]).keys()
    assert "although output.redact is on" in page.text


def test_ids_hashed_with_another_key_are_said_to_be(cli, monkeypatch):
    monkeypatch.setenv("RECOEVAL_REDACT_KEY", "the first key")
    cli(*ranked(cli, lambda n: 1), "output.redact=true")
    monkeypatch.setenv("RECOEVAL_REDACT_KEY", "the second key")
    page = Page(cli(*ranked(cli, lambda n: 2), "output.redact=true"))
    assert "hashed with another key, so they match nothing here" in page.text


def test_without_a_change_the_strongest_reference_stands_beside_the_system(cli):
    cli("case=large_seed_set", "references=[bounded,exhaustive_oracle]")
    page = Page(cli("case=large_seed_set", "references=[bounded,exhaustive_oracle]"))
    assert page.data[0]["names"] == ["this system", "exhaustive_oracle"]


def test_every_listed_relevant_item_is_marked_however_many_there_are(cli):
    cli.write("qrels.txt", "".join(f"q 0 {n} 1\n" for n in range(100)))
    cli.write("run.trec", "".join(f"q Q0 {n} {100 - n} {n} t\n" for n in range(100)))
    (query,) = Page(cli("case=qrels", "case.path=qrels.txt", "retriever.path=run.trec")).data[0][
        "queries"
    ]
    assert set(query["sides"][0]["items"]) <= set(query["relevant"])


def test_failed_and_violating_queries_come_first(cli):
    source = """
        def select(query, candidates):
            if query.id == "q5":
                raise ValueError("out of order")
            return ["x", "x"] if query.id == "q9" else ["x"]
    """
    cli.write("own.py", source)
    arguments = [word for word in ranked(cli, lambda n: 1) if not word.startswith("retriever")]
    own = ["retriever=none", "strategy=python", "strategy.target=own:select"]
    page = Page(cli(*arguments, *own, code=3))
    assert page.texts["h1"][0].startswith("Incomplete")
    failed, broken, *_ = page.data[0]["queries"]
    assert "out of order" in failed["sides"][0]["error"]
    assert broken["broken"] == [["x", "is in the list twice"]]
    assert "this system duplicates q9 x" in page.text


def test_a_dry_run_shows_its_checks_and_calls_and_no_value(cli):
    page = Page(cli("case=duo"))
    assert page.texts["h2"][:2] == ["A live run would make at most", "Checks"]
    assert not page.data and "verdict-good" not in page.source.partition("<body>")[2]


def test_a_protocol_is_never_green_before_a_person_has_answered(cli):
    arguments = ["case=duo", "strategy=bridge_fit", "provider=offline"]
    cli(*arguments)
    page = Page(cli(*arguments))
    assert ("header", {"class": "verdict-plain"}) in page.elements
    assert "No person has reviewed this yet." in page.text and "Is it believable" in page.text


def test_a_review_is_shown_beside_a_report_that_stays_as_it_was(cli, monkeypatch):
    outcome = regression(cli)
    report = outcome.read("report.json")
    table = {"title": "Preferred", "header": ["queries", "n"], "rows": [["all", "4"]]}
    tally = {"tables": [table | {"text_columns": 1}], "notes": ["A note."]}
    status = Reviewed("rejected", "A made-up status.", tally)
    monkeypatch.setattr("recoeval.store.reviews.status.review_status", lambda results: status)
    from recoeval.store.reviews.rounds import REVIEWS

    REVIEWS.mkdir()
    rewrite_views(outcome.folder)
    page = Page(outcome)
    assert "rejected these results" in page.texts["h1"][0]
    assert "A made-up status." in page.text and "unmeasured" not in page.text
    assert "Preferred" in page.texts["h3"] and outcome.read("report.json") == report


def test_an_interactions_case_shows_its_audit_and_where_items_were_lost(cli):
    outcome = cli("case=shop", "case.max_queries=30")
    page, audit = Page(outcome), outcome.json["case"]["audit"]
    assert f"training rows {audit['training_rows']:,}" in page.text
    assert f"not retrieved {outcome.json['system']['losses']['not_retrieved']:,}" in page.text


def test_a_stored_run_gives_the_same_page_until_its_baseline_is_replaced(cli):
    outcome = regression(cli)
    first = Page(outcome)
    rewrite_views(outcome.folder.relative_to(cli.home))
    assert Page(outcome).source == first.source
    cli("accept", outcome.folder, "--reason", "It is cheaper")
    rewrite_views(outcome.folder)
    assert Page(outcome).data[0]["names"] == ["this system"]
    assert "has since been replaced" in Page(outcome).text


def test_a_sweep_plots_a_dot_for_each_job_and_swept_key(cli):
    outcome = cli(*SWEEP)
    page = Page(outcome)
    captions = [text for text in page.texts["figcaption"] if text.startswith("mean_score")]
    assert captions == ["mean_score by strategy.weights.sonic", "mean_score by seed"]
    for job in outcome.json["jobs"]:
        value = job["report"]["system"]["measures"]["mean_score"]
        sonic, seed = job["varied"]["strategy.weights.sonic"], job["varied"]["seed"]
        assert f"strategy.weights.sonic={sonic} seed={seed}: {value:.4f}" in page.texts["title"]
    assert "Over seeds" in page.texts["h2"]


def test_a_job_of_a_sweep_rewrites_the_sweeps_page(cli):
    outcome = cli(*SWEEP)
    first = Page(outcome)
    (outcome.folder / "summary.html").unlink()
    rewrite_views(outcome.folder / json.loads(outcome.read("sweep.json"))["jobs"][0]["folder"])
    assert Page(outcome).texts["h2"] == first.texts["h2"] and Page(outcome).data == first.data


def test_a_sweep_that_dropped_its_lists_says_so(cli, monkeypatch):
    monkeypatch.setattr("recoeval.pipeline.sweep.ITEMS_IN_MEMORY", 25)
    page = Page(cli(*SWEEP))
    assert len(page.data) == 2 and "too large to show every job's lists" in page.text


def test_a_sweep_shows_what_was_skipped_and_why(cli):
    page = Page(cli("-m", "case=dense", "retriever=full,bm25"))
    assert "Skipped" in page.texts["h2"] and "retriever=bm25 needs" in page.text
