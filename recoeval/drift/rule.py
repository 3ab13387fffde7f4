"""The gate's rule: a measure regressed when its drop is large, or else real."""

from dataclasses import dataclass, replace

from recoeval.core.job import DEFAULT_TOLERANCE, DriftSettings
from recoeval.core.tolerances import amount, spelt
from recoeval.records.comparison import Change
from recoeval.records.report import Definition

WHOLE_RUN_TOLERANCE = "20%"
# From here on, the noise among clusters or runs is measured well enough to be trusted.
_ENOUGH_QUERIES, _ENOUGH_CLUSTERS = 200, 10


@dataclass(frozen=True)
class Rule:
    """`has_runs` says that a side ran under several seeds, was repeated, or had other queries."""

    definition: Definition
    drift: DriftSettings
    has_runs: bool = False

    def applied_to(self, change: Change) -> Change:
        """The change with its status, and the rules that gave it."""
        if change.difference is None or change.before is None:
            return replace(change, status="not-measured")
        if not self.definition.gated:
            return replace(change, status="not-gated")
        gain = change.gain(self.definition.sign)
        p = change.p_of_its_direction(self.definition.sign)
        is_significant = p is not None and p <= self.drift.alpha
        holds = {
            "large": self.exceeded(change) is not None and not self.is_within_noise(change),
            "real": is_significant and abs(gain) > self.drift.min_effect * abs(change.before),
        }
        if not any(holds.values()):
            return replace(change, status="ok" if change.has_moved else "unchanged")
        return replace(
            change,
            status="regressed" if gain < 0 else "improved",
            rules=tuple(name for name, held in holds.items() if held),
            noise_could_explain=None if change.queries and p is None else not is_significant,
        )

    def exceeded(self, change: Change) -> float | str | None:
        """The tolerance that the change is beyond, if any. A slice has the test alone."""
        tolerance = self.definition.tolerance
        if tolerance is None or change.slice:
            return None
        limits = [tolerance]
        if change.queries is None and not (self.definition.own_tolerance or type(tolerance) is str):
            limits.append(WHOLE_RUN_TOLERANCE)
        size = abs(change.difference or 0)
        return next((limit for limit in limits if size > amount(limit, change.before or 0)), None)

    def is_within_noise(self, change: Change) -> bool:
        """Whole clusters or runs can move a mean beyond the default tolerance by chance."""
        is_grouped = self.has_runs or change.clusters is not None
        if not (is_grouped and self._has_default_tolerance) or change.interval is None:
            return False
        queries = change.queries or 0
        is_enough = queries >= _ENOUGH_QUERIES and (change.clusters or queries) >= _ENOUGH_CLUSTERS
        return is_enough and change.interval[0] < 0 < change.interval[1]

    @property
    def _has_default_tolerance(self) -> bool:
        return self.definition.tolerance == DEFAULT_TOLERANCE and not self.definition.own_tolerance

    def describe_regression(self, name: str, change: Change, seeds_untested: bool) -> str:
        where = f" for {change.slice} ({change.queries} queries)" if change.slice else ""
        text = f"{name} went from {change.before:.4f} to {change.after:.4f}{where}"
        if "large" not in change.rules:
            return f"{text}{_about_noise(change, seeds_untested)}."
        limit = self.exceeded(change) or 0
        text += f", worse by more than the tolerance of {spelt(limit)}"
        text += f"{_about_noise(change, seeds_untested)}."
        if (
            limit == DEFAULT_TOLERANCE
            and self._has_default_tolerance
            and abs(change.before or 0) > 1
        ):
            text += (
                f" That default suits values from 0 to 1; for {name}, set a share, as in "
                f"drift.tolerances={{{name}:10%}}."
            )
        return text


def _about_noise(change: Change, seeds_untested: bool) -> str:
    if change.queries is None:
        return "; it is a whole-run measure, which has no test"
    if change.p is None:
        return ""
    if change.noise_could_explain:
        return (
            f"; on {change.queries} queries, noise could explain it (corrected p = {change.p:.2f})"
        )
    p = "< 0.001" if change.p < 0.001 else f"= {change.p:.3f}"
    noise = "the choice of queries" if seeds_untested else "noise"
    return f"; {noise} is unlikely to explain it (corrected p {p})"
