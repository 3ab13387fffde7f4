"""How much of the variation among trials each setting explains, by an additive regression."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recoeval.model.arrays import Floats

_TRIALS_FOR_A_CUBIC = 8


def importances(settings: Mapping[str, Sequence[Any]], values: Floats) -> dict[str, float]:
    """Return, for each key, the share of the variance that the fit loses without it.

    A key that a trial lacks is `...`. There are no shares where the trials are too few to tell.
    """
    if len(values) < 3 or np.ptp(values) == 0:
        return {}
    degree = 3 if len(values) >= _TRIALS_FOR_A_CUBIC * len(settings) else 2
    terms = {key: _terms(column, degree) for key, column in settings.items()}
    if 1 + sum(own.shape[1] for own in terms.values()) > len(values):
        return {}

    def unexplained(keys: Sequence[str]) -> float:
        columns = np.column_stack([np.ones(len(values)), *(terms[key] for key in keys)])
        fitted = columns @ np.linalg.lstsq(columns, values, rcond=1e-9)[0]
        return float(np.square(values - fitted).sum())

    total, least = unexplained([]), unexplained(list(terms))
    return {
        key: round(max(0.0, unexplained([k for k in terms if k != key]) - least) / total, 3)
        for key in terms
        if terms[key].shape[1]
    }


def _terms(column: Sequence[Any], degree: int) -> Floats:
    """Build one key's columns of the regression.

    They are centred on the trials that have the key, so that having it is its option's effect.
    """
    has_key = np.array([value is not ... for value in column])
    present = [value for value in column if value is not ...]
    is_numeric = all(type(value) in (int, float) for value in present)
    distinct, ranks = np.unique(
        present if is_numeric else list(map(repr, present)), return_inverse=True
    )
    if len(distinct) < 2:
        return np.zeros((len(column), 0))
    if is_numeric:
        # Ranks make a log scale and a linear one alike.
        places = 2 * ranks[:, None] / (len(distinct) - 1) - 1
        own = places ** np.arange(1, min(degree, len(distinct) - 1) + 1)
    else:
        own = (ranks[:, None] == np.arange(1, len(distinct))).astype(np.float64)
    terms = np.zeros((len(column), own.shape[1]))
    terms[has_key] = own - own.mean(axis=0)
    return terms
