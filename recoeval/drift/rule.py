"""The gate's rule: a measure regressed when its drop is large, or else real."""

from dataclasses import dataclass

from recoeval.evaluation.results import Json


@dataclass(frozen=True)
class Rule:
    """`tolerance` is None on a slice, where only the test applies."""

    sign: int
    tolerance: float | None
    min_effect: float
    alpha: float

    def apply(self, entry: Json) -> Json:
        """The status of one compared value, and the rules that gave it."""
        gain = self.sign * entry["difference"]
        p = entry.get("p" if gain < 0 else "p_better")
        is_significant = p is not None and p <= self.alpha
        holds = {
            "large": self.tolerance is not None and abs(gain) > self.tolerance,
            "real": is_significant and abs(gain) > self.min_effect * abs(entry["before"]),
        }
        rules = [name for name, held in holds.items() if held]
        if not rules:
            moved = gain or entry.get("wins") or entry.get("losses")
            return {"status": "ok" if moved else "unchanged"}
        return {
            "status": "regressed" if gain < 0 else "improved",
            "rules": rules,
            "noise_could_explain": not is_significant,
        }


def describe_regression(name: str, entry: Json, tolerance: float | None) -> str:
    where = f" for {entry['slice']} ({entry['queries']} queries)" if "slice" in entry else ""
    text = f"{name} went from {entry['before']:.4f} to {entry['after']:.4f}{where}"
    if "large" in entry["rules"]:
        text += f", worse by more than the tolerance of {tolerance:g}"
    if not entry["noise_could_explain"]:
        p = "< 0.001" if entry["p"] < 0.001 else f"= {entry['p']:.3f}"
        return f"{text}; noise is unlikely to explain it (corrected p {p})."
    if "p" not in entry:
        return f"{text}; it is a whole-run measure, so no test says whether noise could explain it."
    queries = f"{entry['queries']} {'query' if entry['queries'] == 1 else 'queries'}"
    return f"{text}; on {queries}, noise could explain it (corrected p = {entry['p']:.2f})."
