import itertools
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest

from recoeval import Query, Response
from recoeval.adapters import replies
from recoeval.adapters.replies import MalformedError, read_reply

QUERY = Query("q")


@pytest.mark.parametrize(
    "given",
    [
        ["7", "3"],
        (7, "3"),
        [np.int32(7), np.str_("3")],
        [b"7", b"3"],
        np.array([7, 3]),
        np.array(["7", "3"]),
        (item for item in [7, 3]),
        {7: 0, 3: 0}.keys(),
        range(7, 0, -4),
        pd.Series([7, 3], index=[40, 2]),
        pd.Index([7, 3]),
        pl.Series([7, 3]),
        [{"id": 7}, {"id": 3}],
        {"items": [7, 3], "took_ms": 4},
        Response([7, 3]),
    ],
)
def test_ids(given):
    reply = read_reply(given, QUERY)
    assert (reply.ids, reply.scores) == (["7", "3"], None)
    assert {type(item) for item in reply.ids} == {str}


@pytest.mark.parametrize(
    "given",
    [
        [("7", 2), ("3", 0.5)],
        [[7, np.float32(2)], [3, 0.5]],
        zip(np.array([7, 3]), np.array([2, 0.5]), strict=True),
        np.array([[7, 2], [3, 0.5]]),
        {3: 0.5, 7: 2},
        pd.Series([0.5, 2], index=[3, 7]),
        [{"id": "7", "score": 2}, {"id": "3", "score": 0.5}],
        {"items": [7, 3], "scores": [2, 0.5]},
        Response(np.array([7, 3]), np.array([2, 0.5])),
        Response([(7, 2), (3, 0.5)]),
    ],
)
def test_ids_with_scores(given):
    reply = read_reply(given, QUERY)
    assert (reply.ids, reply.scores.tolist()) == (["7", "3"], [2, 0.5])


def test_a_list_keeps_its_order_and_its_faults():
    reply = read_reply([("007", 1), ("007", math.inf), (" x", None)], QUERY)
    assert reply.ids == ["007", "007", " x"]
    np.testing.assert_equal(reply.scores, [1, math.inf, math.nan])


def test_scores_by_id_are_ordered_as_a_run_file_is():
    reply = read_reply({"a": 1, "n": math.nan, "b": 1, "items": 2}, QUERY)
    assert reply.ids == ["items", "b", "a", "n"] and reply.by_score


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (None, "None in place of a list"),
        ("abc", "'abc' in place of a list"),
        (7, "7 in place of a list"),
        (object(), "a object in place"),
        ({"a", "b"}, "no order"),
        ([0.9, 0.8], "0.9 is not an id"),
        ([True], "not an id"),
        ([None], "not an id"),
        (["\ud800"], "not valid Unicode"),
        ([("a", "high")], "not a score"),
        ([("a", 1), "b"], "not an .id, score. pair"),
        ((np.array([1, 2]), np.array([0.9, 0.8])), "not an id"),
        ([[1, 2, 3]], "not an .id, score. pair"),
        (np.array([[1, 2]]), "array of integers"),
        (pd.DataFrame({"id": [1]}), "a DataFrame in place"),
        (pd.Series([5, 5, 6]).rename("item").value_counts(), "ids or of counts"),
        ({"results": ["a"]}, "neither"),
        ({"items": None}, "None in place"),
        ({"title": "Up", "description": "no protocol asked for this"}, "neither"),
        (Response(["a"], [1, 2]), "1 items and 2 scores"),
        (Response(text=3), "not a string"),
        (Response(evidence={"a": object()}), "not JSON"),
        (itertools.count(), "more than 100 items"),
    ],
)
def test_junk_is_malformed(given, cause, monkeypatch):
    monkeypatch.setattr(replies, "MAX_ITEMS", 100)
    with pytest.raises(MalformedError, match=cause):
        read_reply(given, QUERY)
