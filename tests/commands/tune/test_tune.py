import random
from collections import Counter

import pytest
from scipy import stats

from tests.commands.tune.support import JOB, codes, set_up, statuses, stored

LOG = ["case=interactions", "case.path=log.csv", "case.split=leave_last"]


@pytest.fixture
def calls(cli, monkeypatch):
    return set_up(cli, monkeypatch)


def write_log(cli, last=None):
    """`last` gives each user's last item, which is the test item."""
    draw, lines = random.Random(1), ["user,item,time,rating"]
    for user in range(80):
        items = [f"i{(user % 4) * 8 + n}" for n in draw.sample(range(16), 7)]
        items[-1] = last(user) if last else items[-1]
        lines += (f"u{user},{item},{t + 1},{draw.randint(3, 5)}" for t, item in enumerate(items))
    cli.write("log.csv", "\n".join(lines))


@pytest.mark.slow
def test_the_winner_is_chosen_on_validation_and_the_test_side_is_scored_once(cli, calls):
    result = cli("tune", *JOB, "retriever.params.x=0.1,0.6,1.4")
    found, asked = result.json, Counter(calls.read_text().splitlines())
    assert found["best"]["overrides"] == ["retriever.params.x=0.6"] and stored(result) == found
    assert codes(result) == ["holdout"] and "30% of the queries" in result.err
    assert not list(cli.home.rglob("baselines"))
    alone = [*JOB, "case.holdout=0.3", "drift=none"]
    tuned, untuned = cli(*alone, "retriever.params.x=0.6"), cli(*alone)
    assert (found["test"], found["untuned"]) == (tuned.measures, untuned.measures)
    validation = cli(*alone, "retriever.params.x=0.6", "case.part=validation")
    assert found["best"]["validation"] == validation.measures
    test_ids = {line["query"] for line in tuned.queries}
    on_test = {call: count for call, count in asked.items() if call.split()[0] in test_ids}
    assert on_test == {f"{query} {x}": 1 for query in test_ids for x in (0.0, 0.6)}
    after, before = ([line["values"]["mrr"] for line in run.queries] for run in (tuned, untuned))
    expected = stats.ttest_rel(after, before).confidence_interval()
    assert found["comparison"]["mrr"]["interval"] == pytest.approx(list(expected), abs=0.03)
    assert cli("--config-dir", result.folder, "experiment=tuned").measures == found["test"]
    cli("diff", result.folder / "untuned", result.folder / "best")


@pytest.mark.slow
def test_replacing_every_test_item_changes_neither_the_winner_nor_any_validation_value(cli):
    search = ["tune", *LOG, "retriever=item_knn,ease", "retriever.l2=tag(log,interval(0.1,1000))"]
    write_log(cli)
    first = cli(*search, "tune.trials=14")
    write_log(cli, lambda user: f"new{user % 5}" if user % 2 else f"i{(user % 4 * 8 + 20) % 40}")
    second = cli(*search, "tune.trials=14")
    for key in ("best", "trials", "untuned_settings"):
        assert first.json[key] == second.json[key]
    assert first.json["test"] != second.json["test"]
    overrides = [trial["overrides"] for trial in first.json["trials"]]
    assert overrides.count(["retriever=item_knn"]) == 1 and len(overrides) == 14
    assert all(len(own) == 2 for own in overrides if "retriever=ease" in own)
    assert cli("--config-dir", first.folder, "experiment=tuned").measures == second.json["test"]


def test_a_key_that_changes_the_queries_is_refused_and_one_that_changes_the_request_is_noted(cli):
    write_log(cli)
    assert "cannot be compared" in cli("tune", *LOG, "case.min_rating=3,4", code=2).err
    result = cli("tune", *LOG, "case.limit=10,20", "retriever=popular,bm25", "retriever.k1=1")
    assert {"data-differs", "left-out", "no-effect"} <= set(codes(result))
    assert statuses(result) == ["complete"] * 2
    assert statuses(cli("tune", *LOG, "case.limit=5,10")) == ["incomparable", "complete"]


@pytest.mark.slow
def test_only_a_sound_trial_within_its_limits_can_win(cli, calls):
    modes = cli("tune", *JOB, "retriever.params.mode=raise,repeat,plain")
    assert statuses(modes) == ["failed", "broke-a-rule", "complete"]
    assert modes.json["best"]["overrides"] == ["retriever.params.mode=plain"]
    assert "no such mode" in modes.json["trials"][0]["reason"]
    limited = cli("tune", *JOB, "retriever.params.x=0.7,0.4,0.2", "require.max.mrr=0.9")
    assert statuses(limited) == ["limit-broken", "complete", "complete"]
    assert limited.json["best"]["overrides"] == ["retriever.params.x=0.4"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fixed", "code"), [("retriever.params.mode=raise", 3), ("require.min.mrr=2", 1)]
)
def test_without_a_winner_nothing_of_an_earlier_run_is_left(cli, calls, fixed, code):
    search = ["tune", *JOB, "retriever.params.x=0.1,0.6", "output.dir=run"]
    cli(*search)
    result = cli(*search, fixed, code=code)
    assert result.json["best"] is result.json["test"] is None
    assert "No winner" in result.read("summary.html")
    assert not [*result.folder.rglob("*.yaml"), *result.folder.rglob("report.json")]


