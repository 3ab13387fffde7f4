"""The measure and the slice that failed, as a value for each query of any run."""

from dataclasses import dataclass

import numpy as np

from recoeval.core.arrays import Floats, Ints
from recoeval.drift.comparing import aligned
from recoeval.evaluation.comparison import WORST_QUERIES
from recoeval.records.baseline import Baseline
from recoeval.records.comparison import Change, QueryChange
from recoeval.records.results import Questions, Results
from recoeval.records.verdict import UNANSWERED, Finding
from recoeval.stats.means import mean_over_runs

ANSWERED = "answered"


@dataclass(frozen=True, eq=False)
class FailedValue:
    """Its values rise with quality, and their mean is the measure's. `rows` are the slice's."""

    measure: str
    slice: str | None
    sign: int
    baseline: Baseline
    questions: Questions
    rows: Ints

    @classmethod
    def of(cls, finding: Finding, baseline: Baseline, results: Results) -> "FailedValue | None":
        """The first that regressed: overall before slices, and the primary measure first."""
        changes = finding.comparison.changes if finding.comparison else []
        definitions = results.report.definitions

        def urgency(pair: tuple[str, Change]) -> tuple[bool, bool, float, int]:
            change, definition = pair[1], definitions[pair[0]]
            p = change.p or 0 if change.slice else 0
            return bool(change.slice), not definition.primary, p, definition.order

        failed = sorted((pair for pair in changes if pair[1].status == "regressed"), key=urgency)
        if not failed and not finding.texts(UNANSWERED):
            return None
        sides = aligned(baseline, results)
        name, part = (failed[0][0], failed[0][1].slice) if failed else (ANSWERED, "")
        sign = definitions[name].sign if failed else 1
        rows = sides.questions.slices[part] if part else np.arange(len(sides.questions.ids))
        before, after = (_raw(side, name) for side in (sides.before, sides.after))
        if name == ANSWERED:
            rows = np.flatnonzero(before)
        elif name in sides.after.values:
            rows = rows[~np.isnan((before + after)[rows])]
        else:
            rows = np.zeros(1, np.int64)
        return cls(name, part or None, sign, baseline, sides.questions, rows)

    @property
    def _is_per_query(self) -> bool:
        return self.measure == ANSWERED or self.measure in self.baseline.values

    @property
    def clusters(self) -> Ints | None:
        clusters = self.questions.clusters
        return clusters[self.rows] if clusters is not None and self._is_per_query else None

    @property
    def _scale(self) -> Floats:
        weights = self.questions.weights.get(self.measure)
        own = np.ones(len(self.rows)) if weights is None else weights[self.rows]
        scale: Floats = self.sign * own / own.mean()
        return scale

    def both_sides(self, results: Results) -> tuple[Floats, Floats | None]:
        """The baseline's values, and those of the results: None if they lack any."""
        sides = aligned(self.baseline, results)
        old, new = (_raw(s, self.measure)[self.rows] for s in (sides.before, sides.after))
        return self._scale * old, None if np.isnan(new).any() else self._scale * new

    def worst_queries(self, before: Floats, after: Floats) -> tuple[QueryChange, ...]:
        lost = np.flatnonzero((after < before) & self._is_per_query)
        worst = lost[np.argsort((after - before)[lost], kind="stable")[:WORST_QUERIES]]
        old, new = ((side / self._scale)[worst].tolist() for side in (before, after))
        return tuple(
            QueryChange(self.questions.ids[row], self.measure, was, now, now - was)
            for row, was, now in zip(self.rows[worst].tolist(), old, new, strict=True)
        )


def _raw(side: Baseline, name: str) -> Floats:
    if name == ANSWERED:
        has_text = 0 if side.has_text is None else side.has_text
        return (side.items.lengths > 0).astype(np.float64) + has_text
    if name in side.replicates:
        return mean_over_runs(side.replicates[name])
    if name in side.values:
        return side.values[name]
    return np.array([side.head.measures.get(name)] * len(side.query_ids), dtype=np.float64)
