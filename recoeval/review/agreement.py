"""The statistics of a tally."""

import math
from collections import Counter
from collections.abc import Sequence


def sign_test(wins: int, losses: int) -> float | None:
    """Exact and two-sided, with ties left out. None where there were only ties."""
    trials = wins + losses
    if not trials:
        return None
    tail = sum(math.comb(trials, count) for count in range(min(wins, losses) + 1))
    return min(1.0, math.ldexp(tail, 1 - trials))


def kappa(first: Sequence[str | None], second: Sequence[str | None]) -> float | None:
    """Cohen's (1960) agreement beyond chance. None where chance alone gives full agreement."""
    size, others = len(first), Counter(second)
    same = sum(one == other for one, other in zip(first, second, strict=True))
    by_chance = sum(count * others[choice] for choice, count in Counter(first).items())
    return None if by_chance == size**2 else (same * size - by_chance) / (size**2 - by_chance)
