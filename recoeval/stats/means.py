"""Means of values of which some were not measured, which NaN stands for."""

import numpy as np

from recoeval.core.arrays import Floats


def mean_over_runs(values: Floats) -> Floats:
    """Each query's mean, from a row of values for each run."""
    if len(values) == 1:
        first: Floats = values[0]
        return first
    if not np.isnan(plain := values.sum(axis=0)).any():
        complete: Floats = plain / len(values)
        return complete
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    means: Floats = np.nansum(values, axis=0) / np.where(counts > 0, counts, np.nan)
    return means
