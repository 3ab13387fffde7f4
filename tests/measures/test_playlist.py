from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from recoeval.measures.families.playlist import find
from recoeval.measures.measure import MeasureOptions, Scoring
from recoeval.model.arrays import Ragged
from recoeval.model.case import Case, Queries, Request, Run
from recoeval.model.corpus import Corpus, Labels, Numbers, Tags
from recoeval.model.ids import Ids

NAN = np.nan
CORPUS = Corpus(Ids("abcdef"), fields={"artist": Labels.of(["x", "x", "y", None, None, "z"])})
CASE = Case(
    Queries(Ids(["q1", "q2", "q3"]), seed_items=Ragged.from_rows([[5], [4, 5], [5]])),
    CORPUS,
    request=Request(limit=4),
)
SCORING = Scoring(
    CASE,
    Run(Ragged.from_rows([[0, 1, 3, 6], [2], []], [[1, 0.5, 0.25, 0.25], [0.1], []]), Ids(["?"])),
    candidates=Run(Ragged.from_rows([[0, 1, 2, 3, 6], [2], [0]])),
    references={
        "exhaustive_oracle": Run(Ragged.from_rows([[0, 1, 2, 4], [3, 2], []]), is_oracle=True)
    },
)


def measure(name, **changes):
    return find(name, MeasureOptions()).compute(replace(SCORING, **changes))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("fill", [1, 0.25, 0]),
        ("oracle_fill", [1, 0.5, NAN]),
        ("mean_score", [0.5, 0.1, NAN]),
        ("unique_artists", [1, 1, 0]),
        ("oracle_overlap", [0.5, 0.5, NAN]),
        ("candidates", [5, 1, 1]),
        ("oracle_candidate_recall", [0.75, 0.5, NAN]),
    ],
)
def test_worked_values(name, expected):
    assert_allclose(measure(name).per_query, expected)


def test_the_oracles_items_that_the_candidates_lack_are_named():
    assert measure("oracle_candidate_recall").details["oracle_items_not_retrieved"] == [
        {"query": "q1", "items": ["e"]},
        {"query": "q2", "items": ["d"]},
    ]


@pytest.mark.parametrize("name", ["oracle_fill", "oracle_overlap", "oracle_candidate_recall"])
def test_oracle_measures_are_null_without_the_oracle(name):
    assert measure(name, references={}).mean is None


@pytest.mark.parametrize("name", ["candidates", "oracle_candidate_recall"])
def test_candidates_that_were_never_read_are_not_measured(name):
    assert measure(name, candidates=None).mean is None


def test_a_full_retriever_offers_all_but_the_seeds():
    everything = Run(Ragged.empty(3), all_eligible=True)
    assert measure("candidates", candidates=everything).per_query.tolist() == [5, 4, 5]
    assert measure("oracle_candidate_recall", candidates=everything).mean == 1


def test_a_list_without_scores_has_no_mean_score():
    partly = replace(SCORING.run, scored=[False, True, True])
    assert measure("mean_score", run=partly).mean == 0.1
    assert measure("mean_score", run=SCORING.candidates).mean is None


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (Tags.of([["x", "y"], ["y", "z"], [], [], [], []]), [3, 0, 0]),
        (Numbers(np.array([1, 2, 1, NAN, NAN, 3])), [2, 1, 0]),
    ],
)
def test_artists_may_be_tags_or_numbers(column, expected):
    case = replace(CASE, corpus=replace(CORPUS, fields={"artist": column}))
    assert measure("unique_artists", case=case).per_query.tolist() == expected


def test_starvation_is_told_from_an_infeasible_request():
    starved, infeasible = measure("fill").observations
    assert starved.startswith("Starvation: 1 of 3")
    assert infeasible.startswith("Infeasible: 2 of 3")
    (unexplained,) = measure("fill", references={}).observations
    assert unexplained.startswith("Underfill: 2 of 3")
