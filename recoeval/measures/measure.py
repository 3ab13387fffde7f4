"""What a measure is, what it is given and what it returns."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np

from recoeval.model.arrays import Floats
from recoeval.model.case import Case, Run
from recoeval.model.components import Judge, JudgeSettings, ProviderSettings
from recoeval.model.provider import Provider
from recoeval.model.records.report import Uncertainty

T = TypeVar("T")
Direction = Literal["higher", "lower"]
UNCHECKED = "not checked against people"


@dataclass(frozen=True, eq=False)
class Scoring:
    """One system's run with all that a measure may look at. `references` are runs by name."""

    case: Case
    run: Run
    candidates: Run | None = None
    references: Mapping[str, Run] = field(default_factory=dict)
    judge: Judge | None = None
    provider: Provider = field(default_factory=Provider)
    _shared: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def once(self, derive: "Callable[[Scoring], T]") -> T:
        """`derive(self)`, computed for the first measure that asks and kept for the others."""
        if derive not in self._shared:
            self._shared[derive] = derive(self)
        value: T = self._shared[derive]
        return value


@dataclass(frozen=True, eq=False)
class Values:
    """A measure's result: a value for each query, or for a whole-run measure `overall` alone.

    per_query     NaN where a query cannot be measured.
    weights       Makes the mean a ratio of sums, as corpus-level WER is. Depends on the case alone.
    tie_range     The lowest and highest mean that another order of tied scores would give.
    uncertainty   For an estimate from a log, what the log leaves open.
    checks        Acceptance checks, which must all hold.
    errors        Query row to message. Any error makes the run incomplete.
    counts, details, observations
                  Join the report. Observations hold no ids.
    reasons, model_labels
                  By query row, why a judge gave its value, and the grade that it gave each item.
    """

    per_query: Floats | None = None
    overall: float | None = None
    weights: Floats | None = None
    tie_range: tuple[float, float] | None = None
    checks: Mapping[str, bool] = field(default_factory=dict)
    errors: Mapping[int, str] = field(default_factory=dict)
    counts: Mapping[str, int] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    observations: Sequence[str] = ()
    reasons: Mapping[int, str] = field(default_factory=dict)
    model_labels: Mapping[int, Mapping[str, float]] = field(default_factory=dict)
    uncertainty: Uncertainty | None = None

    @property
    def mean(self) -> float | None:
        return self.overall if self.per_query is None else mean_of(self.per_query, self.weights)


def mean_of(values: Floats, weights: Floats | None = None) -> float | None:
    measured = ~np.isnan(values)
    if weights is None:
        known = values[measured]
        return float(np.add.reduce(known)) / len(known) if len(known) else None
    total = weights[measured].sum()
    return float((values * weights)[measured].sum() / total) if total > 0 else None


@dataclass(frozen=True)
class Measure:
    """A named function of a run and its case.

    definition  All that decides its value. A change makes stored baselines incomparable.
    gated       Whether the gate checks it unasked. Only gated measures rank systems.
    label       A caveat shown wherever the value is, such as "proxy".
    judge       The name of the judge or model whose opinion it is.
    calls       For a measure that asks the provider itself, its most requests for one query.
    tolerance   Its own default, such as "20%", in place of `drift.tolerance`. The gate then fails
                only for a change beyond it, however sure a smaller one is.
    if_reported  A job that does not name it has it only if the system's run gives it a value.
    """

    name: str
    compute: Callable[[Scoring], Values]
    definition: Mapping[str, Any]
    needs: frozenset[str] = frozenset()
    direction: Direction = "higher"
    gated: bool = True
    cutoff: int | None = None
    label: str | None = None
    judge: str | None = None
    calls: Mapping[str, int] = field(default_factory=dict)
    tolerance: str | None = None
    if_reported: bool = False


@dataclass(frozen=True)
class MeasureOptions:
    """The job's choices that a definition may depend on. `judge` describes the judge, if any."""

    dialect: str = "trec"
    judge: Mapping[str, Any] | None = None
    judging: JudgeSettings | None = None
    provider: ProviderSettings | None = None
    judged_only: bool = False
    diversity_over: tuple[str, ...] = ()

    def judge_title(self) -> str | None:
        if self.judge is None or self.judging is None or self.provider is None:
            return None
        return self.judging.title(self.provider)
