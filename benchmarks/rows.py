"""One row of a benchmark report: our cost beside a peer's, and the target."""

import math

from benchmarks.records import Json
from benchmarks.timing import Sample


def row(
    work: str,
    peer: str,
    ours: Sample,
    theirs: Sample,
    at_most: float | None,
    memory_at_most: float | None = None,
) -> Json:
    """The targets are for our time and our memory, as multiples of the peer's."""
    return {
        "work": work,
        "peer": peer,
        "seconds": [ours.seconds, theirs.seconds],
        "megabytes": [ours.megabytes, theirs.megabytes],
        "at_most": at_most,
        "memory_at_most": memory_at_most,
    }


def agree(ours: float, theirs: float, within: float) -> None:
    if not math.isclose(ours, theirs, abs_tol=within):
        raise RuntimeError(f"recoeval gave {ours}, and its peer {theirs}")


def met(is_met: bool) -> str:
    return "met" if is_met else "**missed**"
