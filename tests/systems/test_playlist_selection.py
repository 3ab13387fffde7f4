from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recoeval.cases.playlist.libraries import generated_library, generated_requests
from recoeval.model.arrays import Ragged
from recoeval.model.case import Exclusion, GroupCap, PlaylistControls, Queries, Range, Request, Run
from recoeval.model.context import Candidates, Context
from recoeval.model.corpus import Corpus, Labels, Numbers, Tags
from recoeval.model.ids import Ids
from recoeval.systems.playlist import options
from recoeval.systems.playlist.fast import BoundedPools
from recoeval.systems.playlist.shortlist import Estimator, Index
from recoeval.systems.playlist.signals import (
    SIGNALS,
    Tracks,
    shares_of,
    signal_values,
    weighted_mean,
)

WEIGHTS = dict(zip(SIGNALS, (0.3, 0.15, 0.1, 0.15, 0.05, 0.1), strict=True))
CURRENT = options.CurrentStrategySettings(type="current", weights={})
ORACLE = options.ExhaustiveOracleStrategySettings(type="exhaustive_oracle")
RULES = (
    Range("year", 1990, 2010),
    Range("popularity", max=60),
    Exclusion("genres", ("T1",)),
    Exclusion("plays", ("5",)),
    Exclusion("artist", ("a0",)),
    GroupCap("artist", 1),
    GroupCap("artist", 2),
    GroupCap("styles", 2),
    GroupCap("year", 3),
)


def context_for(corpus, mode="recommend", limit=10, weights=WEIGHTS, per_seed=4, **request):
    playlist = PlaylistControls(mode, per_seed, weights)
    return Context(corpus, None, Request(limit, playlist=playlist, **request), 7)


def queries_of(*seeds):
    return Queries(Ids(map(str, range(len(seeds)))), seed_items=Ragged.from_rows(seeds))


def answer(strategy, context, queries, pools=None):
    offered = Run(Ragged.empty(len(queries)), all_eligible=True)
    if pools is not None:
        offered = Run(Ragged.from_rows(pools))
    retriever = SimpleNamespace(retrieve=lambda *_: offered)
    return strategy.build(context).select(queries, Candidates(lambda: retriever, queries, None))


def assert_current_equals_oracle(context, queries, pools=None):
    fast, plain = (answer(strategy, context, queries, pools) for strategy in (CURRENT, ORACLE))
    assert fast.lists.offsets.tolist() == plain.lists.offsets.tolist()
    assert fast.lists.codes.tolist() == plain.lists.codes.tolist()
    assert fast.lists.values.tolist() == plain.lists.values.tolist()
    assert (fast.evidence, fast.details) == (plain.evidence, plain.details)


def random_library(random, size):
    """Few distinct values make ties, and tiny noise makes near ties that float32 cannot order."""
    gaps = random.choice([0, 0.3, 0.9])

    def numbers(*values):
        return Numbers(np.where(random.random(size) < gaps, np.nan, random.choice(values, size)))

    def tags(count):
        drawn = random.integers(count, size=(size, 3))
        return Tags.of([[f"t{tag}" for tag in row[: random.integers(4)]] for row in drawn])

    vectors = random.integers(-1, 2, (size, random.choice([1, 3, 17]))).astype(np.float32)
    vectors += random.choice([0, 1e-7, 1]) * random.normal(size=vectors.shape)
    vectors[random.random(size) < gaps] = random.choice([0, np.nan])
    artists = random.integers(random.choice([2, size]), size=size)
    fields = {
        "artist": Labels.of([None if random.random() < gaps else f"a{n}" for n in artists]),
        "year": numbers(random.choice([1, 1920]), 1995, 1996, 2004.5, 2020),
        "popularity": numbers(0, 33.3, 33.3001, 50, 100),
        "plays": numbers(0, 5, 1e6),
        "styles": tags(random.choice([3, 400])),
        "genres": tags(4),
    }
    return Corpus(Ids(map(str, range(size))), fields=fields, vectors=vectors)


def random_weights(random):
    weights = random.choice([0, 0.1, 1], len(SIGNALS))
    weights[random.integers(len(SIGNALS))] = 0.5
    return dict(zip(SIGNALS, weights.tolist(), strict=True))


@pytest.mark.slow
@settings(max_examples=250)
@given(
    seed=st.integers(0, 2**32),
    size=st.sampled_from([1, 2, 9, 60, 400]),
    mode=st.sampled_from(["recommend", "average", "frequency"]),
    limit=st.sampled_from([1, 3, 10, None]),
    rules=st.lists(st.sampled_from(RULES), max_size=3),
    min_score=st.sampled_from([None, None, 0.5, 0.7]),
    pool_size=st.sampled_from([None, None, None, 0, 8, 300]),
)
def test_current_equals_the_oracle(seed, size, mode, limit, rules, min_score, pool_size):
    random = np.random.default_rng(seed)
    corpus, weights = random_library(random, size), random_weights(random)
    context = context_for(
        corpus, mode, limit, weights, constraints=tuple(rules), min_score=min_score
    )
    queries = queries_of(*(np.unique(random.integers(size, size=n)) for n in (0, 1, 5)))
    pools = None if pool_size is None else random.integers(size + 3, size=(3, pool_size))
    assert_current_equals_oracle(context, queries, pools)


@pytest.mark.parametrize(("mode", "seeds"), [("recommend", 3), ("frequency", 40)])
def test_current_equals_the_oracle_on_a_large_library(mode, seeds):
    context = context_for(generated_library(20_000, 1), mode, constraints=RULES[:1] + RULES[5:])
    assert_current_equals_oracle(context, generated_requests(20_000, 2, seeds, 1))


