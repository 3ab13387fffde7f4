import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from recoeval.model.arrays import Ragged
from recoeval.systems import top_k
from recoeval.systems.collaborative.sparse import _product
from recoeval.systems.top_k import top_by_product, top_in_rows


def plainly(query, items, depth, barred):
    scores = [round(math.fsum(query.astype(float) * item.astype(float)), 12) for item in items]
    codes = sorted(set(range(len(items))) - barred, key=lambda code: (-scores[code], code))[:depth]
    return codes, [scores[code] for code in codes]


@given(
    seed=st.integers(0, 10_000),
    size=st.sampled_from([0, 1, 7, 67, 301]),
    depth=st.sampled_from([None, 1, 3, 10, 400]),
    kind=st.sampled_from(["normal", "tied", "close", "huge"]),
    share_allowed=st.sampled_from([0.02, 0.8, 1.0]),
)
def test_equals_a_plain_sort(seed, size, depth, kind, share_allowed):
    random = np.random.default_rng(seed)
    queries, items = random.normal(size=(5, 6)), random.normal(size=(size, 6))
    if kind == "tied":
        queries, items = queries.round().astype(np.float32), items.round().astype(np.float32)
    elif kind == "close":
        items = 1 + items * 1e-8
    elif kind == "huge":
        queries, items = queries * 1e30, items * 1e45
    queries[2] = 0
    allowed = random.random(size) < share_allowed
    excluded = Ragged.from_rows([np.flatnonzero(random.random(size) < 0.2) for _ in queries])

    found = top_by_product(queries, items, depth, allowed, excluded)

    for row, query in enumerate(queries):
        barred = {*np.flatnonzero(~allowed).tolist(), *excluded.row(row).tolist()}
        codes, scores = plainly(query, items, depth, barred)
        assert found.row(row).tolist() == codes
        np.testing.assert_allclose(found.values[found.span(row)], scores, rtol=1e-9, atol=2e-12)


def test_blocks_do_not_change_the_result(monkeypatch):
    random = np.random.default_rng(1)
    queries, items = random.normal(size=(50, 8)), random.normal(size=(200, 8))
    excluded = Ragged.from_rows([[row, row + 100] for row in range(50)])
    whole = top_by_product(queries, items, 5, excluded=excluded)
    monkeypatch.setattr(top_k, "_BLOCK_SCORES", 1)
    parts = top_by_product(queries, items, 5, excluded=excluded)
    assert parts.codes.tolist() == whole.codes.tolist()
    assert parts.values.tolist() == whole.values.tolist()
    assert len(top_by_product(queries[:0], items, 5)) == 0


@given(
    seed=st.integers(0, 10_000),
    lengths=st.lists(st.sampled_from([0, 1, 9, 30, 31, 700]), max_size=8),
    depth=st.sampled_from([None, 1, 10, 300]),
    kind=st.sampled_from(["normal", "tied", "falling", "barred"]),
)
def test_sparse_rows_equal_a_plain_sort(seed, lengths, depth, kind):
    random = np.random.default_rng(seed)
    codes = [random.permutation(1000)[:length] for length in lengths]
    values = [random.normal(size=length) for length in lengths]
    for row in values:
        if kind == "tied":
            row[:] = row.round() + row * 1e-14
        elif kind == "falling":
            row[::-1].sort()
        elif kind == "barred":
            row[random.random(len(row)) < 0.99] = -np.inf

    found = top_in_rows(Ragged.from_rows(codes, values), depth)

    assert len(found) == len(lengths)
    for row, (own, scores) in enumerate(zip(codes, values, strict=True)):
        pairs = [pair for pair in zip(own, scores, strict=True) if pair[1] > -np.inf]
        best = sorted(pairs, key=lambda pair: (-round(pair[1], 12), pair[0]))[:depth]
        assert list(zip(found.row(row), found.values[found.span(row)], strict=True)) == best


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("number", [np.int32, np.float32, np.float64])
@pytest.mark.parametrize("density", [0, 0.02, 0.9])
def test_a_sparse_product_is_the_dense_one(index, number, density):
    random = np.random.default_rng(0)
    left, right = (
        random.integers(-2, 3, shape) * (random.random(shape) < density)
        for shape in ((30, 40), (40, 50))
    )
    wide = csr_array(right.astype(number))
    wide.indices, wide.indptr = wide.indices.astype(index), wide.indptr.astype(index)
    rows = _product(csr_array(left.astype(np.float32)), wide)
    found = csr_array((rows.values, rows.codes, rows.offsets), shape=(30, 50))
    assert found.toarray().tolist() == (left @ right).tolist()
