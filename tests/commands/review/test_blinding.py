import json

import pytest

from recoeval.commands.review import rounds
from recoeval.commands.review.rounds import sample
from recoeval.commands.review.server import PageActions
from recoeval.model.errors import InputError
from recoeval.store.job_folder import read_job
from recoeval.store.reviews.pair import ReviewPair
from tests.commands.review.reviewing import QUERIES, complete_round, likes, run_lists, two_runs
from tests.journeys.test_protocols import GOOD, OFFLINE, as_json, respond


def state_of(review_pair):
    review = rounds.review_for(review_pair, 8)
    round_ = rounds.open_round(review, review_pair, "owner", automated=True)
    return PageActions(review, round_.number, review_pair.results, list).state()


def against(cli, ours, theirs):
    folders = run_lists(cli, "ours", ours), run_lists(cli, "theirs", theirs)
    return ReviewPair.with_run(*map(read_job, folders), "theirs")


def test_the_sample_covers_the_slices_and_holds_the_same_queries_out(cli):
    groups = {"q3": "rare", "q17": "odd", "q20": "few", "q21": "few"}
    rows = "".join(f"{query},{groups.get(query, 'common')}\n" for query in QUERIES)
    cli.write("slices.csv", f"query,kind\n{rows}")
    review_pair = two_runs(cli, "case.slices=slices.csv")
    samples = [sample(review_pair, size) for size in (5, 8, 10)]
    assert [len(set(drawn.queries)) for drawn in samples] == [5, 8, 10]
    assert [len(drawn.held_out) for drawn in samples] == [2, 3, 3]
    held_out = {query for drawn in samples for query in drawn.held_out}
    for drawn in samples:
        assert len({groups.get(query) for query in drawn.queries}) == 4
        assert held_out & set(drawn.queries) == set(drawn.held_out)
    assert sample(two_runs(cli, "case.slices=slices.csv", "seed=1"), 8) == samples[1]


def test_queries_that_differ_come_first_and_the_rest_are_counted(cli):
    ours = {"q1": ["b"], "q2": ["b"], "q3": []}
    drawn = sample(against(cli, lambda q: ours.get(q, ["a"]), lambda q: ["a", "z"]), 8)
    assert len(drawn.queries) == 5
    assert {"q1", "q2"} < set(drawn.queries)
    assert (drawn.total, drawn.identical, drawn.unanswered) == (30, 27, 1)


def test_each_round_draws_its_own_labels_and_the_key_is_right(cli):
    review_pair = two_runs(cli)
    review, keys = rounds.review_for(review_pair, 10), set()
    for rater in "abcdef":
        round_ = rounds.open_round(review, review_pair, rater, automated=True)
        key = review.key(round_.number).system
        assert all(task.responses[key[task.query]].items[0].id == "new1" for task in round_.tasks)
        keys.add(tuple(sorted(key.items())))
    # Six equal draws of ten coins come once in 2**50 times.
    assert len(keys) > 1
    assert "system" not in (review.folder / "rounds/1.json").read_text()


def test_the_page_gets_the_same_whichever_side_is_under_test(cli):
    def rich(query):
        return {
            "items": ["a", "b", "c"],
            "scores": [9.75, 2, 1],
            "text": "Hi",
            "evidence": {"k": 1},
        }

    def plain(query):
        return ["x", "y"]

    def without_order(state):
        for task in state["tasks"]:
            assert list(task["responses"]) == ["A", "B"]
            task["responses"] = sorted(map(json.dumps, task["responses"].values()))
        state["tasks"].sort(key=lambda task: task["query"])
        return state

    one = state_of(against(cli, rich, plain))
    assert {len(shown["items"]) for t in one["tasks"] for shown in t["responses"].values()} == {2}
    for secret in ("9.75", "Hi", "ours", "theirs", "file", "held", "system", "rival"):
        assert secret not in json.dumps(one)
    assert without_order(one) == without_order(state_of(against(cli, plain, rich)))


@pytest.mark.parametrize(
    ("ours", "theirs", "trait"),
    [
        ("It is {}.", "{} is so.", "opened with the same words"),
        ("{} is it, as the second passage says.", "{} it is.", "wrote the longer answer"),
        ("{} is **it**.", "{} it is.", "used lists, line breaks or Markdown"),
        ("{} is it [1].", "{} it is.", "put citation marks in its text"),
        ("", "{} it is.", "abstained"),
        ("{} is it.", "{} it is.", None),
    ],
)
def test_the_tally_names_a_trait_that_tells_the_systems_apart(cli, ours, theirs, trait):
    pair = against(
        cli,
        *(
            lambda q, t=t: {"items": ["a"], "text": t.format(q), "evidence": {"abstained": not t}}
            for t in (ours, theirs)
        ),
    )
    complete_round(rounds.review_for(pair, 8), pair, likes(""))
    tally = cli("review", "ours", "--tally").json
    found = [{"side": "system", "trait": trait, "queries": 8}] if trait else []
    assert tally["tally"]["reviews"][0]["giveaways"] == found
    assert ("not fully blind" in (cli.home / "ours/summary.md").read_text()) == bool(trait)


