import csv
import json

import pytest
from scipy.stats import binomtest

from recoeval.commands.review import rounds
from recoeval.store.job_folder import read_job
from recoeval.store.reviews.pair import ReviewPair
from recoeval.store.reviews.status import review_status
from recoeval.store.reviews.tally import kappa, sign_test
from tests.commands.review.reviewing import NASTY, complete_round, likes, run_lists, two_runs
from tests.journeys.test_protocols import GOOD, OFFLINE, as_json, respond


@pytest.fixture
def pair(cli):
    review_pair = two_runs(cli)
    return rounds.review_for(review_pair, 8), review_pair


def alone(folder):
    review_pair = ReviewPair.alone(read_job(folder))
    return rounds.review_for(review_pair, 5), review_pair


def people(outcome):
    return outcome.json["tally"]["reviews"][0]["people"]


def test_the_sign_test_is_scipys():
    for wins in range(11):
        for losses in range(not wins, 11 - wins):
            assert sign_test(wins, losses) == pytest.approx(binomtest(wins, wins + losses).pvalue)
    assert sign_test(0, 0) is None


def test_kappa():
    # Agreement is 35 of 50, and chance gives 0.5 * 0.6 + 0.5 * 0.4: (0.7 - 0.5) / (1 - 0.5).
    assert kappa("y" * 25 + "n" * 25, "y" * 20 + "n" * 5 + "y" * 10 + "n" * 15) == 0.4
    assert kappa("yy", "yy") is None


def test_the_tally_unblinds_and_keeps_held_out_queries_apart(cli, pair):
    review, review_pair = pair
    report = (cli.home / "challenger/report.json").read_bytes()
    assert review_status(review_pair.results) is None
    complete_round(*pair, likes("new"))
    blind = review_status(review_pair.results)
    assert (blind.state, blind.tally) == ("pending", None)
    outcome = cli("review", "challenger", "--tally")
    assert outcome.json["state"] == "compared"
    assert people(outcome)["preferences"] == {
        "all": {"system": 8, "rival": 0, "ties": 0, "split": 0, "p": 2 / 2**8},
        "open": {"system": 5, "rival": 0, "ties": 0, "split": 0, "p": 2 / 2**5},
        "held_out": {"system": 3, "rival": 0, "ties": 0, "split": 0, "p": 2 / 2**3},
    }
    assert [(q["system"], q["rival"]) for q in people(outcome)["questions"]] == [(5, 2)] * 2
    sample = review.setup.sample
    named = {query for query in sample.queries if f'{query}"' in outcome.out}
    assert named == set(sample.queries) - set(sample.held_out)
    assert (cli.home / "challenger/report.json").read_bytes() == report
    table = cli("review", "challenger", "--tally", "--format=table").out
    assert "held out" in table
    assert max(map(len, table.splitlines())) <= 80


def test_raters_vote_once_for_each_query_and_rounds_are_compared(cli, pair):
    complete_round(*pair, likes("old"), "ann")
    cli("review", "challenger", "--tally")
    complete_round(*pair, likes("new"), "ann")
    complete_round(*pair, likes("old"), "bob")
    complete_round(*pair, likes("new"), "cy", finish=False)
    assert "not yet tallied: 2" in review_status(pair[1].results).description
    counts = people(cli("review", "challenger", "--tally"))
    assert counts["preferences"]["all"] == {
        "system": 0,
        "rival": 0,
        "ties": 0,
        "split": 8,
        "p": None,
    }
    assert (counts["raters"], counts["rounds_after_unblinding"]) == (["ann", "bob"], 2)
    assert [entry["same"] for entry in counts["agreement"]] == [0, 8, 0]


@pytest.mark.parametrize(("decision", "state"), [("accept", "accepted"), ("reject", "rejected")])
def test_a_persons_decision_is_the_verdict_until_the_results_change(cli, decision, state):
    run = respond(cli, 0, text=as_json("Baby Driver"))
    assert review_status(read_job(run.folder)).state == "pending"
    complete_round(*alone(run.folder), likes("Baby", decision))
    status = cli("review", "--tally").json
    assert status["state"] == state
    assert status["description"] in run.read("summary.html")
    rerun = respond(cli, 0, text=as_json("Baby Driver"))
    assert review_status(read_job(rerun.folder)).state == state
    assert rerun.read("report.json") == run.read("report.json")
    changed = respond(cli, 0, text=as_json("Baby Driver", GOOD + " Enjoy."))
    assert review_status(read_job(changed.folder)).state == "stale"
    assert "stale" in cli("review", "--tally", code=2).err


def test_the_same_answer_to_other_people_is_not_accepted(cli):
    complete_round(*alone(cli("case=duo", *OFFLINE).folder), likes("Run", "accept"))
    accepted = cli("review", "--tally").json["tally"]["reviews"][0]["results"]
    other = cli("case=duo", *OFFLINE, "drift=none", "case.occasion='A first date.'")
    assert other.json["fingerprints"]["results"] == accepted
    assert review_status(read_job(other.folder)).state == "stale"