@given(st.integers(0, 2**32))
def test_estimates_stay_within_their_margin(seed):
    random = np.random.default_rng(seed)
    tracks, shares = Tracks.of(random_library(random, 200)), shares_of(random_weights(random))
    profile = tracks.profile(np.arange(3))
    estimator = Estimator(tracks, Index(tracks), shares)
    _, (estimates,) = next(estimator.batches(profile))
    exact = weighted_mean(signal_values(tracks, np.arange(len(tracks)), profile, 0), shares)
    clearly_ahead = estimates[:, None] > estimates + 2 * estimator.margin
    assert (exact[:, None] > exact + 1e-12)[clearly_ahead].all()


def small_library(**fields):
    size = len(next(iter(fields.values())))
    columns = {
        name: Labels.of(values) if name == "artist" else Numbers(np.array(values, float))
        for name, values in fields.items()
    }
    return Corpus(Ids(map(str, range(size))), fields=columns)


@pytest.mark.parametrize("strategy", [CURRENT, ORACLE], ids=["current", "oracle"])
class TestRules:
    def test_scores_equal_at_12_decimals_tie_and_go_by_id(self, strategy):
        corpus = small_library(popularity=[50, 60 + 1e-11, 60, 60 - 1e-8])
        context = context_for(corpus, weights={"popularity": 1})
        assert answer(strategy, context, queries_of([0])).lists.codes.tolist() == [3, 1, 2]

    def test_a_score_that_reaches_the_minimum_is_taken(self, strategy):
        corpus = small_library(popularity=[0, 7, 8])  # 1 - 0.07 is just below 0.93 in binary.
        context = context_for(corpus, weights={"popularity": 1}, min_score=0.93)
        assert answer(strategy, context, queries_of([0])).lists.codes.tolist() == [1]

    def test_unknown_artists_share_one_cap(self, strategy):
        corpus = small_library(artist=["a", None, None, None, "a"])
        context = context_for(corpus, constraints=(GroupCap("artist", 2),))
        assert answer(strategy, context, queries_of([0])).lists.codes.tolist() == [1, 2, 4]

    def test_votes_break_ties_and_a_score_is_the_mean_of_its_votes(self, strategy):
        corpus = small_library(popularity=[20, 60, 0, 40, 65])
        context = context_for(corpus, "frequency", weights={"popularity": 1}, per_seed=2)
        run = answer(strategy, context, queries_of([0, 1]))
        assert run.lists.codes.tolist() == [4, 3, 2]
        assert run.lists.values.tolist() == run.evidence[0]["signals"]["popularity"]
        assert run.lists.values.tolist() == [0.95, 0.8, 0.8]

    def test_candidates_that_are_unknown_repeated_or_ineligible_are_passed_over(self, strategy):
        corpus = small_library(year=[2000, 2001, 2002, 1950, np.nan, 2000])
        context = context_for(corpus, constraints=(Range("year", 1990),))
        run = answer(strategy, context, queries_of([0]), [[9, 2, 2, 0, 3, 4, 1]])
        assert run.lists.codes.tolist() == [1, 2]

    def test_availability(self, strategy):
        corpus = small_library(year=[2000, 2001, np.nan], popularity=[np.nan, 1, 2])
        tags = {"styles": Tags.of([["a"], ["b"], []]), "genres": Tags.of([[], ["b"], []])}
        context = context_for(replace(corpus, fields={**corpus.fields, **tags}))
        assert answer(strategy, context, queries_of([0])).details["availability"] == {
            "sonic": {"neutral_missing": 2},
            "popularity": {"neutral_missing": 2},
            "style": {"observed": 1, "missing": 1},
            "genre": {"not_applicable": 2},
            "era": {"observed": 1, "neutral_missing": 1},
            "novelty": {"observed": 2},
        }


def plain_pool(corpus, seeds, cut):
    """The bounded retriever's sources for one profile, by full sorts, in a window of years."""
    tracks = Tracks.of(corpus)
    profile = tracks.profile(seeds)
    sonic, _, style, genre, _, novelty = signal_values(tracks, np.arange(len(tracks)), profile, 0)
    window = (tracks.year >= 1990) & (tracks.year <= 2010)

    def first(keys, among):
        codes = np.flatnonzero(among & ~np.isnan(keys))
        return set(sorted(codes.tolist(), key=lambda code: (round(keys[code], 12), code))[:cut])

    return set(np.flatnonzero(window).tolist()) & set().union(
        first(-sonic, (tracks.norms > 0) & profile.directions.any()),
        first(0 * style, window & (style > 0) & bool(len(profile.styles.codes))),
        first(0 * genre, window & (genre > 0) & bool(len(profile.genres.codes))),
        first(abs(tracks.year - profile.year), window),
        first(abs(tracks.popularity - profile.popularity), window),
        first(-novelty, window),
    )


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.sampled_from(["recommend", "frequency"]))
def test_bounded_pools_equal_a_plain_reading_of_the_six_sources(seed, mode):
    random = np.random.default_rng(seed)
    corpus, seeds = random_library(random, 600), np.unique(random.integers(600, size=3))
    context = context_for(corpus, mode, limit=15, constraints=RULES[:1])
    groups, cut = (seeds[:, None], 50) if mode == "frequency" else ([seeds], 60)
    expected = set().union(*(plain_pool(corpus, group, cut) for group in groups)) - set(seeds)
    pool = BoundedPools(context).retrieve(queries_of(seeds), None).lists.codes
    assert sorted(pool.tolist()) == sorted(expected)
