from dataclasses import replace

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from recoeval.model.arrays import Ragged
from recoeval.model.case import GroupCap, Queries, Range, Request, Run
from recoeval.model.context import Candidates, Context
from recoeval.model.corpus import Corpus, Interactions, Labels, Numbers
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids
from recoeval.systems import mmr, top_k
from recoeval.systems.collaborative import ease, options


def world(marks, request):
    users, items = (Ids(map(str, range(size))) for size in marks.shape)
    fields = {
        "group": Labels.of([str(code * 3 // len(items)) for code in range(len(items))]),
        "price": Numbers(np.arange(len(items)) % 5.0),
    }
    histories = Ragged.from_rows([np.flatnonzero(row) for row in marks])
    context = Context(Corpus(items, fields=fields), Interactions(users, histories), request, 7)
    return context, Queries(users, seed_items=histories)


def knn_scores(marks):
    shared = marks.T @ marks
    similar = shared / (np.sqrt(np.outer(shared.diagonal(), shared.diagonal())) + 1)
    np.fill_diagonal(similar, 0)
    for row in similar:
        row[np.argsort(-row.round(12), kind="stable")[4:]] = 0
    return marks @ similar


def ease_scores(marks):
    """Each item's own ridge regression on the others, which the closed form must equal."""
    scores = np.zeros(marks.shape)
    for item in range(marks.shape[1]):
        rest = np.delete(marks, item, axis=1)
        kernel = rest @ rest.T
        scores[:, item] = kernel @ np.linalg.solve(kernel + 3 * np.eye(len(rest)), marks[:, item])
    return scores


MODELS = [
    (options.PopularRetrieverSettings(type="popular"), lambda marks: marks.sum(axis=0) + 0 * marks),
    (options.ItemKnnRetrieverSettings(type="item_knn", neighbors=4, shrink=1), knn_scores),
    (ease.EaseRetrieverSettings(type="ease", l2=3), ease_scores),
]


@pytest.mark.parametrize(("settings", "formula"), MODELS, ids=["popular", "item_knn", "ease"])
@hypothesis.settings(max_examples=30)
@hypothesis.given(
    seed=st.integers(0, 1000),
    shape=st.sampled_from([(40, 25), (7, 90), (30, 150)]),
    rules=st.sampled_from([(), (Range("price", 1, 3),), (GroupCap("group", 1),)]),
    allow_seen=st.booleans(),
    limit=st.sampled_from([2, 3, 200]),
)
def test_lists_equal_a_plain_full_ranking(
    monkeypatch, settings, formula, seed, shape, rules, allow_seen, limit
):
    monkeypatch.setattr(top_k, "_BLOCK_SCORES", 1)
    marks = (np.random.default_rng(seed).random(shape) < 0.12).astype(float)
    marks[3], marks[:, 5] = 0, 0
    context, queries = world(marks, Request(limit, rules, allow_seen))
    run = settings.build(context).retrieve(queries, limit)

    counts, scores = marks.sum(axis=0), formula(marks)
    for user, own in enumerate(marks):
        row = scores[user] if own.any() else counts
        ranked = [i for i in np.argsort(-row.round(10), kind="stable").tolist() if counts[i]]
        ranked = [i for i in ranked if allow_seen or not own[i]]
        if rules and isinstance(rules[0], Range):
            ranked = [i for i in ranked if 1 <= i % 5 <= 3]
        elif rules:
            best = {i * 3 // shape[1]: i for i in reversed(ranked)}
            ranked = [i for i in ranked if i in best.values()]
        assert run.lists.row(user).tolist() == ranked[:limit]
        np.testing.assert_allclose(
            run.lists.values[run.lists.span(user)], row[ranked[:limit]], atol=1e-10
        )
    assert run.counts["cold_users"] == (~marks.any(axis=1)).sum()


def test_als_recommends_what_implicit_does():
    from implicit.cpu.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

    marks = (np.random.default_rng(0).random((40, 30)) < 0.3).astype(float)
    context, queries = world(marks, Request(5))
    settings = options.AlsRetrieverSettings(type="als", factors=4, l2=1, alpha=2, iterations=3)
    lists = settings.build(context).retrieve(queries, 5).lists
    with threadpool_limits(1):
        model = AlternatingLeastSquares(4, 1, 2, iterations=3, random_state=context.random("als"))
        model.fit(csr_matrix(marks), show_progress=False)
        expected = model.recommend(np.arange(40), csr_matrix(marks), N=5)[0]
    assert lists.codes.tolist() == expected.ravel().tolist()


def test_ease_refuses_a_catalogue_beyond_memory():
    ids = Ids(map(str, range(1_000_000)))
    histories = Ragged(np.array([0, len(ids)]), np.arange(len(ids)))
    context = Context(Corpus(ids), Interactions(Ids(["u"]), histories), Request(10), 7)
    with pytest.raises(InputError, match=r"needs 8,000.2 GB of memory for 1,000,000 items"):
        ease.EaseRetrieverSettings(type="ease", l2=1).build(context)


def test_a_model_is_fitted_once_for_all_requests(monkeypatch):
    fits, fit = [], ease.item_weights
    monkeypatch.setattr(ease, "item_weights", lambda x, l2: fits.append(l2) or fit(x, l2))
    context, _ = world(np.eye(4), Request(2))
    for l2, limit in [(1, 2), (2, 2), (1, 3)]:
        ease.EaseRetrieverSettings(type="ease", l2=l2).build(
            replace(context, request=Request(limit))
        )
    assert fits == [1, 2]


def diversified(context, queries, lists, diversity):
    candidates = Candidates(None, queries, None)
    candidates.fetched = Run(lists, Ids(["unknown"]))
    return (
        mmr.MmrStrategySettings(type="mmr", diversity=diversity)
        .build(context)
        .select(queries, candidates)
    )


@pytest.mark.parametrize("described_by", ["vectors", "labels", "users"])
@pytest.mark.parametrize("diversity", [0, 0.4, 1])
def test_mmr_equals_its_formula(described_by, diversity):
    random = np.random.default_rng(3)
    marks = (random.random((9, 30)) < 0.4).astype(float)
    context, queries = world(marks, Request(5, allow_seen=True))
    features = np.eye(3)[np.arange(30) // 10]
    if described_by == "vectors":
        features = random.normal(size=(30, 4)).astype(np.float32)
        context = replace(context, corpus=replace(context.corpus, vectors=features))
    elif described_by == "users":
        features, context = marks.T, replace(context, corpus=Corpus(context.corpus.ids))
    units = features / np.linalg.norm(features.astype(float), axis=1, keepdims=True).clip(1e-9)
    pools = [random.permutation(30)[:size] for size in (12, 0, 1, 3, 12, 20, 7, 9, 30)]
    scores = [-np.sort(random.random(len(pool))) for pool in pools]

    lists = diversified(context, queries, Ragged.from_rows(pools, scores), diversity).lists

    for row, (pool, own) in enumerate(zip(pools, scores, strict=True)):
        left = {i: (s - own[-1]) / (np.ptp(own) or 1) for i, s in zip(pool, own, strict=True)}
        taken = []
        while left and len(taken) < 5:
            nearest = {i: max([0, *(units[i] @ units[j] for j in taken)]) for i in left}
            gains = {i: round((1 - diversity) * left[i] - diversity * nearest[i], 12) for i in left}
            taken.append(max(gains, key=gains.get))
            del left[taken[-1]]
        assert lists.row(row).tolist() == taken


def test_mmr_obeys_the_rules_over_a_careless_retriever():
    rules = (Range("price", 0, 3), GroupCap("group", 1))
    context, queries = world(np.eye(1, 12), Request(3, rules))
    # Item 0 was seen, 12 is unknown and 4 costs too much. Groups are 0-3, 4-7 and 8-11.
    run = diversified(context, queries, Ragged.from_rows([[0, 12, 1, 1, 2, 4, 5, 6, 8]]), 0)
    assert run.lists.codes.tolist() == [1, 5, 8]
    assert run.counts == {"ineligible_candidates": 4}
