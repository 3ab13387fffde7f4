"""The paths that large catalogues take, on small ones with small tiles and blocks."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from recoeval.model.errors import InputError
from recoeval.systems.collaborative import ease, gram
from recoeval.systems.collaborative.ease import clusters_with_context

SHOP = ("case=shop", "references=[]", "drift=none")


@pytest.fixture
def in_tiles(monkeypatch):
    monkeypatch.setattr(ease, "_LARGEST_SMALL", 5)
    monkeypatch.setattr(gram, "_TILE", 16)


def marks_of(users, items):
    return (np.random.default_rng(0).random((users, items)) < 0.2).astype(float)


def by_the_paper(marks, l2):
    inverse = np.linalg.inv(marks.T @ marks + l2 * np.eye(marks.shape[1]))
    return np.eye(len(inverse)) - inverse / inverse.diagonal()


@pytest.mark.parametrize(
    ("shape", "l2", "precision"),
    [
        ((200, 70), 5, np.float32),
        ((200, 64), 5, np.float32),
        ((200, 9), 5, np.float32),
        ((20, 90), 5, np.float64),
        ((30, 70), 1e-3, np.float64),
    ],
    ids=["ragged", "whole tiles", "one tile", "few users", "too weak for single precision"],
)
def test_tiles_give_the_papers_weights(in_tiles, shape, l2, precision):
    marks = marks_of(*shape)
    weights = ease.item_weights(csr_array(marks), l2)
    assert weights.dtype == precision
    np.testing.assert_allclose(weights, by_the_paper(marks, l2), atol=1e-5)


def test_no_digit_depends_on_the_number_of_threads(in_tiles):
    matrix, found = csr_array(marks_of(300, 150)), set()
    for threads in (1, 2, 3):
        with threadpool_limits(threads, "blas"):
            found.add(ease.item_weights(matrix, 5).tobytes())
    assert len(found) == 1


def test_what_no_precision_can_solve_is_refused(in_tiles):
    with pytest.raises(InputError, match="cannot be solved with l2=1e-15"):
        ease.item_weights(csr_array(marks_of(30, 70)), 1e-15)


def test_related_items_share_a_cluster_and_each_item_has_one():
    shelf = np.arange(120) % 6
    nearest = csr_array((shelf[:, None] == shelf) - np.eye(120))
    blocks = list(clusters_with_context(nearest, np.arange(120.0, 0, -1), 40))
    assert sorted(np.concatenate([cluster for cluster, _ in blocks])) == list(range(120))
    for cluster, context in blocks:
        assert len(set(shelf[cluster])) == 1
        assert len({*cluster, *context}) == 40
        assert 0 in {*cluster, *context}


def test_sparse_ease_is_exact_in_one_block_and_close_in_many(cli):
    def ndcg(*settings):
        return cli(*SHOP, *settings).json["system"]["measures"]["ndcg@10"]

    exact = ndcg("retriever=ease")
    assert ndcg("retriever=sparse_ease") == pytest.approx(exact, abs=1e-4)
    blocks = ndcg("retriever=sparse_ease", "retriever.block=60", "retriever.max_weights=20000")
    assert blocks != exact
    assert blocks == pytest.approx(exact, rel=0.03)
    assert ndcg("retriever=sparse_ease", "retriever.max_weights=1") < 0.95 * exact


def test_sparse_ease_refuses_what_does_not_fit(cli, monkeypatch):
    monkeypatch.setattr("recoeval.systems.collaborative.recommender.free_bytes", lambda: 1000)
    assert "lower retriever.block" in cli(*SHOP, "retriever=sparse_ease", code=2).err
