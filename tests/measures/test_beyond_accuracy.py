from dataclasses import replace
from math import log2, nan, sqrt

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from recoeval.measures.measure import MeasureOptions, Scoring
from recoeval.measures.registry import find_measure
from recoeval.model.arrays import Ragged
from recoeval.model.case import Case, Queries, Run
from recoeval.model.corpus import Corpus, Interactions, Labels, Tags
from recoeval.model.ids import Ids

# Popularity is 4, 2, 1, 1, 1, and f has no training row. Code 6 is outside the corpus.
FIELDS = {
    "genres": Tags.of([["x"], ["x", "y"], ["z"], ["z"], [], ["y"]]),
    "currency": Labels.of(["EUR"] * 6),
    "url": Labels.of(list("123456")),
}
CASE = Case(
    Queries(Ids("1234")),
    Corpus(Ids("abcdef"), fields=FIELDS),
    Interactions(Ids("1234"), Ragged.from_rows([[0, 1], [0, 1, 2], [0, 3], [0, 4]])),
)
RUN = Run(Ragged.from_rows([[0, 1, 2], [0, 5, 6], [], [4, 0]]), Ids(["made-up"]))


def values(name, case=CASE, run=RUN):
    return find_measure(name, MeasureOptions()).compute(Scoring(case, run))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("novelty", [(0 + 1 + 2) / 3, log2(4) / 2, 0, 1]),
        ("mean_popularity", [7 / 3, 2, nan, 2.5]),
        ("long_tail_share", [2 / 3, 0.5, 0, 0.5]),
        ("intra_list_diversity", [1 - sqrt(0.5) / 3, 1, 0, nan]),
        ("intra_list_diversity@2", [1 - sqrt(0.5), 1, 0, nan]),
    ],
)
def test_values_of_each_list(name, expected):
    np.testing.assert_allclose(values(name).per_query, expected)


def test_coverage_and_gini_are_over_the_training_items():
    assert values("coverage").mean == 4 / 5
    assert values("coverage@1").mean == 2 / 5
    shown = np.array([3, 1, 1, 0, 1])
    mean_difference = abs(shown[:, None] - shown).mean()
    assert values("gini").mean == pytest.approx(mean_difference / (2 * shown.mean()))


def test_a_run_without_items_earns_nothing():
    names = ("coverage", "gini", "novelty", "mean_popularity", "intra_list_diversity")
    assert [values(name, run=Run(Ragged.empty(4))).mean for name in names] == [0, None, 0, None, 0]


def test_diversity_prefers_vectors():
    vectors = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)
    case = replace(CASE, corpus=replace(CASE.corpus, vectors=vectors))
    assert values("ild").details == {"diversity_over": ["genres"]}
    assert values("ild", case).per_query[0] == pytest.approx(pdist(vectors[:3], "cosine").mean())


def test_they_describe_and_have_a_direction():
    found = [find_measure(n, MeasureOptions()) for n in ("Catalog_Coverage@5", "gini", "ARP")]
    assert [(m.name, m.direction, m.gated) for m in found] == [
        ("coverage@5", "higher", False),
        ("gini", "lower", False),
        ("mean_popularity", "lower", False),
    ]
