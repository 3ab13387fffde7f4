import numpy as np
from scipy import linalg

from recoeval.systems.collaborative.gram import lapack


def test_the_routines_give_scipys_own_bytes():
    rows = np.random.default_rng(0).random((30, 50))
    gram = np.asfortranarray(np.triu(rows @ rows.T))
    expected = linalg.lapack.dpotrf(gram)[0]
    assert lapack("dpotrf", "U", 30, gram, 30) == 0 and np.array_equal(gram, expected)


def test_a_failure_is_returned():
    assert lapack("dpotrf", "U", 2, np.diag([1.0, -1.0]), 2) == 2
