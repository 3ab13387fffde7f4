"""Two systems on the same queries: overall, on each slice, and the queries that lost most."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from recoeval.core.arrays import Floats, Ints
from recoeval.core.canonical import DECIMALS
from recoeval.evaluation.results import IdRows, Json, Questions
from recoeval.evaluation.statistics import Paired, holm
from recoeval.measures.measure import mean_of

MIN_SLICE = 20
WORST_QUERIES = 10


@dataclass(frozen=True, eq=False)
class Side:
    """`items` is None where the lists cannot be compared."""

    means: Mapping[str, float | None]
    values: Mapping[str, Floats]
    items: IdRows | None = None


def signs_of(definitions: Mapping[str, Json]) -> dict[str, int]:
    return {
        name: 1 if entry["direction"] == "higher" else -1 for name, entry in definitions.items()
    }


def compare_sides(
    before: Side,
    after: Side,
    questions: Questions,
    signs: Mapping[str, int],
    tested: Sequence[str],
    alpha: float,
) -> Json:
    """Compares the measures in `signs` (+1 where higher is better), and tests those in `tested`.

    `difference` is after minus before. `p` is for "worse" and `p_better` for "better", each after
    Holm's correction over all of this comparison's tests.
    """
    measures: dict[str, Json] = {}
    slices: list[Json] = []
    tests: list[tuple[Json, Paired, int]] = []
    gains: dict[str, Floats] = {}
    for name, sign in signs.items():
        old, new = before.means.get(name), after.means.get(name)
        measures[name] = entry = _change(old, new)
        if old is None or new is None or name not in before.values or name not in after.values:
            continue
        pair = _Pair(before.values[name], after.values[name], questions.weights.get(name))
        paired = pair.paired()
        entry |= _spread(paired, sign, alpha)
        if name in tested:
            gains[name] = sign * (pair.after - pair.before)
            tests.append((entry, paired, sign))
            for label, rows in sorted(questions.slices.items()):
                if len(rows) >= MIN_SLICE and (part := pair.on(rows)).size >= MIN_SLICE:
                    paired = part.paired()
                    row = {"slice": label, "measure": name, **_change(*part.means())}
                    slices.append(row | _spread(paired, sign, alpha))
                    tests.append((slices[-1], paired, sign))
    worse = holm([paired.p_value(-sign) for _, paired, sign in tests])
    better = holm([paired.p_value(sign) for _, paired, sign in tests])
    for (entry, paired, _), p, p_better in zip(tests, worse, better, strict=True):
        detectable = paired.detectable(alpha / len(tests))
        entry |= {"p": p, "p_better": p_better, "detectable_drop": detectable}
    return {
        "measures": measures,
        "slices": slices,
        "tests": len(tests),
        "alpha": alpha,
        "churn": _churn(before.items, after.items),
        "worst_queries": _worst_queries(before, after, questions.ids, gains),
    }


@dataclass(frozen=True, eq=False)
class _Pair:
    before: Floats
    after: Floats
    weights: Floats | None

    def on(self, rows: Ints) -> "_Pair":
        """Those of `rows` that both sides measured."""
        before, after = self.before[rows], self.after[rows]
        both = ~np.isnan(before + after)
        weights = None if self.weights is None else self.weights[rows][both]
        return _Pair(before[both], after[both], weights)

    @property
    def size(self) -> int:
        return len(self.before)

    def means(self) -> tuple[float | None, float | None]:
        return mean_of(self.before, self.weights), mean_of(self.after, self.weights)

    def paired(self) -> Paired:
        differences = self.after - self.before
        both = ~np.isnan(differences)
        if self.weights is not None and self.weights[both].sum() > 0:
            differences = differences * self.weights / self.weights[both].mean()
        return Paired.of(differences[both])


def _change(before: float | None, after: float | None) -> Json:
    difference = None if before is None or after is None else round(after - before, DECIMALS)
    return {"before": before, "after": after, "difference": difference}


def _spread(paired: Paired, sign: int, alpha: float) -> Json:
    wins, losses = (paired.rises, paired.falls)[::sign]
    return {
        "queries": paired.size,
        "interval": paired.interval(alpha),
        "wins": wins,
        "ties": paired.size - wins - losses,
        "losses": losses,
    }


def _churn(before: IdRows | None, after: IdRows | None) -> Json | None:
    """The share of stored lists that differ, and the share of their items that are new."""
    if before is None or after is None or not (before.flat or after.flat):
        return None
    changed = new_items = 0
    bounds = zip(pairwise(before.offsets.tolist()), pairwise(after.offsets.tolist()), strict=True)
    for (old_start, old_stop), (start, stop) in bounds:
        old, new = before.flat[old_start:old_stop], after.flat[start:stop]
        if old != new:
            changed += 1
            new_items += len(set(new).difference(old))
    return {
        "lists_changed": changed / (len(after.offsets) - 1),
        "items_replaced": new_items / max(1, len(after.flat)),
    }


def _worst_queries(
    before: Side, after: Side, query_ids: list[str], gains: Mapping[str, Floats]
) -> list[Json]:
    """By the first tested measure on which any query lost."""
    for name, gain in gains.items():
        lost = np.flatnonzero(gain < 0)
        if len(lost):
            worst = lost[np.argsort(gain[lost], kind="stable")[:WORST_QUERIES]]
            old, new = before.values[name], after.values[name]
            return [
                {"query": query_ids[row], "measure": name, **_change(old[row], new[row])}
                for row in worst.tolist()
            ]
    return []
