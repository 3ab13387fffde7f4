"""How often the gate catches a drop and raises a false alarm, and how often blame is right."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.gate_tables import SIZES
from benchmarks.in_process import load
from benchmarks.records import Json, public_data, record
from benchmarks.simulation import DENSE, SPARSE, Traffic, blamed, side_of
from recoeval.pipeline.gate.finding import Sides, finding_on
from recoeval.store.baselines import baseline_of

_KINDS = {"Dense": DENSE, "Sparse": SPARSE}
_SHIFTS = {"Dense": (0.05, 0.1, 0.2, 0.4), "Sparse": (0.025, 0.05, 0.1, 0.2, 0.4)}


def power(folder: Path) -> list[Json]:
    rows = []
    for kind, centre in _KINDS.items():
        for shift in _SHIFTS[kind]:
            found = [Traffic(size, centre, shift).flagged(200) for size in SIZES]
            flagged = [share for share, _ in found]
            rows.append({"hits": kind, "shift": shift, "drop": found[-1][1], "flagged": flagged})
    return rows


def false_alarms(folder: Path) -> list[Json]:
    def row(
        name: str, kind: str, *, users: bool = False, seeds: int = 1, knowing: bool = True
    ) -> Json:
        traffic = (
            Traffic(
                size,
                _KINDS[kind],
                users=max(5, min(100, size // 10)) if users else None,
                seeds=seeds,
            )
            for size in SIZES
        )
        flagged = [own.flagged(400 if knowing else 100, knowing=knowing)[0] for own in traffic]
        return {"queries": name, "hits": kind, "is_told": knowing, "flagged": flagged}

    return [
        *(row("Independent", kind) for kind in _KINDS),
        *(row("Related, with `case.cluster`", kind, users=True) for kind in _KINDS),
        *(row("Random training, with `drift.seeds=5`", kind, seeds=5) for kind in _KINDS),
        row("Related, without that key", "Dense", users=True, knowing=False),
        row("Random training, without that key", "Dense", seeds=5, knowing=False),
    ]


def harms(folder: Path) -> list[Json]:
    low = Traffic(600, SPARSE, 0.2)
    named = {
        "Sparse, s = 0.2": low,
        "The same, with `drift.primary=ndcg@10`": replace(low, primary="ndcg@10"),
        "Dense, s = 1.1 for the cold slice and -0.11 for the rest: a flat mean": Traffic(
            400, DENSE, -0.11, cold_shift=1.1
        ),
    }
    return [
        {"change": name, "queries": traffic.queries, "flagged": traffic.flagged(500)[0]}
        for name, traffic in named.items()
    ]


def real_seeds(folder: Path) -> list[Json]:
    """ALS on MovieLens against itself, under other seeds."""
    log = f"case.path={public_data('ml-latest-small') / 'ratings.csv'}"
    job = ["case=interactions", log, "case.split=leave_last", "retriever=als", "references=[]"]
    loaded = load(*job, "drift.seeds=20", "measures=[ndcg@10,recall@10,map@10,mrr@10]")
    results, random, rows = loaded.evaluate(), np.random.default_rng(7), []
    head, runs = baseline_of(results).head, results.responses.replicates
    for each in (10, 5, 1):
        failures = 0
        for _ in range(200):
            halves = random.permutation(20)[: 2 * each].reshape(2, each)
            before, after = (
                side_of(head, {name: own[seeds] for name, own in runs.items()}, str(seeds))
                for seeds in halves
            )
            finding = finding_on(Sides(before, after, results.questions), loaded.job.drift)
            failures += finding.status == "regressed"
        rows.append({"seeds": each, "comparisons": 200, "flagged": failures / 200})
    return rows


def blame(folder: Path) -> list[Json]:
    rows = []
    for name, traffic in {
        "Dense, s = 0.25": Traffic(400, DENSE, 0.25),
        "Sparse, s = 0.25": Traffic(2000, SPARSE, 0.25),
        "Sparse, s = 0.25, on few queries": Traffic(400, SPARSE, 0.25),
    }.items():
        random = np.random.default_rng(7)
        mixed = [blamed(traffic, 2 + trial % 15, random) for trial in range(200)]
        runs = [blamed(traffic, 16, random)[1] for _ in range(200)]
        rows.append(
            {
                "harm": name,
                "queries": traffic.queries,
                "right": float(np.mean([is_right for is_right, _ in mixed])),
                "runs": [float(np.median(runs)), max(runs)],
                "within_12": float(np.mean(np.array(runs) <= 12)),
            }
        )
    return rows


if __name__ == "__main__":
    record(
        "gate", {part.__name__: part for part in (power, false_alarms, harms, real_seeds, blame)}
    )
