import numpy as np
from scipy import linalg

from recoeval.systems.collaborative.lapack import call, lapack


def test_the_routines_give_scipys_own_bytes():
    rows = np.asfortranarray(np.random.default_rng(0).random((30, 50)))
    gram = np.zeros((30, 30), order="F")
    call("dsyrk", "U", "N", 30, 50, np.float64(2), rows, 30, np.float64(0), gram, 30)
    assert np.array_equal(gram, linalg.blas.dsyrk(2, rows))
    expected = linalg.lapack.dpotrf(gram)[0]
    assert lapack("dpotrf", "U", 30, gram, 30) == 0 and np.array_equal(gram, expected)


def test_a_failure_is_returned():
    assert lapack("dpotrf", "U", 2, np.diag([1.0, -1.0]), 2) == 2
