"""Agreement between two raters, and a judge's mean once people's labels have corrected it.

A confusion matrix has the first rater's grades as its rows.
"""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from recoeval.model.arrays import Floats, Ints, Mask

_RESAMPLES = 2000

Bounds = tuple[float, float]
Z = NormalDist().inv_cdf(0.975)

# With fewer labels than this at either end of the scale, the normal interval is too narrow.
_ENOUGH_AT_EACH_END = 25
_SUSPECT_BELOW = 0.005
_DRAWS = 1000


def confusion_matrix(first: Floats, second: Floats) -> tuple[Floats, Ints]:
    """The grades that occur, ascending, and the count of each pair."""
    grades, codes = np.unique(np.concatenate([first, second]), return_inverse=True)
    size = len(grades)
    pairs = codes[: len(first)] * size + codes[len(first) :]
    return grades, np.bincount(pairs, minlength=size * size).reshape(size, size)


def kappa(counts: Ints) -> Floats:
    """Cohen's (1960) unweighted kappa of each matrix. NaN where only one grade occurs."""
    total = counts.sum((-2, -1))
    observed = np.trace(counts, axis1=-2, axis2=-1) / total
    expected = (counts.sum(-1) * counts.sum(-2)).sum(-1) / total**2
    with np.errstate(invalid="ignore"):
        return np.asarray((observed - expected) / (1 - expected))


def ordinal_alpha(counts: Ints) -> Floats:
    """Krippendorff's alpha of each matrix. Two grades are as far apart as their mean ranks."""
    uses = counts.sum(-1) + counts.sum(-2)
    ranks = uses.cumsum(-1) - uses / 2
    distances = (ranks[..., :, None] - ranks[..., None, :]) ** 2
    observed = 2 * (counts * distances).sum((-2, -1))
    expected = (uses[..., :, None] * uses[..., None, :] * distances).sum((-2, -1))
    with np.errstate(invalid="ignore"):
        return np.asarray(1 - (uses.sum(-1) - 1) * observed / expected)


def resampled_interval(statistic: Callable[[Ints], Floats], counts: Ints) -> Bounds | None:
    """The 95% percentile bootstrap over rows, with a fixed seed."""
    total = int(counts.sum())
    drawn = np.random.default_rng(0).multinomial(total, counts.ravel() / total, _RESAMPLES)
    values = statistic(drawn.reshape(_RESAMPLES, *counts.shape))
    if not len(values := values[np.isfinite(values)]):
        return None
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)


class Separation(NamedTuple):
    """How well scores separate two classes.

    `p` is from the one-sided Mann-Whitney test that positive rows score higher.
    """

    auc: float
    interval: Bounds
    p: float


def separation(is_positive: Mask, scores: Floats) -> Separation | None:
    """The area under the ROC curve, with DeLong's (1988) variance. None with only one class."""
    from scipy.stats import mannwhitneyu

    positive, negative = scores[is_positive], scores[~is_positive]
    if not len(positive) or not len(negative):
        return None
    wins, losses = _share_below(positive, negative), _share_below(negative, positive)
    auc = float(wins.mean())
    variance = sum(float(own.var()) / max(len(own) - 1, 1) for own in (wins, losses))
    interval = _wilson_by_variance(auc, variance, min(len(positive), len(negative)))
    if np.ptp(scores) == 0:
        return Separation(auc, interval, 1.0)
    return Separation(auc, interval, float(mannwhitneyu(positive, negative, True, "greater")[1]))


def _share_below(values: Floats, others: Floats) -> Floats:
    """The share of `others` that lie below each value. A tie counts half."""
    others = np.sort(others)
    both = np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")
    return both / (2 * len(others))


def corrected_mean(
    labels: Floats, predicted: Floats, unlabelled: Floats, scale: Bounds
) -> tuple[float, Bounds]:
    """Estimate a mean and its 95% interval from few true labels and many predictions.

    This is prediction-powered inference (Angelopoulos et al. 2023) with the weight of PPI++
    (Angelopoulos, Duchi and Zrnic 2023), which falls to zero for useless predictions and so leaves
    the labels' own mean. `predicted` has the prediction for each label, and labels lie in `scale`.
    """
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
        lowest + width * end for end in _wilson_by_variance(share, variance / width**2, size)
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


def wilson(share: float, size: float) -> Bounds:
    """Wilson's (1927) 95% interval for a share, which keeps its width at a share of 0 or 1."""
    weight = Z * Z / size
    centre = (share + weight / 2) / (1 + weight)
    half = (weight * share * (1 - share) + weight * weight / 4) ** 0.5 / (1 + weight)
    return max(0.0, centre - half), min(1.0, centre + half)


def _wilson_by_variance(share: float, variance: float, size: int) -> Bounds:
    """Wilson's interval at the sample size that gives this variance, or at `size` if it is zero."""
    is_spread = variance > 1e-15 and 0 < share < 1
    return wilson(share, share * (1 - share) / variance if is_spread else size)
