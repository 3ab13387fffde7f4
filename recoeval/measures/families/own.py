"""The user's own measures, named by import path."""

from recoeval.measures.measure import Measure, MeasureOptions

NAMES = ()


def find(name: str, options: MeasureOptions) -> Measure | None:
    if ":" not in name:
        return None
    from recoeval.measures.own_measure import own_measure

    return own_measure(name, options)
