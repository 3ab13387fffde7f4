"""How often the gate fails on two simulated days of traces: `python -m benchmarks.traces`.

Traces come in sessions, which differ from each other. Latencies are log-normal with timeouts, a
tenth of the replies are cached and free, and each day has a level of its own.
"""

import json
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.in_process import load
from benchmarks.simulation import results_with
from recoeval.model.job import DriftSettings
from recoeval.model.records.results import Questions, Results
from recoeval.pipeline.gate.finding import Sides, finding_on
from recoeval.store.baselines import baseline_of

SIZES, RUNS = (20, 50, 200, 1000), 500
# For each row: the share of traces that are rated, and how the second day differs.
DAYS: dict[str, tuple[float, dict[str, float]]] = {
    "Ordinary, all rated": (1, {}),
    "Ordinary, 15% rated": (0.15, {}),
    "Ten times the latency": (0.15, {"slower": 10}),
    "Ten times the cost": (0.15, {"dearer": 10}),
    "Thumbs up from 80% to 20%, all rated": (1, {"liked": 0.2}),
    "Thumbs up from 80% to 20%, 15% rated": (0.15, {"liked": 0.2}),
}


@cache
def _template() -> Results:
    """A real job's results, so that the measures and tolerances are the product's own."""
    trace = {"question": "Why?", "contexts": ["So."], "answer": "So."}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "traces.jsonl")
        path.write_text(json.dumps(trace | {"latency_ms": 1, "cost": 1, "feedback": 1}))
        return load("case=traces", f"case.path={path}").evaluate()


def _day(
    random: np.random.Generator,
    size: int,
    rated: float,
    slower: float = 1,
    dearer: float = 1,
    liked: float = 0.8,
) -> Results:
    sessions = np.cumsum(random.random(size) < 0.7)

    def long_tailed(median: float, spread: float, by_day: float) -> np.ndarray:
        by_session = random.normal(0, 0.3, size + 1)[sessions]
        return median * np.exp(random.normal(0, by_day) + random.normal(by_session, spread))

    template = _template()
    values = {name: random.beta(4, 1, size) for name in template.responses.values}
    latency = np.where(random.random(size) < 0.02, 60_000, long_tailed(1500, 0.8, 0.1))
    values |= {
        "answer_rate": (random.random(size) < 0.9).astype(float),
        "latency_ms": slower * latency,
        "cost": dearer * long_tailed(0.002, 0.6, 0.04) * (random.random(size) > 0.1),
        "feedback": np.where(random.random(size) < rated, random.random(size) < liked, np.nan),
    }
    questions = replace(Questions([f"t{row}" for row in range(size)]), clusters=sessions)
    return results_with(template, questions, values)


def failing_share(row: str, size: int, runs: int) -> float:
    random, (rated, harm), failures = np.random.default_rng(size), DAYS[row], 0
    for _ in range(runs):
        old, new = _day(random, size, rated), _day(random, size, rated, **harm)
        sides = Sides(baseline_of(old), baseline_of(new), new.questions, False, are_paired=False)
        failures += not finding_on(sides, DriftSettings(type="gate")).passes
    return failures / runs


if __name__ == "__main__":
    print("| The second day |", " | ".join(f"{size:,} traces" for size in SIZES), "|")
    print("|---" * (len(SIZES) + 1) + "|")
    for name in DAYS:
        shares = (f"{failing_share(name, size, RUNS):.1%}" for size in SIZES)
        print(f"| {name} |", " | ".join(shares), "|", flush=True)
