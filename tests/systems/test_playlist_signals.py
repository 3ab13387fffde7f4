"""The fast path and the oracle share these formulas, so each is held to worked numbers."""

import numpy as np
import pytest
from pytest import approx

from recoeval.model.arrays import Ragged
from recoeval.model.corpus import Corpus, Numbers, Tags
from recoeval.model.ids import Ids
from recoeval.systems.playlist import signals
from recoeval.systems.playlist.signals import Tracks

NAN = np.nan


def tracks_with(vectors, **fields):
    ids = Ids(map(str, range(len(vectors))))
    return Tracks.of(Corpus(ids, fields=fields, vectors=np.array(vectors, np.float32)))


def test_sonic_is_the_cosine_moved_into_0_to_1():
    tracks = tracks_with([[5, 0], [0, 2], [-1, 0], [3, 4], [3e38, 3e38], [1e-44, 0]])
    expected = [1, 0.5, 0, 0.8, (1 + 0.5**0.5) / 2, 1]
    assert signals.sonic(tracks, np.arange(len(tracks)), np.array([[1.0, 0]]), 0) == approx(
        expected, abs=1e-15
    )


def test_sonic_is_neutral_without_a_usable_vector_on_either_side():
    tracks = tracks_with([[0, 0], [NAN, 1], [np.inf, 1], [1, 0]])
    assert signals.sonic(tracks, np.arange(len(tracks)), np.array([[1.0, 0]]), 0).tolist() == [
        0.5,
        0.5,
        0.5,
        1,
    ]
    assert signals.sonic(tracks, np.arange(len(tracks)), np.zeros((1, 2)), 0).tolist() == [0.5] * 4


def test_popularity():
    values = np.array([40, 65, 0, 100, NAN])
    assert signals.popularity(values, 40) == approx([1, 0.75, 0.6, 0.4, 0.5])
    assert signals.popularity(values, NAN).tolist() == [0.5] * 5


def test_era():
    years = np.array([2000, 1990, 2010, 1950, 1900, NAN])
    assert signals.era(years, 2000) == approx([1, 0.8, 0.8, 0, 0, 0.5])
    assert signals.era(years, NAN).tolist() == [0.5] * 6


def test_jaccard():
    tags = Ragged.from_rows([[1, 2], [1], [0, 2, 7], [3], []])
    wanted = Ragged.from_rows([[1, 2], []])
    assert signals.jaccard(tags, np.arange(5), wanted, 0) == approx([1, 0.5, 0.25, 0, 0])
    assert list(signals.jaccard(tags, np.arange(5), wanted, 1)) == [0.5] * 5
    assert signals.jaccard(tags, np.arange(5), wanted, np.array([0, 1, 0, 0, 1])).tolist() == [
        1,
        0.5,
        0.25,
        0,
        0.5,
    ]


def test_novelty():
    assert signals.novelty(np.array([0, 5, 20, NAN])) == approx([1, 0.5, 0.2, 1])


def test_jaccard_has_the_same_bits_for_few_tracks_as_for_many():
    random = np.random.default_rng(0)
    rows = [
        np.sort(random.choice(12, size, replace=False)) for size in random.integers(8, size=400)
    ]
    tags, wanted = Ragged.from_rows(rows), Ragged.from_rows([[1, 4, 5, 9, 11]])
    many = signals.jaccard(tags, np.arange(400), wanted, 0)
    assert list(signals.jaccard(tags, np.arange(0, 400, 9), wanted, 0)) == many[::9].tolist()


def test_the_score_is_the_weighted_mean():
    shares = signals.shares_of({"sonic": 3, "era": 1})
    values = np.array([[0.8], [0.1], [0.1], [0.1], [0.4], [0.1]])
    assert signals.weighted_mean(values, shares) == approx([0.7])


def test_a_profile_is_taken_over_the_seeds_that_have_a_value():
    tracks = tracks_with(
        [[6, 0], [0, 8], [NAN, 0]],
        popularity=Numbers(np.array([10, NAN, 15])),
        styles=Tags.of([["a"], [], ["a", "c"]]),
    )
    profile = tracks.profile(np.arange(3))
    assert profile.directions[0] == approx([0.6, 0.8])  # Vectors are not normalised first.
    assert profile.popularity.tolist() == [12.5]
    assert profile.styles.row(0).tolist() == [0, 1]
    assert np.isnan(profile.year[0]) and not len(profile.genres.codes)


@pytest.mark.parametrize(("years", "mean"), [((2000, 2001), 2000), ((2001, 2002), 2002)])
def test_the_profiles_year_is_rounded_half_to_even(years, mean):
    tracks = tracks_with([[0], [0]], year=Numbers(np.array(years, float)))
    assert tracks.profile(np.arange(2)).year.tolist() == [mean]
