"""The share of one mean difference that another makes up."""

import numpy as np

from recoeval.core.arrays import Floats, Ints
from recoeval.stats.paired import Paired


def share_of(
    part: Floats, whole: Floats, clusters: Ints | None, alpha: float
) -> tuple[float, tuple[float, float] | None]:
    """From a difference for each query. The interval is the delta method's for a ratio of means."""
    share = float(part.mean() / whole.mean())
    residuals: Floats = np.round((part - share * whole) / whole.mean(), 12)
    bounds = Paired.of(residuals, clusters).interval(alpha)
    return share, None if bounds is None else (share + bounds[0], share + bounds[1])
