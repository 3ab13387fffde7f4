"""From a run to its verdict, and which answers count as a person's."""

import csv
import json

import pytest

from recoeval.commands.review import rounds
from recoeval.store.job_folder import read_job
from recoeval.store.reviews.pair import ReviewPair
from recoeval.store.reviews.status import review_status
from tests.browser import serious_faults
from tests.commands.review.reviewing import (
    complete_round,
    fill_in,
    finish,
    likes,
    reviewed,
    saved,
    show_tally,
    two_runs,
)
from tests.journeys.test_protocols import GOOD, OFFLINE, as_json
from tests.model_server import ModelServer

VISIBLE = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/140.0.0.0 Safari/537.36"


@pytest.fixture
def new_tab(browser):
    """By default, it has neither of the two signs by which the server knows automation."""
    contexts = []

    def make(*, driven=False, headless=False):
        contexts.append(browser.new_context(user_agent=None if headless else VISIBLE))
        if not driven:
            contexts[-1].add_init_script(
                "Object.defineProperty(navigator, 'webdriver', {value: false})"
            )
        return contexts[-1].new_page()

    yield make
    for context in contexts:
        context.close()


def decide(cli, tab, decision, *arguments):
    """Reviews the one query of a protocol, and returns the tally's headline."""
    said = []

    def work(url):
        tab.goto(url)
        fill_in(tab, decision)
        finish(tab)
        said.append(show_tally(tab))

    reviewed(cli, *arguments, work=work)
    return said[0]


