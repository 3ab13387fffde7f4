"""Measures of what traces record beside their cost: latency, tokens and users' feedback."""

from functools import partial

import numpy as np

from recoeval.measures.families.cost import costs_of
from recoeval.measures.measure import Measure, MeasureOptions, Scoring, Values

NAMES = REQUIRED = ("latency_ms", "latency", "tokens", "feedback")
MEANINGS = {
    "latency_ms": "the milliseconds that a trace took",
    "latency": "the time that a trace took, where the file does not name its unit",
    "tokens": "the tokens that a trace used, where no cost is recorded",
    "feedback": "the rating that users gave, where they gave one: 1 or 0 for thumbs, or the stars",
}
_TOLERANCES = {"latency_ms": "50%", "latency": "50%", "tokens": "20%", "feedback": "10%"}


def find(name: str, options: MeasureOptions) -> Measure | None:
    if (name := name.lower()) not in NAMES:
        return None
    return Measure(
        name,
        partial(_recorded, name),
        {"version": 1},
        frozenset({"traces"}),
        "higher" if name == "feedback" else "lower",
        tolerance=_TOLERANCES[name],
        if_reported=True,
    )


def _recorded(name: str, scoring: Scoring) -> Values:
    run = scoring.run
    unknown = np.full(len(run.lists), np.nan)
    # Tokens only stand in for a cost, as a cheaper model may rightly use more of them.
    if not run.is_recorded or (name == "tokens" and not np.isnan(costs_of(run)).all()):
        return Values(unknown)
    if name == "latency_ms":
        return Values(unknown if run.latency_ms is None else run.latency_ms)
    return Values(np.array([(own or {}).get(name, np.nan) for own in run.evidence or ()], float))
