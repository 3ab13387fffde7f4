"""The cost in dollars that a system reports for each query, as `evidence.cost`."""

import math
from typing import Any

import numpy as np

from recoeval.measures.measure import Measure, MeasureOptions, Scoring, Values
from recoeval.model.arrays import Floats
from recoeval.model.case import Run

NAMES = REQUIRED = ("cost",)
MEANINGS = {"cost": "the dollars that the system reported for a query"}


def find(name: str, options: MeasureOptions) -> Measure | None:
    if name.lower() != "cost":
        return None
    return Measure(
        "cost", _cost, {"version": 1}, direction="lower", tolerance="20%", if_reported=True
    )


def costs_of(run: Run) -> Floats:
    """Return each query's reported cost, or NaN where it is unknown."""
    if run.evidence is None:
        return np.full(len(run.lists), np.nan)
    given = (own and own.get("cost", own.get("cost_usd")) for own in run.evidence)
    return np.array(list(map(dollars, given)), np.float64)


def dollars(value: Any) -> float:
    """Read a number, or a decimal that was sent as a text. Anything else is NaN."""
    try:
        amount = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
    return amount if 0 <= amount < math.inf else math.nan


def _cost(scoring: Scoring) -> Values:
    return Values(costs_of(scoring.run))
