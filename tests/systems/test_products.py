import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from recoeval.systems.collaborative import products


@pytest.mark.parametrize("has_kernel", [True, False])
@given(
    seed=st.integers(0, 1000),
    density=st.sampled_from([0, 0.1, 1]),
    kind=st.sampled_from([np.int32, np.float32, np.float64]),
)
def test_equals_the_dense_product(monkeypatch, has_kernel, seed, density, kind):
    if not has_kernel:
        monkeypatch.setattr(products, "_kernel", lambda: None)
    random = np.random.default_rng(seed)
    left, right = (
        (random.integers(-3, 4, shape) * (random.random(shape) < density)).astype(kind)
        for shape in ((7, 30), (30, 11))
    )
    found = products.Multiplier(csr_array(right)).times(csr_array(left))
    dense = csr_array((found.values, found.codes, found.offsets), (7, 11)).toarray()
    assert dense.tolist() == (left @ right).tolist()