@pytest.mark.slow
def test_a_replayed_pick_goes_from_its_run_to_a_persons_verdict(cli, new_tab, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    job = ("case=duo", "strategy=llm_pick")
    with ModelServer(chat=lambda body: as_json("Baby Driver")) as server:
        cli(*job, *server.live(max_calls=1))
    run = cli(*job, "provider=replay", "provider.cassette=calls.jsonl")
    assert run.json["status"] == "awaiting-owner-review"
    report, tab = run.read("report.json"), new_tab()

    def look(url):
        tab.goto(url)
        assert GOOD in tab.locator(".response", has_text="Baby Driver").text_content()
        assert tab.locator(".candidates .title").all_text_contents() == [
            *("Baby Driver", "Run Lola Run", "Scott Pilgrim vs. the World"),
            "The Grand Budapest Hotel",
        ]
        described = tab.locator(".candidates").text_content()
        assert "devoted concierge" in described and "minutes: 81" in described
        assert "bridge" not in described
        assert serious_faults(tab) == []

    reviewed(cli, work=look)
    tab.goto("about:blank")
    assert decide(cli, tab, "accept") == "One person accepted the response of this run."
    tab.goto((run.folder / "summary.html").as_uri())
    assert "accepted these results" in tab.locator("header").first.text_content()
    assert cli("review", "--tally").json["state"] == "accepted"
    assert run.read("report.json") == report


@pytest.mark.parametrize("sign", ["driven", "headless", "flag", "one answer"])
def test_any_sign_of_automation_keeps_a_round_from_being_a_persons(cli, new_tab, sign):
    cli("case=duo", *OFFLINE)
    if sign == "one answer":

        def answer_once(url):
            driven = new_tab(driven=True)
            driven.goto(url)
            driven.get_by_label("Why?").fill("From a driver.")
            saved(driven)

        reviewed(cli, work=answer_once)
    tab = new_tab(driven=sign == "driven", headless=sign == "headless")
    said = decide(cli, tab, "accept", *["--automated"] * (sign == "flag"))
    assert said == "Only automation has answered, which gives no verdict."
    assert tab.get_by_text("This round counts as automated").is_visible()


def test_the_headline_reports_the_latest_review_first(cli, new_tab):
    cli("case=duo", *OFFLINE)
    cli.write("mine.yaml", "questions: [Is it short?]")
    tab, again = new_tab(), ("--questions", "mine.yaml")
    decide(cli, tab, "reject")
    assert decide(cli, tab, "accept", *again) == (
        "One person accepted the response of this run. "
        "In an earlier review, one person rejected the response of this run."
    )
    assert cli("review", "--tally").json["state"] == "accepted"


def test_the_latest_comparison_leads_and_only_its_own_rater_takes_a_rejection_back(cli):
    review_pair = two_runs(cli)
    for size, liked, wins in [(5, "new", 5), (6, "old", 0), (5, "new", 5)]:
        complete_round(rounds.review_for(review_pair, size), review_pair, likes(liked))
        said = cli("review", "challenger", "--tally").json["description"]
        assert said.startswith(f"One person preferred this run on {wins} of {size} queries")
    alone = ReviewPair.alone(review_pair.results)
    complete_round(rounds.review_for(alone, 5), alone, likes("old"), "ann")
    complete_round(rounds.review_for(alone, 10), alone, likes("new", "accept"), "bob")
    assert cli("review", "challenger", "--tally").json["state"] == "rejected"
    complete_round(rounds.review_for(alone, 6), alone, likes("new", "accept"), automated=True)
    said = cli("review", "challenger", "--tally").json["description"]
    assert said.startswith("The latest review was automated")


@pytest.mark.slow
@pytest.mark.parametrize("place", ["project/outputs/run", "project/run", "outside/run"])
def test_a_review_from_another_folder_keeps_the_verdict(cli, page, monkeypatch, place):
    run, project = cli.home / place, cli.write("project/notes.txt", "").parent
    monkeypatch.chdir(project)
    cli("case=duo", *OFFLINE, f"output.dir={run}")
    review_pair = ReviewPair.alone(read_job(run))
    complete_round(rounds.review_for(review_pair, 8), review_pair, likes("Run", "accept"))
    cli("review", "--tally")
    if place != "outside/run":
        # As version 0.1.0 left it.
        (run / "review-folders.txt").unlink()
    monkeypatch.chdir(cli.write("elsewhere/notes.txt", "").parent)

    def begin(url):
        page.goto(url)
        page.get_by_text("Round 2").wait_for()
        fill_in(page)
        saved(page)

    reviewed(cli, run, work=begin)
    page.goto((run / "summary.html").as_uri())
    assert "accepted these results" in page.locator("header").first.text_content()
    assert not (cli.home / "elsewhere/outputs").exists()


@pytest.mark.slow
def test_an_unfinished_round_of_the_first_release_is_resumed(cli, page):
    review_pair = two_runs(cli)
    review = rounds.review_for(review_pair, 5)
    complete_round(review, review_pair, likes("new"), finish=False)
    later = {"folder", "questions_file", "finished_at", "candidates", "abstained", "citations"}
    later |= {"passages", "artist", "facts", "link", "picture", "audio", "unanswerable"}
    for path in review.folder.rglob("*.json"):
        old = json.loads(
            path.read_text(), object_hook=lambda keys: {k: keys[k] for k in keys.keys() - later}
        )
        if "sample" in old:
            # That release counted an abstention as no response.
            old["sample"]["unanswered"] = 3
        path.write_text(json.dumps(old, sort_keys=True))
    review.folder.rename(review.folder.with_name(review.folder.name[:-12] + "0" * 12))

    def work(url):
        page.goto(f"{url}#5")
        finish(page)

    said = reviewed(cli, "challenger", "--against", "incumbent", "--queries", "5", work=work).err
    assert "Resuming round 1" in said
    assert "finished" not in said and review_status(review_pair.results).state == "pending"


@pytest.mark.slow
@pytest.mark.parametrize("is_sweep", [False, True])
def test_a_rejection_shows_in_every_view_once_its_round_is_finished(cli, new_tab, is_sweep):
    job = ["case=duo", *OFFLINE, *["-m", "seed=1,2"] * is_sweep]
    run, tab = cli(*job), new_tab()
    cli("accept")
    folder = min(run.folder.glob("000-*")) if is_sweep else run.folder
    said = "review rejected these results"

    def work(url):
        tab.goto(url)
        fill_in(tab, "reject")
        finish(tab)
        assert tab.get_by_text("You rejected 1 response.").is_visible()
        assert said in run.read("summary.md").splitlines()[0]
        assert "<failure" in run.read("junit.xml") and said in run.read("junit.xml")
        tab.goto((run.folder / "summary.html").as_uri())
        assert said in tab.locator("header.verdict-bad h1").text_content()

    reviewed(cli, folder, work=work)
    assert review_status(read_job(folder)).state == "rejected"
    assert "rejected lists: 1" in cli("review", folder, "--export", "out.csv", code=2).err
    gate = cli(*job, "drift=gate")
    assert said in gate.err and said in gate.read("summary.md")


@pytest.mark.slow
def test_a_rejection_of_the_comparison_system_counts_for_both_runs(cli, new_tab):
    two_runs(cli)
    alone, tab = ReviewPair.alone(read_job(cli.home / "incumbent")), new_tab()
    complete_round(rounds.review_for(alone, 5), alone, likes("old", "accept"), "ann")
    assert cli("review", "incumbent", "--tally", "--export", "a.csv").json["state"] == "accepted"

    def work(url):
        for position in range(1, 6):
            tab.goto(f"{url}#{position}")
            tab.get_by_role("heading", name=f"Query {position} of 5").wait_for()
            fill_in(tab)
            if position == 1:
                tab.locator(".response", has_text="old1").get_by_label("Reject").check()
        finish(tab)
        assert "rejected these results" in (cli.home / "incumbent/summary.md").read_text()
        assert "rejected 1 of 5 responses of the comparison system" in show_tally(tab)

    reviewed(cli, "challenger", "--against", "incumbent", "--queries", "5", work=work)
    assert cli("review", "challenger", "--tally").json["state"] == "accepted"
    exported = cli("review", "incumbent", "--tally", "--export", "a.csv")
    assert exported.json["state"] == "rejected" and "left out 1 rejected list" in exported.err
    with (cli.home / "a.csv").open() as stream:
        assert len({row["query"] for row in csv.DictReader(stream)}) == 4


def test_raters_who_disagree_are_split(cli):
    pair = two_runs(cli)
    review = rounds.review_for(pair, 5)
    complete_round(review, pair, likes("new", "accept"), "ann")
    for rater, taste in {"bob": "old", "cy": ""}.items():
        complete_round(review, pair, likes(taste), rater)
        said = cli("review", "challenger", "--tally", "--format", "markdown").out
        assert "were split on 5" in said and "| all | 0 | 0 | 0 | 5 |" in said
        assert "neither" not in said and "rival" not in said
    complete_round(review, pair, likes("new", "reject"), "bob")
    status = cli("review", "challenger", "--tally").json
    assert status["state"] == "rejected"
    assert status["description"].startswith("3 people were split on 5 of 5 responses of this run")
    assert "preferred this run on 5 of 5" in status["description"]


@pytest.mark.parametrize("source", ["protocol", "protocol in 0.1.0", "file"])
def test_a_review_is_stale_once_its_questions_are_changed(cli, source):
    file = cli.write("mine.yaml", "questions: [Is it fair?]") if source == "file" else None
    job = ("case=duo", *OFFLINE, "drift=none")
    pair = ReviewPair.alone(read_job(cli(*job, "case.questions=[Fair,Fun]").folder))
    review = rounds.review_for(pair, 8, file)
    complete_round(review, pair, likes("Run", "accept"))
    if source == "protocol in 0.1.0":
        setup = json.loads((review.folder / "review.json").read_text())
        del setup["questions_file"]
        (review.folder / "review.json").write_text(json.dumps(setup))
    assert cli("review", "--tally").json["state"] == "accepted"
    cli.write("mine.yaml", "questions: [Is it safe?]")
    run = cli(*job, "case.questions=[Fair,Fun]" if file else "case.questions=[Fair,Safe]")
    assert "accepted these" not in run.read("summary.md")
    status = cli("review", "--tally").json
    assert status["state"] == "stale" and status["tally"]["reviews"][0]["people"]
    assert "asked now" in cli("review", "--export", "out.csv", code=2).err
    pair = ReviewPair.alone(read_job(run.folder))
    complete_round(rounds.review_for(pair, 8, file), pair, likes("Run", "accept"))
    assert cli("review", "--tally").json["state"] == "accepted"