@pytest.mark.slow
def test_a_winner_that_misses_a_limit_on_the_test_side_fails(cli, calls):
    alone = [*JOB, "case.holdout=0.3", "retriever.params.x=0.4", "drift=none"]
    test, validation = (
        cli(*alone, f"case.part={p}").measures["mrr"] for p in ("test", "validation")
    )
    limit = f"require.{'min' if test < validation else 'max'}.mrr={(test + validation) / 2}"
    result = cli("tune", *JOB, "retriever.params.x=0.4,1.0", limit, code=1)
    assert result.json["reasons"][0]["code"] == "winner-fails"


def test_a_measure_where_lower_is_better_is_added_and_minimised(cli):
    write_log(cli)
    found = cli("tune", *LOG, "retriever=popular,ease,item_knn", "tune.measure=gini").json
    values = [trial["validation"]["gini"] for trial in found["trials"]]
    assert found["direction"] == "lower"
    assert found["best"]["validation"]["gini"] == min(values) < max(values)
    added = cli("tune", *LOG, "retriever=popular,ease", "tune.measure=NDCG@3")
    assert added.json["measure"] == "ndcg@3" and "ndcg@10" in added.json["test"]


@pytest.mark.slow
def test_tpe_closes_in_and_says_which_key_mattered(cli, calls):
    space = ["retriever.params.x=interval(0,3)", "retriever.params.k=interval(1,9)"]
    result = cli("tune", *JOB, *space, "tune.trials=26")
    settings = [trial["settings"] for trial in result.json["trials"]]
    misses = [abs(own["retriever.params.x"] - 0.7) for own in settings]
    assert sum(misses[-10:]) < sum(misses[:10]) and min(misses) < 0.1
    assert set(statuses(result)) == {"complete"}
    first, second = result.json["searched"]
    assert first["key"] == "retriever.params.x" and first["importance"] > 5 * second["importance"]


def test_whole_numbers_stay_whole_and_are_tried_once_each(cli):
    result = cli("tune", "case=golden_qa", "retriever=bm25", "retriever.chunk_size=interval(60,63)")
    tried = sorted(trial["overrides"] for trial in result.json["trials"])
    assert tried == [[f"retriever.chunk_size={size}"] for size in range(60, 64)]


@pytest.mark.slow
def test_a_winner_on_the_edge_is_pointed_out(cli, calls):
    result = cli("tune", *JOB, "retriever.params.x=range(0.9,1.6,0.1)", "case.holdout=0.5")
    assert codes(result) == ["edge"] and "lower edge" in result.err
    sampled = cli("tune", *JOB, "retriever.params.k=range(1,900)", "tune.trials=3").json
    assert sampled["search"] == "sampled-grid" and len(sampled["trials"]) == 3


def test_a_trial_stands_for_the_untuned_settings_where_a_key_has_no_default(cli, calls):
    cli.write("other.py", "def retrieve(query, depth, first):\n    return [first, 'other']")
    result = cli(
        "tune", *JOB, "retriever.target=other:retrieve", "retriever.params.first='a,b',hit"
    )
    assert "untuned-stand-in" in codes(result)
    assert result.json["untuned_settings"]["overrides"] == ["retriever.params.first='a,b'"]
    assert (result.json["untuned"]["mrr"], result.json["test"]["mrr"]) == (0, 1)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "nothing to tune"),
        (["seed=1,2"], "luck"),
        (["case=shop,dense"], "different cases"),
        (["judge.x=1,2"], "how trials are measured"),
        (["retriever.l3=1,2"], "unknown key retriever.l3"),
        (["retriever.l2=interval(5,1)"], "lower one first"),
        (["retriever.l2=tag(log,interval(0,1))"], "above 0"),
        (["retriever.depth=interval(1.2,1.8)"], "whole numbers"),
        (["retriever.l2=1,2", "tune.trails=3"], "did you mean tune.trials?"),
        (["retriever.l2=1,2", "tune.measure=ndgc@10"], "tune.measure"),
        (["retriever.l2=1,2", "tune.save=../x"], "tune.save"),
        (["retriever.l2=1,2", "hydra/sweeper=optuna"], "recoeval tune"),
        (["retriever.l2=1,2", "provider=dry"], "dry run measures nothing"),
        (["retriever.l2=1,2", "output.resume=true"], "no run to resume"),
    ],
)
def test_bad_input_stops_before_any_trial(cli, arguments, expected):
    write_log(cli)
    result = cli("tune", *LOG, "retriever=ease", *arguments, code=2)
    assert expected in result.err and "[1/" not in result.err
