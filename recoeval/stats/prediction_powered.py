"""A mean from few true labels and many predictions: prediction-powered inference.

Angelopoulos et al. 2023, with the weight of PPI++ (Angelopoulos, Duchi and Zrnic 2023), which falls
to zero for useless predictions and so leaves the labels' own mean.
"""

import numpy as np

from recoeval.core.arrays import Floats, Ints
from recoeval.stats.proportions import Interval, Z, wilson_by_variance

# With fewer labels than this at either end of the scale, the normal interval is too narrow.
_ENOUGH_AT_EACH_END = 25
_SUSPECT_BELOW = 0.005
_DRAWS = 1000


def corrected_mean(
    labels: Floats, predicted: Floats, unlabelled: Floats, scale: Interval
) -> tuple[float, Interval]:
    """With its 95% interval. `predicted` runs beside `labels`, which lie within `scale`."""
    from scipy.stats import t

    size, (lowest, highest) = len(labels), scale
    weight = _weight(labels, predicted, unlabelled)
    residuals = labels - weight * predicted
    mean, variance = float(residuals.mean()), float(residuals.var()) / size
    if weight:
        mean += weight * float(unlabelled.mean())
        variance += weight**2 * float(unlabelled.var()) / len(unlabelled)
    mean, width = min(max(mean, lowest), highest), highest - lowest
    share, half = (mean - lowest) / width, Z * variance**0.5
    if size * min(share, 1 - share) >= _ENOUGH_AT_EACH_END:
        return mean, (max(lowest, mean - half), min(highest, mean + half))
    # The weight was fitted on these labels too, which costs a degree of freedom.
    freedom = max(size - 1 - (weight > 0), 1)
    variance *= size / freedom
    half = float(t.ppf(0.975, freedom)) * variance**0.5
    low, high = (
        lowest + width * end for end in wilson_by_variance(share, variance / width**2, size)
    )
    return mean, (max(lowest, min(low, mean - half)), min(highest, max(high, mean + half)))


def _weight(labels: Floats, predicted: Floats, unlabelled: Floats) -> float:
    every = np.concatenate([predicted, unlabelled])
    if not len(unlabelled) or np.ptp(every) == 0:
        return 0.0
    covariance = ((labels - labels.mean()) * (predicted - predicted.mean())).mean()
    return float(np.clip(covariance / (len(every) / len(unlabelled) * every.var(ddof=1)), 0, 1))


def differs_from_rest(values: Floats, rows: Ints) -> bool:
    """Whether these rows' values are unlike a random sample's, in their mean or their spread."""
    from scipy.stats import ks_2samp

    rest = np.delete(values, rows)
    if not len(rest) or np.ptp(values) == 0:
        return False
    variance = values.var(ddof=1) / len(rows) * len(rest) / len(values)
    is_shifted = abs(values[rows].mean() - values.mean()) > 3 * variance**0.5
    return bool(is_shifted or ks_2samp(values[rows], rest).pvalue < _SUSPECT_BELOW)


def covers_few_groups(groups: Ints, rows: Ints) -> bool:
    """Whether random samples of this size nearly always touch more groups than these rows do."""
    draw, own = np.random.default_rng(0), len(np.unique(groups[rows]))
    as_few = 0
    for _ in range(_DRAWS):
        as_few += len(np.unique(draw.choice(groups, len(rows), replace=False))) <= own
        if as_few >= _SUSPECT_BELOW * _DRAWS:
            return False
    return True
