"""LAPACK without the interpreter's lock.

`scipy.linalg.lapack` holds it, so that until a routine returned, no progress would be shown and
Ctrl-C would not be heard. These are the same routines, as SciPy offers them to Cython.
`numpy.linalg` releases the lock, but has no inverse from a Cholesky factor and none in place.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A matrix is read in Fortran's order, so one in C's order stands for its transpose.
Argument = str | int | NDArray[Any]


def lapack(routine: str, *arguments: Argument) -> int:
    """Takes the routine's arguments up to INFO, which it returns. Arrays are changed in place."""
    info = np.zeros(1, np.intc)
    held = [*map(_as_array, arguments), info]
    _function(routine)(*(ctypes.c_void_p(array.ctypes.data) for array in held))
    return int(info[0])


def _as_array(argument: Argument) -> NDArray[Any]:
    if isinstance(argument, str):
        return np.array(argument, "S")
    return np.array(argument, np.intc) if isinstance(argument, int) else argument


@cache
def _function(routine: str) -> Any:
    from scipy.linalg import cython_lapack

    capsule = cython_lapack.__pyx_capi__[routine]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    pointer = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    return ctypes.CFUNCTYPE(None)(pointer)
