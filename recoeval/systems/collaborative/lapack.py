"""LAPACK and BLAS without the interpreter's lock.

`scipy.linalg.lapack` and `scipy.linalg.blas` hold it, so that for minutes no progress would be
shown and Ctrl-C would not be heard. These are the same routines, as SciPy offers them to Cython.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A number that is no size is given as np.float32 or np.float64, and a matrix in Fortran's order.
Argument = str | int | np.floating[Any] | NDArray[Any]


def lapack(routine: str, *arguments: Argument) -> int:
    """Takes the routine's arguments up to INFO, which it returns. Arrays are changed in place."""
    info = np.zeros(1, np.intc)
    call(routine, *arguments, info)
    return int(info[0])


def call(routine: str, *arguments: Argument) -> None:
    """For a routine without INFO, such as those of BLAS."""
    held = [_as_array(argument) for argument in arguments]
    _function(routine)(*(ctypes.c_void_p(array.ctypes.data) for array in held))


def _as_array(argument: Argument) -> NDArray[Any]:
    if isinstance(argument, str):
        return np.array(argument, "S")
    return np.array(argument, np.intc) if isinstance(argument, int) else np.asarray(argument)


@cache
def _function(routine: str) -> Any:
    from scipy.linalg import cython_blas, cython_lapack

    capsule = (cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)[routine]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    pointer = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    return ctypes.CFUNCTYPE(None)(pointer)
