"""How well two raters agree. A confusion matrix has the first rater's grades as its rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recoeval.core.arrays import Floats, Ints, Mask
from recoeval.stats.proportions import Interval, wilson_by_variance

_RESAMPLES = 2000


def confusion_matrix(first: Floats, second: Floats) -> tuple[Floats, Ints]:
    """The grades that occur, ascending, and the count of each pair."""
    grades, codes = np.unique(np.concatenate([first, second]), return_inverse=True)
    size = len(grades)
    pairs = codes[: len(first)] * size + codes[len(first) :]
    return grades, np.bincount(pairs, minlength=size * size).reshape(size, size)


def kappa(counts: Ints) -> Floats:
    """Cohen's (1960), unweighted, of each matrix. NaN where only one grade occurs."""
    total = counts.sum((-2, -1))
    observed = np.trace(counts, axis1=-2, axis2=-1) / total
    expected = (counts.sum(-1) * counts.sum(-2)).sum(-1) / total**2
    with np.errstate(invalid="ignore"):
        return np.asarray((observed - expected) / (1 - expected))


def ordinal_alpha(counts: Ints) -> Floats:
    """Krippendorff's, of each matrix. The distance of two grades is that of their mean ranks."""
    uses = counts.sum(-1) + counts.sum(-2)
    ranks = uses.cumsum(-1) - uses / 2
    distances = (ranks[..., :, None] - ranks[..., None, :]) ** 2
    observed = 2 * (counts * distances).sum((-2, -1))
    expected = (uses[..., :, None] * uses[..., None, :] * distances).sum((-2, -1))
    with np.errstate(invalid="ignore"):
        return np.asarray(1 - (uses.sum(-1) - 1) * observed / expected)


def resampled_interval(statistic: Callable[[Ints], Floats], counts: Ints) -> Interval | None:
    """The 95% percentile bootstrap over rows, with a fixed seed."""
    total = int(counts.sum())
    drawn = np.random.default_rng(0).multinomial(total, counts.ravel() / total, _RESAMPLES)
    values = statistic(drawn.reshape(_RESAMPLES, *counts.shape))
    if not len(values := values[np.isfinite(values)]):
        return None
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)


class Separation(NamedTuple):
    """`p` is the one-sided Mann-Whitney test that positive rows score higher."""

    auc: float
    interval: Interval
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
    interval = wilson_by_variance(auc, variance, min(len(positive), len(negative)))
    if np.ptp(scores) == 0:
        return Separation(auc, interval, 1.0)
    return Separation(auc, interval, float(mannwhitneyu(positive, negative, True, "greater")[1]))


def _share_below(values: Floats, others: Floats) -> Floats:
    """A tie counts half."""
    others = np.sort(others)
    both = np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")
    return both / (2 * len(others))
