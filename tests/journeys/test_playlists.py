import pytest
from pytest import approx

# As the MusicSeed project published them, at seed 7: the selection, its mean score, the baseline's
# mean score, and the bounded retriever's candidates and recall.
PUBLISHED = {
    "dense": ("103 19 109 13 25 115 55 49 4 34", 0.83667645, 0.85577432, 108, 1),
    "sparse": ("3 5 6 7 9 10 11 13 14 15", 0.55882353, 0.6, 48, 1),
    "narrow_era": ("72 73 74 75 76", 0.70538443, 0.92153803, 12, 1),
    "large_seed_set": ("71 72 73 74 75", 0.55882353, 0.6, 0, 0),
    "perfect_style": ("63", 1, 0.6, 49, 0),
    "artist_capacity": ("2 3", 0.73529412, 1, 19, 1),
    "empty_window": ("", None, None, 0, None),
    "populate_average": ("103 19 109 25 115 37 55 49 4 34", 0.84063077, 0.85673640, 107, 1),
    "populate_frequency": ("19 22 23 25 26 5 7 10", 0.68922857, 0.89558475, 66, 1),
}


def items(block):
    return block["examples"][0]["items"]


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_nine_cases_give_the_published_results(cli, name):
    selected, mean, baseline_mean, candidates, recall = PUBLISHED[name]
    report = cli(f"case={name}", "seed=7").json
    system, references = report["system"], report["references"]
    assert items(system) == items(references["exhaustive_oracle"]) == selected.split()
    assert system["measures"] == references["exhaustive_oracle"]["measures"]
    assert system["measures"]["mean_score"] == approx(mean, abs=1e-8)
    baseline, bounded = references["sonic_novelty_baseline"], references["bounded"]
    assert baseline["measures"]["mean_score"] == approx(baseline_mean, abs=1e-8)
    assert bounded["measures"]["candidates"] == candidates
    assert bounded["measures"]["oracle_candidate_recall"] == recall
    assert (report["status"], report["case"]["version"]) == ("complete", 1)
    assert report["human"] == {"listening_preference": "unmeasured"}


def test_votes_that_disagree_make_a_signal_mixed(cli):
    availability = cli("case=populate_frequency").json["system"]["availability"]
    assert availability["sonic"] == {"mixed": 3, "observed": 5}


def test_the_report_says_why_a_list_is_short(cli):
    starved = cli("case=large_seed_set", "retriever=bounded").json
    assert starved["system"]["measures"]["oracle_fill"] == 0
    assert starved["system"]["oracle_items_not_retrieved"][0]["items"][0] == "71"
    assert starved["observations"][0].startswith("Starvation")
    (infeasible,) = cli("case=artist_capacity").json["observations"]
    assert infeasible.startswith("Infeasible")


def test_a_strategys_weight_moves_it_away_from_the_oracle(cli):
    report = cli("strategy.weights.novelty=5").json
    assert report["system"]["measures"]["oracle_overlap"] < 1
    assert items(report["references"]["exhaustive_oracle"]) == PUBLISHED["dense"][0].split()


def test_seeds_can_be_overridden(cli):
    assert items(cli("case=artist_capacity", "case.seed_items=[2,4]").json["system"]) == ["1", "3"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["case.seed_items=[999]"], "999"),
        (["case.year_min=2001", "case.year_max=2000"], "year_min is above year_max"),
        (["case.weights.era=-1"], "case.weights.era"),
        (["case=perfect_style", "case.weights.style=0"], "above zero"),
        (["case=perfect_style", "strategy.weights.style=0"], "above zero"),
        (["case=synthetic", "case.tracks=2"], "case.seeds_per_request"),
        (["case=synthetic", "case.tracks=1000000000000"], "case.tracks"),
    ],
)
def test_a_request_that_cannot_be_meant_is_refused(cli, overrides, message):
    assert message in cli(*overrides, code=2).err


@pytest.mark.parametrize("mode", ["recommend", "frequency"])
def test_a_synthetic_library_has_gaps_and_current_equals_the_oracle(cli, mode):
    size = ["case.tracks=3000", "case.requests=6", "case.limit=100", "case.per_seed_limit=50"]
    rules = "case.constraints=[{field:genres,exclude:[genre-003]},{field:styles,max_per_value:9}]"
    report = cli("case=synthetic", *size, rules, f"case.mode={mode}").json
    assert report["case"]["queries"] == 6
    assert report["system"]["examples"] == report["references"]["exhaustive_oracle"]["examples"]
    assert report["system"]["availability"]["popularity"].keys() - {"observed"}


def test_movielens_runs_as_a_catalogue(cli, public_data):
    path = public_data("ml-latest-small") / "movies.csv"
    outcome = cli("case=catalog", f"case.path={path}", "case.seed_items=[1]", "case.year_max=1999")
    # These two alone have all of Toy Story's genres and no other: Antz and Toy Story 2.
    assert items(outcome.json["system"])[:2] == ["2294", "3114"]
    assert outcome.measures["oracle_overlap"] == 1


def test_a_catalogues_playlists_are_measured_on_their_hidden_halves(cli):
    rows = [f"{genre},{genre}{n},{genre}" for genre in ("dub", "folk", "pop") for n in range(6)]
    cli.write("lists.csv", "\n".join(["playlist,track_id,genre", *rows]))
    outcome = cli("case=catalog", "case.path=lists.csv")
    assert outcome.json["case"]["queries"] == 3
    assert outcome.measures["ndcg@10"] == outcome.measures["recall@10"] == 1
    assert outcome.measures["precision@10"] == approx(0.3)
