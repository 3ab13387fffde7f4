"""A saved run whose items can be read in several ways. Importing this is cheap.

Systems never see judgments, so the reader offers each way, and `evaluation.run_ids` takes the one
whose ids the case knows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from recoeval.core.arrays import Ints
from recoeval.core.ids import Ids
from recoeval.core.run import Run


@dataclass(frozen=True)
class Reading:
    """`pairs` gives each entry's query row and item code, and the ids that the codes stand for."""

    column: str
    is_usual: bool
    pairs: Callable[[], tuple[Ints, Ints, Ids]]
    run: Callable[[], Run]


@dataclass(frozen=True, eq=False)
class UndecidedRun(Run):
    """The first reading is the one that the names favour."""

    readings: Sequence[Reading] = ()
    origin: str = ""