def test_failed_checks_block_a_verdict(cli):
    run = respond(cli, 1, text=as_json("The Grand Budapest Hotel"))
    complete_round(*alone(run.folder), likes("The", "accept"))
    assert review_status(read_job(run.folder)).state == "blocked"
    for options in ([], ["--tally"], ["--export", "list.csv"]):
        assert "blocks a person's verdict" in cli("review", *options, code=1).err


@pytest.mark.parametrize("in_part", [False, True])
def test_automation_gives_no_verdict_and_approves_nothing(cli, pair, in_part):
    review, _ = pair
    complete_round(*pair, likes("new", "accept"), automated=not in_part, finish=False)
    rounds.answer(review, 1, 0, "reason", "edited", automated=True)
    rounds.finish(review, 1, automated=False)
    outcome = cli("review", "challenger", "--tally")
    assert (outcome.json["state"], people(outcome)) == ("pending", None)
    assert all("not a person's" in table["title"] for table in outcome.json["tally"]["tables"])
    assert "no person has approved" in cli("review", "--export", "out.csv", code=2).err


def test_an_approved_list_is_exported_as_it_was_shown(cli, pair):
    review, _ = pair
    complete_round(*pair, likes("new", "accept"))
    cli("review", "--export", "out.csv", code=2)
    assert not (cli.home / "out.csv").exists()
    assert cli("review", "--tally", "--export", "out.csv").json["state"] == "accepted"
    with (cli.home / "out.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert [row["id"] for row in rows] == ["new1", NASTY, "new3"] * 8
    assert "--query" in cli("review", "--export", "out.m3u", code=2).err
    cli("review", "--export", "out.m3u", "--query", review.setup.sample.queries[0])
    lines = (cli.home / "out.m3u").read_text().splitlines()
    assert [line for line in lines if not line.startswith("#")] == ["new1", NASTY, "new3"]
    complete_round(*pair, likes("new", "reject"), "bob")
    assert cli("review", "--tally").json["state"] == "rejected"
    cli("review", "--export", "again.csv", code=2)


def test_exported_text_stays_text(cli):
    tracks = [("1", "Seed"), ("2", "=cmd()"), ("3", "Two\r\n#EXTINF:1,lines\u2028x")]
    with (cli.home / "tracks.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([("id", "title", "genres"), *((*t, "pop") for t in tracks)])
    run = cli("case=catalog", "case.path=tracks.csv", "case.seed_items=[1]")
    complete_round(*alone(run.folder), likes("", "accept"))
    cli("review", "--tally", "--export", "out.m3u")
    assert (cli.home / "out.m3u").read_text().splitlines() == [
        *("#EXTM3U", "#EXTINF:-1,=cmd()", "2", "#EXTINF:-1,Two #EXTINF:1,lines x", "3")
    ]
    cli("review", "--export", "out.csv")
    assert ",'=cmd()," in (cli.home / "out.csv").read_text()
    for name, mine in {"out.csv": "id\n2\n", "out.m3u": "#EXTM3U\n#EXTINF:-1,A\na.mp3\n"}.items():
        cli("review", "--export", name)
        cli.write(name, mine)
        assert "did not write" in cli("review", "--export", name, code=2).err
        assert (cli.home / name).read_text() == mine
    assert "did not write" in cli("review", "--export", "tracks.csv", code=2).err


def test_an_id_that_m3u_would_misread_is_refused(cli):
    review, review_pair = alone(run_lists(cli, "run", lambda query: ["#1"]))
    complete_round(review, review_pair, likes("#", "accept"))
    options = ("--tally", "--export", "out.m3u", "--query", review.setup.sample.queries[0])
    assert "export to .csv" in cli("review", *options, code=2).err


@pytest.mark.parametrize("name", ["review.json", "rounds/1.json", "keys/1.json"])
@pytest.mark.parametrize("content", ["{", '{"format": 1}', '{"format": 2}'])
def test_a_damaged_review_is_named_and_does_not_stop_a_page(cli, name, content):
    review, review_pair = alone(cli("case=duo", *OFFLINE).folder)
    complete_round(review, review_pair, likes("Run", "accept"))
    rounds.unblind(review)
    assert json.loads((review.folder / name).read_text())["format"] == 1
    (review.folder / name).write_text(content)
    assert name in cli("review", "--tally", code=2).err
    assert review_status(review_pair.results).state == "unreadable"


def test_what_cannot_be_reviewed_is_explained(cli):
    def refusal(*arguments):
        return cli("review", *arguments, code=2).err

    assert "nothing has been run" in refusal()
    assert "dry run" in refusal(cli("case=duo").folder)
    assert "name one job's folder" in refusal(cli("-m", "case=dense", "seed=1,2").folder)
    sparse, dense = cli("case=sparse").folder, cli("case=dense").folder
    assert "different inputs" in refusal(dense, "--against", sparse)
    assert "did you mean exhaustive_oracle" in refusal("--against", "exhaustive")
    assert "--queries" in refusal("--queries", "11")
    assert "no round has been finished" in refusal("--tally")
    assert "drop --alone" in refusal("--tally", "--alone")
    cli.write("mine.yaml", "questions:\n  - Is it loud?\n  - {ask: Is it long?, low: short}\n")
    assert "mine.yaml, line 3" in refusal("--questions", "mine.yaml")