def test_a_protocol_shows_picks_in_one_form_with_its_own_questions(cli):
    ranking = read_job(cli("case=duo", *OFFLINE).folder)
    written = read_job(respond(cli, 0, text=as_json("Baby Driver")).folder)
    state = state_of(ReviewPair.with_run(written, ranking, "other"))
    shown = sorted(state["tasks"][0]["responses"].values(), key=lambda s: s["items"][0]["title"])
    assert (shown[0]["items"], shown[0]["text"]) == ([{"title": "Baby Driver"}], GOOD)
    assert shown[1]["items"] == [{"title": "Run Lola Run"}]
    asked = [question["ask"] for question in state["questionnaire"]["questions"]]
    assert tuple(asked) == written.report.case.review_questions
    assert {"A.decision", "B.decision"} < set(state["required"][0])


def test_the_default_comparison_system_is_the_first_reference_that_differs(cli):
    review_pair = ReviewPair.by_default(read_job(cli("case=dense").folder))
    assert review_pair.comparison_system.name == "sonic_novelty_baseline"
    asked = state_of(review_pair)["questionnaire"]
    assert len(asked["questions"]) == 4
    assert {mark["on"] for mark in asked["marks"]} == {"item", "step"}
    same = cli("case=dense", "references=[exhaustive_oracle]").folder
    assert ReviewPair.by_default(read_job(same)).comparison_system is None


@pytest.mark.parametrize(
    ("task", "field", "value"),
    [
        (8, "preference", "A"),
        (-1, "preference", "A"),
        (0, "preference", "C"),
        (0, "A.question.0", 6),
        (0, "A.question.0", True),
        (0, "A.question.9", None),
        (0, "A.mark.0.3", True),
        (0, "reason", "x" * 2001),
        (0, "reason", ["x"]),
    ],
)
def test_only_answers_to_the_questions_are_stored(cli, task, field, value):
    review_pair = two_runs(cli)
    review = rounds.review_for(review_pair, 8)
    rounds.open_round(review, review_pair, "owner", automated=True)
    with pytest.raises(InputError, match="not an answer"):
        rounds.answer(review, 1, task, field, value, automated=True)
    assert not any(review.round(1).answers)


def test_a_round_resumes_until_it_is_finished_and_then_stays_as_it_is(cli):
    review_pair = two_runs(cli)
    review = rounds.review_for(review_pair, 5)
    first = complete_round(review, review_pair, likes("new"), finish=False)
    rounds.answer(review, 1, 2, "reason", " ", automated=False)
    with pytest.raises(InputError, match="query 3"):
        rounds.finish(review, 1, automated=False)
    assert rounds.open_round(review, review_pair, "owner", automated=True).number == 2
    assert (
        complete_round(rounds.review_for(review_pair, 5), review_pair, likes("new")).tasks
        == first.tasks
    )
    with pytest.raises(InputError, match="finished"):
        rounds.answer(review, 1, 0, "preference", "tie", automated=False)
    assert rounds.open_round(review, review_pair, "guest", automated=False).number == 3


def test_own_questions_replace_the_bundled_ones(cli):
    cli.write(
        "mine.yaml",
        """
        questions:
          - Is it in stock?
          - {ask: Is it dear?, low: no, high: 100}
        marks: [{label: Seen it, on: item}]
        preference: Which would you buy?
        """,
    )
    asked = rounds.review_for(two_runs(cli), 5, cli.home / "mine.yaml").setup.questionnaire
    assert asked.model_dump(mode="json", exclude_none=True) == {
        "questions": [
            {"ask": "Is it in stock?"},
            {"ask": "Is it dear?", "low": "no", "high": "100"},
        ],
        "marks": [{"label": "Seen it", "on": "item"}],
        "preference": "Which would you buy?",
    }


def test_passages_are_pooled_and_a_missing_answer_is_not_hidden(cli):
    def ours(query):
        passages = [{"id": item, "text": f"About {item}."} for item in "ab"]
        return {"items": ["a", "b"], "text": "Yes.", "evidence": {"passages": passages}}

    def theirs(query):
        return {"items": ["b", "c" if query == "q1" else "a"], "text": "No." * (query != "q0")}

    review_pair = against(cli, ours, theirs)
    first, second = review_pair.shown(0), review_pair.shown(1)
    assert [shown.text for shown in first] == ["Yes.", ""]
    assert [item.passage for item in first[1].items] == ["About b.", "About a."]
    assert not any(item.passage for shown in second for item in shown.items)
