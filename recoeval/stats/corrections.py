"""Corrections for several tests at once."""

from collections.abc import Sequence


def holm(p_values: Sequence[float], weights: Sequence[float] | None = None) -> list[float]:
    """Holm's (1979) step-down correction. A test's weight is its share of alpha."""
    weights = [1.0] * len(p_values) if weights is None else weights
    order = sorted(range(len(p_values)), key=lambda index: p_values[index] / weights[index])
    corrected = [1.0] * len(p_values)
    highest, remaining = 0.0, sum(weights)
    for index in order:
        factor = max(1.0, remaining / weights[index])
        highest = max(highest, min(1.0, factor * p_values[index]))
        corrected[index] = highest
        remaining -= weights[index]
    return corrected


def halves(is_first: Sequence[bool]) -> list[float]:
    """Weights that give each of two groups of tests half of alpha, or all of it to a lone group."""
    sizes = {group: sum(flag == group for flag in is_first) for group in set(is_first)}
    return [1 / len(sizes) / sizes[flag] for flag in is_first]
