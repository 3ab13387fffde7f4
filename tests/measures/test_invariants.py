import json

import pytest

# In the dense library, track i has artist (i - 1) % 24 + 1 and year 1980 + i % 40.
BROKEN = {
    "duplicates": ([2, 3, 2], [], "2"),
    "seed_items": ([2, 7], [], "7"),
    "range": ([25, 2], ["case.year_min=2000"], "2"),
    "excluded": ([3, 2], ["case.constraints=[{field:genres,exclude:[GENRE-1]}]"], "2"),
    "group_cap": ([2, 26, 3, 50], [], "50"),
    "over_limit": ([2, 3, 4], ["case.limit=2"], "4"),
    "unknown_items": ([2, 999], [], "999"),
}


def answer_with(cli, items, *overrides, scores=None, code):
    query = cli("drift=none").json["system"]["examples"][0]["query"]
    response = {"query": query, "items": items} | ({"scores": scores} if scores else {})
    cli.write("saved.jsonl", json.dumps(response))
    return cli("strategy=file", "strategy.path=saved.jsonl", *overrides, code=code)


def broken(result):
    return {name: count for name, count in result.json["system"]["violations"].items() if count}


@pytest.mark.parametrize("invariant", BROKEN)
def test_a_broken_system_trips_exactly_that_invariant(cli, invariant):
    items, overrides, culprit = BROKEN[invariant]
    result = answer_with(cli, items, *overrides, code=1)
    assert broken(result) == {invariant: 1}
    assert result.json["status"] == "invariants-violated"
    assert f"item {culprit} of query " in result.err


def test_scores_below_the_threshold_or_not_finite_are_violations(cli):
    assert broken(answer_with(cli, [2, 3], "case.min_score=0.5", scores=[0.5, 0.4], code=1)) == {
        "threshold": 1
    }
    assert broken(answer_with(cli, [2, 3], scores=[1, float("nan")], code=1)) == {"non_finite": 1}


def test_a_threshold_without_scores_is_reported_as_unchecked(cli):
    report = answer_with(cli, [2, 3], "case.min_score=0.5", code=0).json
    assert report["system"]["violations"]["threshold"] is None
    assert any("min_score was not checked" in text for text in report["observations"])


def test_a_cap_on_tags_counts_each_tag(cli):
    cap = "case.constraints=[{field:styles,max_per_value:2}]"
    assert broken(answer_with(cli, [2, 3, 4], cap, code=1)) == {"group_cap": 1}


def test_underfill_and_low_recall_are_findings(cli):
    result = answer_with(cli, [2], code=0)
    assert (result.measures["fill"], result.measures["oracle_overlap"]) == (0.1, 0)


def test_an_exclusion_that_matches_nothing_is_pointed_out(cli):
    result = cli("case.constraints=[{field:genres,exclude:[horor]}]")
    assert "match no item" in result.err and "match no item" in result.json["observations"][0]
